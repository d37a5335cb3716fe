//! `k` of the numbers `0..n`, without replacement.
//!
//! They are the first `k` entries of a Fisher-Yates shuffle of the list `0..n`: for each `i` below
//! `k`, swap entry `i` with a random one from `i` on. The list may be far too long to hold, so only
//! its first `k` entries are a vector. Of the rest, a map holds those that a swap has touched. The
//! invariant is that any other entry still equals its index. So time and memory follow `k` alone,
//! and no draw is repeated however close `k` is to `n`.
//!
//! For example, take 3 of 1,000:
//!
//! | Swap | First entries | Map |
//! |---|---|---|
//! | | 0, 1, 2 | |
//! | 0 with 700 | 700, 1, 2 | 700 holds 0 |
//! | 1 with 2 | 700, 2, 1 | 700 holds 0 |
//! | 2 with 700 | 700, 2, 0 | 700 holds 1 |

use std::collections::HashMap;

use crate::Result;
use crate::error::ensure;
use crate::memory::reserve;

/// Draws `k` of `0..n`. `up_to(top)` gives a random number in `0..=top`.
pub(super) fn draw(k: u64, n: u64, mut up_to: impl FnMut(u64) -> u64) -> Result<Vec<u64>> {
    ensure!(
        k <= n,
        InvalidInput,
        "cannot draw {k} distinct values from {n}"
    );

    let mut chosen = reserve(k)?;
    // The map is only looked up and never walked, so its order decides nothing.
    let mut touched = HashMap::new();
    // Each swap touches at most one of the n - k later entries. The cast is exact, since `k` values
    // have just been reserved.
    let most_touched = k.min(n - k) as usize;
    ensure!(
        touched.try_reserve(most_touched).is_ok(),
        TooLarge,
        "drawing {k} distinct values from {n} does not fit in memory"
    );

    chosen.extend(0..k);
    for index in 0..k {
        // Entries before `index` are settled. As `index < k <= n`, the subtraction cannot
        // underflow.
        let target = index + up_to(n - 1 - index);
        if target < k {
            chosen.swap(index as usize, target as usize);
        } else {
            // The target lies beyond the vector. If the map lacks it too, it still holds its own
            // index.
            let later_entry = touched.entry(target).or_insert(target);
            std::mem::swap(&mut chosen[index as usize], later_entry);
        }
    }
    Ok(chosen)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn worked_example() {
        // How far each swap's target lies beyond its own entry.
        let mut distances = [700, 1, 698].into_iter();
        let chosen = draw(3, 1000, |_| distances.next().unwrap());
        assert_eq!(chosen, Ok(vec![700, 2, 0]));
    }
}
