//! The softmax of attention scores over the keys that each query may see.
//!
//! A query's visible scores `s` become the weights `w[i] = exp(s[i]) / sum(exp(s))`, and its hidden
//! keys get exactly 0. Every query sees at least one key, so its weights sum to 1.
//!
//! candle's fused softmax loses gradients, and one built from its basic operations keeps several
//! tensors as large as the scores for the backward pass. So on the CPU this is a custom operation.
//! Its gradient needs only the weights and their own gradient `g`. Since `w[i]` changes with `s[j]`
//! at the rate `w[i] * ([i == j] - w[j])`, the gradient of `s[j]` is
//!
//! ```text
//! w[j] * g[j] - w[j] * sum(w * g)
//! ```
//!
//! That is 0 wherever the weight is, so the backward pass needs no mask. For a query that sees two
//! of three keys:
//!
//! ```text
//! scores                7     7     9 (hidden)
//! weights               0.5   0.5   0
//! weights' gradient     1     3     5          sum(w * g) is 2
//! scores' gradient     -0.5   0.5   0
//! ```

use candle_core::{CpuStorage, CustomOp1, D, DType, Layout, Result, Shape, Tensor, WithDType};

use crate::layout::indexing::visibility::Visibility;

/// The softmax along the last axis of scores `[sequences, kv_heads, queries, width]`.
///
/// The `queries` are those of several heads, `width` for each, so query `q` stands at position
/// `q % width` of its sequence.
pub(super) struct MaskedSoftmax {
    /// The real tokens of each sequence, from 1 to `width`.
    pub(super) lens: Vec<usize>,
    pub(super) visibility: Visibility,
}

impl MaskedSoftmax {
    /// The weights, in the shape of the scores.
    pub(super) fn apply(self, scores: &Tensor) -> Result<Tensor> {
        // The custom operation has no kernel for any other device.
        if scores.device().is_cpu() {
            scores.contiguous()?.apply_op1(self)
        } else {
            self.composed(scores)
        }
    }

    /// The weights of contiguous scores, computed one query at a time.
    fn fused<T: Softmax>(&self, stored: &[T], layout: &Layout) -> Result<CpuStorage> {
        let (_, kv_heads, queries, width) = layout.shape().dims4()?;
        let queries_per_sequence = kv_heads * queries;

        // The weights start as a copy of the scores, which are turned into them in place.
        let start = layout.start_offset();
        let mut weights = stored[start..start + layout.shape().elem_count()].to_vec();
        for (query, keys) in weights.chunks_exact_mut(width).enumerate() {
            // `query` counts through all sequences and heads. Each head has `width` queries, so the
            // remainder is still the position in the sequence.
            let len = self.lens[query / queries_per_sequence];
            let keys_seen = self.visibility.keys_seen(query % width, len);

            let (seen, hidden) = keys.split_at_mut(keys_seen);
            T::softmax_in_place(seen);
            hidden.fill(T::zero());
        }
        Ok(T::to_cpu_storage_owned(weights))
    }

    /// The weights from candle's own operations, for any device.
    fn composed(&self, scores: &Tensor) -> Result<Tensor> {
        let (sequences, _, queries, width) = scores.dims4()?;
        let device = scores.device();

        // Only a count for each query comes from the host, and the device makes the mask from it. A
        // count is at most `width`, which is within the limit on tokens and so fits a `u32`.
        let mut keys_seen = Vec::with_capacity(sequences * queries);
        for &len in &self.lens {
            for query in 0..queries {
                keys_seen.push(self.visibility.keys_seen(query % width, len) as u32);
            }
        }
        let keys_seen = Tensor::from_vec(keys_seen, (sequences, 1, queries, 1), device)?;
        // [sequences, 1, queries, width]
        let is_seen = Tensor::arange(0, width as u32, device)?.broadcast_lt(&keys_seen)?;

        // The logarithm makes 0 of a 1, and minus infinity of a 0.
        let penalties = is_seen.to_dtype(scores.dtype())?.log()?;
        let scores = scores.broadcast_add(&penalties)?;

        // Subtracting the greatest changes no weight, so no gradient has to flow through it.
        let greatest = scores.max_keepdim(D::Minus1)?.detach();
        // Every query sees a key, so no hidden one is the greatest, and each of those gives 0.
        let exponentials = scores.broadcast_sub(&greatest)?.exp()?;
        exponentials.broadcast_div(&exponentials.sum_keepdim(D::Minus1)?)
    }
}

impl CustomOp1 for MaskedSoftmax {
    fn name(&self) -> &'static str {
        "seq-pack-softmax"
    }

    fn cpu_fwd(&self, storage: &CpuStorage, layout: &Layout) -> Result<(CpuStorage, Shape)> {
        let weights = match storage {
            CpuStorage::F32(scores) => self.fused(scores, layout)?,
            CpuStorage::F64(scores) => self.fused(scores, layout)?,
            _ => candle_core::bail!(
                "attention scores must be {:?} or {:?}",
                DType::F32,
                DType::F64
            ),
        };
        Ok((weights, layout.shape().clone()))
    }

    /// `w * g - w * sum(w * g)`, with the sum over each query's keys.
    fn bwd(&self, _scores: &Tensor, weights: &Tensor, gradient: &Tensor) -> Result<Option<Tensor>> {
        let weighted = (weights * gradient)?;
        let sums = weighted.sum_keepdim(D::Minus1)?;
        let scores_gradient = (&weighted - weights.broadcast_mul(&sums)?)?;
        Ok(Some(scores_gradient))
    }
}

/// A float in which scores are computed. The standard library has no trait for `exp`.
trait Softmax: WithDType {
    /// Turns one query's visible scores into its weights.
    fn softmax_in_place(values: &mut [Self]);
}

macro_rules! softmax_for {
    ($($float:ty)*) => {$(
        impl Softmax for $float {
            #[inline]
            fn softmax_in_place(values: &mut [Self]) {
                // With the greatest subtracted, no exponential overflows and one of them is 1.
                let mut greatest = Self::NEG_INFINITY;
                for &score in values.iter() {
                    greatest = greatest.max(score);
                }
                for value in values.iter_mut() {
                    *value = (*value - greatest).exp();
                }

                let scale = values.iter().sum::<Self>().recip();
                for value in values {
                    *value *= scale;
                }
            }
        }
    )*};
}
softmax_for!(f32 f64);

#[cfg(test)]
mod tests {
    use candle_core::{Device, Var};
    use det_rng::Key;

    use super::*;

    #[test]
    fn the_worked_example_gives_its_hidden_key_nothing() -> Result<()> {
        // Three queries, all alike.
        let scores = Var::new(&[[[[7f32, 7., 9.]; 3]]], &Device::Cpu)?;
        let softmax = MaskedSoftmax {
            lens: vec![2],
            visibility: Visibility::Bidirectional,
        };
        let weights = softmax.apply(&scores)?;
        assert_eq!(
            weights.flatten_to(2)?.to_vec2::<f32>()?,
            [[0.5, 0.5, 0.]; 3]
        );

        let weights_gradient = Tensor::new(&[1f32, 3., 5.], &Device::Cpu)?;
        let total = weights.broadcast_mul(&weights_gradient)?.sum_all()?;
        let gradients = total.backward()?;
        let gradient = gradients.get(&scores).unwrap().flatten_to(2)?;
        assert_eq!(gradient.to_vec2::<f32>()?, [[-0.5, 0.5, 0.]; 3]);
        Ok(())
    }

    fn random_tensor(seed: u64) -> Result<Tensor> {
        let fill = Key::new(seed).normal(0.0, 3.0);
        Ok(fill.tensor((2, 2, 8, 4), DType::F64, &Device::Cpu)?)
    }

    /// The path that CUDA takes, run on the CPU.
    #[test]
    fn composed_matches_fused() -> Result<()> {
        let scores = Var::from_tensor(&random_tensor(0)?)?;
        let probe = random_tensor(1)?;
        for visibility in [Visibility::Bidirectional, Visibility::Causal] {
            let softmax = MaskedSoftmax {
                lens: vec![4, 3],
                visibility,
            };
            let composed = softmax.composed(&scores)?;
            let fused = softmax.apply(&scores)?;

            let difference = (fused - composed)?;
            let gradients = (&difference * &probe)?.sum_all()?.backward()?;
            for tensor in [&difference, gradients.get(&scores).unwrap()] {
                assert!(tensor.abs()?.sum_all()?.to_scalar::<f64>()? < 1e-12);
            }
        }
        Ok(())
    }
}
