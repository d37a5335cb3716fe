//! Bringing a caller's tensor into the form that this module computes on.

use candle_core::{DType, Layout, Tensor};

use super::device;
use crate::Result;
use crate::error::ensure;
use crate::layout::indexing::element_count;

/// `[leading..., ...]` as a contiguous `[places, ...]`, with the leading axes joined into one.
///
/// If `tensor` does not start with those axes, the error calls it `what`.
pub(super) fn flatten(tensor: &Tensor, leading: &[usize], what: &str) -> Result<Tensor> {
    let dims = tensor.dims();
    ensure!(
        dims.starts_with(leading),
        Mismatch,
        "{what} has the shape {dims:?}, which does not start with {leading:?}"
    );

    let places = element_count(leading)?;
    let trailing = &dims[leading.len()..];
    let flat_dims = [&[places], trailing].concat();

    // candle panics on some empty views, so an empty tensor is made afresh.
    if element_count(&flat_dims)? == 0 {
        return Ok(Tensor::zeros(flat_dims, tensor.dtype(), tensor.device())?);
    }
    device::check_reach(tensor, what)?;
    // candle's `contiguous` copies only if it must, so the result may still be a view that starts
    // partway through its storage.
    reshape(&tensor.contiguous()?, &flat_dims)
}

/// candle's `reshape`, unless that would change nothing. In the backward pass it would still cost a
/// new gradient as large as the tensor.
pub(super) fn reshape(tensor: &Tensor, dims: &[usize]) -> Result<Tensor> {
    // The strides count too. An axis of size 1 may have any, and candle trips over some of them.
    let layout = tensor.layout();
    if *layout == Layout::contiguous_with_offset(dims, layout.start_offset()) {
        return Ok(tensor.clone());
    }
    Ok(tensor.reshape(dims)?)
}

/// A new contiguous tensor in `dtype`, made in one pass over a `tensor` that is not empty.
pub(super) fn copy_as(tensor: &Tensor, dtype: DType) -> Result<Tensor> {
    if tensor.dtype() == dtype {
        return Ok(tensor.force_contiguous()?);
    }
    Ok(tensor.to_dtype(dtype)?)
}

/// The dtype in which inputs of `dtype` are computed: `F32`, unless they have more bits already.
pub(super) fn working_dtype(dtype: DType) -> DType {
    match dtype {
        DType::F64 => DType::F64,
        _ => DType::F32,
    }
}
