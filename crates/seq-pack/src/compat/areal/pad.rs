//! AReaL's alignment and padding of packed batches.

use super::MicroBatchSpec;
use super::spec::NO_BUDGET;
use crate::length::check_setting;
use crate::memory::reserve;
use crate::{Layout, Length, Plan, Result};

/// AReaL pads every total to a multiple of this.
const PAGE: usize = 256;

/// The arguments of `pad_mb_list`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[must_use]
pub struct Padding {
    to_maximum: bool,
    batch_align: Option<usize>,
    seq_align: Option<usize>,
}

impl Padding {
    /// `pad_to_maximum`, which is ignored without a budget.
    pub fn to_maximum(self, to_maximum: bool) -> Padding {
        Padding { to_maximum, ..self }
    }

    /// `batch_align_to`.
    pub fn batch_align(self, multiple: usize) -> Padding {
        Padding {
            batch_align: Some(multiple),
            ..self
        }
    }

    /// `seq_align_to`.
    pub fn seq_align(self, align: usize) -> Padding {
        Padding {
            seq_align: Some(align),
            ..self
        }
    }
}

/// A packed batch as AReaL pads it. Padding at the end is one more, dummy, sequence.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PaddedBatch {
    layout: Layout,
    cu_seqlens: Vec<u32>,
    aligned_length: usize,
    padded_to_length: usize,
}

impl MicroBatchSpec {
    /// `pad_mb_list` on each micro-batch of `plan`.
    ///
    /// # Errors
    /// If an alignment is 0, or a total is over [`MAX_TOKENS`](crate::MAX_TOKENS).
    pub fn pad(&self, plan: &Plan, padding: &Padding) -> Result<Vec<PaddedBatch>> {
        let pad = |rows: &[usize]| {
            let lens: Vec<usize> = rows.iter().map(|&row| plan.lens()[row]).collect();
            let total = if padding.to_maximum && self.max_tokens_per_mb != NO_BUDGET {
                usize::try_from(self.max_tokens_per_mb).unwrap_or(usize::MAX)
            } else {
                Layout::new(&lens)?
                    .pad_to_multiple(PAGE)?
                    .pad_to_multiple(padding.batch_align.unwrap_or(1))?
                    .total()
            };
            PaddedBatch::pad(&lens, total, padding.seq_align)
        };
        plan.iter().map(pad).collect()
    }
}

impl PaddedBatch {
    /// `align_mb_list_sequences` on one micro-batch: each sequence aligned, and no dummy.
    ///
    /// # Errors
    /// As [`Layout::align`].
    pub fn align(lens: &[impl Length], align: usize) -> Result<PaddedBatch> {
        let layout = Layout::new(lens)?.align(align)?;
        let total = layout.total();
        Ok(PaddedBatch {
            cu_seqlens: layout.cu_seqlens_padded(),
            layout,
            aligned_length: total,
            padded_to_length: total,
        })
    }

    /// `pad_packed_tensor_dict`. With an alignment, even of 1, `total` is raised to a multiple of it and of 256.
    ///
    /// # Errors
    /// If there is no alignment and `total` is below the sum of the lengths, or as [`Layout::align`].
    pub fn pad(lens: &[impl Length], total: usize, align: Option<usize>) -> Result<PaddedBatch> {
        let PaddedBatch {
            layout,
            mut cu_seqlens,
            aligned_length,
            ..
        } = PaddedBatch::align(lens, align.unwrap_or(1))?;
        let layout = match align {
            None => layout.pad_to(total)?,
            Some(align) => {
                let common = align.saturating_mul(PAGE >> align.trailing_zeros().min(PAGE.ilog2()));
                check_setting("least common multiple of the alignment and 256", common)?;
                layout
                    .pad_to(total.max(aligned_length))?
                    .pad_to_multiple(common)?
            }
        };
        cu_seqlens.extend((layout.total() > aligned_length).then_some(layout.total() as u32));
        Ok(PaddedBatch {
            layout,
            cu_seqlens,
            aligned_length,
            padded_to_length: total,
        })
    }

    /// Where the real tokens lie: use it to pack values and tensors, and to undo that as `unpad_logits` does. Its
    /// `cu_seqlens` are AReaL's `old_cu_seqlens`.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// `cu_seqlens`, the dummy included.
    pub fn cu_seqlens(&self) -> &[u32] {
        &self.cu_seqlens
    }

    /// `max_seqlen`, the dummy included.
    pub fn max_seqlen(&self) -> usize {
        self.cu_seqlens
            .windows(2)
            .map(|pair| (pair[1] - pair[0]) as usize)
            .max()
            .unwrap_or(0)
    }

    /// `padding_length`: the length of the dummy.
    pub fn padding_length(&self) -> usize {
        self.layout.total() - self.aligned_length
    }

    /// `align_to_length`: the total before the dummy.
    pub fn aligned_length(&self) -> usize {
        self.aligned_length
    }

    /// `padded_to_length`: the total that was asked for, which alignment may have raised since.
    pub fn padded_to_length(&self) -> usize {
        self.padded_to_length
    }

    /// One-dimensional `position_ids`, which count on through each sequence's padding and start again in the dummy.
    ///
    /// # Errors
    /// If they do not fit in memory.
    pub fn position_ids(&self) -> Result<Vec<u32>> {
        let mut positions = reserve(self.layout.total() as u64)?;
        positions.extend(
            self.cu_seqlens
                .windows(2)
                .flat_map(|pair| 0..pair[1] - pair[0]),
        );
        Ok(positions)
    }

    /// Three-channel `position_ids`: the real tokens keep theirs, and each stretch of padding counts from 0.
    ///
    /// # Errors
    /// Unless there is one triple for each real token.
    pub fn position_ids_3d(&self, real: &[[i64; 3]]) -> Result<Vec<[i64; 3]>> {
        let mut positions = self.layout.pack_values(real, [0; 3])?;
        let gap_starts = self
            .layout
            .spans()
            .map(|span| span.end)
            .chain([self.aligned_length]);
        for (start, &end) in gap_starts.zip(&self.cu_seqlens[1..]) {
            positions[start..end as usize]
                .iter_mut()
                .zip(0..)
                .for_each(|(position, count)| *position = [count; 3]);
        }
        Ok(positions)
    }
}
