//! Fills as candle tensors. Values are made on the host and uploaded, so every device holds the same ones.

use std::ops::Range;

use candle_core::{DType, Device, Shape, Tensor, WithDType};
use half::{bf16, f16};
use rayon::prelude::*;

use crate::error::ensure;
use crate::fill::kernel::{Kernel, Scratch, TASK_LEN};
use crate::memory::reserve;
use crate::{Element, Error, ErrorKind, Fill, Result};

/// Part of a row-major array: `count` runs of `len` elements, the first at `start` and each `stride` after the last.
struct Runs {
    start: u64,
    len: u64,
    stride: u64,
    count: u64,
}

impl Fill {
    /// A tensor of the first elements, in row-major order.
    ///
    /// ```
    /// use det_rng::{Key, candle_core::{DType, Device}};
    ///
    /// let weight = Key::new(42).child("weight").normal(0.0, 0.02).tensor((64, 32), DType::BF16, &Device::Cpu)?;
    /// # assert_eq!(weight.dims(), [64, 32]);
    /// # Ok::<(), det_rng::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`Fill::write`], or if the dtype is not an [`Element`] or the tensor does not fit in memory.
    pub fn tensor(&self, shape: impl Into<Shape>, dtype: DType, device: &Device) -> Result<Tensor> {
        let shape = shape.into();
        let len = element_count(shape.dims())?;
        self.upload(
            &Runs {
                start: 0,
                len,
                stride: len,
                count: 1,
            },
            shape,
            dtype,
            device,
        )
    }

    /// The part `range`, along `axis`, of the [tensor](Fill::tensor) of shape `whole`, without making the rest.
    ///
    /// ```
    /// use det_rng::{Key, candle_core::{DType, Device}};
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
        ensure!(
            axis < dims.len(),
            InvalidInput,
            "the shape {dims:?} has no axis {axis}"
        );
        let inside = range.start <= range.end && range.end <= dims[axis];
        ensure!(
            inside,
            InvalidInput,
            "{range:?} is not a range within axis {axis} of the shape {dims:?}"
        );
        element_count(&dims)?;
        let inner = element_count(&dims[axis + 1..])?;
        let runs = Runs {
            start: range.start as u64 * inner,
            len: range.len() as u64 * inner,
            stride: dims[axis] as u64 * inner,
            count: element_count(&dims[..axis])?,
        };
        dims[axis] = range.len();
        self.upload(&runs, dims.into(), dtype, device)
    }

    fn upload(&self, runs: &Runs, shape: Shape, dtype: DType, device: &Device) -> Result<Tensor> {
        let upload = match dtype {
            DType::F16 => Self::upload_as::<f16>,
            DType::BF16 => Self::upload_as::<bf16>,
            DType::F32 => Self::upload_as::<f32>,
            DType::F64 => Self::upload_as::<f64>,
            DType::U8 => Self::upload_as::<u8>,
            DType::U32 => Self::upload_as::<u32>,
            DType::I16 => Self::upload_as::<i16>,
            DType::I32 => Self::upload_as::<i32>,
            DType::I64 => Self::upload_as::<i64>,
            _ => {
                return Err(Error::new(
                    ErrorKind::InvalidInput,
                    format!("cannot draw {dtype:?}; draw F32 and convert it"),
                ));
            }
        };
        upload(self, runs, shape, device)
    }

    fn upload_as<T: Element + WithDType>(
        &self,
        runs: &Runs,
        shape: Shape,
        device: &Device,
    ) -> Result<Tensor> {
        let kernel = Kernel::<T>::new(self)?;
        let mut values = reserve(runs.len * runs.count)?;
        values.resize((runs.len * runs.count) as usize, T::default());
        if runs.count == 1 || runs.len == runs.stride {
            kernel.write(runs.start, &mut values);
        } else if !values.is_empty() {
            let len = runs.len as usize;
            values
                .par_chunks_mut(len)
                .enumerate()
                .with_min_len(TASK_LEN.div_ceil(len))
                .for_each_init(Scratch::new, |scratch, (run, out)| {
                    kernel.write_run(runs.start + run as u64 * runs.stride, out, scratch)
                });
        }
        Ok(Tensor::from_vec(values, shape, device)?)
    }
}

/// Refuses an empty shape too if its other axes overflow, since candle multiplies them for its strides.
fn element_count(dims: &[usize]) -> Result<u64> {
    let fits = dims
        .iter()
        .try_fold(1usize, |product, &dim| product.checked_mul(dim.max(1)))
        .is_some();
    ensure!(
        fits,
        TooLarge,
        "the shape {dims:?} has too many elements to count"
    );
    Ok(dims.iter().product::<usize>() as u64)
}
