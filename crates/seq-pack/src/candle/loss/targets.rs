//! What each place has to predict, and the log-probabilities that a model gives that.

use candle_core::{DType, Device, Tensor};

use super::{composed, fused, zero_outside};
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

    /// `[leading...]`: the log-probability of each target, and 0 where there is none.
    pub(super) fn log_probs(&self, targets: &Targets) -> Result<Tensor> {
        let leading = targets.mask.dims();
        let dtype = self.dtype();
        // candle cannot find the least and greatest of no targets.
        if leading.contains(&0) {
            return Ok(Tensor::zeros(leading, dtype, self.device())?);
        }

        let log_probs = match *self {
            Scores::Logits(logits) => {
                let logits = flatten(logits, leading, "the logits")?.to_dtype(dtype)?;
                targets.check_within(logits.dim(1)?)?;
                if logits.device().is_cpu() {
                    fused::from_logits(&logits, targets)?
                } else {
                    composed::from_logits(&logits, targets)?
                }
            }
            Scores::Head { hidden, head } => {
                let hidden = flatten(hidden, leading, "the hidden states")?.to_dtype(dtype)?;
                let head = flatten(head, &head.dims()[..1], "the head")?.to_dtype(dtype)?;
                targets.check_within(head.dim(0)?)?;
                if hidden.device().is_cpu() {
                    fused::from_head(&hidden, &head, targets)?
                } else {
                    composed::from_head(&hidden, &head, targets)?
                }
            }
        };
        reshape(&log_probs, leading)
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

/// The token that each place has to predict.
pub(super) struct Targets<'a> {
    /// The field that they come from.
    name: &'a str,
    /// `[leading...]`, as `U8`: 1 where there is a target.
    pub(super) mask: Tensor,
    /// `[places]`, as `I64`. Token 0 stands in where there is no target, since a label such as -100
    /// has no logit.
    pub(super) tokens: Tensor,
}

impl<'a> Targets<'a> {
    /// `tokens` are integers in the shape of `mask`, already at the places that predict them.
    pub(super) fn new(name: &'a str, tokens: &Tensor, mask: Tensor) -> Result<Targets<'a>> {
        let tokens = if mask.elem_count() == 0 {
            Tensor::zeros(0, DType::I64, mask.device())?
        } else {
            zero_outside(&mask, &tokens.to_dtype(DType::I64)?)?.flatten_all()?
        };
        Ok(Targets { name, mask, tokens })
    }

    fn check_within(&self, vocabulary: usize) -> Result<()> {
        let name = self.name;
        // If the least and the greatest are in range then all are, and only two numbers come to the
        // host.
        for extreme in [self.tokens.min_all()?, self.tokens.max_all()?] {
            let target = extreme.to_scalar::<i64>()?;
            let advice = match target {
                ..0 => "; `Loss::ignoring` skips such labels",
                _ => "",
            };
            ensure!(
                (0..vocabulary as i64).contains(&target),
                InvalidInput,
                "the field {name:?} has the target {target}, outside the vocabulary of \
                 {vocabulary}{advice}"
            );
        }
        Ok(())
    }

    /// Each place's target, as the kernels take them.
    pub(super) fn to_host(&self) -> Result<Vec<Option<usize>>> {
        let tokens = self.tokens.to_vec1::<i64>()?;
        let mask = self.mask.flatten_all()?.to_vec1::<u8>()?;
        let mut targets = vec![None; tokens.len()];
        for (place, target) in targets.iter_mut().enumerate() {
            if mask[place] == 1 {
                *target = Some(tokens[place] as usize);
            }
        }
        Ok(targets)
    }
}
