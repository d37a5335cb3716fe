//! Weights that make a step's loss independent of how the step was split.
//!
//! A *target* is a token to be learnt. Its loss lies at the token before it in its row, which
//! predicts it, so a row's first token is never a target and its last has no loss.
//!
//! A mean of micro-batch means gives the targets of a small micro-batch more weight than those of a
//! large one, so the gradient would depend on the split. Here a target's weight depends only on its
//! own row and on one count over the whole step, and a step's weights sum to 1:
//!
//! - By token, it is `1 / (targets in the step)`.
//! - By sequence, it is `1 / (rows in the step that have targets) / (targets in its row)`.
//!
//! For a step of two rows, with 3 targets and 1:
//!
//! ```text
//! tokens        a     b     c     d     e     f
//! row           0     0     0     0     1     1
//! mask          1     1     1     0     1     0
//! by token      1/4   1/4   1/4   0     1/4   0
//! by sequence   1/6   1/6   1/6   0     1/2   0
//! ```
//!
//! The fields that mark tokens may be on a GPU, so they are combined and counted by tensor
//! operations, and only single numbers come to the host.

use candle_core::{DType, Tensor};

use super::tensor::working_dtype;
use super::{Pad, Rows, arranged, cross_entropy};
use crate::error::ensure;
use crate::{Error, ErrorKind, Result};

/// How a step's next-token losses are averaged.
///
/// [Count](Loss::count) over the whole step first, then multiply each micro-batch's losses by its
/// [weights](Loss::weights) and add everything up, as [`Loss::cross_entropy`] does. The weights of
/// a step sum to 1 however it is sharded and split, which a mean of micro-batch means does not.
///
/// ```
/// use seq_pack::candle_core::Device;
/// use seq_pack::{Loss, Rows, Splitter};
///
/// let rows = Rows::from_lists("input_ids", &[vec![1u32, 2, 3, 4], vec![5, 6]], 0, &Device::Cpu)?;
/// let loss = Loss::by_token();
/// let total = loss.count(&rows)?; // with several shards, add their counts
/// let micro_batches = rows.pack(&Splitter::new(4).plan(rows.lens())?)?;
/// assert_eq!(loss.weights(&micro_batches[1], total)?.to_vec1::<f32>()?, [0.25, 0.0]);
/// # Ok::<(), seq_pack::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct Loss {
    average: Average,
    /// The fields that must all mark a token for it to be a target.
    only: Vec<String>,
}

/// What weighs the same, and so what is counted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Average {
    ByToken,
    BySequence,
}

impl Loss {
    /// Every target of the step weighs the same.
    pub fn by_token() -> Loss {
        Loss {
            average: Average::ByToken,
            only: Vec::new(),
        }
    }

    /// Every sequence that has a target weighs the same, and its targets share that evenly.
    pub fn by_sequence() -> Loss {
        Loss {
            average: Average::BySequence,
            only: Vec::new(),
        }
    }

    /// Learns only the tokens at which this per-token field of 0s and 1s is 1, such as an answer's.
    /// Mark the tokens themselves: the shift to the places that predict them is made here. With
    /// several fields, all have to be 1.
    ///
    /// ```
    /// use seq_pack::{Loss, Rows};
    ///
    /// let rows = Rows::new(&[4])?.per_token_from_lists("answer", &[[0u8, 0, 1, 1]], 0)?;
    /// let mask = Loss::by_token().only("answer").mask(&rows)?;
    /// assert_eq!(mask.to_vec1::<u8>()?, [0, 1, 1, 0]);
    /// # Ok::<(), seq_pack::Error>(())
    /// ```
    pub fn only(mut self, field: &str) -> Loss {
        self.only.push(field.into());
        self
    }

    /// 1 at each place whose [next token](Rows::next_tokens) is to be learnt, else 0, as `U8`.
    ///
    /// # Errors
    /// If a field named by [`Loss::only`] is missing, is not per token, has trailing axes, or holds
    /// anything but 0 and 1 on a token, as labels of −100 do. An empty batch needs the fields too,
    /// unless it has none at all, like the [concatenation](Rows::concat) of no batches.
    pub fn mask(&self, rows: impl AsRef<Rows>) -> Result<Tensor> {
        let rows = rows.as_ref();
        let is_token = rows.mask()?;
        if rows.arrangement().has_no_places() {
            self.check_fields_of_empty(rows)?;
            return Ok(is_token);
        }

        // On 0s and 1s a product is "and". Starting from the tokens clears any marks on padding.
        let mut is_learnt = is_token.clone();
        for name in &self.only {
            let field = marking_field(rows, name)?;
            is_learnt = (is_learnt * marks(field, name, &is_token)?)?;
        }
        // Each mark moves to the token that predicts it. A mark on a row's first token is dropped.
        arranged::next_tokens(&is_learnt, rows.arrangement(), Pad::ZERO)
    }

    /// The targets in these rows or, by sequence, the rows that have any.
    ///
    /// # Errors
    /// As [`Loss::mask`].
    pub fn count(&self, rows: impl AsRef<Rows>) -> Result<u64> {
        let rows = rows.as_ref();
        // Without marks the lengths alone decide, and no mask has to be made.
        if self.only.is_empty() {
            return Ok(self.count_unmarked(rows));
        }
        self.count_under(&self.mask(rows)?, rows)
    }

    /// The weight of each place's loss, as `F32`, given the whole step's [count](Loss::count). It
    /// is 0 wherever [`Loss::mask`] is, and so everywhere in a filler.
    ///
    /// A weight of 0 does not hide a NaN or an infinity, from the sum or from the gradients. If a
    /// loss of your own may meet one where the mask is 0, replace its inputs there first, with
    /// candle's `where_cond`.
    ///
    /// # Errors
    /// As [`Loss::mask`], or if `total` is below the count of these rows alone.
    pub fn weights(&self, rows: impl AsRef<Rows>, total: u64) -> Result<Tensor> {
        let rows = rows.as_ref();
        self.weights_under(&self.mask(rows)?, rows, total, DType::F32)
    }

    /// These rows' share of the step's loss, as a scalar: the cross-entropy of `logits` against the
    /// next tokens of the field `tokens`, times the [weights](Loss::weights). The logits are
    /// `[T, vocabulary]`, or `[B, S, vocabulary]` for padded rows. It is computed in `F32`, or in
    /// `F64` if they are.
    ///
    /// Where [`Loss::mask`] is 0, as on padding and prompts, the logits get a gradient of 0 and
    /// change nothing, even if they are NaN or infinite.
    ///
    /// ```
    /// use seq_pack::candle_core::{DType, Device, Tensor};
    /// use seq_pack::{Loss, Rows};
    ///
    /// let rows = Rows::from_lists("input_ids", &[vec![1u32, 2, 3], vec![0, 2]], 0, &Device::Cpu)?;
    /// let logits = Tensor::zeros((5, 4), DType::F32, &Device::Cpu)?; // 4 tokens, all as likely
    /// let loss = Loss::by_token();
    /// let mean = loss.cross_entropy(&logits, &rows, "input_ids", loss.count(&rows)?)?;
    /// assert!((mean.to_scalar::<f32>()? - 4f32.ln()).abs() < 1e-6);
    /// # Ok::<(), seq_pack::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`Loss::weights`], or if the shapes do not fit, or a target is outside the vocabulary.
    pub fn cross_entropy(
        &self,
        logits: &Tensor,
        rows: impl AsRef<Rows>,
        tokens: &str,
        total: u64,
    ) -> Result<Tensor> {
        let rows = rows.as_ref();
        let leading = rows.arrangement().leading();
        let next_tokens = rows.next_tokens(tokens, 0)?;
        let vocabulary = cross_entropy::check_logits(logits, leading)?;
        cross_entropy::check_tokens(&next_tokens, leading, tokens)?;

        let dtype = working_dtype(logits.dtype());
        let mask = self.mask(rows)?;
        // The checks above apply to an empty batch too. But it stops here, since candle cannot
        // find the least and greatest of no targets.
        if rows.arrangement().has_no_places() {
            return Ok(Tensor::zeros((), dtype, logits.device())?);
        }
        let weights = self.weights_under(&mask, rows, total, dtype)?;

        // Token 0 stands in where there is no target, since a label such as -100 has no logit.
        let targets = zero_outside(&mask, &next_tokens.to_dtype(DType::I64)?)?;
        cross_entropy::check_targets(&targets, vocabulary, tokens)?;
        let logits = cross_entropy::finite_outside(&mask, logits)?;
        let losses = cross_entropy::per_place(&logits, &targets.flatten_all()?)?;

        // A weight of 0 would not hide a stand-in's loss: even finite logits can be so far apart
        // that it overflows, and infinity times 0 is NaN.
        let losses = zero_outside(&mask, &losses.reshape(leading)?)?;
        Ok((losses * weights)?.sum_all()?)
    }

    /// An empty batch has no marks to read, but a wrong name fails on it as on any other.
    fn check_fields_of_empty(&self, rows: &Rows) -> Result<()> {
        // An empty shard may have had no sample to take its fields from.
        if rows.fields().len() == 0 {
            return Ok(());
        }
        for name in &self.only {
            marking_field(rows, name)?;
        }
        Ok(())
    }

    /// [`Loss::count`] if every token is marked.
    fn count_unmarked(&self, rows: &Rows) -> u64 {
        match self.average {
            Average::ByToken => rows.arrangement().target_count(),
            Average::BySequence => rows.arrangement().rows_with_targets(),
        }
    }

    /// [`Loss::count`], given the [`Loss::mask`] of `rows`.
    fn count_under(&self, mask: &Tensor, rows: &Rows) -> Result<u64> {
        if self.only.is_empty() || rows.arrangement().has_no_places() {
            return Ok(self.count_unmarked(rows));
        }

        let targets = targets_by_segment(mask, &rows.segment_ids()?, rows.len())?;
        let counts = match self.average {
            Average::ByToken => targets,
            // Each row that has a target counts 1. The padding's entry is 0, and adds nothing.
            Average::BySequence => targets.minimum(1i64)?,
        };
        Ok(counts.sum_all()?.to_scalar::<i64>()? as u64)
    }

    /// [`Loss::weights`] in any float dtype, given the [`Loss::mask`] of `rows`.
    fn weights_under(
        &self,
        mask: &Tensor,
        rows: &Rows,
        total: u64,
        dtype: DType,
    ) -> Result<Tensor> {
        let count = self.count_under(mask, rows)?;
        ensure!(
            count <= total,
            Mismatch,
            "the step's count is {total}, but these rows alone count {count}"
        );

        // Where a count is 0 so is the mask, and dividing by 1 instead keeps NaN out.
        let share = 1.0 / total.max(1) as f64;
        let weights = mask.to_dtype(dtype)?.affine(share, 0.0)?;
        if self.average == Average::ByToken || rows.arrangement().has_no_places() {
            return Ok(weights);
        }

        // A row's targets divide its share among them.
        let segment_ids = rows.segment_ids()?;
        let targets = targets_by_segment(mask, &segment_ids, rows.len())?;
        // The padding, and a row with no targets, have weights of 0. They divide by 1, not by 0.
        let divisor_by_segment = targets.maximum(1i64)?.to_dtype(dtype)?;
        // Each place looks its divisor up by its segment id. `index_select` takes only flat
        // indices.
        let divisor_by_place = divisor_by_segment
            .index_select(&segment_ids.flatten_all()?, 0)?
            .reshape(mask.shape())?;
        Ok((weights / divisor_by_place)?)
    }
}

/// The field `name`, if it has one value for each place.
fn marking_field<'a>(rows: &'a Rows, name: &str) -> Result<&'a Tensor> {
    let field = rows.token_field(name)?;
    let dims = field.dims();
    ensure!(
        dims == rows.arrangement().leading(),
        Mismatch,
        "the loss mask {name:?} has trailing axes: {dims:?}"
    );
    Ok(field)
}

/// `[T]` or `[B, S]`, as `U8`: where the `field` of this `name` is 1. It must be 0 or 1 wherever
/// `is_token` is 1, but its padding may hold anything. It has at least one place, since candle
/// refuses the maximum of none.
fn marks(field: &Tensor, name: &str, is_token: &Tensor) -> Result<Tensor> {
    let is_one = field.eq(&field.ones_like()?)?;
    let is_not_zero = field.ne(&field.zeros_like()?)?;
    // A 1 is not zero, so this `U8` subtraction cannot wrap. NaN counts as neither.
    let is_neither = (is_not_zero - &is_one)?;
    let is_invalid = is_neither.mul(is_token)?.flatten_all()?;
    if is_invalid.max(0)?.to_scalar::<u8>()? == 0 {
        return Ok(is_one);
    }

    // The rest only finds a value for the message. The greatest of 0s and 1s is at a faulty place.
    let invalid_place = is_invalid.argmax_keepdim(0)?;
    let value = field.flatten_all()?.index_select(&invalid_place, 0)?;
    let value = value.to_dtype(DType::F64)?.to_vec1::<f64>()?[0];
    let message = format!("the loss mask {name:?} holds {value}, but must be 0 or 1");
    Err(Error::new(ErrorKind::InvalidInput, message))
}

/// `[1 + B]`, as `I64`: the sum of `mask` for each [segment id](Rows::segment_ids). The first is
/// the padding's, which has no targets, and the rest are the rows'.
fn targets_by_segment(mask: &Tensor, segment_ids: &Tensor, row_count: usize) -> Result<Tensor> {
    let zeros = Tensor::zeros(1 + row_count, DType::I64, mask.device())?;
    let segment_ids = segment_ids.flatten_all()?;
    let is_target = mask.flatten_all()?.to_dtype(DType::I64)?;
    Ok(zeros.index_add(&segment_ids, &is_target, 0)?)
}

/// `values` where `mask` is 1, and 0 elsewhere.
fn zero_outside(mask: &Tensor, values: &Tensor) -> Result<Tensor> {
    Ok(mask.where_cond(values, &values.zeros_like()?)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_worked_example_has_these_weights() -> Result<()> {
        let rows = Rows::new(&[4, 2])?;
        let mask = Loss::by_token().mask(&rows)?;
        assert_eq!(mask.to_vec1::<u8>()?, [1, 1, 1, 0, 1, 0]);

        let sixth = 1.0 / 6.0;
        let cases = [
            (Loss::by_token(), [0.25, 0.25, 0.25, 0.0, 0.25, 0.0]),
            (Loss::by_sequence(), [sixth, sixth, sixth, 0.0, 0.5, 0.0]),
        ];
        for (loss, expected) in cases {
            let weights = loss.weights(&rows, loss.count(&rows)?)?;
            assert_eq!(weights.to_vec1::<f32>()?, expected);
        }
        Ok(())
    }
}
