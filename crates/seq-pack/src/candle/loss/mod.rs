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

mod blocked_head;
mod blocked_logits;
#[cfg(test)]
mod composed;
mod fields;
mod fused;
mod selection;
mod targets;

use candle_core::{DType, Device, Tensor};

use super::device::{check_size, upload};
use super::{Pad, Rows, arranged};
use crate::Result;
use crate::error::ensure;
use fields::Filter;
use selection::Selection;
use targets::Scores;

/// Which tokens a step learns, and how their losses are averaged.
///
/// [Count](Loss::count) over the whole step first, then multiply each micro-batch's losses by its
/// [weights](Loss::weights) and add everything up, as [`Loss::cross_entropy`] does. The weights of
/// a step sum to 1 however it is sharded and split, which a mean of micro-batch means does not.
///
/// The host reads the marks, labels and tokens that a call needs in one download, so a call waits
/// for a GPU at most once. It does not wait at all if the rows are on the CPU, where they may stay
/// while the logits or hidden states are on a GPU.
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
    /// A token has to pass all of these to be a target.
    filters: Vec<Filter>,
    /// The fields that multiply each target's weight.
    token_weights: Vec<String>,
    /// Whether a target is predicted at the place before its own.
    is_shifted: bool,
}

/// What weighs the same, and so what is counted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Average {
    ByToken,
    BySequence,
}

impl Average {
    /// What a row with so many targets adds to the count.
    fn count_of_row(self, targets: u64) -> u64 {
        match self {
            Average::ByToken => targets,
            Average::BySequence => targets.min(1),
        }
    }
}

impl Loss {
    /// Every target of the step weighs the same.
    pub fn by_token() -> Loss {
        Loss::new(Average::ByToken)
    }

    /// Every sequence that has a target weighs the same, and its targets share that evenly.
    pub fn by_sequence() -> Loss {
        Loss::new(Average::BySequence)
    }

    fn new(average: Average) -> Loss {
        Loss {
            average,
            filters: Vec::new(),
            token_weights: Vec::new(),
            is_shifted: true,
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
        self.filters.push(Filter::Marks { name: field.into() });
        self
    }

    /// Does not learn the tokens at which this per-token field of integers has this label, as
    /// torch's `ignore_index`. It combines with [`Loss::only`].
    ///
    /// ```
    /// use seq_pack::{Loss, Rows};
    ///
    /// let rows = Rows::new(&[4])?.per_token_from_lists("labels", &[[-100i64, -100, 7, 9]], 0)?;
    /// let mask = Loss::by_token().ignoring("labels", -100).mask(&rows)?;
    /// assert_eq!(mask.to_vec1::<u8>()?, [0, 1, 1, 0]);
    /// # Ok::<(), seq_pack::Error>(())
    /// ```
    pub fn ignoring(mut self, field: &str, label: i64) -> Loss {
        self.filters.push(Filter::Labels {
            name: field.into(),
            ignored: label,
        });
        self
    }

    /// Each place predicts its own label, and not the next token's: for masked language models, for
    /// tagging, and for labels that are shifted already. Marks and token weights stay in place too.
    ///
    /// ```
    /// use seq_pack::{Loss, Rows};
    ///
    /// let rows = Rows::new(&[3])?.per_token_from_lists("labels", &[[5i64, -100, 8]], 0)?;
    /// let loss = Loss::by_token().unshifted().ignoring("labels", -100);
    /// assert_eq!(loss.mask(&rows)?.to_vec1::<u8>()?, [1, 0, 1]);
    /// # Ok::<(), seq_pack::Error>(())
    /// ```
    pub fn unshifted(mut self) -> Loss {
        self.is_shifted = false;
        self
    }

    /// Multiplies each target's weight by this per-token field, such as an advantage. Like a mark,
    /// a weight lies on the token that is learnt; elsewhere the field may hold anything. The
    /// [count](Loss::count) is unchanged, so a step's weights need no longer sum to 1.
    ///
    /// ```
    /// use seq_pack::{Loss, Rows};
    ///
    /// let rows = Rows::new(&[3])?.per_token_from_lists("advantage", &[[9f32, 2.0, -1.0]], 0)?;
    /// let loss = Loss::by_token().weighted("advantage");
    /// let weights = loss.weights(&rows, loss.count(&rows)?)?;
    /// assert_eq!(weights.to_vec1::<f32>()?, [1.0, -0.5, 0.0]);
    /// # Ok::<(), seq_pack::Error>(())
    /// ```
    pub fn weighted(mut self, field: &str) -> Loss {
        self.token_weights.push(field.into());
        self
    }

    /// 1 at each place that has a target to predict, else 0, as `U8`. That is its
    /// [next token](Rows::next_tokens), unless the loss is [unshifted](Loss::unshifted).
    ///
    /// # Errors
    /// If a field that the loss names is missing, is not per token or has trailing axes; if one for
    /// [`Loss::only`] holds anything but 0 and 1 on a token; or if one for [`Loss::ignoring`] is
    /// not of integers. An empty batch needs the fields too, unless it has none at all, like the
    /// [concatenation](Rows::concat) of no batches.
    pub fn mask(&self, rows: impl AsRef<Rows>) -> Result<Tensor> {
        let rows = rows.as_ref();
        let selection = self.select(rows, None)?;
        upload(selection.mask, rows.arrangement().leading(), rows.device())
    }

    /// The targets in these rows or, by sequence, the rows that have any.
    ///
    /// # Errors
    /// As [`Loss::mask`].
    pub fn count(&self, rows: impl AsRef<Rows>) -> Result<u64> {
        let rows = rows.as_ref();
        // Without marks the lengths alone decide, and no mask has to be made.
        if self.filters.is_empty() {
            return Ok(self.count_unmarked(rows));
        }
        Ok(self.select(rows, None)?.count(self.average))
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
        let selection = self.select(rows, None)?;
        self.weights_under(&selection, rows, total, DType::F32, rows.device())
    }

    /// These rows' share of the step's loss, as a scalar: the cross-entropy of `logits` against the
    /// targets in the field `tokens`, times the [weights](Loss::weights). The logits are
    /// `[T, vocabulary]`, or `[B, S, vocabulary]` for padded rows. It is computed in `F32`, or in
    /// `F64` if they are. It is one fused operation, which keeps no copy of the logits, except of
    /// 16-bit ones on the CPU. There it has the same bits on any number of threads.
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
        let scores = Scores::logits(logits, rows.arrangement().leading())?;
        self.share_of_loss(&scores, rows, tokens, total)
    }

    /// As [`Loss::cross_entropy`] on the logits `hidden · headᵀ`, from the last hidden states
    /// `[T, dim]` or `[B, S, dim]`, and the head's weights `[vocabulary, dim]`.
    ///
    /// Logits are made only at places with a target, and only a block of them exists at a time. A
    /// head that comes from no variable costs no gradient. To evaluate, detach `hidden`, which
    /// halves the work. A 16-bit head is converted to `F32`: all at once on the CPU, and a block at
    /// a time on a GPU.
    ///
    /// ```
    /// use seq_pack::candle_core::{DType, Device, Tensor, Var};
    /// use seq_pack::{Loss, Rows};
    ///
    /// let rows = Rows::from_lists("input_ids", &[vec![1u32, 2, 3], vec![0, 2]], 0, &Device::Cpu)?;
    /// let hidden = Var::zeros((5, 8), DType::F32, &Device::Cpu)?;
    /// let head = Tensor::ones((4, 8), DType::F32, &Device::Cpu)?; // frozen
    /// let mean = Loss::by_token().head_cross_entropy(&hidden, &head, &rows, "input_ids", 3)?;
    /// assert!((mean.to_scalar::<f32>()? - 4f32.ln()).abs() < 1e-6);
    /// assert!(mean.backward()?.get(&head).is_none());
    /// # Ok::<(), seq_pack::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`Loss::weights`], or if the shapes do not fit, or a target is outside the vocabulary.
    pub fn head_cross_entropy(
        &self,
        hidden: &Tensor,
        head: &Tensor,
        rows: impl AsRef<Rows>,
        tokens: &str,
        total: u64,
    ) -> Result<Tensor> {
        let rows = rows.as_ref();
        let scores = Scores::head(hidden, head, rows.arrangement().leading())?;
        self.share_of_loss(&scores, rows, tokens, total)
    }

    /// The log-probability that `logits` give each place's target in the field `tokens`, and 0
    /// where [`Loss::mask`] is 0: `[T]` or `[B, S]`, with gradients. No weight is applied.
    /// [`Rows::sum_by_row`] makes a sequence's log-probability of them, as DPO needs.
    ///
    /// ```
    /// use seq_pack::candle_core::{DType, Device, Tensor};
    /// use seq_pack::{Loss, Rows};
    ///
    /// let rows = Rows::from_lists("input_ids", &[vec![1u32, 0, 1], vec![0, 1]], 0, &Device::Cpu)?;
    /// let logits = Tensor::zeros((5, 2), DType::F32, &Device::Cpu)?; // 2 tokens, as likely
    /// let log_probs = Loss::by_token().log_probs(&logits, &rows, "input_ids")?;
    /// assert_eq!(log_probs.exp()?.to_vec1::<f32>()?, [0.5, 0.5, 1.0, 0.5, 1.0]);
    /// assert_eq!(rows.sum_by_row(&log_probs)?.exp()?.to_vec1::<f32>()?, [0.25, 0.5]);
    /// # Ok::<(), seq_pack::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`Loss::mask`], or if the shapes do not fit, or a target is outside the vocabulary.
    pub fn log_probs(
        &self,
        logits: &Tensor,
        rows: impl AsRef<Rows>,
        tokens: &str,
    ) -> Result<Tensor> {
        let rows = rows.as_ref();
        let scores = Scores::logits(logits, rows.arrangement().leading())?;
        scores.log_probs(&self.select(rows, Some(tokens))?, tokens)
    }

    /// As [`Loss::log_probs`], from what [`Loss::head_cross_entropy`] takes, and at its cost.
    ///
    /// ```
    /// use seq_pack::candle_core::{DType, Device, Tensor};
    /// use seq_pack::{Loss, Rows};
    ///
    /// let rows = Rows::from_lists("input_ids", &[[1u32, 0, 1]], 0, &Device::Cpu)?;
    /// let hidden = Tensor::zeros((3, 8), DType::F32, &Device::Cpu)?;
    /// let head = Tensor::ones((2, 8), DType::F32, &Device::Cpu)?;
    /// let log_probs = Loss::by_token().head_log_probs(&hidden, &head, &rows, "input_ids")?;
    /// assert_eq!(log_probs.exp()?.to_vec1::<f32>()?, [0.5, 0.5, 1.0]);
    /// # Ok::<(), seq_pack::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`Loss::mask`], or if the shapes do not fit, or a target is outside the vocabulary.
    pub fn head_log_probs(
        &self,
        hidden: &Tensor,
        head: &Tensor,
        rows: impl AsRef<Rows>,
        tokens: &str,
    ) -> Result<Tensor> {
        let rows = rows.as_ref();
        let scores = Scores::head(hidden, head, rows.arrangement().leading())?;
        scores.log_probs(&self.select(rows, Some(tokens))?, tokens)
    }

    /// The cross-entropy of either kind of scores.
    fn share_of_loss(
        &self,
        scores: &Scores,
        rows: &Rows,
        tokens: &str,
        total: u64,
    ) -> Result<Tensor> {
        let selection = self.select(rows, Some(tokens))?;
        let dtype = scores.dtype();
        if rows.arrangement().has_no_places() {
            return Ok(Tensor::zeros((), dtype, scores.device())?);
        }
        let weights = self.weights_under(&selection, rows, total, dtype, scores.device())?;
        let weighted = (scores.log_probs(&selection, tokens)? * weights)?;
        // Unlike `neg`, this gives a filler a loss of 0 and not of -0.
        Ok(weighted.sum_all()?.affine(-1.0, 0.0)?)
    }

    /// Checks the fields, and finds the targets, with their values in the field `tokens` if named.
    fn select(&self, rows: &Rows, tokens: Option<&str>) -> Result<Selection> {
        if let Some(name) = tokens {
            fields::one_integer_a_place(rows, name)?;
        }
        self.check_fields(rows)?;
        check_size(rows.arrangement().leading(), rows.device(), "the batch")?;
        Selection::new(self, rows, tokens)
    }

    /// A wrong name fails early, and on an empty batch as on any other.
    fn check_fields(&self, rows: &Rows) -> Result<()> {
        // An empty shard may have had no sample to take its fields from.
        if rows.arrangement().has_no_places() && rows.fields().len() == 0 {
            return Ok(());
        }
        for filter in &self.filters {
            filter.field(rows)?;
        }
        for name in &self.token_weights {
            fields::one_value_a_place(rows, name, "the weight")?;
        }
        Ok(())
    }

    /// [`Loss::count`] if every token is marked.
    fn count_unmarked(&self, rows: &Rows) -> u64 {
        // Nothing comes before a row's first token to predict it.
        let unpredicted = usize::from(self.is_shifted);
        let mut count = 0;
        for &len in rows.lens() {
            count += self
                .average
                .count_of_row(len.saturating_sub(unpredicted) as u64);
        }
        count
    }

    /// [`Loss::weights`] in a working dtype and on any device, given the selection from `rows`.
    fn weights_under(
        &self,
        selection: &Selection,
        rows: &Rows,
        total: u64,
        dtype: DType,
        device: &Device,
    ) -> Result<Tensor> {
        let count = selection.count(self.average);
        ensure!(
            count <= total,
            Mismatch,
            "the step's count is {total}, but these rows alone count {count}"
        );

        let leading = rows.arrangement().leading();
        let mut weights = match dtype {
            DType::F64 => upload(
                selection.weights::<f64>(self.average, total),
                leading,
                device,
            )?,
            _ => upload(
                selection.weights::<f32>(self.average, total),
                leading,
                device,
            )?,
        };
        if self.token_weights.is_empty() || rows.arrangement().has_no_places() {
            return Ok(weights);
        }

        // Token weights may have gradients, so they stay tensors.
        let mask = upload(selection.mask.clone(), leading, device)?;
        for name in &self.token_weights {
            let mut factors = rows.token_field(name)?.to_dtype(dtype)?;
            if self.is_shifted {
                factors = arranged::next_tokens(&factors, rows.arrangement(), Pad::ZERO)?;
            }
            weights = (weights * zero_outside(&mask, &factors.to_device(device)?)?)?;
        }
        Ok(weights)
    }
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
