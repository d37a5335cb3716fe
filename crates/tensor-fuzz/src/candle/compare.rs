//! Comparing two results.

use candle_core::{DType, Device, Tensor};

use crate::check::Outcome;
use crate::{Layout, Result, Verdict};

/// A result on the host.
pub(super) struct Output {
    pub(super) shape: Vec<usize>,
    /// `None` for a reference, which fits any.
    pub(super) dtype: Option<DType>,
    pub(super) values: Vec<f64>,
    /// The exact values, where `f64` may have rounded them.
    pub(super) integers: Option<Vec<i64>>,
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
        if tensor.elem_count() > 0 {
            let flat = tensor
                .detach()
                .force_contiguous()?
                .flatten_all()?
                .to_device(&Device::Cpu)?;
            output.integers = (flat.dtype() == DType::I64)
                .then(|| flat.to_vec1())
                .transpose()?;
            output.values = if flat.dtype() == DType::F8E4M3 {
                flat.to_dtype(DType::F32)?
            } else {
                flat
            }
            .to_dtype(DType::F64)?
            .to_vec1()?;
        }
        Ok(output)
    }
}

/// About a hundred roundings' worth for the wide types, and a few for the narrow.
pub(super) fn default_tolerance(dtype: DType) -> f64 {
    match dtype {
        DType::F64 => 1e-10,
        DType::F32 => 1e-4,
        DType::F16 => 1e-2,
        DType::BF16 => 6e-2,
        DType::F8E4M3 => 0.25,
        _ => 0.0,
    }
}

/// NaN matches only NaN, and an infinity only itself.
fn is_close(found: f64, expected: f64, tolerance: f64) -> bool {
    found == expected
        || (found.is_nan() && expected.is_nan())
        || (expected.is_finite() && (found - expected).abs() <= tolerance * (1.0 + expected.abs()))
}

/// The index of element number `flat` in row-major order.
pub(super) fn index_of(flat: usize, shape: &[usize]) -> Vec<usize> {
    Layout::row_major(shape)
        .strides()
        .iter()
        .zip(shape)
        .map(|(stride, size)| flat / stride % size)
        .collect()
}

/// Whether `found` matches what `source` gives.
pub(super) fn compare(
    found: &Output,
    expected: &Output,
    source: &str,
    tolerance: Option<f64>,
) -> Outcome {
    let disagreed = |what: String, found: String, expected: String| {
        (
            Verdict::Disagreed,
            format!("{what} is {found}, but {source} gives {expected}"),
        )
    };
    if found.shape != expected.shape {
        return disagreed(
            "the shape".into(),
            format!("{:?}", found.shape),
            format!("{:?}", expected.shape),
        );
    }
    if let Some((found, expected)) = found
        .dtype
        .zip(expected.dtype)
        .filter(|(found, expected)| found != expected)
    {
        return disagreed(
            "the dtype".into(),
            format!("{found:?}"),
            format!("{expected:?}"),
        );
    }
    let tolerance = tolerance
        .or(found.dtype.map(default_tolerance))
        .unwrap_or(0.0);
    let exact = found
        .integers
        .as_ref()
        .zip(expected.integers.as_ref())
        .filter(|_| tolerance == 0.0);
    let differs = |&i: &usize| {
        exact.map_or(
            !is_close(found.values[i], expected.values[i], tolerance),
            |(a, b)| a[i] != b[i],
        )
    };
    let Some(i) = (0..found.values.len()).find(differs) else {
        return (Verdict::Agreed, String::new());
    };
    let text = |output: &Output| match (&output.integers, output.dtype) {
        (Some(integers), _) => integers[i].to_string(),
        (_, Some(DType::F64) | None) => output.values[i].to_string(),
        (_, Some(dtype)) if dtype.is_int() => output.values[i].to_string(),
        _ => (output.values[i] as f32).to_string(),
    };
    disagreed(
        format!("element {:?}", index_of(i, &found.shape)),
        text(found),
        text(expected),
    )
}
