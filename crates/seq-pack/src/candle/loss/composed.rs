//! Log-probabilities from candle's own operations, for devices that have no kernel. The tests hold
//! the kernels to these.
//!
//! With the logits `z` and the target `t`, a place's log-probability is `z[t] - ln(sum(exp(z)))`.
//! Adding one number to all of `z` leaves that as it is, so the greatest logit is subtracted first,
//! and no exponential can overflow.
//!
//! A place with no target may hold anything. Neither a weight of 0 nor a mask on its result would
//! hide a NaN or an infinity there, since the backward pass multiplies that 0 by `exp(z)`. So such
//! places get zeros before anything is computed.

use candle_core::{D, Tensor};

use super::targets::Targets;
use super::zero_outside;
use crate::Result;

/// `[places]`, from `logits` `[places, vocabulary]`.
pub(super) fn from_logits(logits: &Tensor, targets: &Targets) -> Result<Tensor> {
    from_finite_logits(&blank_outside(&targets.mask, logits)?, targets)
}

/// `[places]`, from `hidden` `[places, dim]` and `head` `[vocabulary, dim]`.
pub(super) fn from_head(hidden: &Tensor, head: &Tensor, targets: &Targets) -> Result<Tensor> {
    let logits = blank_outside(&targets.mask, hidden)?.matmul(&head.t()?)?;
    from_finite_logits(&logits, targets)
}

/// `values` `[places, ...]`, with zeros at each place where `mask` is 0.
fn blank_outside(mask: &Tensor, values: &Tensor) -> Result<Tensor> {
    // `index_select` gives zeros for the greatest index of its type. It copies a place at a time,
    // where `where_cond` would go element by element and make a second gradient of this size.
    let places = mask.elem_count();
    let own_places = Tensor::arange(0, places as i64, mask.device())?;
    let no_place = Tensor::full(i64::MAX, places, mask.device())?;
    let indices = mask.flatten_all()?.where_cond(&own_places, &no_place)?;
    Ok(values.index_select(&indices, 0)?)
}

fn from_finite_logits(logits: &Tensor, targets: &Targets) -> Result<Tensor> {
    // Subtracting the greatest changes no result, so no gradient has to flow through it.
    let greatest = logits.detach().max_keepdim(D::Minus1)?;
    let shifted = logits.broadcast_sub(&greatest)?;

    // candle's `gather` wants indices of the logits' rank: [places, 1].
    let target_logits = shifted
        .gather(&targets.tokens.unsqueeze(D::Minus1)?, D::Minus1)?
        .squeeze(D::Minus1)?;
    // The greatest logit gives a term of 1, so the sum is at least 1 and its logarithm is finite.
    let log_sums = shifted.exp()?.sum(D::Minus1)?.log()?;
    zero_outside(&targets.mask.flatten_all()?, &(target_logits - log_sums)?)
}

#[cfg(test)]
mod tests {
    use candle_core::{DType, Device};
    use det_rng::Key;
    use proptest::prelude::*;
    use test_support::seeded;

    use super::super::fused;
    use super::*;
    use crate::candle::testing::{assert_same_function, random_variable};

    proptest! {
        #![proptest_config(ProptestConfig { cases: 24, ..seeded() })]

        /// The sizes pass those of a tile, a block and a task.
        #[test]
        fn the_kernels_match_the_composed_forms(
            places in 1..200usize,
            vocabulary in prop_oneof![1..200usize, 1500..1700usize],
            dim in prop_oneof![1..20usize, 90..110usize],
            share in prop::sample::select(&[0.0, 0.25, 1.0]),
            dtype in prop::sample::select(&[DType::F32, DType::F64]),
            seed: u64,
        ) {
            let key = Key::new(seed);
            let tokens = key.child("tokens").integers(0..vocabulary as i64);
            let tokens = tokens.tensor(places, DType::I64, &Device::Cpu)?;
            let mask = key.child("mask").bernoulli(share).tensor(places, DType::U8, &Device::Cpu)?;
            let targets = Targets::new("tokens", &tokens, mask)?;

            let logits = random_variable(key.child("logits"), &[places, vocabulary], dtype);
            let found = fused::from_logits(&logits, &targets)?;
            assert_same_function(&found, &from_logits(&logits, &targets)?, &[&logits]);

            let hidden = random_variable(key.child("hidden"), &[places, dim], dtype);
            let head = random_variable(key.child("head"), &[vocabulary, dim], dtype);
            let found = fused::from_head(&hidden, &head, &targets)?;
            assert_same_function(&found, &from_head(&hidden, &head, &targets)?, &[&hidden, &head]);
        }
    }
}
