//! Padded batches: samples of similar length, from one chunk of the order.
//!
//! 1. **Sort** the chunk by length, each stretched at random by up to 2%, so that a small dataset
//!    does not give the same batches in every epoch. Ties go by the order, which is shuffled. Ties
//!    by index would put stored neighbours into one batch.
//! 2. **Part the copies.** A small source of a mixture comes many times in one chunk, and sorting
//!    would make batches of one sample's copies. So each source's first pass in the chunk makes one
//!    *layer*, its second the next, and so on. The layers rise and fall in turn, so that a batch
//!    which crosses from one into the next still has similar lengths.
//! 3. **Cut** the list. A batch takes samples until the next would put it over a limit.
//! 4. **Shuffle** the batches, so that a chunk does not run from short samples to long ones. Each
//!    goes where its middle sample stood. That is as random as the order, and keeps a mixture's
//!    passes and changes of weights about where they were.
//!
//! Without a key, the stretching and the shuffle are left out. All of this is frozen.
//!
//! # Example
//!
//! The budget is 12, and there is no key:
//!
//! ```text
//! number     0  1  2  3  4  5
//! length     5  2  7  2  4  3
//! batches   [1  3  5][4  0][2]      3 × 3 = 9 tokens, 2 × 5 = 10, and 1 × 7 = 7
//! ```

use std::collections::BTreeMap;
use std::ops::Range;

use det_rng::Key;
use det_rng::rand_core::Rng;

use super::{Cut, Limits};
use crate::picks::Origin;

/// Frozen: a length is stretched by a draw of this many bits.
const STRETCH_BITS: u32 = 8;

/// Frozen: the draw that would double a length, which makes the largest stretch 2%.
const STRETCH_SCALE: u64 = 50 << STRETCH_BITS;

/// Free: the low bits of a sorted word, which hold the sample's number. A chunk's numbers fit, and
/// a stretched length takes at most 46 bits above them.
const NUMBER_BITS: u32 = 18;

/// Cuts samples of these lengths, none of which is 0, into batches. A mixture's have `origins`.
pub(super) fn cut(lens: &[u32], origins: &[Origin], limits: Limits, key: Option<Key>) -> Cut {
    let mut sorted = sort(lens, key);
    if !origins.is_empty() {
        part_copies(&mut sorted, origins);
    }

    let mut batches = split(&sorted, lens, limits);
    if key.is_some() {
        batches.sort_unstable_by_key(|batch| sorted[batch.start.midpoint(batch.end)]);
    }

    let mut cut = Cut::with_capacity(lens.len());
    for batch in batches {
        cut.numbers.extend_from_slice(&sorted[batch]);
        cut.close_batch();
    }
    cut
}

/// The samples' numbers, by their stretched lengths.
fn sort(lens: &[u32], key: Option<Key>) -> Vec<u32> {
    debug_assert!(lens.len() <= 1 << NUMBER_BITS);
    let mut stream = key.map(|key| key.stream());
    let mut words = Vec::with_capacity(lens.len());
    for (number, &len) in lens.iter().enumerate() {
        let stretch = match &mut stream {
            Some(stream) => stream.next_u32() >> (u32::BITS - STRETCH_BITS),
            None => 0,
        };
        let stretched = u64::from(len) * (STRETCH_SCALE + u64::from(stretch));
        words.push((stretched << NUMBER_BITS) | number as u64);
    }

    // No two words are equal, so every sorting algorithm gives the same order.
    words.sort_unstable();
    let number_mask = (1 << NUMBER_BITS) - 1;
    words
        .iter()
        .map(|&word| word as u32 & number_mask)
        .collect()
}

/// Rearranges the sorted numbers into layers, in none of which a sample comes twice.
fn part_copies(sorted: &mut [u32], origins: &[Origin]) {
    let mut first_passes = BTreeMap::new();
    let mut layers = Vec::with_capacity(origins.len());
    for origin in origins {
        let first_pass = first_passes.entry(origin.source).or_insert(origin.pass);
        layers.push(origin.pass - *first_pass);
    }

    // This sort is stable, so each layer stays sorted by length.
    sorted.sort_by_key(|&number| layers[number as usize]);
    let by_layer = sorted.chunk_by_mut(|&a, &b| layers[a as usize] == layers[b as usize]);
    for falling_layer in by_layer.skip(1).step_by(2) {
        falling_layer.reverse();
    }
}

/// Splits the sorted list into ranges, each as long as the limits allow.
fn split(sorted: &[u32], lens: &[u32], limits: Limits) -> Vec<Range<usize>> {
    let mut batches = Vec::new();
    let mut start = 0;
    // The list does not always rise, so the last sample need not be the longest.
    let mut longest = 0;
    for (end, &number) in sorted.iter().enumerate() {
        let len = u64::from(lens[number as usize]);
        let samples = end - start;
        let tokens = (samples as u64 + 1) * longest.max(len);
        let fits = tokens <= limits.tokens && limits.has_room_after(samples);
        if samples > 0 && !fits {
            batches.push(start..end);
            start = end;
            longest = 0;
        }
        longest = longest.max(len);
    }
    // The loop leaves the last batch open. It is empty only if there are no samples at all.
    if start < sorted.len() {
        batches.push(start..sorted.len());
    }
    batches
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sizes::Counting;

    #[test]
    fn the_worked_example() {
        let limits = Limits {
            counting: Counting::Padded,
            tokens: 12,
            max_samples: None,
        };
        let batches = cut(&[5, 2, 7, 2, 4, 3], &[], limits, None).batches();
        assert_eq!(batches, [vec![1, 3, 5], vec![4, 0], vec![2]]);
    }
}
