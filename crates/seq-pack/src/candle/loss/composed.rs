//! Log-probabilities from candle's own operations and their gradients, with all the logits. The
//! tests hold the other forms to these.
//!
//! With the logits `z` and the target `t`, a place's log-probability is `z[t] - ln(sum(exp(z)))`.

use candle_core::{D, DType, Device, Tensor};
use det_rng::Key;
use proptest::prelude::*;
use test_support::seeded;

use super::{blocked_head, blocked_logits, fused, zero_outside};
use crate::Result;
use crate::candle::testing::{assert_same_function, random_variable};
use crate::kernel::logits::Targets;

/// `[places]`, from finite `logits` `[places, vocabulary]`.
fn from_logits(logits: &Tensor, targets: &Targets) -> Result<Tensor> {
    let mut mask = Vec::new();
    let mut tokens = Vec::new();
    for target in targets {
        mask.push(u8::from(target.is_some()));
        tokens.push(target.unwrap_or(0) as u32);
    }
    let mask = Tensor::new(mask, &Device::Cpu)?;
    let tokens = Tensor::new(tokens, &Device::Cpu)?.unsqueeze(1)?;

    // Subtracting the greatest changes no result, so no gradient has to flow through it.
    let greatest = logits.detach().max_keepdim(D::Minus1)?;
    let shifted = logits.broadcast_sub(&greatest)?;
    let target_logits = shifted.gather(&tokens, 1)?.squeeze(1)?;
    let log_sums = shifted.exp()?.sum(1)?.log()?;
    zero_outside(&mask, &(target_logits - log_sums)?)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, ..seeded() })]

    /// The sizes pass those of the kernels' tiles, blocks and tasks.
    #[test]
    fn the_fused_and_blocked_forms_match_the_composed_ones(
        places in 1..200usize,
        vocabulary in prop_oneof![3 => 1..200usize, 1 => 1500..1700usize],
        dim in prop_oneof![1..20usize, 90..110usize],
        share in prop::sample::select(&[0.0, 0.25, 1.0]),
        dtype in prop::sample::select(&[DType::F32, DType::F64]),
        block_elements in prop_oneof![1..2000usize, 2000..50_000usize],
        seed: u64,
    ) {
        let key = Key::new(seed);
        let tokens = key.child("tokens").integers(0..vocabulary as i64);
        let tokens = tokens.tensor(places, DType::I64, &Device::Cpu)?.to_vec1::<i64>()?;
        let mask = key.child("mask").bernoulli(share).tensor(places, DType::U8, &Device::Cpu)?;
        let targets = super::targets::checked("tokens", &tokens, &mask.to_vec1()?, vocabulary)?;

        let logits = random_variable(key.child("logits"), &[places, vocabulary], dtype);
        let expected = from_logits(&logits, &targets)?;
        for found in [
            fused::from_logits(&logits, targets.clone())?,
            blocked_logits::log_probs(&logits, &targets, block_elements)?,
        ] {
            assert_same_function(&found, &expected, &[&logits]);
        }

        let hidden = random_variable(key.child("hidden"), &[places, dim], dtype);
        let head = random_variable(key.child("head"), &[vocabulary, dim], dtype);
        let expected = from_logits(&hidden.matmul(&head.t()?)?, &targets)?;
        for found in [
            fused::from_head(&hidden, &head, targets.clone())?,
            blocked_head::log_probs([&hidden, &head], &targets, dtype, block_elements)?,
        ] {
            assert_same_function(&found, &expected, &[&hidden, &head]);
        }
    }
}
