//! Weights that make a step's loss independent of how the step was split.

use candle_core::{D, DType, Tensor};

use super::{Pad, Rows};
use crate::error::ensure;
use crate::{Error, ErrorKind, Result};

/// How a step's next-token losses are averaged. [Count](Loss::count) over the whole step first, then multiply each
/// micro-batch's losses by its [weights](Loss::weights) and add everything up, as [`Loss::cross_entropy`] does.
/// The weights of a step sum to 1 however it is sharded and split, which a mean of micro-batch means does not.
///
/// ```
/// use seq_pack::{Loss, Rows, Splitter, candle_core::Device};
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
    by_sequence: bool,
    only: Vec<String>,
}

impl Loss {
    /// Every target of the step weighs the same.
    pub fn by_token() -> Loss {
        Loss {
            by_sequence: false,
            only: Vec::new(),
        }
    }

    /// Every sequence that has a target weighs the same, and its targets share that evenly.
    pub fn by_sequence() -> Loss {
        Loss {
            by_sequence: true,
            only: Vec::new(),
        }
    }

    /// Learns only the tokens at which this per-token field of 0s and 1s is 1, such as an answer's. Mark the tokens
    /// themselves: the shift to the places that predict them is made here. With several fields, all have to be 1.
    pub fn only(mut self, field: &str) -> Loss {
        self.only.push(field.into());
        self
    }

    /// 1 at each place whose [next token](Rows::next_tokens) is to be learnt, else 0, as `U8`.
    ///
    /// # Errors
    /// If a field named by [`Loss::only`] is missing, is not per token, has trailing axes, or holds anything but 0 and
    /// 1 on a token, as labels of −100 do.
    pub fn mask(&self, rows: impl AsRef<Rows>) -> Result<Tensor> {
        let rows = rows.as_ref();
        let arrangement = &rows.arrangement;
        let mut marks = rows.mask()?;
        for name in self
            .only
            .iter()
            .filter(|_| !arrangement.leading.contains(&0))
        {
            let field = rows.token_field(name)?;
            let dims = field.dims();
            ensure!(
                dims == arrangement.leading,
                Mismatch,
                "the loss mask {name:?} has trailing axes: {dims:?}"
            );
            let is_one = field.eq(&field.ones_like()?)?;
            let is_other = (field.ne(&field.zeros_like()?)? - &is_one)?
                .mul(&rows.mask()?)?
                .flatten_all()?;
            if is_other.max(0)?.to_scalar::<u8>()? == 1 {
                let value = field
                    .flatten_all()?
                    .index_select(&is_other.argmax_keepdim(0)?, 0)?
                    .to_dtype(DType::F64)?;
                let message = format!(
                    "the loss mask {name:?} holds {}, but must be 0 or 1",
                    value.to_vec1::<f64>()?[0]
                );
                return Err(Error::new(ErrorKind::InvalidInput, message));
            }
            marks = (marks * is_one)?;
        }
        arrangement.take(arrangement, &marks, 1, Pad::ZERO)
    }

    /// The targets in these rows or, by sequence, the rows that have any.
    ///
    /// # Errors
    /// As [`Loss::mask`].
    pub fn count(&self, rows: impl AsRef<Rows>) -> Result<u64> {
        let rows = rows.as_ref();
        let counted = |targets: usize| if self.by_sequence { targets.min(1) } else { targets } as u64;
        if self.only.is_empty() || rows.arrangement.leading.contains(&0) {
            return Ok(rows
                .lens()
                .iter()
                .map(|len| counted(len.saturating_sub(1)))
                .sum());
        }
        let targets = targets_by_segment(&self.mask(rows)?, &rows.segment_ids()?, rows.len())?;
        let counts = if self.by_sequence {
            targets.minimum(1i64)?
        } else {
            targets
        };
        Ok(counts.sum_all()?.to_scalar::<i64>()? as u64)
    }

    /// The weight of each place's loss, as `F32`, given the whole step's [count](Loss::count). It is 0 wherever
    /// [`Loss::mask`] is, and so everywhere in a filler.
    ///
    /// # Errors
    /// As [`Loss::mask`], or if `total` is below the count of these rows alone.
    pub fn weights(&self, rows: impl AsRef<Rows>, total: u64) -> Result<Tensor> {
        self.weights_as(DType::F32, rows.as_ref(), total)
    }

    fn weights_as(&self, dtype: DType, rows: &Rows, total: u64) -> Result<Tensor> {
        let (mask, count) = (self.mask(rows)?, self.count(rows)?);
        ensure!(
            count <= total,
            Mismatch,
            "the step's count is {total}, but these rows alone count {count}"
        );
        let weights = mask
            .to_dtype(dtype)?
            .affine(1.0 / total.max(1) as f64, 0.0)?;
        if !self.by_sequence || mask.elem_count() == 0 {
            return Ok(weights);
        }
        let segments = rows.segment_ids()?;
        let targets = targets_by_segment(&mask, &segments, rows.len())?
            .maximum(1i64)?
            .to_dtype(dtype)?;
        Ok((weights
            / targets
                .index_select(&segments.flatten_all()?, 0)?
                .reshape(mask.shape())?)?)
    }

    /// These rows' share of the step's loss, as a scalar: the cross-entropy of `logits` against the next tokens of the
    /// field `tokens`, times the [weights](Loss::weights). The logits are `[T, vocabulary]`, or `[B, S, vocabulary]`
    /// for padded rows. It is computed in `F32`, or in `F64` if they are.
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
        let (rows, dims) = (rows.as_ref(), logits.dims());
        let (leading, targets) = (&rows.arrangement.leading, rows.next_tokens(tokens, 0)?);
        let fits = matches!(dims.split_last(), Some((1.., places)) if places == leading)
            && logits.dtype().is_float();
        ensure!(
            fits,
            Mismatch,
            "the logits are {dims:?} {:?}, not reals of {leading:?} by the vocabulary",
            logits.dtype()
        );
        let is_ids = targets.dims() == leading && targets.dtype().is_int();
        ensure!(
            is_ids,
            Mismatch,
            "the field {tokens:?} is {:?} {:?}, not one integer a place",
            targets.dims(),
            targets.dtype()
        );
        let precise = if logits.dtype() == DType::F64 {
            DType::F64
        } else {
            DType::F32
        };
        let weights = self.weights_as(precise, rows, total)?;
        if leading.contains(&0) {
            return Ok(Tensor::zeros((), precise, logits.device())?);
        }

        let (mask, targets, vocabulary) = (
            self.mask(rows)?,
            targets.to_dtype(DType::I64)?,
            dims[leading.len()],
        );
        let targets = mask.where_cond(&targets, &targets.zeros_like()?)?;
        for extreme in [targets.min_all()?, targets.max_all()?] {
            let target = extreme.to_scalar::<i64>()?;
            let is_known = (0..vocabulary as i64).contains(&target);
            ensure!(
                is_known,
                InvalidInput,
                "the field {tokens:?} has the target {target}, outside the vocabulary of {vocabulary}"
            );
        }
        // candle's reductions divide by the stride, which a contiguous axis of size 1 may have as 0.
        let logits = if vocabulary == 1 {
            logits.force_contiguous()
        } else {
            logits.contiguous()
        }?
        .to_dtype(precise)?;
        // Subtracting the greatest changes no result, so no gradient has to flow through it.
        let shifted = logits.broadcast_sub(&logits.detach().max_keepdim(D::Minus1)?)?;
        let chosen = shifted
            .gather(&targets.unsqueeze(D::Minus1)?, D::Minus1)?
            .squeeze(D::Minus1)?;
        let losses = (shifted.exp()?.sum(D::Minus1)?.log()? - chosen)?;
        // Not by its weight alone: token 0 stands in where there is no target, and its logit may be minus infinity.
        Ok((mask.where_cond(&losses, &losses.zeros_like()?)? * weights)?.sum_all()?)
    }
}

/// `[1 + rows]`: the targets in the padding, which has none, and then in each row.
fn targets_by_segment(mask: &Tensor, segments: &Tensor, rows: usize) -> Result<Tensor> {
    let zeros = Tensor::zeros(1 + rows, DType::I64, mask.device())?;
    Ok(zeros.index_add(
        &segments.flatten_all()?,
        &mask.flatten_all()?.to_dtype(DType::I64)?,
        0,
    )?)
}
