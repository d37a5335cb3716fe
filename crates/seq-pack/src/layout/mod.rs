//! Where each sequence lies in a packed batch.
//!
//! A [`Layout`] stores only each sequence's start and length, and the total. Sequences keep their
//! order and never overlap, and every place outside them is padding. Offsets, positions and masks
//! are worked out when they are asked for, so the size of a layout does not grow with its tokens.
//!
//! The total never passes [`MAX_TOKENS`], so every offset and position fits the `u32` in which it
//! is handed out.

// Only the `candle` module calls this, but it needs no tensor, so every build compiles and tests
// it. Its `Side` is public only with that feature.
#[cfg_attr(not(feature = "candle"), allow(dead_code, unreachable_pub))]
pub(crate) mod indexing;
mod zigzag;

pub use zigzag::ZigZag;

use std::ops::Range;

use crate::error::ensure;
use crate::length::{self, check_setting};
use crate::memory::reserve;
use crate::{Length, MAX_TOKENS, Result};

/// Where each sequence lies in a packed batch of `total` places. Padding, whether it aligns a
/// sequence or fills up the total, never counts as a sequence.
///
/// ```
/// use seq_pack::Layout;
///
/// let layout = Layout::new(&[3, 2])?.align(4)?.pad_to(10)?;
/// assert_eq!(layout.pack_values(&[1, 2, 3, 4, 5], 0)?, [1, 2, 3, 0, 4, 5, 0, 0, 0, 0]);
/// assert_eq!(layout.cu_seqlens(), [0, 3, 5]);
/// assert_eq!(layout.cu_seqlens_padded(), [0, 4, 10]);
/// assert_eq!(layout.positions()?, [0, 1, 2, 0, 0, 1, 0, 0, 0, 0]);
/// # Ok::<(), seq_pack::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Layout {
    /// The real tokens of each sequence.
    lens: Vec<usize>,
    /// The place of each sequence's first token.
    starts: Vec<usize>,
    /// The number of places, padding included.
    total: usize,
}

impl Layout {
    /// Sequences of these lengths, end to end.
    ///
    /// # Errors
    /// If a length is negative, or they total over [`MAX_TOKENS`].
    pub fn new(lens: &[impl Length]) -> Result<Layout> {
        Layout::aligned(length::check_all(lens)?, 1)
    }

    /// Pads each sequence to a multiple of `align`.
    ///
    /// # Errors
    /// If `align` is 0, the layout has padding already, or the total would pass [`MAX_TOKENS`].
    pub fn align(self, align: usize) -> Result<Layout> {
        check_setting("alignment", align)?;
        // The sequences are placed again from their lengths alone, which would lose any padding.
        let padding = self.total - self.tokens();
        ensure!(
            padding == 0,
            InvalidInput,
            "aligning would undo {padding} places of padding; align once, and first"
        );
        Layout::aligned(self.lens, align)
    }

    /// Pads the end so that there are `total` places.
    ///
    /// # Errors
    /// If there are more already, or `total` is over [`MAX_TOKENS`].
    pub fn pad_to(self, total: usize) -> Result<Layout> {
        ensure!(
            total >= self.total,
            InvalidInput,
            "cannot pad {} tokens to {total}",
            self.total
        );
        let total = check_total(total as u64)?;
        Ok(Layout { total, ..self })
    }

    /// Pads the end so that the total is a multiple of `multiple`.
    ///
    /// # Errors
    /// If `multiple` is 0, or the total would pass [`MAX_TOKENS`].
    pub fn pad_to_multiple(self, multiple: usize) -> Result<Layout> {
        check_setting("multiple", multiple)?;
        // Both numbers are below 2^31, so the result fits even a 32-bit `usize`.
        let total = self.total.next_multiple_of(multiple);
        self.pad_to(total)
    }

    /// The real length of each sequence. This is what `candle-nn`'s CPU attention calls `seqlens`.
    pub fn lens(&self) -> &[usize] {
        &self.lens
    }

    /// The places of each sequence's real tokens.
    pub fn spans(&self) -> impl ExactSizeIterator<Item = Range<usize>> + Clone {
        self.starts
            .iter()
            .zip(&self.lens)
            .map(|(&start, &len)| start..start + len)
    }

    /// The number of real tokens.
    pub fn tokens(&self) -> usize {
        self.lens.iter().sum()
    }

    /// The number of places, padding included: the `T` of a packed tensor.
    pub fn total(&self) -> usize {
        self.total
    }

    /// The longest real length, to go with [`Layout::cu_seqlens`].
    pub fn max_seqlen(&self) -> usize {
        self.lens.iter().copied().max().unwrap_or(0)
    }

    /// The longest length with its padding, to go with [`Layout::cu_seqlens_padded`].
    pub fn max_seqlen_padded(&self) -> usize {
        lens_between(&self.cu_seqlens_padded()).max().unwrap_or(0)
    }

    /// Running totals of the real lengths, from 0: one more than there are sequences. A filler,
    /// which is all padding, reports one empty sequence so that a kernel still has a batch to run.
    pub fn cu_seqlens(&self) -> Vec<u32> {
        if self.is_filler() {
            return vec![0, 0];
        }

        let mut offsets = Vec::with_capacity(self.lens.len() + 1);
        let mut end = 0;
        offsets.push(end);
        for &len in &self.lens {
            // The lengths add up to at most the total, so neither the cast nor the sum overflows.
            end += len as u32;
            offsets.push(end);
        }
        offsets
    }

    /// Where each sequence starts, and then the total, so padding at the end counts to the last
    /// sequence. A causal kernel that knows nothing of padding, such as `candle-flash-attn`, is
    /// right on the real tokens with these.
    pub fn cu_seqlens_padded(&self) -> Vec<u32> {
        let total = self.total as u32;
        if self.is_filler() {
            return vec![0, total];
        }

        let starts = self.starts.iter().map(|&start| start as u32);
        starts.chain([total]).collect()
    }

    /// [`Layout::cu_seqlens`] in a fixed number of slots, the last value repeated.
    ///
    /// # Errors
    /// If there are too few slots.
    pub fn cu_seqlens_in(&self, slots: usize) -> Result<Vec<u32>> {
        in_slots(&self.cu_seqlens(), slots)
    }

    /// [`Layout::cu_seqlens_padded`] in a fixed number of slots, the last value repeated.
    ///
    /// # Errors
    /// If there are too few slots.
    pub fn cu_seqlens_padded_in(&self, slots: usize) -> Result<Vec<u32>> {
        in_slots(&self.cu_seqlens_padded(), slots)
    }

    /// Each token's position in its sequence; 0 on padding.
    ///
    /// # Errors
    /// If the result does not fit in memory, as for each of the methods that give a value for
    /// every place.
    pub fn positions(&self) -> Result<Vec<u32>> {
        self.per_place(0, |_, position| position as u32)
    }

    /// Each token's sequence, counted from 1; 0 on padding.
    ///
    /// ```
    /// let layout = seq_pack::Layout::new(&[3, 2])?.pad_to(6)?;
    /// assert_eq!(layout.segment_ids()?, [1, 1, 1, 2, 2, 0]);
    /// assert_eq!(layout.loss_mask()?, [1, 1, 0, 1, 0, 0]);
    /// # Ok::<(), seq_pack::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`Layout::positions`].
    pub fn segment_ids(&self) -> Result<Vec<u32>> {
        self.per_place(0, |sequence, _| sequence as u32 + 1)
    }

    /// 1 where a token has a next token in its own sequence to predict, else 0.
    ///
    /// # Errors
    /// As [`Layout::positions`].
    pub fn loss_mask(&self) -> Result<Vec<u8>> {
        self.per_place(0, |sequence, position| {
            let has_next_token = position + 1 < self.lens[sequence];
            u8::from(has_next_token)
        })
    }

    /// Puts the sequences' values, given end to end, in their places, with `pad` elsewhere.
    ///
    /// # Errors
    /// Unless there is one value for each real token.
    pub fn pack_values<T: Clone>(&self, values: &[T], pad: T) -> Result<Vec<T>> {
        ensure!(
            values.len() == self.tokens(),
            Mismatch,
            "there are {} values for {} tokens",
            values.len(),
            self.tokens()
        );

        // `values` has no padding, so the unpadded offsets say where each sequence starts in it.
        let offsets = self.cu_seqlens();
        self.per_place(pad, |sequence, position| {
            values[offsets[sequence] as usize + position].clone()
        })
    }

    /// Each sequence's values in `packed`, without the padding.
    ///
    /// # Errors
    /// Unless there is one value for each place.
    pub fn sample_values<'a, T>(&self, packed: &'a [T]) -> Result<Vec<&'a [T]>> {
        ensure!(
            packed.len() == self.total,
            Mismatch,
            "there are {} values for {} places",
            packed.len(),
            self.total
        );
        Ok(self.spans().map(|span| &packed[span]).collect())
    }

    /// Cuts the batch for `ranks` context-parallel ranks.
    ///
    /// # Errors
    /// Unless each sequence with its padding is a multiple of `2 * ranks` long;
    /// [align](Layout::align) to that.
    pub fn zigzag(&self, ranks: usize) -> Result<ZigZag> {
        ZigZag::new(self.cu_seqlens_padded(), ranks)
    }

    /// Sequences of these lengths, each padded to a multiple of `align`. The lengths and the
    /// alignment have been checked.
    fn aligned(lens: Vec<usize>, align: usize) -> Result<Layout> {
        let mut starts = Vec::with_capacity(lens.len());
        // In 64 bits, since the sum may pass the limit. The starts are then thrown away.
        let mut end = 0u64;
        for len in &lens {
            starts.push(end as usize);
            // Both numbers are below 2^31, so rounding up fits even a 32-bit `usize`.
            end += len.next_multiple_of(align) as u64;
        }

        Ok(Layout {
            lens,
            starts,
            total: check_total(end)?,
        })
    }

    /// Whether there is padding and no sequence, as in a part that only makes up a plan's count.
    fn is_filler(&self) -> bool {
        self.lens.is_empty() && self.total > 0
    }

    /// A value for every place: `value(sequence, position)` on a token, and `pad` on padding.
    fn per_place<T: Clone>(&self, pad: T, value: impl Fn(usize, usize) -> T) -> Result<Vec<T>> {
        let mut values = reserve(self.total as u64)?;
        for (sequence, span) in self.spans().enumerate() {
            // Spans rise, so growing to the next one fills just the padding before it.
            values.resize(span.start, pad.clone());
            values.extend((0..span.len()).map(|position| value(sequence, position)));
        }
        values.resize(self.total, pad);
        Ok(values)
    }
}

/// The distance from each offset to the next: `[0, 3, 5]` gives 3 and 2.
pub(crate) fn lens_between(offsets: &[u32]) -> impl Iterator<Item = usize> {
    offsets.windows(2).map(|pair| (pair[1] - pair[0]) as usize)
}

fn check_total(total: u64) -> Result<usize> {
    ensure!(
        total <= MAX_TOKENS as u64,
        TooLarge,
        "a packed batch of {total} tokens is over the limit of {MAX_TOKENS}"
    );
    Ok(total as usize)
}

/// `offsets`, of which there is at least one, made `slots` long. To a kernel, each repeat of the
/// last offset is one more empty sequence.
fn in_slots(offsets: &[u32], slots: usize) -> Result<Vec<u32>> {
    ensure!(
        slots >= offsets.len(),
        InvalidInput,
        "{} offsets do not fit {slots} slots",
        offsets.len()
    );

    let last = offsets[offsets.len() - 1];
    let mut filled = reserve(slots as u64)?;
    filled.extend(offsets);
    filled.resize(slots, last);
    Ok(filled)
}
