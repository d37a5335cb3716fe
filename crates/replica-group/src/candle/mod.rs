//! Groupings and collectives on candle tensors.

mod collectives;
mod gradients;
mod parallel;
mod simulate;

use candle_core::{DType, Tensor};
pub use gradients::Gradients;
pub use simulate::Retrieval;

use crate::Result;
use crate::error::ensure;

/// What a dtype travels and is added in: itself, or `F32` for the smaller floats, which is exact.
fn wide(dtype: DType) -> DType {
    if matches!(dtype, DType::F16 | DType::BF16 | DType::F8E4M3) {
        DType::F32
    } else {
        dtype
    }
}

/// The same values in order. candle panics on some empty views.
fn dense(tensor: &Tensor) -> Result<Tensor> {
    Ok(if tensor.elem_count() == 0 {
        tensor.zeros_like()?
    } else {
        tensor.contiguous()?
    })
}

/// The shape of `ranks` tensors of this shape joined on the first axis. A scalar counts as one element.
fn gathered(dims: &[usize], ranks: usize) -> Vec<usize> {
    [
        &[dims.first().unwrap_or(&1).saturating_mul(ranks)],
        dims.get(1..).unwrap_or_default(),
    ]
    .concat()
}

/// The shape of one of `ranks` equal parts of the first axis.
fn scattered(dims: &[usize], ranks: usize) -> Result<Vec<usize>> {
    let divides = dims.first().is_some_and(|len| len.is_multiple_of(ranks));
    ensure!(
        divides,
        InvalidInput,
        "the first axis of {dims:?} cannot be scattered evenly over {ranks} ranks"
    );
    Ok([&[dims[0] / ranks], &dims[1..]].concat())
}
