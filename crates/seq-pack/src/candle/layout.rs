//! Layouts applied to single tensors.

use candle_core::{Device, Tensor};

use super::Pad;
use super::arrangement::Arrangement;
use super::gather::{Run, flatten, gather};
use crate::error::{ensure, reserve};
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
    pub fn unpad(&self, packed: &Tensor) -> Result<Tensor> {
        self.unpadded()?.take(&Arrangement::packed(self), packed, 0, Pad::ZERO)
    }

    /// One tensor for each sequence, without the padding.
    ///
    /// # Errors
    /// As [`Layout::unpad`].
    pub fn unpack(&self, packed: &Tensor) -> Result<Vec<Tensor>> {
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

    /// The block-diagonal `[T, T]` mask, as `U8`: 1 where the query of a row may see the key of a column. Padding sees
    /// only itself, so that no softmax is over nothing. [`Attention`](crate::Attention) needs no mask, and far less memory.
    ///
    /// # Errors
    /// If it does not fit in memory.
    pub fn attention_mask(&self, causal: bool, device: &Device) -> Result<Tensor> {
        let total = self.total();
        let mut mask = reserve(total as u64 * total as u64)?;
        mask.resize(total * total, 0u8);
        mask.iter_mut().step_by(total + 1).for_each(|own| *own = 1);
        for span in self.spans() {
            for query in span.clone() {
                mask[query * total..][span.start..if causal { query } else { span.end }].fill(1);
            }
        }
        Ok(Tensor::from_vec(mask, (total, total), device)?)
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
    pub fn shard(&self, packed: &Tensor, rank: usize) -> Result<Tensor> {
        let runs = self.runs(rank)?.map(|run| Run { source: 0, from: run.to, to: run.from, ..run }).collect();
        gather(
            &[flatten(packed, &[self.shard_len() * self.ranks()], "the tensor")?],
            runs,
            &[self.shard_len()],
            Pad::ZERO,
        )
    }

    /// The inverse of [`ZigZag::shard`]: every rank's part, in the order of the ranks, as one tensor.
    ///
    /// # Errors
    /// If the shards do not match the ranks or each other.
    pub fn unshard(&self, shards: &[Tensor]) -> Result<Tensor> {
        ensure!(shards.len() == self.ranks(), Mismatch, "there are {} shards for {} ranks", shards.len(), self.ranks());
        let (mut sources, mut runs) = (Vec::new(), Vec::new());
        for (rank, shard) in shards.iter().enumerate() {
            sources.push(flatten(shard, &[self.shard_len()], &format!("shard {rank}"))?);
            runs.extend(self.runs(rank)?);
        }
        runs.sort_unstable_by_key(|run| run.to);
        gather(&sources, runs, &[self.shard_len() * self.ranks()], Pad::ZERO)
    }

    /// From a rank's shard to the whole.
    fn runs(&self, rank: usize) -> Result<impl Iterator<Item = Run>> {
        Ok(self.places(rank)?.into_iter().filter(|places| !places.is_empty()).scan(0, move |end, places| {
            let from = std::mem::replace(end, *end + places.len());
            Some(Run { source: rank, from, to: places.start, len: places.len() })
        }))
    }
}
