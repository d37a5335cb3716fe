//! Joining pieces of a dataset's column, for `samestep.pack`.
//!
//! Python would make an object of each piece, which costs more than copying it does. The column
//! comes as bytes, so one loop serves every type of number.

use std::hint::black_box;

use numpy::{IntoPyArray, PyArray1, PyArray2, PyArrayMethods};
use pyo3::exceptions::{PyIndexError, PyMemoryError};
use pyo3::prelude::*;

/// A piece is its chunk, and its start and its stop among that chunk's items.
const SPAN_LEN: usize = 3;
/// Free: how many pieces are fetched from memory together.
const GROUP_LEN: usize = 32;

#[pyclass(frozen, module = "samestep._native")]
pub(crate) struct Gatherer {
    chunks: Vec<Py<PyArray1<u8>>>,
    /// A row for each piece.
    spans: Py<PyArray2<i64>>,
    item_bytes: usize,
}

#[pymethods]
impl Gatherer {
    #[new]
    fn new(chunks: Vec<Py<PyArray1<u8>>>, spans: Py<PyArray2<i64>>, item_bytes: usize) -> Gatherer {
        Gatherer {
            chunks,
            spans,
            item_bytes,
        }
    }

    /// The bytes of the pieces from `first` up to `last`, end to end.
    fn gather<'py>(
        &self,
        py: Python<'py>,
        first: usize,
        last: usize,
    ) -> PyResult<Bound<'py, PyArray1<u8>>> {
        let all_spans = self.spans.bind(py).try_readonly()?;
        let spans = all_spans.as_slice()?.as_chunks::<SPAN_LEN>().0;
        let spans = spans.get(first..last).ok_or_else(outside)?;

        let items: i64 = spans.iter().map(|[_, start, stop]| stop - start).sum();
        let mut bytes = Vec::new();
        if let Err(error) = bytes.try_reserve_exact(self.bytes_of(items)) {
            return Err(PyMemoryError::new_err(error.to_string()));
        }

        for group in spans.chunks(GROUP_LEN) {
            self.append(py, group, &mut bytes)?;
        }
        Ok(bytes.into_pyarray(py))
    }
}

impl Gatherer {
    fn append(
        &self,
        py: Python<'_>,
        spans: &[[i64; SPAN_LEN]],
        bytes: &mut Vec<u8>,
    ) -> PyResult<()> {
        let mut chunks = Vec::with_capacity(spans.len());
        for &[chunk, _, _] in spans {
            let chunk = self.chunks.get(chunk as usize).ok_or_else(outside)?;
            chunks.push(chunk.bind(py).try_readonly()?);
        }
        let mut pieces = Vec::with_capacity(spans.len());
        for (chunk, &[_, start, stop]) in chunks.iter().zip(spans) {
            let range = self.bytes_of(start)..self.bytes_of(stop);
            pieces.push(chunk.as_slice()?.get(range).ok_or_else(outside)?);
        }

        // The pieces lie far apart. Touching them all first lets the waits for memory overlap.
        for piece in &pieces {
            black_box(piece.first().copied());
        }
        for piece in pieces {
            bytes.extend_from_slice(piece);
        }
        Ok(())
    }

    /// A negative count gives one that is outside every chunk.
    fn bytes_of(&self, items: i64) -> usize {
        (items as usize).saturating_mul(self.item_bytes)
    }
}

fn outside() -> PyErr {
    PyIndexError::new_err("a piece lies outside its column: the dataset is damaged, or has changed")
}
