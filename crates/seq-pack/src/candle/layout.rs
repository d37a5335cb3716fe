//! The methods of [`Layout`] and [`ZigZag`] that take tensors.

use candle_core::Tensor;

use super::gather::gather;
use super::tensor::flatten;
use super::{Pad, arranged};
use crate::error::ensure;
use crate::layout::indexing::arrangement::Arrangement;
use crate::layout::indexing::context;
use crate::{Layout, Result, ZigZag};

/// These work along the first axis, keep any trailing axes, and pass gradients on.
impl Layout {
    /// Puts the sequences of `tensor`, given end to end, in their places, with `pad` elsewhere:
    /// `[tokens, ...]` becomes `[T, ...]`.
    ///
    /// ```
    /// use seq_pack::Layout;
    /// use seq_pack::candle_core::{Device, Tensor};
    ///
    /// let layout = Layout::new(&[1, 2])?.align(2)?;
    /// let packed = layout.pack(&Tensor::new(&[7i64, 8, 9], &Device::Cpu)?, -1)?;
    /// assert_eq!(packed.to_vec1::<i64>()?, [7, -1, 8, 9]);
    /// assert_eq!(layout.unpack(&packed)?.to_vec1::<i64>()?, [7, 8, 9]);
    /// # Ok::<(), seq_pack::Error>(())
    /// ```
    ///
    /// # Errors
    /// Unless the first axis is the number of real tokens and the dtype holds `pad`.
    pub fn pack(&self, tensor: &Tensor, pad: impl Into<Pad>) -> Result<Tensor> {
        let from = Arrangement::end_to_end(self.lens())?;
        let to = Arrangement::packed(self);
        arranged::rearrange(tensor, &from, &to, pad.into())
    }

    /// The inverse of [`Layout::pack`]: the real tokens, end to end.
    ///
    /// # Errors
    /// Unless the first axis is the total.
    pub fn unpack(&self, packed: &Tensor) -> Result<Tensor> {
        let from = Arrangement::packed(self);
        let to = Arrangement::end_to_end(self.lens())?;
        arranged::rearrange(packed, &from, &to, Pad::ZERO)
    }

    /// One `[len, ...]` tensor for each sequence, without the padding.
    ///
    /// # Errors
    /// As [`Layout::unpack`].
    pub fn samples(&self, packed: &Tensor) -> Result<Vec<Tensor>> {
        arranged::samples(packed, &Arrangement::packed(self))
    }

    /// Each token's successor in its own sequence, and `ignore` wherever [`Layout::loss_mask`]
    /// is 0.
    ///
    /// # Errors
    /// Unless the first axis is the total and the dtype holds `ignore`.
    pub fn next_tokens(&self, packed: &Tensor, ignore: impl Into<Pad>) -> Result<Tensor> {
        arranged::next_tokens(packed, &Arrangement::packed(self), ignore.into())
    }
}

impl ZigZag {
    /// The share of a `[T, ...]` tensor that `rank` holds: `[T / ranks, ...]`.
    ///
    /// ```
    /// use seq_pack::Layout;
    /// use seq_pack::candle_core::{Device, Tensor};
    ///
    /// let zigzag = Layout::new(&[8])?.zigzag(2)?;
    /// let whole = Tensor::arange(0u32, 8, &Device::Cpu)?;
    /// let shares = [zigzag.split(&whole, 0)?, zigzag.split(&whole, 1)?];
    /// assert_eq!(shares[0].to_vec1::<u32>()?, [0, 1, 6, 7]);
    /// assert_eq!(zigzag.join(&shares)?.to_vec1::<u32>()?, [0, 1, 2, 3, 4, 5, 6, 7]);
    /// # Ok::<(), seq_pack::Error>(())
    /// ```
    ///
    /// # Errors
    /// If there is no such rank, or the first axis is not the layout's total.
    pub fn split(&self, packed: &Tensor, rank: usize) -> Result<Tensor> {
        let runs = context::split_runs(self, rank)?;
        let whole = flatten(packed, &[self.total()], "the tensor")?;
        gather(&[whole], runs, &[self.len_per_rank()], Pad::ZERO)
    }

    /// The inverse of [`ZigZag::split`]: every rank's share, in the order of the ranks, as one
    /// tensor.
    ///
    /// # Errors
    /// If the shares do not match the ranks or each other.
    pub fn join(&self, parts: &[Tensor]) -> Result<Tensor> {
        ensure!(
            parts.len() == self.ranks(),
            Mismatch,
            "there are {} parts for {} ranks",
            parts.len(),
            self.ranks()
        );

        let mut shares = Vec::with_capacity(parts.len());
        for (rank, share) in parts.iter().enumerate() {
            let what = format!("part {rank}");
            shares.push(flatten(share, &[self.len_per_rank()], &what)?);
        }

        let runs = context::join_runs(self)?;
        gather(&shares, runs, &[self.total()], Pad::ZERO)
    }
}
