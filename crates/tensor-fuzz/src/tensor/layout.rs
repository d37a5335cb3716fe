//! Where a tensor's elements lie in its storage.

use std::fmt;
use std::hash::{Hash, Hasher};

use crate::Result;
use crate::error::ensure;

/// A number for each axis. Off the heap, since allocation is most of the cost of a small case.
pub(crate) type Axes = smallvec::SmallVec<[usize; 4]>;

/// Where a tensor's elements lie in its storage: element `[i, j, ..]` is at
/// `offset + i * strides[0] + j * strides[1] + ..`.
///
/// Layouts with the same shape, strides and offset are equal, however they were drawn.
#[derive(Debug, Clone, Eq)]
pub struct Layout {
    pub(crate) shape: Axes,
    pub(crate) strides: Axes,
    pub(crate) offset: usize,
    pub(crate) order: Axes,
    pub(crate) steps: Axes,
}

/// The elements that `shape` takes with these steps, an empty axis counting as `empty` long.
pub(crate) fn allocated(shape: &[usize], steps: &[usize], empty: usize) -> u128 {
    shape.iter().zip(steps).fold(1, |count, (&size, &step)| {
        count.saturating_mul(size.max(empty) as u128 * step as u128)
    })
}

/// Row-major strides over `extents` taken in `order`, an empty axis counting as 1. Their product must fit.
pub(crate) fn strides_in_order(order: &[usize], extent: impl Fn(usize) -> usize) -> Axes {
    let mut strides = Axes::from_elem(0, order.len());
    order.iter().rev().fold(1, |stride, &axis| {
        strides[axis] = stride;
        stride * extent(axis).max(1)
    });
    strides
}

impl Layout {
    /// Any layout.
    ///
    /// # Errors
    /// If there is not one stride for each axis, or the number of elements or a place overflows.
    pub fn new(shape: &[usize], strides: &[usize], offset: usize) -> Result<Layout> {
        ensure!(
            shape.len() == strides.len(),
            InvalidInput,
            "the shape {shape:?} does not go with the strides {strides:?}"
        );
        let steps = Axes::from_elem(1, shape.len());
        let reach = shape
            .iter()
            .zip(strides)
            .fold(offset as u128, |end, (&size, &stride)| {
                end.saturating_add(size.max(1) as u128 * stride as u128)
            });
        let fits = allocated(shape, &steps, 1).max(reach) <= isize::MAX as u128;
        ensure!(
            fits,
            TooLarge,
            "the shape {shape:?} with the strides {strides:?} and offset {offset} is too large to count"
        );
        let mut order: Axes = (0..shape.len()).collect();
        order.sort_by_key(|&axis| std::cmp::Reverse(strides[axis]));
        Ok(Layout {
            shape: shape.into(),
            strides: strides.into(),
            offset,
            order,
            steps,
        })
    }

    pub(crate) fn row_major(shape: &[usize]) -> Layout {
        let order: Axes = (0..shape.len()).collect();
        Layout {
            shape: shape.into(),
            strides: strides_in_order(&order, |axis| shape[axis]),
            offset: 0,
            order,
            steps: Axes::from_elem(1, shape.len()),
        }
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The distance between neighbours on each axis, in elements.
    pub fn strides(&self) -> &[usize] {
        &self.strides
    }

    /// The place of the first element.
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// The order of the axes in memory that was drawn, the slowest first.
    pub fn order(&self) -> &[usize] {
        &self.order
    }

    /// The step that was drawn for each axis.
    pub fn steps(&self) -> &[usize] {
        &self.steps
    }

    /// The number of elements.
    pub fn elem_count(&self) -> usize {
        self.shape.iter().product()
    }

    /// Whether the elements lie in row-major order with no gaps. As in torch, an empty tensor does, and axes of size 1
    /// do not count; candle says otherwise for some empty views.
    pub fn is_contiguous(&self) -> bool {
        let mut axes = self
            .shape
            .iter()
            .zip(&self.strides)
            .rev()
            .filter(|(size, _)| **size != 1);
        self.shape.contains(&0)
            || axes
                .try_fold(1, |expected, (size, &stride)| {
                    (stride == expected).then(|| stride * size)
                })
                .is_some()
    }

    /// Each element's place in the storage, in row-major order.
    pub fn places(&self) -> impl ExactSizeIterator<Item = usize> {
        let (mut index, mut next) = (vec![0; self.shape.len()], self.offset);
        (0..self.elem_count()).map(move |_| {
            let place = next;
            for axis in (0..index.len()).rev() {
                (index[axis], next) = (index[axis] + 1, next + self.strides[axis]);
                if index[axis] < self.shape[axis] {
                    break;
                }
                (index[axis], next) = (0, next - self.shape[axis] * self.strides[axis]);
            }
            place
        })
    }

    /// The storage that it needs, an empty axis counting as 1.
    pub(crate) fn extent(&self) -> usize {
        self.offset
            + self
                .shape
                .iter()
                .zip(&self.strides)
                .map(|(size, stride)| size.saturating_sub(1) * stride)
                .sum::<usize>()
            + 1
    }
}

impl PartialEq for Layout {
    fn eq(&self, other: &Layout) -> bool {
        (self.shape(), self.strides(), self.offset)
            == (other.shape(), other.strides(), other.offset)
    }
}

impl Hash for Layout {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.shape(), self.strides(), self.offset).hash(state);
    }
}

/// Such as `[2, 3], strides [1, 2], offset 4`, with just the shape for a fresh tensor.
impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.shape)?;
        if self.strides != Layout::row_major(&self.shape).strides {
            write!(f, ", strides {:?}", self.strides)?;
        }
        if self.offset > 0 {
            write!(f, ", offset {}", self.offset)
        } else {
            Ok(())
        }
    }
}
