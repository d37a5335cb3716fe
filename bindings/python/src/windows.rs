//! Windows over a stream of documents.

use std::sync::Arc;

use numpy::{IntoPyArray, ToPyArray};
use pyo3::prelude::*;

use crate::arrays::{self, Array, Given};
use crate::error::Result;
use crate::key::Key;

#[pyclass(frozen, module = "samestep._native")]
pub(crate) struct Windows {
    windows: dyn_sampler::Windows<Arc<Vec<i64>>>,
    /// The one copy of the offsets, which pickling asks for.
    offsets: Arc<Vec<i64>>,
}

#[pymethods]
impl Windows {
    #[new]
    fn new(
        key: &Key,
        offsets: Given<'_>,
        window_len: usize,
        overlap: bool,
        drop_last: bool,
        shuffle: bool,
    ) -> Result<Windows> {
        let py = offsets.py();
        let given = arrays::slice(&offsets)?;
        py.detach(|| {
            let mut offsets = arrays::reserve(given.len())?;
            offsets.extend_from_slice(given);
            let offsets = Arc::new(offsets);

            let windows = dyn_sampler::Windows::new(key.0, Arc::clone(&offsets), window_len)?
                .overlap(overlap)?
                .drop_last(drop_last)
                .shuffle(shuffle);
            Ok(Windows { windows, offsets })
        })
    }

    fn count(&self) -> usize {
        self.windows.len()
    }

    fn offsets<'py>(&self, py: Python<'py>) -> Array<'py> {
        self.offsets.to_pyarray(py)
    }

    /// The document, start and end of each span, end to end.
    fn get<'py>(&self, py: Python<'py>, epoch: u64, index: usize) -> Result<Array<'py>> {
        let spans = py.detach(|| self.windows.get(epoch, index))?;
        let mut numbers = arrays::reserve(3 * spans.len())?;
        for span in spans {
            let triple = [span.document, span.tokens.start, span.tokens.end];
            numbers.extend(triple.map(|number| number as i64));
        }
        Ok(numbers.into_pyarray(py))
    }
}
