//! Giving a candle tensor an exact layout, although candle has no way to set strides.

use std::cmp::Reverse;

use candle_core::{Device, Tensor};

use crate::error::ensure;
use crate::tensor::layout::Axes;
use crate::tensor::storage::with_values;
use crate::{Layout, Result, Storage, TensorData};

impl TensorData {
    /// A tensor on `device` with exactly this shape, strides, offset and storage.
    ///
    /// # Errors
    /// If candle cannot make it, or cannot reach the layout. It reaches every fuzzed one.
    pub fn to_candle(&self, device: &Device) -> Result<Tensor> {
        self.clone().into_candle(device)
    }

    pub(super) fn into_candle(mut self, device: &Device) -> Result<Tensor> {
        // An empty view is built with its empty axes one long, which may need more storage than it has.
        let missing = self.layout.extent().saturating_sub(self.storage.len());
        with_values!(&mut self.storage, values => {
            let fits = values.try_reserve_exact(missing).is_ok();
            ensure!(fits, TooLarge, "the layout {} does not fit in memory", self.layout);
            values.resize(values.len() + missing, Default::default());
        });
        let stored = self.storage.len();
        Ok(view_of(
            stored,
            |dims| {
                Ok(with_values!(self.storage, values => Tensor::from_vec(values, dims, device)?))
            },
            &self.layout,
        )?
        .0)
    }
}

pub(super) fn upload(storage: Storage, device: &Device) -> Result<Tensor> {
    let len = storage.len();
    Ok(with_values!(storage, values => Tensor::from_vec(values, len, device)?))
}

/// A view of a flat tensor, and whether candle's gradient through it is right.
pub(super) fn view(flat: Tensor, layout: &Layout) -> Result<(Tensor, bool)> {
    view_of(flat.elem_count(), |dims| Ok(flat.reshape(dims)?), layout)
}

/// The same for a storage of `stored` elements, which `whole` gives in any shape. Each candle call costs about as much
/// as drawing a small tensor, so none is made that would change nothing.
fn view_of(
    stored: usize,
    whole: impl FnOnce(Vec<usize>) -> Result<Tensor>,
    layout: &Layout,
) -> Result<(Tensor, bool)> {
    let (shape, strides, offset) = (layout.shape(), layout.strides(), layout.offset());
    // The axes in memory order, with the broadcast ones in front. The order that was drawn is mostly that already.
    let mut axes = Axes::from_slice(layout.order());
    axes.sort_unstable_by_key(|&axis| {
        (
            strides[axis] > 0,
            Reverse(strides[axis]),
            Reverse(shape[axis]),
            axis,
        )
    });
    let moving = &axes[axes.partition_point(|&axis| strides[axis] == 0)..];
    let sized = moving
        .iter()
        .map(|&axis| (shape[axis].max(1), strides[axis]));

    let dims = enclosing_box(sized.clone())
        .filter(|dims| offset + dims.iter().product::<usize>() <= stored);
    let is_differentiable = dims.is_some();
    let mut tensor = match dims {
        Some(dims) if dims.iter().product::<usize>() == stored => cut_down(whole(dims)?, sized)?,
        Some(dims) => cut_down(
            whole(vec![stored])?
                .narrow(0, offset, dims.iter().product())?
                .reshape(dims)?,
            sized,
        )?,
        None => by_unfolding(&whole(vec![stored])?, layout, &Vec::from_iter(sized))?,
    };
    if moving.len() < axes.len() {
        tensor = tensor.broadcast_as(
            axes.iter()
                .map(|&axis| shape[axis].max(1))
                .collect::<Vec<_>>(),
        )?;
    }
    if !axes.is_sorted() {
        let mut inverse = Axes::from_slice(&axes);
        axes.iter()
            .enumerate()
            .for_each(|(place, &axis)| inverse[axis] = place);
        tensor = tensor.permute(&inverse[..])?;
    }
    for axis in (0..shape.len()).filter(|&axis| shape[axis] == 0) {
        tensor = tensor.narrow(axis, 0, 0)?;
    }
    let reached = (
        tensor.dims(),
        tensor.stride(),
        tensor.layout().start_offset(),
    ) == (shape, strides, offset);
    ensure!(
        reached,
        InvalidInput,
        "candle cannot make a view with the layout {layout}"
    );
    Ok((tensor, is_differentiable))
}

/// The shape of a contiguous box that has these strides and at least these sizes, if they nest.
fn enclosing_box(
    axes: impl ExactSizeIterator<Item = (usize, usize)> + Clone,
) -> Option<Vec<usize>> {
    let mut outer = axes
        .clone()
        .next()
        .map_or(1, |(size, stride)| size * stride);
    let mut dims = Vec::with_capacity(axes.len() + 1);
    for (size, stride) in axes {
        dims.push(Some(outer / stride).filter(|&dim| dim * stride == outer && dim >= size)?);
        outer = stride;
    }
    dims.extend((outer > 1).then_some(outer));
    Some(dims)
}

fn cut_down(
    mut tensor: Tensor,
    axes: impl ExactSizeIterator<Item = (usize, usize)>,
) -> Result<Tensor> {
    let rank = axes.len();
    for (axis, (size, _)) in axes.enumerate() {
        if size < tensor.dims()[axis] {
            tensor = tensor.narrow(axis, 0, size)?;
        }
    }
    Ok(if tensor.rank() > rank {
        tensor.narrow(rank, 0, 1)?.squeeze(rank)?
    } else {
        tensor
    })
}

/// For any others: split one axis after another off a last axis of stride 1.
fn by_unfolding(flat: &Tensor, layout: &Layout, axes: &[(usize, usize)]) -> Result<Tensor> {
    let mut rest = layout.extent() - layout.offset;
    let mut tensor = flat.narrow(0, layout.offset, rest)?;
    for (axis, &(size, stride)) in axes.iter().enumerate() {
        rest -= (size - 1) * stride;
        tensor = tensor.unfold(axis, rest, stride)?;
    }
    Ok(tensor.squeeze(axes.len())?)
}
