//! Padded batches: samples of similar length, from one chunk of the order.
//!
//! 1. **Sort** the chunk by length, each stretched at random by up to 2%, so that a small dataset
//!    does not give the same batches in every epoch. Ties go by the order, which is shuffled. Ties
//!    by index would put stored neighbours into one batch.
//! 2. **Cut** the sorted list. A batch takes samples until the next would put it over a limit.
//! 3. **Shuffle** the batches, so that a chunk does not run from short samples to long ones.
//!
//! Without a key, the stretching and the last pass are left out.
//!
//! A chunk of a small mixture holds each sample many times, and sorting would make a batch of those
//! copies. So the passes work on *sections* of the chunk, and a section ends once it has too many
//! repeats. Without repeats the chunk is one section. All of this is frozen.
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

use std::collections::HashSet;
use std::ops::Range;

use det_rng::rand_core::Rng;
use det_rng::{Key, Stream};

use super::{Cut, Limits};
use crate::picks::Picks;

/// Frozen: a length is stretched by a draw of this many bits.
const STRETCH_BITS: u32 = 8;

/// Frozen: the draw that would double a length, which makes the largest stretch 2%.
const STRETCH_SCALE: u64 = 50 << STRETCH_BITS;

/// Free: the low bits of a sorted word, which hold the sample's number. A chunk's numbers fit, and
/// a stretched length takes at most 46 bits above them.
const NUMBER_BITS: u32 = 18;

/// Frozen: a section ends once more than one of this many samples is a repeat.
const SAMPLES_PER_REPEAT: usize = 16;

/// Frozen: but first it has to fill this many batches, so that sorting can save some padding.
const MIN_SECTION_BATCHES: u64 = 16;

/// Cuts samples of these lengths, none of which is 0, into batches.
pub(super) fn cut(picks: &Picks, lens: &[u32], limits: Limits, key: Option<Key>) -> Cut {
    // One stream serves the stretching and then the shuffle, section after section.
    let mut stream = key.map(|key| key.stream());
    let mut cut = Cut::with_capacity(lens.len());

    let mut start = 0;
    while start < lens.len() {
        // Only a mixture has origins, and only a mixture repeats.
        let section_len = if picks.origins.is_empty() {
            lens.len()
        } else {
            section_len(&picks.indices[start..], &lens[start..], limits)
        };
        let sorted = sort(lens, start..start + section_len, stream.as_mut());

        let mut batches = split(&sorted, lens, limits);
        if let Some(stream) = &mut stream {
            stream.shuffle(&mut batches);
        }
        for batch in batches {
            cut.numbers.extend_from_slice(&sorted[batch]);
            cut.close_batch();
        }
        start += section_len;
    }
    cut
}

/// How many of these samples, from the first, make one section.
fn section_len(samples: &[usize], lens: &[u32], limits: Limits) -> usize {
    // The set is only asked for its size, so its order decides nothing.
    let mut different = HashSet::new();
    let mut tokens = 0;
    for (number, &sample) in samples.iter().enumerate() {
        different.insert(sample);
        tokens += u64::from(lens[number]);

        let count = number + 1;
        let repeats = count - different.len();
        let fills_batches = tokens / MIN_SECTION_BATCHES >= limits.tokens
            || !limits.has_room_after(count / MIN_SECTION_BATCHES as usize);
        if fills_batches && repeats * SAMPLES_PER_REPEAT > count {
            return count;
        }
    }
    samples.len()
}

/// A section's numbers, by their stretched lengths.
fn sort(lens: &[u32], section: Range<usize>, mut stream: Option<&mut Stream>) -> Vec<u32> {
    debug_assert!(lens.len() <= 1 << NUMBER_BITS);
    let mut words = Vec::with_capacity(section.len());
    for number in section {
        let stretch = match &mut stream {
            Some(stream) => stream.next_u32() >> (u32::BITS - STRETCH_BITS),
            None => 0,
        };
        let stretched = u64::from(lens[number]) * (STRETCH_SCALE + u64::from(stretch));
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

/// Splits the sorted list into ranges, each as long as the limits allow.
fn split(sorted: &[u32], lens: &[u32], limits: Limits) -> Vec<Range<usize>> {
    let mut batches = Vec::new();
    let mut start = 0;
    // Stretching disturbs the order a little, so the last sample need not be the longest.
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
        let picks = Picks::from(Vec::from_iter(0..6));
        let batches = cut(&picks, &[5, 2, 7, 2, 4, 3], limits, None).batches();
        assert_eq!(batches, [vec![1, 3, 5], vec![4, 0], vec![2]]);
    }
}
