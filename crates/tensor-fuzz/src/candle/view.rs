//! Giving a candle tensor an exact layout, although candle has no way to set strides.

use std::cmp::Reverse;

use candle_core::{Device, Tensor};

use crate::error::ensure;
use crate::storage::with_values;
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
            ensure!(values.try_reserve_exact(missing).is_ok(), TooLarge, "the layout {} does not fit in memory", self.layout);
            values.resize(values.len() + missing, Default::default());
        });
        Ok(view(upload(self.storage, device)?, &self.layout)?.0)
    }
}

pub(super) fn upload(storage: Storage, device: &Device) -> Result<Tensor> {
    let len = storage.len();
    Ok(with_values!(storage, values => Tensor::from_vec(values, len, device)?))
}

/// A view of a flat tensor, and whether candle's gradient through it is right.
pub(super) fn view(flat: Tensor, layout: &Layout) -> Result<(Tensor, bool)> {
    let Layout { shape, strides, offset, .. } = layout;
    // The axes in memory order, with the broadcast ones in front.
    let mut axes: Vec<usize> = (0..shape.len()).collect();
    axes.sort_by_key(|&axis| (strides[axis] > 0, Reverse(strides[axis]), Reverse(shape[axis])));
    let moving = &axes[axes.partition_point(|&axis| strides[axis] == 0)..];
    let sized: Vec<(usize, usize)> = moving.iter().map(|&axis| (shape[axis].max(1), strides[axis])).collect();

    let nested = by_reshaping(&flat, *offset, &sized)?;
    let is_differentiable = nested.is_some();
    let mut tensor = nested.map_or_else(|| by_unfolding(&flat, layout, &sized), Ok)?;
    if moving.len() < axes.len() {
        tensor = tensor.broadcast_as(axes.iter().map(|&axis| shape[axis].max(1)).collect::<Vec<_>>())?;
    }
    if !axes.is_sorted() {
        tensor = tensor.permute(
            (0..axes.len()).flat_map(|axis| axes.iter().position(|&other| other == axis)).collect::<Vec<_>>(),
        )?;
    }
    for axis in (0..shape.len()).filter(|&axis| shape[axis] == 0) {
        tensor = tensor.narrow(axis, 0, 0)?;
    }
    let reached = (tensor.dims(), tensor.stride(), tensor.layout().start_offset()) == (shape, strides, *offset);
    ensure!(reached, InvalidInput, "candle cannot make a view with the layout {layout}");
    Ok((tensor, is_differentiable))
}

/// For sizes and strides that nest: reshape to a box that has those strides, then cut it down.
fn by_reshaping(flat: &Tensor, offset: usize, axes: &[(usize, usize)]) -> Result<Option<Tensor>> {
    let len = axes.first().map_or(1, |(size, stride)| size * stride);
    let (mut dims, mut outer) = (Vec::with_capacity(axes.len() + 1), len);
    for &(size, stride) in axes {
        if !outer.is_multiple_of(stride) || outer / stride < size || offset + len > flat.elem_count() {
            return Ok(None);
        }
        dims.push(std::mem::replace(&mut outer, stride) / stride);
    }
    dims.extend((outer > 1).then_some(outer));
    let mut tensor = flat.narrow(0, offset, len)?.reshape(dims)?;
    for (axis, &(size, _)) in axes.iter().enumerate() {
        tensor = tensor.narrow(axis, 0, size)?;
    }
    Ok(Some(if outer > 1 { tensor.narrow(axes.len(), 0, 1)?.squeeze(axes.len())? } else { tensor }))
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
