//! Fills as candle tensors.
//!
//! Values are made on the host and uploaded, so every device holds the same ones. A tensor's
//! elements are the fill's first, with the last axis varying fastest. So a slice along one axis is
//! some evenly spaced [`Runs`] of the fill, and only those are computed.

use std::ops::Range;

use candle_core::{DType, Device, Shape, Tensor, WithDType};
use half::{bf16, f16};
use rayon::prelude::*;

use crate::error::ensure;
use crate::fill::kernel::{Kernel, TASK_LEN, TileCache};
use crate::memory::reserve;
use crate::{Element, Error, ErrorKind, Fill, Result};

impl Fill {
    /// A tensor of the first elements, with the last axis varying fastest.
    ///
    /// ```
    /// use det_rng::Key;
    /// use det_rng::candle_core::{DType, Device};
    ///
    /// let fill = Key::new(42).child("weight").normal(0.0, 0.02);
    /// let weight = fill.tensor((64, 32), DType::BF16, &Device::Cpu)?;
    /// assert_eq!(weight.dims(), [64, 32]);
    /// # Ok::<(), det_rng::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`Fill::write`], or if the dtype is not an [`Element`] or the tensor does not fit in
    /// memory.
    pub fn tensor(&self, shape: impl Into<Shape>, dtype: DType, device: &Device) -> Result<Tensor> {
        let shape = shape.into();
        let runs = Runs::of_whole(shape.dims())?;
        upload(self, &runs, shape, dtype, device)
    }

    /// The slice `range`, along `axis`, of the [tensor](Fill::tensor) of shape `whole`, without
    /// making the rest.
    ///
    /// ```
    /// use det_rng::Key;
    /// use det_rng::candle_core::{DType, Device};
    ///
    /// let fill = Key::new(42).uniform(0.0, 1.0);
    /// let whole = fill.tensor((4, 6), DType::F32, &Device::Cpu)?;
    /// let mine = fill.tensor_slice((4, 6), 1, 3..6, DType::F32, &Device::Cpu)?;
    /// assert_eq!(mine.to_vec2::<f32>()?, whole.narrow(1, 3, 3)?.to_vec2::<f32>()?);
    /// # Ok::<(), det_rng::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`Fill::tensor`], or if the axis or the range is outside the shape.
    pub fn tensor_slice(
        &self,
        whole: impl Into<Shape>,
        axis: usize,
        range: Range<usize>,
        dtype: DType,
        device: &Device,
    ) -> Result<Tensor> {
        let mut dims = whole.into().into_dims();
        let runs = Runs::of_slice(&dims, axis, &range)?;
        // `of_slice` has checked that the axis exists.
        dims[axis] = range.len();
        upload(self, &runs, dims.into(), dtype, device)
    }
}

/// Evenly spaced stretches of a fill.
///
/// For example, `3..6` along axis 1 of the shape `[4, 6]` is 4 runs of 3 elements, which start at
/// position 3 and lie 6 apart.
#[derive(Debug, PartialEq)]
struct Runs {
    count: u64,
    /// The elements in each run.
    len: u64,
    /// The position at which the first run starts.
    start: u64,
    /// From the start of one run to the start of the next.
    spacing: u64,
}

impl Runs {
    fn of_whole(dims: &[usize]) -> Result<Runs> {
        let len = element_count(dims)?;
        Ok(Runs {
            count: 1,
            len,
            start: 0,
            spacing: len,
        })
    }

    fn of_slice(dims: &[usize], axis: usize, range: &Range<usize>) -> Result<Runs> {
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

    /// The elements of all the runs, one run after another.
    fn elements<T: Element>(&self, kernel: &Kernel<T>) -> Result<Vec<T>> {
        // This is at most the whole tensor's count, which has been checked.
        let total = self.count * self.len;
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

/// The `runs` of `fill` as a tensor, whose `shape` has as many elements.
fn upload(fill: &Fill, runs: &Runs, shape: Shape, dtype: DType, device: &Device) -> Result<Tensor> {
    match dtype {
        DType::F16 => upload_as::<f16>(fill, runs, shape, device),
        DType::BF16 => upload_as::<bf16>(fill, runs, shape, device),
        DType::F32 => upload_as::<f32>(fill, runs, shape, device),
        DType::F64 => upload_as::<f64>(fill, runs, shape, device),
        DType::U8 => upload_as::<u8>(fill, runs, shape, device),
        DType::U32 => upload_as::<u32>(fill, runs, shape, device),
        DType::I16 => upload_as::<i16>(fill, runs, shape, device),
        DType::I32 => upload_as::<i32>(fill, runs, shape, device),
        DType::I64 => upload_as::<i64>(fill, runs, shape, device),
        _ => {
            let message = format!("cannot draw {dtype:?}; draw F32 and convert it");
            Err(Error::new(ErrorKind::InvalidInput, message))
        }
    }
}

fn upload_as<T>(fill: &Fill, runs: &Runs, shape: Shape, device: &Device) -> Result<Tensor>
where
    T: Element + WithDType,
{
    // The parameters are checked before any memory is taken.
    let kernel = fill.kernel::<T>()?;
    let elements = runs.elements(&kernel)?;
    Ok(Tensor::from_vec(elements, shape, device)?)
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
