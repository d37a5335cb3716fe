//! numpy's masked draw, and the shuffle that is built on it.
//!
//! To draw from `0..=top`, numpy keeps as many low bits of a word as `top` has, and draws again
//! while that is too large. Its shuffle goes from the last index down, and swaps each entry with a
//! masked draw up to its own index.
//!
//! The shuffle here takes its words in [bursts](crate::compat::shuffle). Nobody knows beforehand
//! how many will be rejected, yet the engine must end in numpy's state. So the invariant is that a
//! burst has no more words than there are swaps left under one mask. Each swap takes at least one
//! word, so numpy draws every one of them too, and masks it in the same way.
//!
//! For example, with seven items the indices 6, 5 and 4 share the mask 7, so the first burst has
//! three words. If they end in 7, 2 and 6, then index 6 rejects 7 and swaps with 2, and index 5
//! rejects 6. The next burst has two words, for the indices 5 and 4.

use crate::compat::shuffle::{BURST_LEN, swap_burst};
use crate::compat::words::Words;

/// A number in `0..=top`. A `top` of 0 draws nothing.
pub(super) fn up_to(engine: &mut impl Words, top: u64) -> u64 {
    if top == 0 {
        return 0;
    }
    // Ones up to the highest bit of `top`: 5 gives 7. So over half of all draws are accepted.
    let mask = u64::MAX >> top.leading_zeros();
    let fits_one_word = u32::try_from(top).is_ok();
    loop {
        let bits = if fits_one_word {
            engine.next_u32().into()
        } else {
            engine.next_u64()
        };
        let value = bits & mask;
        if value <= top {
            return value;
        }
    }
}

/// numpy's shuffle.
pub(super) fn shuffle<T>(engine: &mut impl Words, items: &mut [T]) {
    // The next index to be swapped. All later entries are settled.
    let mut index = items.len().saturating_sub(1);

    // Bursts are of single words, so an index of over 32 bits goes alone.
    while u32::try_from(index).is_err() {
        let target = up_to(engine, index as u64);
        items.swap(index, target as usize);
        index -= 1;
    }

    let mut words = [0; BURST_LEN];
    let mut targets = [0; BURST_LEN];
    while index > 0 {
        let mask = usize::MAX >> index.leading_zeros();
        // The mask serves the indices above `mask / 2`. For the mask 7, those are 4 to 7.
        let swaps_under_mask = index - mask / 2;
        let words = &mut words[..swaps_under_mask.min(BURST_LEN)];
        engine.next_words(words);

        let accepted = accept(words, mask, index, &mut targets);
        swap_burst(items, &targets[..accepted], |k| index - k);
        index -= accepted;
    }
}

/// Writes the targets that `words` give for the swaps from `index` down. Returns their number.
#[inline(always)]
fn accept(words: &[u32], mask: usize, index: usize, targets: &mut [usize; BURST_LEN]) -> usize {
    let mut accepted = 0;
    for &word in words {
        // Rejection is unpredictable, so it is arithmetic and not a branch: every target is
        // written, and the next overwrites one that was not counted. The remainder only saves a
        // bounds check.
        let target = word as usize & mask;
        targets[accepted % BURST_LEN] = target;
        // The swap that is waiting is at `index - accepted`. A burst has at most `index` words, so
        // that cannot underflow.
        accepted += usize::from(target <= index - accepted);
    }
    accepted
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Gives these bursts, and panics if one of another length is asked for.
    struct Bursts(std::vec::IntoIter<Vec<u32>>);

    impl Words for Bursts {
        fn next_u32(&mut self) -> u32 {
            unreachable!()
        }

        fn next_u64(&mut self) -> u64 {
            unreachable!()
        }

        fn next_words(&mut self, out: &mut [u32]) {
            out.copy_from_slice(&self.0.next().unwrap());
        }
    }

    #[test]
    fn worked_example() {
        // After the first burst, each entry swaps with itself.
        let bursts = vec![vec![7, 2, 6], vec![5, 4], vec![3, 2], vec![1]];
        let mut items = [0, 1, 2, 3, 4, 5, 6];
        shuffle(&mut Bursts(bursts.into_iter()), &mut items);
        assert_eq!(items, [0, 1, 6, 3, 4, 5, 2]);
    }
}
