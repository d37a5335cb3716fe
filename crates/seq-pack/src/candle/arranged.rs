//! Operations on one tensor whose places an [`Arrangement`] describes. [`Rows`](super::Rows) and
//! [`Layout`](crate::Layout) share them.

use candle_core::{Device, Tensor, WithDType};

use super::Pad;
use super::gather::gather;
use super::scatter::{Destination, scatter};
use super::tensor::flatten;
use crate::Result;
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

/// A `[T]` or `[B, S]` tensor of `value(row, position)` on the tokens, and zero on the padding.
pub(super) fn per_place<T: WithDType>(
    arrangement: &Arrangement,
    device: &Device,
    value: impl Fn(usize, usize) -> T,
) -> Result<Tensor> {
    let values = arrangement.per_place(T::zero(), value)?;
    Ok(Tensor::from_vec(values, arrangement.leading(), device)?)
}
