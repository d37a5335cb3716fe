//! Packing a dataset, whole or as a stream.

use numpy::IntoPyArray;
use pyo3::prelude::*;
use seq_pack::{Oversize, Packing, Piece, Strategy, Summary};

use crate::arrays::{self, Array, Given};
use crate::error::{Result, choose};
use crate::key::Key;

const STRATEGIES: &[(&str, Strategy)] =
    &[("best-fit", Strategy::BestFit), ("tight", Strategy::Tight)];

const OVERSIZES: &[(&str, Oversize)] = &[
    ("error", Oversize::Error),
    ("cut", Oversize::Cut),
    ("truncate", Oversize::Truncate),
    ("drop", Oversize::Drop),
];

/// The fields of Python's `Summary`, which gets them as a dictionary.
#[derive(IntoPyObject)]
struct Figures {
    capacity: u64,
    sequences: u64,
    tokens: u64,
    packs: u64,
    lower_bound: u64,
    efficiency: f64,
    pieces: u64,
    cut: u64,
    truncated: u64,
    dropped: u64,
    lost_tokens: u64,
}

impl Figures {
    fn of(summary: &Summary) -> Figures {
        Figures {
            capacity: summary.capacity,
            sequences: summary.sequences,
            tokens: summary.tokens,
            packs: summary.packs,
            lower_bound: summary.lower_bound,
            efficiency: summary.efficiency(),
            pieces: summary.pieces,
            cut: summary.cut,
            truncated: summary.truncated,
            dropped: summary.dropped,
            lost_tokens: summary.lost_tokens,
        }
    }
}

#[pyclass(frozen, module = "samestep._native")]
pub(crate) struct Packer(seq_pack::Packer);

#[pymethods]
impl Packer {
    #[new]
    fn new(
        capacity: usize,
        strategy: &str,
        oversize: &str,
        max_sequences: Option<usize>,
        align: usize,
        shuffle_with: Option<&Key>,
    ) -> Result<Packer> {
        let mut packer = seq_pack::Packer::new(capacity)
            .strategy(choose("strategy", strategy, STRATEGIES)?)
            .oversize(choose("oversize", oversize, OVERSIZES)?)
            .align(align);
        if let Some(max_sequences) = max_sequences {
            packer = packer.max_sequences(max_sequences);
        }
        if let Some(key) = shuffle_with {
            packer = packer.shuffle_with(key.0);
        }
        Ok(Packer(packer))
    }

    /// The arrays of [`flatten`], and the figures.
    fn pack<'py>(&self, lengths: Given<'py>) -> Result<([Array<'py>; 3], Figures)> {
        let py = lengths.py();
        let lengths = arrays::slice(&lengths)?;
        let packing = py.detach(|| self.0.pack(lengths))?;
        let columns = py.detach(|| flatten(&packing))?;
        let columns = columns.map(|column| column.into_pyarray(py));
        Ok((columns, Figures::of(packing.summary())))
    }

    fn streaming(&self, buffer: usize, max_wait: u64) -> Result<StreamPacker> {
        Ok(StreamPacker(self.0.streaming(buffer, max_wait)?))
    }
}

/// Where each pack starts among the pieces; each piece's row; and, end to end, the index, start and
/// length of each piece that is only part of its row.
///
/// To look up the other pieces' lengths takes longer than packing, so Python does that on demand.
fn flatten(packing: &Packing) -> Result<[Vec<i64>; 3]> {
    let summary = packing.summary();
    let whole_rows = summary.sequences - summary.cut - summary.truncated - summary.dropped;
    let part_count = (summary.pieces - whole_rows) as usize;
    let mut offsets = arrays::reserve(packing.len() + 1)?;
    let mut rows = arrays::reserve(summary.pieces as usize)?;
    let mut parts = arrays::reserve(3 * part_count)?;

    offsets.push(0);
    for pack in packing.iter() {
        for piece in pack.pieces() {
            if let Some(range) = piece.range {
                parts.extend([rows.len(), range.start, range.len()].map(|number| number as i64));
            }
            rows.push(piece.row as i64);
        }
        offsets.push(rows.len() as i64);
    }
    Ok([offsets, rows, parts])
}

/// A piece's row, and the start and end of its tokens unless it has them all.
type StreamedPiece = (u64, Option<(usize, usize)>);

#[pyclass(module = "samestep._native")]
pub(crate) struct StreamPacker(seq_pack::StreamPacker);

#[pymethods]
impl StreamPacker {
    #[staticmethod]
    fn from_bytes(py: Python<'_>, data: &[u8]) -> Result<StreamPacker> {
        let packer = py.detach(|| seq_pack::StreamPacker::from_bytes(data))?;
        Ok(StreamPacker(packer))
    }

    fn to_bytes(&self) -> Vec<u8> {
        self.0.to_bytes()
    }

    fn push(&mut self, length: i64) -> Result<Vec<Vec<StreamedPiece>>> {
        Ok(self.0.push(length)?.into_iter().map(as_tuples).collect())
    }

    fn flush(&mut self) -> Vec<Vec<StreamedPiece>> {
        self.0.flush().into_iter().map(as_tuples).collect()
    }

    fn waiting<'py>(&self, py: Python<'py>) -> Result<Array<'py>> {
        arrays::array(py, self.0.waiting().map(|row| row as usize))
    }

    fn summary(&self) -> Figures {
        Figures::of(&self.0.summary())
    }
}

fn as_tuples(pack: Vec<Piece>) -> Vec<StreamedPiece> {
    let mut tuples = Vec::with_capacity(pack.len());
    for piece in pack {
        tuples.push((piece.row, piece.range.map(|range| (range.start, range.end))));
    }
    tuples
}
