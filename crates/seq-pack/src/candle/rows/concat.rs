//! Joining batches, once their fields are known to agree.

use candle_core::{DType, Tensor};

use super::Rows;
use super::assemble::assemble;
use super::fields::{Field, Fields, Kind};
use crate::Result;
use crate::candle::device::check_reach;
use crate::error::ensure;
use crate::layout::indexing::arrangement::Arrangement;
use crate::layout::indexing::picks;

/// The rows of all the batches, end to end.
pub(super) fn concat(batches: &[&Rows]) -> Result<Rows> {
    let mut lens = Vec::new();
    for batch in batches {
        lens.extend_from_slice(batch.lens());
    }
    // With nothing to join, the result has no rows and no fields.
    let Some(first) = batches.first() else {
        return Rows::new(&lens);
    };

    for (index, batch) in batches.iter().enumerate() {
        check_fields(index, &batch.fields, &first.fields)?;
    }

    let target = Arrangement::end_to_end(&lens)?;
    let picks = picks::of_all_batches(batches.iter().map(|batch| batch.len()));
    assemble(batches, &picks, target)
}

/// Checks the `fields` of batch `index` against those of the first. Dtypes and trailing axes are
/// left to the gather.
fn check_fields(index: usize, fields: &Fields, first: &Fields) -> Result<()> {
    ensure!(
        fields.names().eq(first.names()),
        Mismatch,
        "batch {index} has the fields {:?}, but batch 0 has {:?}",
        fields.names(),
        first.names()
    );

    for (name, field) in fields.iter() {
        ensure!(
            can_join(field, first.get(name)?)?,
            Mismatch,
            "the field {name:?} has another kind, pad value or shared value in batch {index} than \
             in batch 0"
        );
    }
    Ok(())
}

fn can_join(field: &Field, first: &Field) -> Result<bool> {
    match (field.kind, first.kind) {
        // Only the first batch's tensor is kept, so any difference would be lost silently.
        (Kind::Shared, Kind::Shared) => same_values(&field.tensor, &first.tensor),
        _ => Ok(field.kind.same_as(first.kind)),
    }
}

/// Whether two tensors have the same shape, dtype, device and values, with NaN equal to itself.
fn same_values(a: &Tensor, b: &Tensor) -> Result<bool> {
    let are_comparable =
        a.dims() == b.dims() && a.dtype() == b.dtype() && a.device().same_device(b.device());
    if !are_comparable {
        return Ok(false);
    }
    // The parts of one batch share the very same tensor, which need not be read. An empty one must
    // not be, since candle refuses to take its minimum.
    if a.id() == b.id() || a.elem_count() == 0 {
        return Ok(true);
    }

    for tensor in [a, b] {
        check_reach(tensor, "a shared field")?;
    }
    // Only NaN differs from itself. On 0s and 1s, a product is "and" and a maximum is "or".
    let both_nan = (a.ne(a)? * b.ne(b)?)?;
    let is_same = a.eq(b)?.maximum(&both_nan)?;
    let least = is_same.to_dtype(DType::U32)?.min_all()?;
    Ok(least.to_scalar::<u32>()? == 1)
}
