//! The cross-entropy at each place, and the checks on its arguments.
//!
//! With the logits `z` and the target `t`, a place's loss is `ln(sum(exp(z))) - z[t]`. Adding one
//! number to all of `z` leaves that as it is, so the greatest logit is subtracted first, and no
//! exponential can overflow. The logits 1000 and 1000 become 0 and 0, for a loss of `ln 2`.
//!
//! A place with no target may hold any logits. Neither a weight of 0 nor a mask on its loss would
//! hide a NaN or an infinity there, since the backward pass multiplies that 0 by `exp(z)`. So if
//! any logit is not finite, all such places get zeros for logits before anything is computed.

use candle_core::{D, DType, Tensor};

use super::tensor::{flatten, working_dtype};
use crate::error::ensure;
use crate::{Error, ErrorKind, Result};

/// Checks that `logits` are floats of `[leading..., vocabulary]`, and returns that last size.
pub(super) fn check_logits(logits: &Tensor, leading: &[usize]) -> Result<usize> {
    let dims = logits.dims();
    let dtype = logits.dtype();
    if let Some((&vocabulary, places)) = dims.split_last()
        && places == leading
        && vocabulary > 0
        && dtype.is_float()
    {
        return Ok(vocabulary);
    }

    let message =
        format!("the logits are {dims:?} {dtype:?}, not reals of {leading:?} by the vocabulary");
    Err(Error::new(ErrorKind::Mismatch, message))
}

/// Checks that `tokens`, from the field `name`, are integers of `[leading...]`.
pub(super) fn check_tokens(tokens: &Tensor, leading: &[usize], name: &str) -> Result<()> {
    let dims = tokens.dims();
    let dtype = tokens.dtype();
    ensure!(
        dims == leading && dtype.is_int(),
        Mismatch,
        "the field {name:?} is {dims:?} {dtype:?}, not one integer a place"
    );
    Ok(())
}

/// Checks that each of the `I64` `targets`, from the field `name`, has a logit.
pub(super) fn check_targets(targets: &Tensor, vocabulary: usize, name: &str) -> Result<()> {
    // If the least and the greatest are in range then all are, and only two numbers come to the
    // host.
    for extreme in [targets.min_all()?, targets.max_all()?] {
        let target = extreme.to_scalar::<i64>()?;
        ensure!(
            (0..vocabulary as i64).contains(&target),
            InvalidInput,
            "the field {name:?} has the target {target}, outside the vocabulary of {vocabulary}"
        );
    }
    Ok(())
}

/// `logits` `[leading..., vocabulary]` as `[places, vocabulary]` in the working dtype, and finite
/// wherever `mask` `[leading...]` is 0. Logits that had to be replaced get a gradient of 0.
pub(super) fn finite_outside(mask: &Tensor, logits: &Tensor) -> Result<Tensor> {
    let flat = flatten(logits, mask.dims(), "the logits")?;
    let flat = flat.to_dtype(working_dtype(logits.dtype()))?;

    // A sum is finite only if all its terms are. Reading them is far cheaper than the copy below,
    // which adds a quarter to the time of the loss and its gradient.
    let sum = flat.detach().sum(D::Minus1)?.sum_all()?;
    if sum.to_dtype(DType::F64)?.to_scalar::<f64>()?.is_finite() {
        return Ok(flat);
    }

    // `index_select` gives zeros for the greatest index of its type. It copies a place at a time,
    // where `where_cond` would go element by element and make a second gradient of this size.
    let places = mask.elem_count();
    let own_places = Tensor::arange(0, places as i64, mask.device())?;
    let no_place = Tensor::full(i64::MAX, places, mask.device())?;
    let indices = mask.flatten_all()?.where_cond(&own_places, &no_place)?;
    Ok(flat.index_select(&indices, 0)?)
}

/// The losses `[places]` of `logits` `[places, vocabulary]` against `targets` `[places]`.
pub(super) fn per_place(logits: &Tensor, targets: &Tensor) -> Result<Tensor> {
    // Subtracting the greatest changes no loss, so no gradient has to flow through it.
    let greatest = logits.detach().max_keepdim(D::Minus1)?;
    let shifted = logits.broadcast_sub(&greatest)?;

    // candle's `gather` wants indices of the logits' rank: [places, 1].
    let target_logits = shifted
        .gather(&targets.unsqueeze(D::Minus1)?, D::Minus1)?
        .squeeze(D::Minus1)?;
    // The greatest logit gives a term of 1, so the sum is at least 1 and its logarithm is finite.
    let log_sums = shifted.exp()?.sum(D::Minus1)?.log()?;
    Ok((log_sums - target_logits)?)
}

#[cfg(test)]
mod tests {
    use candle_core::Device;

    use super::*;

    #[test]
    fn the_worked_example_does_not_overflow() -> Result<()> {
        let logits = Tensor::new(&[[1000f32, 1000.]], &Device::Cpu)?;
        let targets = Tensor::new(&[1i64], &Device::Cpu)?;
        let losses = per_place(&logits, &targets)?.to_vec1::<f32>()?;
        assert!((losses[0] - 2f32.ln()).abs() < 1e-6);
        Ok(())
    }
}
