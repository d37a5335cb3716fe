//! Writing a tensor's elements to their places in a new storage.

use super::{Element, Layout};
use crate::Result;
use crate::memory::reserve;

/// `len` copies of `value`, or an error if they do not fit in memory.
pub(crate) fn filled<T: Element>(len: usize, value: T) -> Result<Vec<T>> {
    let mut values = reserve(len as u64)?;
    values.resize(len, value);
    Ok(values)
}

/// A storage of `len` places, with `values` in those of the layout and `background` in the others.
///
/// The values are in row-major order. Where the view overlaps itself, the later one wins.
pub(crate) fn scatter<T: Element>(
    values: &[T],
    layout: &Layout,
    len: usize,
    background: f64,
) -> Result<Vec<T>> {
    let mut storage = filled(len, T::narrow(background))?;
    // From here on no size is 0, which `scatter_axes` needs in order to divide by one.
    if !values.is_empty() {
        let from_offset = &mut storage[layout.offset()..];
        scatter_axes(values, layout.shape(), layout.strides(), from_offset);
    }
    Ok(storage)
}

/// Writes the last three axes in plain loops, which is several times faster than following
/// [`Layout::places`]. Any axes before those are peeled off one at a time.
fn scatter_axes<T: Copy>(values: &[T], shape: &[usize], strides: &[usize], storage: &mut [T]) {
    if shape.len() > 3 {
        // In row-major order, the values of each index on the first axis lie together. Their places
        // are those of the remaining axes, from a later start.
        let slice_len = values.len() / shape[0];
        for (index, slice) in values.chunks_exact(slice_len).enumerate() {
            let from_slice = &mut storage[index * strides[0]..];
            scatter_axes(slice, &shape[1..], &strides[1..], from_slice);
        }
        return;
    }

    let outer = Axis::from_end(3, shape, strides);
    let middle = Axis::from_end(2, shape, strides);
    let inner = Axis::from_end(1, shape, strides);

    let mut unwritten = values;
    for outer_index in 0..outer.size {
        for middle_index in 0..middle.size {
            let (line, later) = unwritten.split_at(inner.size);
            let mut place = outer_index * outer.stride + middle_index * middle.stride;
            for &value in line {
                storage[place] = value;
                place += inner.stride;
            }
            unwritten = later;
        }
    }
}

struct Axis {
    size: usize,
    stride: usize,
}

impl Axis {
    /// The axis that is `distance` from the end, the last being 1. Where the tensor has none, an
    /// axis of size 1 stands in.
    #[inline]
    fn from_end(distance: usize, shape: &[usize], strides: &[usize]) -> Axis {
        match shape.len().checked_sub(distance) {
            Some(axis) => Axis {
                size: shape[axis],
                stride: strides[axis],
            },
            None => Axis { size: 1, stride: 0 },
        }
    }
}
