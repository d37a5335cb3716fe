//! Layouts applied to single tensors.

use candle_core::Tensor;

use super::Pad;
use super::arrangement::Arrangement;
use super::gather::{Run, flatten, gather};
use crate::error::ensure;
use crate::{Layout, Result, ZigZag};

/// These work along the first axis, keep any trailing axes, and pass gradients on.
impl Layout {
    /// Puts the sequences of `tensor`, given end to end, in their places, with `pad` elsewhere.
    ///
    /// # Errors
    /// Unless the first axis is the number of real tokens and the dtype holds `pad`.
    pub fn pack(&self, tensor: &Tensor, pad: impl Into<Pad>) -> Result<Tensor> {
        Arrangement::packed(self).take(&self.unpadded()?, tensor, 0, pad.into())
    }

    /// The inverse of [`Layout::pack`]: the real tokens, end to end.
    ///
    /// # Errors
    /// Unless the first axis is the total.
    pub fn unpack(&self, packed: &Tensor) -> Result<Tensor> {
        self.unpadded()?
            .take(&Arrangement::packed(self), packed, 0, Pad::ZERO)
    }

    /// One tensor for each sequence, without the padding.
    ///
    /// # Errors
    /// As [`Layout::unpack`].
    pub fn samples(&self, packed: &Tensor) -> Result<Vec<Tensor>> {
        Arrangement::packed(self).samples(packed)
    }

    /// Each token's successor in its own sequence, and `ignore` wherever [`Layout::loss_mask`] is 0.
    ///
    /// # Errors
    /// Unless the first axis is the total and the dtype holds `ignore`.
    pub fn next_tokens(&self, packed: &Tensor, ignore: impl Into<Pad>) -> Result<Tensor> {
        let arrangement = Arrangement::packed(self);
        arrangement.take(&arrangement, packed, 1, ignore.into())
    }

    fn unpadded(&self) -> Result<Arrangement> {
        Ok(Arrangement::packed(&Layout::new(self.lens())?))
    }
}

impl ZigZag {
    /// The part of a `[T, ...]` tensor that `rank` holds.
    ///
    /// # Errors
    /// If there is no such rank, or the first axis is not the layout's total.
    pub fn split(&self, packed: &Tensor, rank: usize) -> Result<Tensor> {
        let runs = self
            .runs(rank)?
            .map(|run| Run {
                source: 0,
                from: run.to,
                to: run.from,
                ..run
            })
            .collect();
        gather(
            &[flatten(
                packed,
                &[self.len_per_rank() * self.ranks()],
                "the tensor",
            )?],
            runs,
            &[self.len_per_rank()],
            Pad::ZERO,
        )
    }

    /// The inverse of [`ZigZag::split`]: every rank's part, in the order of the ranks, as one tensor.
    ///
    /// # Errors
    /// If the parts do not match the ranks or each other.
    pub fn join(&self, parts: &[Tensor]) -> Result<Tensor> {
        ensure!(
            parts.len() == self.ranks(),
            Mismatch,
            "there are {} parts for {} ranks",
            parts.len(),
            self.ranks()
        );
        let (mut sources, mut runs) = (Vec::new(), Vec::new());
        for (rank, part) in parts.iter().enumerate() {
            sources.push(flatten(
                part,
                &[self.len_per_rank()],
                &format!("part {rank}"),
            )?);
            runs.extend(self.runs(rank)?);
        }
        runs.sort_unstable_by_key(|run| run.to);
        gather(
            &sources,
            runs,
            &[self.len_per_rank() * self.ranks()],
            Pad::ZERO,
        )
    }

    /// From a rank's part to the whole.
    fn runs(&self, rank: usize) -> Result<impl Iterator<Item = Run>> {
        Ok(self
            .places(rank)?
            .into_iter()
            .filter(|places| !places.is_empty())
            .scan(0, move |end, places| {
                let from = std::mem::replace(end, *end + places.len());
                Some(Run {
                    source: rank,
                    from,
                    to: places.start,
                    len: places.len(),
                })
            }))
    }
}
