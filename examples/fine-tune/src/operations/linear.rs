//! A frozen linear layer: `x Wᵀ + b`.
//!
//! candle's `matmul` gives both of its sides a gradient and keeps it, whether or not anything will
//! read it. For frozen weights that is a third of the work, and a second copy of the model. This
//! is the same product, with a backward pass for `x` alone.

use std::sync::Arc;

use candle_core::backend::BackendStorage;
use candle_core::{CpuStorage, CudaStorage, CustomOp2, Layout, Result, Shape, Tensor, bail};

use super::RowWise;

#[derive(Debug)]
pub(crate) struct Linear {
    /// `[outputs, inputs]`
    weight: Tensor,
    bias: Option<Bias>,
}

impl Linear {
    /// Takes a `weight` of `[outputs, inputs]`, and a `bias` of `[outputs]`.
    pub(crate) fn new(weight: Tensor, bias: Option<Tensor>) -> Result<Linear> {
        let bias = match bias {
            Some(bias) => Some(Bias(bias.to_vec1()?.into())),
            None => None,
        };
        Ok(Linear { weight, bias })
    }

    /// One layer that gives the outputs of `self` and then those of `other`, in one product.
    pub(crate) fn beside(self, other: Linear) -> Result<Linear> {
        let weight = Tensor::cat(&[self.weight, other.weight], 0)?;
        let bias = match (self.bias, other.bias) {
            (Some(Bias(first)), Some(Bias(second))) => Some(Bias([first, second].concat().into())),
            (None, None) => None,
            _ => bail!("only one of the two layers has a bias"),
        };
        Ok(Linear { weight, bias })
    }

    /// Takes `[T, inputs]`, and gives `[T, outputs]`.
    pub(crate) fn forward(&self, x: &Tensor) -> Result<Tensor> {
        let product = x.contiguous()?.apply_op2(&self.weight.t()?, ByFrozen)?;
        match &self.bias {
            Some(bias) => bias.forward(&product),
            None => Ok(product),
        }
    }
}

/// A matrix product whose right side gets no gradient.
struct ByFrozen;

impl CustomOp2 for ByFrozen {
    fn name(&self) -> &'static str {
        "frozen-linear"
    }

    fn cpu_fwd(
        &self,
        x: &CpuStorage,
        x_layout: &Layout,
        frozen: &CpuStorage,
        frozen_layout: &Layout,
    ) -> Result<(CpuStorage, Shape)> {
        multiply(x, x_layout, frozen, frozen_layout)
    }

    fn cuda_fwd(
        &self,
        x: &CudaStorage,
        x_layout: &Layout,
        frozen: &CudaStorage,
        frozen_layout: &Layout,
    ) -> Result<(CudaStorage, Shape)> {
        multiply(x, x_layout, frozen, frozen_layout)
    }

    fn bwd(
        &self,
        _x: &Tensor,
        frozen: &Tensor,
        _product: &Tensor,
        upstream: &Tensor,
    ) -> Result<(Option<Tensor>, Option<Tensor>)> {
        Ok((Some(upstream.contiguous()?.matmul(&frozen.t()?)?), None))
    }
}

/// The device's own matrix product.
fn multiply<S: BackendStorage>(
    left: &S,
    left_layout: &Layout,
    right: &S,
    right_layout: &Layout,
) -> Result<(S, Shape)> {
    let (rows, width) = left_layout.shape().dims2()?;
    let (inputs, outputs) = right_layout.shape().dims2()?;
    if width != inputs {
        bail!("the layer takes {inputs} inputs, not {width}");
    }
    let product = left.matmul(right, (1, rows, outputs, inputs), left_layout, right_layout)?;
    Ok((product, (rows, outputs).into()))
}

/// Adds the same frozen numbers to every row.
#[derive(Debug, Clone)]
struct Bias(Arc<[f32]>);

impl RowWise for Bias {
    const NAME: &'static str = "frozen-bias";

    fn output_width(&self, _rows: usize, width: usize) -> Result<usize> {
        if width != self.0.len() {
            bail!("the bias has {} values, not {width}", self.0.len());
        }
        Ok(width)
    }

    fn forward_row(&self, _row: usize, input: &[f32], output: &mut [f32]) {
        for ((output, input), bias) in output.iter_mut().zip(input).zip(&*self.0) {
            *output = input + bias;
        }
    }

    fn backward_row(&self, _row: usize, _input: &[f32], upstream: &[f32], gradient: &mut [f32]) {
        gradient.copy_from_slice(upstream);
    }

    fn composed(&self, input: &Tensor) -> Result<Tensor> {
        input.broadcast_add(&Tensor::new(&*self.0, input.device())?)
    }
}

#[cfg(test)]
mod tests {
    use candle_core::{Device, Var};
    use tensor_fuzz::{DType, Description, Fuzzer, Inputs, Key, TensorSpec};

    use super::*;
    use crate::operations::row_wise::assert_as_composed;

    fn ours(inputs: &Inputs<'_>) -> Result<Tensor> {
        let weight = inputs["weight"].force_contiguous()?;
        Linear::new(weight, Some(inputs["bias"].clone()))?.forward(&inputs["x"])
    }

    fn composed(inputs: &Inputs<'_>) -> Result<Tensor> {
        let weight = inputs["weight"].force_contiguous()?;
        let product = inputs["x"].force_contiguous()?.matmul(&weight.t()?)?;
        product.broadcast_add(&inputs["bias"])
    }

    #[test]
    fn results_and_gradients_are_those_of_the_composed_form() -> tensor_fuzz::Result<()> {
        let mut description = Description::new().sizes(["rows", "inputs", "outputs"], 1..=9);
        for tensor in [
            TensorSpec::new("x", ["rows", "inputs"]),
            TensorSpec::new("weight", ["outputs", "inputs"]),
            TensorSpec::new("bias", ["outputs"]),
        ] {
            description = description.tensor(tensor.dtype(DType::F32).awkward());
        }
        let check = Fuzzer::new(Key::new(0), description)?.check(200);
        let check = check.constants(["weight", "bias"]);
        check.gradients_against(ours, composed)?.assert_passed();

        assert_as_composed(&Bias([0.5, -2.0, 3.0].into()), 4, 3);
        Ok(())
    }

    #[test]
    fn the_weight_gets_no_gradient() -> Result<()> {
        let x = Var::new(&[[1f32, 2.0]], &Device::Cpu)?;
        let layer = Linear::new(Tensor::new(&[[3f32, 4.0]], &Device::Cpu)?, None)?;
        let gradients = layer.forward(&x)?.sum_all()?.backward()?;
        assert_eq!(Vec::from_iter(gradients.get_ids()), [&x.id()]);
        Ok(())
    }
}
