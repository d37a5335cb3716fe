//! What numpy's and torch's shuffles share: swaps that do not wait for memory.
//!
//! Each swap of a Fisher-Yates shuffle has a random target, so in a long list nearly every one
//! misses the cache. But the targets depend only on the generator, and not on the items. So a
//! shuffle draws a *burst* of targets first, and then prefetches each some swaps before its turn.
//! The swaps keep their order, and so the result is the original's.

use crate::error::ensure;
use crate::memory::reserve;
use crate::simd::prefetch;
use crate::{Integer, Result};

/// The most targets that are drawn at a time. Free.
pub(super) const BURST_LEN: usize = 512;

/// How many swaps ahead a target is prefetched. Free.
const PREFETCH_DISTANCE: usize = 64;

/// `0..n` as a list, to be shuffled.
pub(super) fn identity<T: Integer>(n: u64) -> Result<Vec<T>> {
    // Ordinals count from a type's least value, so for a signed type that of 0 is not 0.
    let zero = T::ZERO.ordinal();
    let largest = T::MAX.ordinal() - zero;
    ensure!(
        n == 0 || u128::from(n - 1) <= largest,
        InvalidInput,
        "a permutation of {n} values does not fit {}",
        std::any::type_name::<T>()
    );

    let mut values = reserve(n)?;
    // `reserve` has shown that `n` fits a `usize`.
    values.extend((0..n as usize).map(|value| T::from_ordinal(zero + value as u128)));
    Ok(values)
}

/// Swaps `items[index_of(k)]` with `items[targets[k]]`, for each `k` in order.
#[inline(always)]
pub(super) fn swap_burst<T>(items: &mut [T], targets: &[usize], index_of: impl Fn(usize) -> usize) {
    // The loop below looks ahead, so it would never fetch the first targets.
    for &target in targets.iter().take(PREFETCH_DISTANCE) {
        prefetch(items, target);
    }

    for (k, &target) in targets.iter().enumerate() {
        // Near the end nothing lies that far ahead, and fetching this target again does no harm.
        let upcoming = targets.get(k + PREFETCH_DISTANCE).copied();
        prefetch(items, upcoming.unwrap_or(target));
        items.swap(index_of(k), target);
    }
}
