//! Weights that make a step's loss independent of how the step was split.

use candle_core::{DType, Tensor};

use super::{Pad, Rows};
use crate::Result;
use crate::error::ensure;

/// How a step's next-token losses are averaged. [Count](Loss::count) over the whole step first, then multiply each
/// micro-batch's losses by its [weights](Loss::weights) and add everything up. The weights of a step sum to 1 however it
/// is sharded and split, which a mean of micro-batch means does not.
///
/// ```
/// use seq_pack::{Loss, Rows, Splitter, candle_core::Device};
///
/// let rows = Rows::from_tokens("input_ids", &[vec![1u32, 2, 3, 4], vec![5, 6]], 0, &Device::Cpu)?;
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
    only: Option<String>,
}

impl Loss {
    /// Every target of the step weighs the same.
    pub fn by_token() -> Loss {
        Loss { by_sequence: false, only: None }
    }

    /// Every sequence that has a target weighs the same, and its targets share that evenly.
    pub fn by_sequence() -> Loss {
        Loss { by_sequence: true, only: None }
    }

    /// Learns only the tokens at which this per-token field is not zero, such as an answer's. Mark the tokens
    /// themselves: the shift to the places that predict them is made here.
    pub fn only(self, field: &str) -> Loss {
        Loss { only: Some(field.into()), ..self }
    }

    /// 1 at each place whose [next token](Rows::next_tokens) is to be learnt, else 0, as `U8`.
    ///
    /// # Errors
    /// If the field named by [`Loss::only`] is missing, is not per token or has trailing axes.
    pub fn mask(&self, rows: impl AsRef<Rows>) -> Result<Tensor> {
        let rows = rows.as_ref();
        let arrangement = &rows.arrangement;
        let marks = match &self.only {
            Some(name) if !arrangement.leading.contains(&0) => {
                let marks = rows.token_field(name)?;
                ensure!(
                    marks.dims() == arrangement.leading,
                    Mismatch,
                    "the loss mask {name:?} has trailing axes: {:?}",
                    marks.dims()
                );
                marks.ne(&marks.zeros_like()?)?
            }
            _ => rows.mask()?,
        };
        arrangement.take(arrangement, &marks, 1, Pad::ZERO)
    }

    /// The targets in these rows or, by sequence, the rows that have any. Only this number comes to the host.
    ///
    /// # Errors
    /// As [`Loss::mask`].
    pub fn count(&self, rows: impl AsRef<Rows>) -> Result<u64> {
        let rows = rows.as_ref();
        let counted = |targets: usize| if self.by_sequence { targets.min(1) } else { targets } as u64;
        if self.only.is_none() || rows.arrangement.leading.contains(&0) {
            return Ok(rows.lens().iter().map(|len| counted(len.saturating_sub(1))).sum());
        }
        let targets = targets_by_segment(&self.mask(rows)?, &rows.segment_ids()?, rows.len())?;
        let counts = if self.by_sequence { targets.minimum(1i64)? } else { targets };
        Ok(counts.sum_all()?.to_scalar::<i64>()? as u64)
    }

    /// The weight of each place's loss, as `F32`, given the whole step's [count](Loss::count). It is 0 wherever
    /// [`Loss::mask`] is, and so everywhere in a filler.
    ///
    /// # Errors
    /// As [`Loss::mask`].
    pub fn weights(&self, rows: impl AsRef<Rows>, total: u64) -> Result<Tensor> {
        let (rows, mask) = (rows.as_ref(), self.mask(&rows)?);
        let weights = mask.to_dtype(DType::F32)?.affine(1.0 / total.max(1) as f64, 0.0)?;
        if !self.by_sequence || mask.elem_count() == 0 {
            return Ok(weights);
        }
        let segments = rows.segment_ids()?;
        let targets = targets_by_segment(&mask, &segments, rows.len())?.maximum(1i64)?.to_dtype(DType::F32)?;
        Ok((weights / targets.index_select(&segments.flatten_all()?, 0)?.reshape(mask.shape())?)?)
    }
}

/// `[1 + rows]`: the targets in the padding, which has none, and then in each row.
fn targets_by_segment(mask: &Tensor, segments: &Tensor, rows: usize) -> Result<Tensor> {
    let zeros = Tensor::zeros(1 + rows, DType::I64, mask.device())?;
    Ok(zeros.index_add(&segments.flatten_all()?, &mask.flatten_all()?.to_dtype(DType::I64)?, 0)?)
}
