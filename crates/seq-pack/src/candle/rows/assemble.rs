//! Building a batch from rows of other batches. Padding, selecting and joining all end here, and
//! [`divide`](super::divide) builds several batches at once.
//!
//! The caller says *which* rows with a list of [`Pick`]s, and *where* they go with an
//! [`Arrangement`]. Each field then follows by its [`Kind`]: a per-token field is gathered token by
//! token, a per-row field row by row, and a shared field is passed on.

use candle_core::Tensor;

use super::Rows;
use super::fields::{Kind, in_field};
use crate::Result;
use crate::candle::Pad;
use crate::candle::gather::gather;
use crate::candle::tensor::flatten;
use crate::layout::indexing::arrangement::Arrangement;
use crate::layout::indexing::picks::{self, Pick};
use crate::layout::indexing::runs::Run;

/// These `rows` of one batch, in the places of `target`. None may come twice.
pub(super) fn take(
    batch: &Rows,
    rows: impl IntoIterator<Item = usize>,
    target: Arrangement,
) -> Result<Rows> {
    assemble(&[batch], &picks::of_one_batch(rows), target)
}

/// The picked rows of `batches`, in the places of `target`.
///
/// There is at least one batch, and all have the same fields. Row `r` of `target` has the length of
/// `picks[r]`.
pub(super) fn assemble(batches: &[&Rows], picks: &[Pick], target: Arrangement) -> Result<Rows> {
    // The runs depend on no field, so they are worked out once for all.
    let arrangements: Vec<&Arrangement> = batches.iter().map(|batch| batch.arrangement()).collect();
    let token_runs = target.runs_from_picks(&arrangements, picks);

    // The first batch stands for all: it gives the device, the kinds and the shared values.
    let first = batches[0];
    let mut assembled = Rows::without_fields(target, first.device.clone());
    for (name, field) in first.fields.iter() {
        let gathered = match field.kind {
            Kind::PerToken(pad) => {
                let sources = flat_token_tensors(batches, name)?;
                let leading = assembled.arrangement.leading();
                gather(&sources, token_runs.clone(), leading, pad)
            }
            Kind::PerRow => {
                let sources = row_tensors(batches, name)?;
                gather_rows(&sources, picks)
            }
            Kind::PerRowPadded(pad) => {
                let mut sources = row_tensors(batches, name)?;
                even_out_trailing_axes(&mut sources, pad)?;
                gather_rows(&sources, picks)
            }
            Kind::Shared => Ok(field.tensor.clone()),
        };
        let tensor = gathered.map_err(in_field(name))?;
        assembled.fields.add(name, tensor, field.kind)?;
    }
    Ok(assembled)
}

/// Each batch's per-token field `name`, as `[places, ...]`.
fn flat_token_tensors(batches: &[&Rows], name: &str) -> Result<Vec<Tensor>> {
    let mut tensors = Vec::with_capacity(batches.len());
    for batch in batches {
        let leading = batch.arrangement.leading();
        tensors.push(flatten(batch.field(name)?, leading, name)?);
    }
    Ok(tensors)
}

/// Each batch's per-row field `name`, as `[B, ...]`.
fn row_tensors(batches: &[&Rows], name: &str) -> Result<Vec<Tensor>> {
    let tensors = batches.iter().map(|batch| batch.field(name).cloned());
    tensors.collect()
}

/// `[picks, ...]`: the picked rows of a per-row field.
fn gather_rows(sources: &[Tensor], picks: &[Pick]) -> Result<Tensor> {
    let runs = picks::per_row_runs(picks);
    gather(sources, runs, &[picks.len()], Pad::ZERO)
}

/// Pads the end of every axis but the first to the largest size that any of the tensors has there.
fn even_out_trailing_axes(tensors: &mut [Tensor], pad: Pad) -> Result<()> {
    // If the ranks differ, the gather that follows refuses the tensors.
    let least_rank = tensors.iter().map(Tensor::rank).min().unwrap_or(0);
    for axis in 1..least_rank {
        let sizes = tensors.iter().map(|tensor| tensor.dims()[axis]);
        let largest = sizes.max().unwrap_or(0);
        for tensor in tensors.iter_mut() {
            if tensor.dims()[axis] < largest {
                *tensor = pad_axis(tensor, axis, largest, pad)?;
            }
        }
    }
    Ok(())
}

/// `tensor`, contiguous, with the end of `axis` padded to `size`.
fn pad_axis(tensor: &Tensor, axis: usize, size: usize, pad: Pad) -> Result<Tensor> {
    let row_count = tensor.dims()[0];
    let len = tensor.dims()[axis];

    // A gather pads only the first axis, so `axis` is swapped there and back.
    let axis_first = flatten(&tensor.transpose(0, axis)?, &[len], "the field")?;
    let everything = Run {
        source: 0,
        from: 0,
        to: 0,
        len,
    };
    let padded = gather(&[axis_first], vec![everything], &[size], pad)?;
    flatten(&padded.transpose(0, axis)?, &[row_count], "the field")
}
