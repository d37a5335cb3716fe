//! Where each sequence lies in a packed batch.

use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;

use crate::arrays::{self, Array, Given};
use crate::error::Result;

#[pyclass(frozen, module = "samestep._native")]
pub(crate) struct Layout(seq_pack::Layout);

#[pymethods]
impl Layout {
    #[new]
    fn new(
        lengths: Given<'_>,
        align: usize,
        pad_to: Option<usize>,
        pad_to_multiple: usize,
    ) -> Result<Layout> {
        let mut layout = seq_pack::Layout::new(arrays::slice(&lengths)?)?.align(align)?;
        if let Some(total) = pad_to {
            layout = layout.pad_to(total)?;
        }
        Ok(Layout(layout.pad_to_multiple(pad_to_multiple)?))
    }

    fn lengths<'py>(&self, py: Python<'py>) -> Result<Array<'py>> {
        arrays::copy(py, self.0.lens())
    }

    fn starts<'py>(&self, py: Python<'py>) -> Result<Array<'py>> {
        arrays::array(py, self.0.spans().map(|span| span.start))
    }

    fn tokens(&self) -> usize {
        self.0.tokens()
    }

    fn total(&self) -> usize {
        self.0.total()
    }

    fn max_seqlen(&self) -> usize {
        self.0.max_seqlen()
    }

    fn max_seqlen_padded(&self) -> usize {
        self.0.max_seqlen_padded()
    }

    fn cu_seqlens<'py>(
        &self,
        py: Python<'py>,
        padded: bool,
        slots: Option<usize>,
    ) -> Result<Bound<'py, PyArray1<u32>>> {
        let offsets = match (padded, slots) {
            (false, None) => self.0.cu_seqlens(),
            (false, Some(slots)) => self.0.cu_seqlens_in(slots)?,
            (true, None) => self.0.cu_seqlens_padded(),
            (true, Some(slots)) => self.0.cu_seqlens_padded_in(slots)?,
        };
        Ok(offsets.into_pyarray(py))
    }

    fn positions<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyArray1<u32>>> {
        Ok(py.detach(|| self.0.positions())?.into_pyarray(py))
    }

    fn segment_ids<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyArray1<u32>>> {
        Ok(py.detach(|| self.0.segment_ids())?.into_pyarray(py))
    }

    fn loss_mask<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyArray1<u8>>> {
        Ok(py.detach(|| self.0.loss_mask())?.into_pyarray(py))
    }

    /// The places that `rank` holds, in its order.
    fn zigzag<'py>(&self, py: Python<'py>, ranks: usize, rank: usize) -> Result<Array<'py>> {
        let zigzag = self.0.zigzag(ranks)?;
        let chunks = zigzag.places(rank)?;
        let mut places = arrays::reserve(zigzag.len_per_rank())?;
        for chunk in chunks {
            places.extend(chunk.start as i64..chunk.end as i64);
        }
        Ok(places.into_pyarray(py))
    }
}
