//! Giving a candle tensor an exact layout, although candle has no way to set strides.
//!
//! The layout is reached by a chain of candle's own views, none of which copies. **The result is
//! checked at the end**, so a layout that cannot be reached is an error and never another layout.
//!
//! 1. Sort the axes as they lie in memory, the slowest first. Set aside those of stride 0, and
//!    treat an empty axis as one element long.
//! 2. Make the axes that are left, which *move*, in one of the two ways below.
//! 3. Add the axes of stride 0 by broadcasting, permute the axes back to their own order, and
//!    narrow the empty ones to nothing.
//!
//! Mostly the strides *nest*: each is a multiple of the next, and large enough to hold that axis.
//! They are then the strides of a contiguous box, and the view is a corner of it. Any other strides
//! take `unfold`. That is the second choice, because candle's gradient through it is wrong.
//!
//! # Examples
//!
//! For the shape `[2, 3]` with the strides `[2, 4]` and offset 1, over 13 places, axis 1 is the
//! slowest. The strides 4 and 2 nest, in a box whose last axis fills the gap down to stride 1.
//!
//! | Call | Shape | Strides |
//! |---|---|---|
//! | `narrow` from place 1, and `reshape` to the box | `[3, 2, 2]` | `[4, 2, 1]` |
//! | `narrow` and `squeeze` the last axis | `[3, 2]` | `[4, 2]` |
//! | `permute` | `[2, 3]` | `[2, 4]` |
//!
//! The shape `[2, 3]` with the strides `[1, 1]` overlaps itself, over 4 places. Each `unfold` cuts
//! the last axis into windows, as long as the later axes need.
//!
//! | Call | Shape | Strides |
//! |---|---|---|
//! | `unfold` into windows of 2, 1 apart | `[3, 2]` | `[1, 1]` |
//! | `unfold` into windows of 1, 1 apart | `[3, 2, 1]` | `[1, 1, 1]` |
//! | `squeeze` and `permute` | `[2, 3]` | `[1, 1]` |
//!
//! Each call to candle costs about as much as drawing a small tensor, so none is made that would
//! change nothing.

use std::cmp::Reverse;

use candle_core::{Device, Shape, Tensor};

use crate::error::ensure;
use crate::tensor::{Axes, with_values};
use crate::{Layout, Result, Storage, TensorData};

/// A tensor with an exact layout.
pub(super) struct View {
    pub(super) tensor: Tensor,
    /// Whether candle's gradient through it is right.
    pub(super) is_differentiable: bool,
}

/// `data` on `device`. On the CPU, the tensor takes over the storage.
pub(super) fn of_data(data: TensorData, device: &Device) -> Result<Tensor> {
    let TensorData {
        layout,
        mut storage,
    } = data;

    // An empty view is built with its empty axes one long, which may need more storage than it has.
    let missing = layout.needed_len().saturating_sub(storage.len());
    with_values!(&mut storage, values => {
        let fits = values.try_reserve_exact(missing).is_ok();
        ensure!(fits, TooLarge, "the layout {layout} does not fit in memory");
        values.resize(values.len() + missing, Default::default());
    });

    let len = storage.len();
    let view = reach(&layout, len, |shape| upload_as(storage, shape, device))?;
    Ok(view.tensor)
}

/// A view of a tensor of one axis, which may be a variable.
pub(super) fn of_flat(flat: &Tensor, layout: &Layout) -> Result<View> {
    reach(layout, flat.elem_count(), |shape| Ok(flat.reshape(shape)?))
}

/// A whole storage as a tensor of one axis.
pub(super) fn upload(storage: Storage, device: &Device) -> Result<Tensor> {
    let len = storage.len();
    upload_as(storage, len, device)
}

fn upload_as(storage: Storage, shape: impl Into<Shape>, device: &Device) -> Result<Tensor> {
    Ok(with_values!(storage, values => Tensor::from_vec(values, shape.into(), device)?))
}

/// Reaches `layout` over a storage of `len` places.
///
/// `storage_as` gives the whole storage as a contiguous tensor of any shape. Asking for the right
/// shape at once saves a `reshape`.
fn reach(
    layout: &Layout,
    len: usize,
    storage_as: impl FnOnce(Vec<usize>) -> Result<Tensor>,
) -> Result<View> {
    let order = order_in_memory(layout);
    // Those of stride 0 lead the order, so this counts them.
    let zero_strides = order.partition_point(|&axis| layout.strides()[axis] == 0);
    let moving = &order[zero_strides..];

    let View {
        mut tensor,
        is_differentiable,
    } = make_moving_axes(layout, moving, len, storage_as)?;

    if zero_strides > 0 {
        let sizes = order.iter().map(|&axis| size_of_axis(layout, axis));
        tensor = tensor.broadcast_as(Vec::from_iter(sizes))?;
    }
    // So far, axis `i` of the tensor is the layout's axis `order[i]`. `permute` wants the reverse:
    // for each of the layout's axes, where it is now.
    if !order.is_sorted() {
        tensor = tensor.permute(&inverse(&order)[..])?;
    }
    for (axis, &size) in layout.shape().iter().enumerate() {
        if size == 0 {
            tensor = tensor.narrow(axis, 0, 0)?;
        }
    }

    let is_reached = tensor.dims() == layout.shape()
        && tensor.stride() == layout.strides()
        && tensor.layout().start_offset() == layout.offset();
    ensure!(
        is_reached,
        InvalidInput,
        "candle cannot make a view with the layout {layout}"
    );
    Ok(View {
        tensor,
        is_differentiable,
    })
}

/// The axes, the slowest first. Those of stride 0 lead, since broadcasting adds axes at the front.
fn order_in_memory(layout: &Layout) -> Axes {
    let shape = layout.shape();
    let strides = layout.strides();

    // The order that was drawn is mostly right already, which makes the sort quick. Of two axes
    // with one stride, the longer goes first, since an axis of size 1 nests inside any other.
    let mut order = Axes::from_slice(layout.order());
    order.sort_unstable_by_key(|&axis| {
        let moves = strides[axis] > 0;
        (moves, Reverse(strides[axis]), Reverse(shape[axis]), axis)
    });
    order
}

/// The permutation that undoes `order`.
fn inverse(order: &[usize]) -> Axes {
    let mut inverse = Axes::from_slice(order);
    for (index, &axis) in order.iter().enumerate() {
        inverse[axis] = index;
    }
    inverse
}

/// The size of an axis while the view is built.
#[inline]
fn size_of_axis(layout: &Layout, axis: usize) -> usize {
    layout.shape()[axis].max(1)
}

/// A view with the layout's offset and only its `moving` axes, in that order.
#[inline]
fn make_moving_axes(
    layout: &Layout,
    moving: &[usize],
    len: usize,
    storage_as: impl FnOnce(Vec<usize>) -> Result<Tensor>,
) -> Result<View> {
    let offset = layout.offset();

    // The box may reach past the view's last element, and a storage made by hand may end there.
    if let Some(box_shape) = enclosing_box(layout, moving)
        && let box_len = box_shape.iter().product::<usize>()
        && offset + box_len <= len
    {
        // A box that fills the storage has offset 0, and needs no `narrow`.
        let whole_box = if box_len == len {
            storage_as(box_shape)?
        } else {
            let flat = storage_as(vec![len])?;
            flat.narrow(0, offset, box_len)?.reshape(box_shape)?
        };
        return Ok(View {
            tensor: corner(whole_box, layout, moving)?,
            is_differentiable: true,
        });
    }

    Ok(View {
        tensor: by_unfolding(&storage_as(vec![len])?, layout, moving)?,
        is_differentiable: false,
    })
}

/// The shape of a contiguous box with the strides of the `moving` axes and at least their sizes, or
/// `None` if they do not nest. If the last stride is over 1, the box has one axis more.
fn enclosing_box(layout: &Layout, moving: &[usize]) -> Option<Vec<usize>> {
    let strides = layout.strides();

    // In a box, an axis spans exactly the stride of the one before it. The first has none before
    // it, and is just as long as the view needs.
    let mut outer_stride = match moving.first() {
        Some(&first) => size_of_axis(layout, first) * strides[first],
        None => 1,
    };
    let mut box_shape = Vec::with_capacity(moving.len() + 1);
    for &axis in moving {
        let stride = strides[axis];
        let box_size = outer_stride / stride;
        // Either the stride does not divide the one before it, as with 3 and 2, or the axis runs
        // past that stride and into its neighbour.
        if box_size * stride != outer_stride || box_size < size_of_axis(layout, axis) {
            return None;
        }
        box_shape.push(box_size);
        outer_stride = stride;
    }
    // A contiguous box ends in stride 1, so one more axis fills the gap down to that.
    if outer_stride > 1 {
        box_shape.push(outer_stride);
    }
    Some(box_shape)
}

/// Narrows the [enclosing box](enclosing_box) to the view's sizes.
fn corner(whole_box: Tensor, layout: &Layout, moving: &[usize]) -> Result<Tensor> {
    let mut tensor = whole_box;
    for (box_axis, &axis) in moving.iter().enumerate() {
        let size = size_of_axis(layout, axis);
        if size < tensor.dims()[box_axis] {
            tensor = tensor.narrow(box_axis, 0, size)?;
        }
    }

    // Of the axis that fills the gap down to stride 1, the view has only index 0.
    let extra_axis = moving.len();
    if tensor.rank() > extra_axis {
        tensor = tensor.narrow(extra_axis, 0, 1)?.squeeze(extra_axis)?;
    }
    Ok(tensor)
}

/// Splits one axis after another off a last axis of stride 1, until that is one element long.
fn by_unfolding(flat: &Tensor, layout: &Layout, moving: &[usize]) -> Result<Tensor> {
    // The window is the run of places that the axes still to come will cover.
    let mut window = layout.needed_len() - layout.offset();
    let mut tensor = flat.narrow(0, layout.offset(), window)?;
    for (last_axis, &axis) in moving.iter().enumerate() {
        let stride = layout.strides()[axis];
        // The stride times one less than the size is this axis's share of the window. The rest is
        // the new window, which fits into the old one, a stride apart, once for each index of the
        // axis.
        window -= (size_of_axis(layout, axis) - 1) * stride;
        tensor = tensor.unfold(last_axis, window, stride)?;
    }
    Ok(tensor.squeeze(moving.len())?)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A view of a storage that holds its own places.
    fn view_of_places(layout: &Layout, len: u32) -> Result<View> {
        of_flat(&Tensor::arange(0, len, &Device::Cpu)?, layout)
    }

    #[test]
    fn the_worked_example_of_a_box() -> Result<()> {
        let layout = Layout::new(&[2, 3], &[2, 4], 1)?;
        let order = order_in_memory(&layout);
        assert_eq!(order[..], [1, 0]);
        assert_eq!(enclosing_box(&layout, &order), Some(vec![3, 2, 2]));

        let view = view_of_places(&layout, 13)?;
        assert!(view.is_differentiable);
        assert_eq!(view.tensor.to_vec2::<u32>()?, [[1, 5, 9], [3, 7, 11]]);
        Ok(())
    }

    #[test]
    fn the_worked_example_of_unfolding() -> Result<()> {
        let layout = Layout::new(&[2, 3], &[1, 1], 0)?;
        let order = order_in_memory(&layout);
        assert_eq!(order[..], [1, 0]);
        assert_eq!(enclosing_box(&layout, &order), None);

        let view = view_of_places(&layout, 4)?;
        assert!(!view.is_differentiable);
        assert_eq!(view.tensor.to_vec2::<u32>()?, [[0, 1, 2], [1, 2, 3]]);
        Ok(())
    }
}
