//! Exact shuffles that do not wait for memory: draw a block of swap targets, prefetch them, then swap.

use crate::error::ensure;
use crate::memory::reserve;
use crate::simd::prefetch;
use crate::{Integer, Result};

/// Swaps drawn at a time.
pub(super) const BLOCK: usize = 512;
/// How many swaps ahead a target is prefetched.
const AHEAD: usize = 64;

/// A generator's raw draws.
pub(super) trait Words {
    fn next_u32(&mut self) -> u32;
    fn next_u64(&mut self) -> u64;
    /// The same as calling `next_u32` for each.
    fn fill(&mut self, out: &mut [u32]);

    /// numpy's draw from `0..=top`: masked, and drawn again while too large.
    fn masked(&mut self, top: u64) -> u64 {
        let Some(mask) = u64::MAX.checked_shr(top.leading_zeros()) else {
            return 0;
        };
        loop {
            let value = mask
                & if top >> 32 == 0 {
                    self.next_u32().into()
                } else {
                    self.next_u64()
                };
            if value <= top {
                return value;
            }
        }
    }
}

/// `0..n` as a list, to be shuffled.
pub(super) fn identity<T: Integer>(n: u64) -> Result<Vec<T>> {
    let fits = n == 0 || u128::from(n - 1) <= T::MAX.ordinal() - T::ZERO.ordinal();
    ensure!(
        fits,
        InvalidInput,
        "a permutation of {n} values does not fit {}",
        std::any::type_name::<T>()
    );
    let mut values = reserve(n)?;
    values.extend((0..n as usize).map(|i| T::from_ordinal(T::ZERO.ordinal() + i as u128)));
    Ok(values)
}

/// Swaps `items[slot(k)]` with `items[targets[k]]`, for each `k` in order.
#[inline(always)]
pub(super) fn swap_all<T>(items: &mut [T], targets: &[usize], slot: impl Fn(usize) -> usize) {
    targets
        .iter()
        .take(AHEAD)
        .for_each(|&target| prefetch(items, target));
    for (k, &target) in targets.iter().enumerate() {
        prefetch(items, targets.get(k + AHEAD).copied().unwrap_or(target));
        items.swap(slot(k), target);
    }
}

/// numpy's shuffle: from the last slot down, swap slot `i` with `masked(i)`.
pub(super) fn downward<T>(source: &mut impl Words, items: &mut [T]) {
    let (mut words, mut targets) = ([0; BLOCK], [0; BLOCK]);
    let mut i = items.len().saturating_sub(1);
    while i > 0 {
        if u32::try_from(i).is_err() {
            items.swap(i, source.masked(i as u64) as usize);
            i -= 1;
            continue;
        }
        // No more words than slots that share this mask, so every word drawn is one that numpy draws too.
        let mask = usize::MAX >> i.leading_zeros();
        let words = &mut words[..BLOCK.min(i - mask / 2)];
        source.fill(words);
        // Rejection is unpredictable, so it is arithmetic and not a branch.
        let mut count = 0;
        for &word in &*words {
            targets[count % BLOCK] = word as usize & mask;
            count += usize::from(word as usize & mask <= i - count);
        }
        swap_all(items, &targets[..count], |k| i - k);
        i -= count;
    }
}
