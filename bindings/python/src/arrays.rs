//! Arrays on their way in and out. Every list of integers crosses as `int64`, which numpy and torch
//! index with.

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use crate::error::{Result, TooLargeError};

/// An argument, which Python has made contiguous.
pub(crate) type Given<'py> = PyReadonlyArray1<'py, i64>;

/// A result.
pub(crate) type Array<'py> = Bound<'py, PyArray1<i64>>;

pub(crate) fn slice<'a>(array: &'a Given<'_>) -> PyResult<&'a [i64]> {
    Ok(array.as_slice()?)
}

/// An empty vector with room for `len` values. A failure to allocate would end the interpreter.
pub(crate) fn reserve(len: usize) -> Result<Vec<i64>> {
    let mut values = Vec::new();
    if values.try_reserve_exact(len).is_err() {
        let message = format!("an array of {len} integers does not fit in memory");
        return Err(TooLargeError::new_err(message).into());
    }
    Ok(values)
}

/// The values, which the crates' limits keep below 2^63.
pub(crate) fn collect(values: impl ExactSizeIterator<Item = usize>) -> Result<Vec<i64>> {
    let mut collected = reserve(values.len())?;
    collected.extend(values.map(|value| value as i64));
    Ok(collected)
}

pub(crate) fn array(
    py: Python<'_>,
    values: impl ExactSizeIterator<Item = usize>,
) -> Result<Array<'_>> {
    Ok(collect(values)?.into_pyarray(py))
}

pub(crate) fn copy<'py>(py: Python<'py>, values: &[usize]) -> Result<Array<'py>> {
    array(py, values.iter().copied())
}
