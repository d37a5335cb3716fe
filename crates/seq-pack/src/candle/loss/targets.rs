//! What each place has to predict, and the log-probabilities that a model gives that.

use candle_core::{DType, Device, Tensor};

use super::selection::Selection;
use super::{blocked_head, blocked_logits, fused};
use crate::candle::device::{self, BLOCK_ELEMENTS};
use crate::candle::tensor::{flatten, reshape, working_dtype};
use crate::error::ensure;
use crate::{Error, ErrorKind, Result};

/// A model's opinion at each place, with its shapes checked.
pub(super) enum Scores<'a> {
    /// `[leading..., vocabulary]`
    Logits(&'a Tensor),
    Head {
        /// `[leading..., dim]`
        hidden: &'a Tensor,
        /// `[vocabulary, dim]`
        head: &'a Tensor,
    },
}

impl<'a> Scores<'a> {
    pub(super) fn logits(logits: &'a Tensor, leading: &[usize]) -> Result<Scores<'a>> {
        check_per_place(logits, leading, "the logits", "the vocabulary")?;
        Ok(Scores::Logits(logits))
    }

    pub(super) fn head(hidden: &'a Tensor, head: &'a Tensor, leading: &[usize]) -> Result<Self> {
        let dim = check_per_place(hidden, leading, "the hidden states", "their size")?;
        let dims = head.dims();
        let dtype = head.dtype();
        ensure!(
            matches!(dims, &[vocabulary, width] if vocabulary > 0 && width == dim)
                && dtype.is_float(),
            Mismatch,
            "the head is {dims:?} {dtype:?}, not reals of [vocabulary, {dim}]"
        );
        Ok(Scores::Head { hidden, head })
    }

    /// The dtype to compute in.
    pub(super) fn dtype(&self) -> DType {
        match self {
            Scores::Logits(logits) => working_dtype(logits.dtype()),
            Scores::Head { head, .. } if head.dtype() == DType::F64 => DType::F64,
            Scores::Head { hidden, .. } => working_dtype(hidden.dtype()),
        }
    }

    pub(super) fn device(&self) -> &Device {
        match self {
            Scores::Logits(scores) | Scores::Head { hidden: scores, .. } => scores.device(),
        }
    }

    /// `[leading...]`: the log-probability of each target, and 0 where there is none. The selection
    /// has the tokens of the field `name`.
    pub(super) fn log_probs(&self, selection: &Selection, name: &str) -> Result<Tensor> {
        let (Scores::Logits(per_place)
        | Scores::Head {
            hidden: per_place, ..
        }) = *self;
        let leading = &per_place.dims()[..per_place.rank() - 1];
        let dtype = self.dtype();
        // A device cannot compute on no places.
        if leading.contains(&0) {
            return Ok(Tensor::zeros(leading, dtype, self.device())?);
        }

        let targets = checked(name, &selection.tokens, &selection.mask, self.vocabulary())?;
        let is_host = device::is_host(self.device());
        let log_probs = match *self {
            Scores::Logits(logits) => {
                let logits = flatten(logits, leading, "the logits")?;
                if is_host {
                    fused::from_logits(&logits.to_dtype(dtype)?, targets)?
                } else {
                    blocked_logits::log_probs(&logits, &targets, BLOCK_ELEMENTS)?
                }
            }
            Scores::Head { hidden, head } => {
                let hidden = flatten(hidden, leading, "the hidden states")?;
                let head = flatten(head, &head.dims()[..1], "the head")?;
                if is_host {
                    fused::from_head(&hidden.to_dtype(dtype)?, &head.to_dtype(dtype)?, targets)?
                } else {
                    blocked_head::log_probs([&hidden, &head], &targets, dtype, BLOCK_ELEMENTS)?
                }
            }
        };
        reshape(&log_probs, leading)
    }

    fn vocabulary(&self) -> usize {
        match self {
            Scores::Logits(logits) => logits.dims()[logits.rank() - 1],
            Scores::Head { head, .. } => head.dims()[0],
        }
    }
}

/// Checks that `tensor` is floats of `[leading..., last]`, and returns that last size.
fn check_per_place(tensor: &Tensor, leading: &[usize], what: &str, last: &str) -> Result<usize> {
    let dims = tensor.dims();
    let dtype = tensor.dtype();
    if let Some((&size, places)) = dims.split_last()
        && places == leading
        && size > 0
        && dtype.is_float()
    {
        return Ok(size);
    }

    let message = format!("{what} are {dims:?} {dtype:?}, not reals of {leading:?} by {last}");
    Err(Error::new(ErrorKind::Mismatch, message))
}

/// The token that each place has to predict where `mask` is 1, if all are within the vocabulary.
/// They come from the field `name`.
pub(super) fn checked(
    name: &str,
    tokens: &[i64],
    mask: &[u8],
    vocabulary: usize,
) -> Result<Vec<Option<usize>>> {
    let mut targets = vec![None; mask.len()];
    for (place, &token) in tokens.iter().enumerate() {
        if mask[place] == 0 {
            continue;
        }
        let advice = match token {
            ..0 => "; `Loss::ignoring` skips such labels",
            _ => "",
        };
        ensure!(
            (0..vocabulary as i64).contains(&token),
            InvalidInput,
            "the field {name:?} has the target {token}, outside the vocabulary of \
             {vocabulary}{advice}"
        );
        targets[place] = Some(token as usize);
    }
    Ok(targets)
}
