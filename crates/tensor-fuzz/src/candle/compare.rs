//! Comparing two results: by shape, then by dtype, and then element by element.

use candle_core::{DType, Device, Tensor};

use crate::check::Outcome;
use crate::{Layout, Result};

/// A result on the host.
pub(super) struct Output {
    pub(super) shape: Vec<usize>,
    /// `None` for a reference, which fits any.
    pub(super) dtype: Option<DType>,
    /// In row-major order.
    pub(super) values: Vec<f64>,
    /// The exact values of an `I64` result, which `f64` may have rounded.
    integers: Option<Vec<i64>>,
}

impl Output {
    pub(super) fn of(tensor: &Tensor) -> Result<Output> {
        let mut output = Output {
            shape: tensor.dims().to_vec(),
            dtype: Some(tensor.dtype()),
            values: Vec::new(),
            integers: None,
        };
        // candle panics on some empty views.
        if tensor.elem_count() == 0 {
            return Ok(output);
        }

        // A fresh copy first, so that the conversions below never meet the result's own layout.
        let copy = tensor.detach().force_contiguous()?;
        let mut flat = copy.flatten_all()?.to_device(&Device::Cpu)?;
        match flat.dtype() {
            DType::I64 => output.integers = Some(flat.to_vec1()?),
            // In candle 0.11, this type's conversion to `F64` calls itself for ever.
            DType::F8E4M3 => flat = flat.to_dtype(DType::F32)?,
            _ => {}
        }
        output.values = flat.to_dtype(DType::F64)?.to_vec1()?;
        Ok(output)
    }

    #[cfg(feature = "ndarray")]
    pub(super) fn of_array(array: &ndarray::ArrayD<f64>) -> Output {
        Output {
            shape: array.shape().to_vec(),
            dtype: None,
            values: array.iter().copied().collect(),
            integers: None,
        }
    }

    /// An element as a person would write it.
    fn element_text(&self, element: usize) -> String {
        if let Some(integers) = &self.integers {
            return integers[element].to_string();
        }
        let value = self.values[element];
        match self.dtype {
            // As an `f64`, the `f32` 0.1 would show as 0.10000000149011612.
            Some(dtype) if dtype != DType::F64 && !dtype.is_int() => (value as f32).to_string(),
            _ => value.to_string(),
        }
    }
}

/// Whether `found` matches `expected`. `authority` says where that came from, for the report.
pub(super) fn compare(
    found: &Output,
    expected: &Output,
    authority: &str,
    tolerance: Option<f64>,
) -> Outcome {
    if found.shape != expected.shape {
        return Outcome::disagreed(format!(
            "the shape is {:?}, but {authority} gives {:?}",
            found.shape, expected.shape
        ));
    }
    if let Some(found_dtype) = found.dtype
        && let Some(expected_dtype) = expected.dtype
        && found_dtype != expected_dtype
    {
        return Outcome::disagreed(format!(
            "the dtype is {found_dtype:?}, but {authority} gives {expected_dtype:?}"
        ));
    }

    let tolerance = tolerance.unwrap_or_else(|| default_tolerance(found.dtype));
    match first_difference(found, expected, tolerance) {
        None => Outcome::AGREED,
        Some(element) => Outcome::disagreed(format!(
            "element {:?} is {}, but {authority} gives {}",
            index_of(element, &found.shape),
            found.element_text(element),
            expected.element_text(element)
        )),
    }
}

/// Free: many roundings' worth for the wide types, and a few for the narrow.
pub(super) fn default_tolerance(dtype: Option<DType>) -> f64 {
    match dtype {
        Some(DType::F64) => 1e-10,
        Some(DType::F32) => 1e-4,
        Some(DType::F16) => 1e-2,
        Some(DType::BF16) => 6e-2,
        Some(DType::F8E4M3) => 0.25,
        _ => 0.0,
    }
}

/// The number of the first element that is off by more than the tolerance.
fn first_difference(found: &Output, expected: &Output, tolerance: f64) -> Option<usize> {
    // Two integers beyond 2^53 can differ and still be one `f64`.
    if tolerance == 0.0
        && let Some(found) = &found.integers
        && let Some(expected) = &expected.integers
    {
        let mut pairs = found.iter().zip(expected);
        return pairs.position(|(found, expected)| found != expected);
    }
    let mut pairs = found.values.iter().zip(&expected.values);
    pairs.position(|(&found, &expected)| !is_close(found, expected, tolerance))
}

pub(super) fn is_close(found: f64, expected: f64, tolerance: f64) -> bool {
    if expected.is_nan() {
        found.is_nan()
    } else if expected.is_infinite() {
        // The formula below would allow an infinite error here, and yet refuse a match, since ∞ − ∞
        // is NaN.
        found == expected
    } else {
        (found - expected).abs() <= tolerance * (1.0 + expected.abs())
    }
}

/// The index on each axis of the element with this number, counted in row-major order.
pub(super) fn index_of(element: usize, shape: &[usize]) -> Vec<usize> {
    // In `[2, 3]`, with the strides `[3, 1]`, element 5 is at `[5 / 3 % 2, 5 / 1 % 3]`, or
    // `[1, 2]`. There is an element, so no size is 0.
    let row_major = Layout::row_major(shape);
    let axes = row_major.strides().iter().zip(shape);
    axes.map(|(stride, size)| element / stride % size).collect()
}
