//! The softmax of attention scores over the keys that each query may see. candle's fused one loses gradients.

use candle_core::{CpuStorage, CustomOp1, D, DType, Layout, Result, Shape, Tensor};

/// For scores of shape `[sequences, heads, queries, width]`, where `queries` is a multiple of `width` and query `q`
/// stands at position `q % width`.
pub(super) struct MaskedSoftmax {
    /// Each from 1 to `width`.
    pub(super) lens: Vec<usize>,
    pub(super) causal: bool,
}

macro_rules! softmax_rows {
    ($op:expr, $scores:expr, $layout:expr, $float:ty) => {{
        let (_, heads, queries, width) = $layout.shape().dims4()?;
        let mut out = $scores[$layout.start_offset()..][..$layout.shape().elem_count()].to_vec();
        for (index, row) in out.chunks_exact_mut(width).enumerate() {
            let (seen, hidden) =
                row.split_at_mut($op.visible(index / (heads * queries), index % width));
            let greatest = seen
                .iter()
                .copied()
                .fold(<$float>::NEG_INFINITY, <$float>::max);
            seen.iter_mut()
                .for_each(|score| *score = (*score - greatest).exp());
            let scale = seen.iter().sum::<$float>().recip();
            seen.iter_mut().for_each(|weight| *weight *= scale);
            hidden.fill(0.0);
        }
        out
    }};
}

impl MaskedSoftmax {
    pub(super) fn apply(self, scores: &Tensor) -> Result<Tensor> {
        if scores.device().is_cpu() {
            scores.contiguous()?.apply_op1(self)
        } else {
            self.composed(scores)
        }
    }

    fn visible(&self, sequence: usize, position: usize) -> usize {
        if self.causal {
            self.lens[sequence].min(position + 1)
        } else {
            self.lens[sequence]
        }
    }

    /// The same from candle's own operations, for any device.
    fn composed(&self, scores: &Tensor) -> Result<Tensor> {
        let ((sequences, _, queries, width), device) = (scores.dims4()?, scores.device());
        let visible = (0..sequences * queries)
            .map(|index| self.visible(index / queries, index % width) as u32);
        let visible = Tensor::from_iter(visible, device)?.reshape((sequences, 1, queries, 1))?;
        let seen = Tensor::arange(0, width as u32, device)?.broadcast_lt(&visible)?;
        let scores = scores.broadcast_add(&seen.to_dtype(scores.dtype())?.log()?)?;
        let weights = scores
            .broadcast_sub(&scores.max_keepdim(D::Minus1)?.detach())?
            .exp()?;
        weights.broadcast_div(&weights.sum_keepdim(D::Minus1)?)
    }
}

impl CustomOp1 for MaskedSoftmax {
    fn name(&self) -> &'static str {
        "seq-pack-softmax"
    }

    fn cpu_fwd(&self, storage: &CpuStorage, layout: &Layout) -> Result<(CpuStorage, Shape)> {
        let weights = match storage {
            CpuStorage::F32(scores) => CpuStorage::F32(softmax_rows!(self, scores, layout, f32)),
            CpuStorage::F64(scores) => CpuStorage::F64(softmax_rows!(self, scores, layout, f64)),
            _ => candle_core::bail!(
                "attention scores must be {:?} or {:?}",
                DType::F32,
                DType::F64
            ),
        };
        Ok((weights, layout.shape().clone()))
    }

    fn bwd(&self, _: &Tensor, weights: &Tensor, gradient: &Tensor) -> Result<Option<Tensor>> {
        let weighted = (weights * gradient)?;
        Ok(Some(
            (&weighted - weights.broadcast_mul(&weighted.sum_keepdim(D::Minus1)?)?)?,
        ))
    }
}

#[cfg(test)]
mod tests {
    use candle_core::{Device, Var};

    use super::*;

    /// The path that CUDA takes, run on the CPU.
    #[test]
    fn composed_matches_fused() -> Result<()> {
        let draw = |seed| {
            det_rng::Key::new(seed)
                .normal(0.0, 3.0)
                .tensor((2, 2, 8, 4), DType::F64, &Device::Cpu)
        };
        let (scores, probe) = (Var::from_tensor(&draw(0)?)?, draw(1)?);
        for causal in [false, true] {
            let softmax = || MaskedSoftmax {
                lens: vec![4, 3],
                causal,
            };
            let difference = (softmax().apply(&scores)? - softmax().composed(&scores)?)?;
            let gradients = (&difference * &probe)?.sum_all()?.backward()?;
            for tensor in [&difference, gradients.get(&scores).unwrap()] {
                assert!(tensor.abs()?.sum_all()?.to_scalar::<f64>()? < 1e-12);
            }
        }
        Ok(())
    }
}
