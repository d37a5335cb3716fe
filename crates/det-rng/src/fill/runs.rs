//! The part of a fill that a tensor holds.
//!
//! A tensor's elements are the fill's first, with the last axis varying fastest. So a slice along
//! one axis is some evenly spaced [`Runs`] of the fill, and only those are computed.

use std::ops::Range;

use rayon::prelude::*;

use super::kernel::{Kernel, TASK_LEN, TileCache};
use crate::error::ensure;
use crate::memory::reserve;
use crate::{Element, Error, ErrorKind, Result};

/// Evenly spaced stretches of a fill.
///
/// For example, `3..6` along axis 1 of the shape `[4, 6]` is 4 runs of 3 elements, which start at
/// position 3 and lie 6 apart.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Runs {
    pub(super) count: u64,
    /// The elements in each run.
    pub(super) len: u64,
    /// The position at which the first run starts.
    pub(super) start: u64,
    /// From the start of one run to the start of the next.
    pub(super) spacing: u64,
}

impl Runs {
    pub(crate) fn of_whole(dims: &[usize]) -> Result<Runs> {
        let len = element_count(dims)?;
        Ok(Runs {
            count: 1,
            len,
            start: 0,
            spacing: len,
        })
    }

    pub(crate) fn of_slice(dims: &[usize], axis: usize, range: &Range<usize>) -> Result<Runs> {
        ensure!(
            axis < dims.len(),
            InvalidInput,
            "the shape {dims:?} has no axis {axis}"
        );
        ensure!(
            range.start <= range.end && range.end <= dims[axis],
            InvalidInput,
            "{range:?} is not a range within axis {axis} of the shape {dims:?}"
        );
        // If the whole can be counted, then no product below overflows.
        element_count(dims)?;

        // Each index along the axis is this many consecutive elements. There is one run for each
        // combination of the earlier axes.
        let per_index = element_count(&dims[axis + 1..])?;
        Ok(Runs {
            count: element_count(&dims[..axis])?,
            len: range.len() as u64 * per_index,
            start: range.start as u64 * per_index,
            spacing: dims[axis] as u64 * per_index,
        })
    }

    /// How many elements all the runs have. It is at most the whole tensor's count, which has been
    /// checked.
    pub(crate) fn total(&self) -> u64 {
        self.count * self.len
    }

    /// The elements of all the runs, one run after another.
    pub(crate) fn elements<T: Element>(&self, kernel: &Kernel<T>) -> Result<Vec<T>> {
        let total = self.total();
        let mut elements = reserve(total)?;
        // `reserve` has shown that the total fits a `usize`.
        elements.resize(total as usize, T::default());

        // A single run, or a slice that keeps all of its axis, is one stretch of the fill.
        let has_no_gaps = self.count == 1 || self.len == self.spacing;
        if has_no_gaps {
            kernel.write(self.start, &mut elements);
        } else if total > 0 {
            // The total is positive, so `len` is too, as `par_chunks_mut` needs. Runs may be tiny.
            // A thread takes enough of them to be worth waking, and keeps its tile from one to the
            // next.
            let len = self.len as usize;
            let runs = elements.par_chunks_mut(len).enumerate();
            let runs = runs.with_min_len(TASK_LEN.div_ceil(len));
            runs.for_each_init(TileCache::empty, |cache, (index, run)| {
                let start = self.start + index as u64 * self.spacing;
                kernel.write_run(start, run, cache);
            });
        }
        Ok(elements)
    }
}

/// How many elements a shape has, or an error if that overflows.
fn element_count(dims: &[usize]) -> Result<u64> {
    // An empty shape is refused too if its other axes overflow, since candle multiplies them for
    // its strides. So a size of 0 counts as 1 here.
    let mut extent = 1usize;
    for &size in dims {
        let Some(product) = extent.checked_mul(size.max(1)) else {
            let message = format!("the shape {dims:?} has too many elements to count");
            return Err(Error::new(ErrorKind::TooLarge, message));
        };
        extent = product;
    }
    Ok(dims.iter().product::<usize>() as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn worked_example() {
        let expected = Runs {
            count: 4,
            len: 3,
            start: 3,
            spacing: 6,
        };
        assert_eq!(Runs::of_slice(&[4, 6], 1, &(3..6)), Ok(expected));
    }
}
