//! The cross-entropy at each place, and the checks on its arguments.
//!
//! With the logits `z` and the target `t`, a place's loss is `ln(sum(exp(z))) - z[t]`. Adding one
//! number to all of `z` leaves that as it is, so the greatest logit is subtracted first, and no
//! exponential can overflow. The logits 1000 and 1000 become 0 and 0, for a loss of `ln 2`.

use candle_core::{D, Tensor};

use super::tensor::working_dtype;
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

/// The losses `[leading...]`, in the working dtype, of `logits` `[leading..., vocabulary]` against
/// `targets` `[leading...]`.
pub(super) fn per_place(logits: &Tensor, targets: &Tensor) -> Result<Tensor> {
    // candle's reductions divide by the stride, which a contiguous axis of size 1 may have as 0.
    let contiguous = if logits.dim(D::Minus1)? == 1 {
        logits.force_contiguous()?
    } else {
        logits.contiguous()?
    };
    let logits = contiguous.to_dtype(working_dtype(logits.dtype()))?;

    // Subtracting the greatest changes no loss, so no gradient has to flow through it.
    let greatest = logits.detach().max_keepdim(D::Minus1)?;
    let shifted = logits.broadcast_sub(&greatest)?;

    // candle's `gather` wants indices of the logits' rank: [leading..., 1].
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
