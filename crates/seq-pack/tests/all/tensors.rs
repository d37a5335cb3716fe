//! Helpers for the tests that use tensors.

use seq_pack::candle_core::{DType, Device, Tensor, Var};
use seq_pack::{Result, Rows};

pub(crate) const CPU: &Device = &Device::Cpu;

/// A tensor's values in order, whatever its shape, dtype and layout.
pub(crate) fn values(tensor: &Tensor) -> Vec<f64> {
    let flat = tensor.force_contiguous().unwrap().flatten_all().unwrap();
    flat.to_dtype(DType::F64).unwrap().to_vec1().unwrap()
}

#[track_caller]
pub(crate) fn assert_same(found: &Tensor, expected: &Tensor) {
    assert_eq!(found.dims(), expected.dims());
    assert_eq!(found.dtype(), expected.dtype());
    assert_eq!(values(found), values(expected));
}

/// An `F64` tensor of this shape that holds 1, 2, 3 and so on.
pub(crate) fn counting(dims: &[usize]) -> Result<Tensor> {
    let count: usize = dims.iter().product();
    Ok(Tensor::arange(1.0, 1.0 + count as f64, CPU)?.reshape(dims)?)
}

/// The field `name` of each part.
pub(crate) fn field_of_each(parts: &[impl AsRef<Rows>], name: &str) -> Vec<Tensor> {
    let fields = parts.iter().map(|part| part.as_ref().field(name).unwrap());
    fields.cloned().collect()
}

/// The gradient of the sum of `output` with respect to `variable`.
pub(crate) fn gradient(output: &Tensor, variable: &Var) -> Result<Tensor> {
    let mut gradients = output.sum_all()?.backward()?;
    Ok(gradients.remove(variable).expect("there is no gradient"))
}
