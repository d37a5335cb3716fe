//! Operations on one tensor whose places an [`Arrangement`] describes. [`Rows`](super::Rows) and
//! [`Layout`](crate::Layout) share them.

use candle_core::{DType, Device, Tensor, WithDType};

use super::Pad;
use super::gather::gather;
use super::scatter::{Destination, scatter};
use super::tensor::{flatten, working_dtype};
use crate::Result;
use crate::error::ensure;
use crate::layout::indexing::arrangement::Arrangement;
use crate::layout::indexing::picks::Pick;

/// Moves the rows of `tensor` from their places in `from` to their places in `to`.
pub(super) fn rearrange(
    tensor: &Tensor,
    from: &Arrangement,
    to: &Arrangement,
    pad: Pad,
) -> Result<Tensor> {
    let source = flatten(tensor, from.leading(), "the tensor")?;
    gather(&[source], to.runs_from(from), to.leading(), pad)
}

/// At each token's place, the next token of its row; `pad` at each row's last token and on padding.
pub(super) fn next_tokens(tensor: &Tensor, arrangement: &Arrangement, pad: Pad) -> Result<Tensor> {
    let source = flatten(tensor, arrangement.leading(), "the tensor")?;
    let runs = arrangement.runs_from_next_tokens();
    gather(&[source], runs, arrangement.leading(), pad)
}

/// One `[len, ...]` tensor for each row, without padding.
pub(super) fn samples(tensor: &Tensor, arrangement: &Arrangement) -> Result<Vec<Tensor>> {
    let source = flatten(tensor, arrangement.leading(), "the tensor")?;

    let mut destinations = Vec::with_capacity(arrangement.lens().len());
    for (row, &len) in arrangement.lens().iter().enumerate() {
        // Each sample is a batch of one row, into which this row is picked.
        let alone = Arrangement::end_to_end(&[len])?;
        destinations.push(Destination {
            runs: alone.runs_from_picks(&[arrangement], &[Pick { batch: 0, row }]),
            leading: vec![len],
        });
    }
    scatter(&source, &destinations, Pad::ZERO)
}

/// `[B, ...]`: the sum over each row's tokens.
pub(super) fn sum_by_row(values: &Tensor, arrangement: &Arrangement) -> Result<Tensor> {
    let dtype = values.dtype();
    ensure!(
        dtype.is_float(),
        Mismatch,
        "the values to sum are {dtype:?}, not reals"
    );
    let values = flatten(values, arrangement.leading(), "the tensor")?;
    let device = values.device();
    let dims = [&[arrangement.lens().len()], &values.dims()[1..]].concat();
    if values.elem_count() == 0 {
        return Ok(Tensor::zeros(dims, working_dtype(dtype), device)?);
    }

    // Padding is added to one more row, which is then dropped with any NaN that it has got.
    let rows = arrangement.lens().len();
    let row_of_place = arrangement.per_place(rows as i64, |row, _| row as i64)?;
    let row_of_place = Tensor::from_vec(row_of_place, values.dim(0)?, device)?;
    let zeros = Tensor::zeros([&[rows + 1], &dims[1..]].concat(), DType::F64, device)?;
    // The terms are added one by one, which in `F32` would lose digits that DPO's differences need.
    let sums = zeros.index_add(&row_of_place, &values.to_dtype(DType::F64)?, 0)?;
    Ok(sums.narrow(0, 0, rows)?.to_dtype(working_dtype(dtype))?)
}

/// A `[T]` or `[B, S]` tensor of `value(row, position)` on the tokens, and zero on the padding.
pub(super) fn per_place<T: WithDType>(
    arrangement: &Arrangement,
    device: &Device,
    value: impl Fn(usize, usize) -> T,
) -> Result<Tensor> {
    let values = arrangement.per_place(T::zero(), value)?;
    Ok(Tensor::from_vec(values, arrangement.leading(), device)?)
}
