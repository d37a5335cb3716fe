//! The packs of a dataset.

use std::ops::Range;

use det_rng::Permutation;

use super::Summary;

/// Which rows share each pack. It is two flat arrays: 4 bytes for each sequence and 4 for each pack.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Packing {
    pub(super) rows: Vec<u32>,
    pub(super) offsets: Vec<u32>,
    /// The entries of `rows` that are only part of a row, in order.
    pub(super) cuts: Vec<Cut>,
    pub(super) order: Option<Permutation>,
    pub(super) summary: Summary,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Cut {
    pub(super) slot: u32,
    pub(super) start: u32,
    pub(super) end: u32,
}

/// One pack of a [`Packing`].
#[derive(Debug, Clone, Copy)]
pub struct Pack<'a> {
    rows: &'a [u32],
    first_slot: u32,
    cuts: &'a [Cut],
}

/// A row, or part of one, in a pack.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Piece {
    /// The row's number, from 0.
    pub row: u64,
    /// Which of its tokens, if the row was cut or truncated; `None` for all of them.
    pub range: Option<Range<usize>>,
}

impl Packing {
    /// The number of packs.
    pub fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    /// Whether there are no packs.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// A pack by its number, or `None` past the last.
    pub fn get(&self, index: usize) -> Option<Pack<'_>> {
        (index < self.len()).then(|| self.pack(index))
    }

    /// The packs in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Pack<'_>> + Clone {
        (0..self.len()).map(|index| self.pack(index))
    }

    /// The efficiency, the lower bound and the other figures.
    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    #[inline]
    fn pack(&self, index: usize) -> Pack<'_> {
        let index = self
            .order
            .as_ref()
            .and_then(|order| order.get(index as u64))
            .map_or(index, |index| index as usize);
        let (start, end) = (self.offsets[index], self.offsets[index + 1]);
        let cuts_before = |slot| self.cuts.partition_point(|cut| cut.slot < slot);
        let cuts = &self.cuts[cuts_before(start)..cuts_before(end)];
        Pack {
            rows: &self.rows[start as usize..end as usize],
            first_slot: start,
            cuts,
        }
    }
}

impl<'a> Pack<'a> {
    /// The rows, the longest first. Where rows may have been cut or truncated, use [`Pack::pieces`].
    pub fn rows(&self) -> &'a [u32] {
        self.rows
    }

    /// The rows, each with the part of it that is here.
    pub fn pieces(&self) -> impl ExactSizeIterator<Item = Piece> + use<'a> {
        let (mut cuts, first_slot) = (self.cuts.iter().peekable(), self.first_slot);
        self.rows.iter().enumerate().map(move |(i, &row)| {
            let cut = cuts.next_if(|cut| cut.slot == first_slot + i as u32);
            Piece {
                row: row.into(),
                range: cut.map(|cut| cut.start as usize..cut.end as usize),
            }
        })
    }
}
