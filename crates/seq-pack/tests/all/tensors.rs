//! Helpers for the tests that use tensors.

use seq_pack::candle_core::{DType, Device, Tensor, Var};
use seq_pack::{Key, Result, Rows};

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

/// `tensor` with NaN, infinities and zeros drawn for each place where `mask`, which has its leading
/// axes, is 0.
pub(crate) fn spoilt(tensor: &Tensor, mask: &Tensor, key: Key) -> Result<Tensor> {
    const CHOICES: [f64; 4] = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 0.0];
    let is_kept = values(mask);
    let values_per_place = tensor.elem_count() / is_kept.len();

    let mut stream = key.stream();
    let mut spoilt = values(tensor);
    for (index, value) in spoilt.iter_mut().enumerate() {
        if is_kept[index / values_per_place] == 0.0 {
            let choice: usize = stream.integer(0..CHOICES.len())?;
            *value = CHOICES[choice];
        }
    }
    Ok(Tensor::from_vec(spoilt, tensor.shape(), CPU)?.to_dtype(tensor.dtype())?)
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
