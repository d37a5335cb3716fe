//! Making one per-token tensor from a separate tensor, or a plain list, for each row.

use candle_core::{Device, Tensor, WithDType};

use super::fields::{in_field, the_field};
use crate::Result;
use crate::candle::gather::gather;
use crate::candle::tensor::flatten;
use crate::candle::{Pad, arranged, device};
use crate::error::ensure;
use crate::layout::indexing::arrangement::Arrangement;

/// The length of each sample's first axis. A scalar has none, and counts as 0 until
/// [`join_samples`] refuses it by name.
pub(super) fn sample_lens(samples: &[Tensor]) -> Vec<usize> {
    let first_axes = samples.iter().map(|sample| sample.dims().first());
    first_axes.map(|len| len.copied().unwrap_or(0)).collect()
}

pub(super) fn list_lens<T>(lists: &[impl AsRef<[T]>]) -> Vec<usize> {
    lists.iter().map(|list| list.as_ref().len()).collect()
}

/// The tensor of the field `name`, from one `[len, ...]` sample for each row of `arrangement`.
pub(super) fn join_samples(
    name: &str,
    samples: &[Tensor],
    arrangement: &Arrangement,
    pad: Pad,
) -> Result<Tensor> {
    let lens = arrangement.lens();
    ensure!(
        samples.len() == lens.len(),
        Mismatch,
        "the field {name:?} has {} samples for {} rows",
        samples.len(),
        lens.len()
    );

    let mut sources = Vec::with_capacity(samples.len());
    for (row, sample) in samples.iter().enumerate() {
        let what = format!("sample {row} of the field {name:?}");
        sources.push(flatten(sample, &[lens[row]], &what)?);
    }

    let runs = arrangement.runs_from_samples();
    gather(&sources, runs, arrangement.leading(), pad).map_err(in_field(name))
}

/// The tensor of the field `name`, from one list for each row of `arrangement`.
pub(super) fn join_lists<T: WithDType>(
    name: &str,
    lists: &[impl AsRef<[T]>],
    arrangement: &Arrangement,
    pad: Pad,
    device: &Device,
) -> Result<Tensor> {
    let lists: Vec<&[T]> = lists.iter().map(AsRef::as_ref).collect();
    let lens = list_lens(&lists);
    arrangement.check_lens(&lens, &the_field(name))?;

    // The lists are joined on the host, so that they reach the device as one tensor.
    let end_to_end = Arrangement::end_to_end(&lens)?;
    let tensor = device::upload(lists.concat(), end_to_end.leading(), device)?;

    // With no more places than tokens there is no padding, so every token is in its place already.
    if arrangement.leading() == end_to_end.leading() {
        return Ok(tensor);
    }
    arranged::rearrange(&tensor, &end_to_end, arrangement, pad).map_err(in_field(name))
}
