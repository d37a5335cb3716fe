//! A packer's checked settings, and what they make of one row.
//!
//! Lengths and the capacity are measured in *units* of the alignment, lengths rounded up and the
//! capacity down. The algorithms see only those, and know nothing of alignment.

use std::ops::Range;

use crate::Result;
use crate::binpack::Limits;
use crate::error::ensure;
use crate::length::{check_setting, too_long};

/// What to do with a sequence over the capacity. The [`Summary`](crate::Summary) counts each.
///
/// ```
/// use seq_pack::{Oversize, Packer};
///
/// let packer = Packer::new(10);
/// assert!(packer.pack(&[24]).is_err());
///
/// let cut = packer.clone().oversize(Oversize::Cut).pack(&[24])?;
/// assert_eq!(cut.summary().pieces, 3);
///
/// let truncated = packer.oversize(Oversize::Truncate).pack(&[24])?;
/// assert_eq!(truncated.summary().lost_tokens, 14);
/// # Ok::<(), seq_pack::Error>(())
/// ```
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Oversize {
    /// Refuse it.
    #[default]
    Error,
    /// Cut it into full pieces and a remainder, losing nothing.
    Cut,
    /// Keep as much of its start as fits.
    Truncate,
    /// Leave it out.
    Drop,
}

/// The settings that every way of packing shares, known to be in range.
#[derive(Debug, Clone, Copy)]
pub(super) struct Settings {
    /// In tokens, as the caller gave it.
    pub(super) capacity: usize,
    pub(super) align: usize,
    pub(super) oversize: Oversize,
    /// The most tokens in one piece: the capacity, rounded down to the alignment.
    pub(super) longest: usize,
    /// In units of the alignment.
    pub(super) limits: Limits,
}

impl Settings {
    pub(super) fn new(
        capacity: usize,
        align: usize,
        max_sequences: usize,
        oversize: Oversize,
    ) -> Result<Settings> {
        check_setting("capacity", capacity)?;
        check_setting("alignment", align)?;
        ensure!(
            max_sequences > 0,
            InvalidInput,
            "the most sequences in a pack is 0, but must be at least 1"
        );
        ensure!(
            align <= capacity,
            InvalidInput,
            "no sequence aligned to {align} fits the capacity of {capacity}"
        );

        // This means no limit, and has to mean the same where `usize` has 32 bits.
        let max_sequences = match max_sequences {
            usize::MAX => u64::MAX,
            limit => limit as u64,
        };

        // The checks above keep this from 1 to 2^31 − 1.
        let units = capacity / align;
        Ok(Settings {
            capacity,
            align,
            oversize,
            longest: units * align,
            limits: Limits {
                capacity: units as u32,
                max_sequences,
            },
        })
    }

    /// The room that a piece of `len` tokens takes, in units of the alignment.
    #[inline]
    pub(super) fn units(&self, len: usize) -> u32 {
        // This runs twice for every row, and a division is slow, so the usual case skips it. A
        // piece is within the capacity, so the casts lose nothing.
        if self.align == 1 {
            len as u32
        } else {
            (len as u32).div_ceil(self.align as u32)
        }
    }

    /// The pieces that a row of `len` tokens becomes. `row` is only for the error.
    #[inline]
    pub(super) fn divide(&self, row: u64, len: usize) -> Result<Division> {
        let mut division = Division {
            fate: Fate::Whole,
            len,
            full_len: self.longest,
            full_pieces: 0,
            rest: None,
        };
        if len <= self.longest {
            division.rest = Some(0..len);
            return Ok(division);
        }

        match self.oversize {
            Oversize::Error => {
                let error = too_long(row, len as u64, self.align, "capacity", self.capacity);
                return Err(error);
            }
            Oversize::Cut => {
                division.fate = Fate::Cut;
                division.full_pieces = len / self.longest;
                let cut_off = division.full_pieces * self.longest;

                // A row that divides exactly gets no empty piece at its end.
                if cut_off < len {
                    division.rest = Some(cut_off..len);
                }
            }
            Oversize::Truncate => {
                division.fate = Fate::Truncated;
                division.full_pieces = 1;
            }
            Oversize::Drop => division.fate = Fate::Dropped,
        }
        Ok(division)
    }
}

/// What becomes of a row.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Fate {
    Whole,
    Cut,
    Truncated,
    Dropped,
}

/// The pieces of one row. Under a capacity of 10:
///
/// | Length | Fate | Full pieces | Rest |
/// |---|---|---|---|
/// | 10 | whole | none | `0..10` |
/// | 24 | cut | `0..10`, `10..20` | `20..24` |
/// | 24 | truncated | `0..10` | none |
/// | 24 | dropped | none | none |
#[derive(Debug)]
pub(super) struct Division {
    pub(super) fate: Fate,
    /// The length of the row.
    pub(super) len: usize,
    /// The length of a full piece, which leaves no room in its pack.
    full_len: usize,
    /// How many full pieces are cut from the start of the row.
    pub(super) full_pieces: usize,
    /// The tokens after those, if they are kept as one more piece.
    pub(super) rest: Option<Range<usize>>,
}

impl Division {
    /// The tokens of each full piece.
    pub(super) fn full_ranges(&self) -> impl Iterator<Item = Range<usize>> {
        (0..self.full_pieces).map(|piece| piece * self.full_len..(piece + 1) * self.full_len)
    }

    /// The tokens of every piece, in order.
    pub(super) fn ranges(&self) -> impl Iterator<Item = Range<usize>> {
        self.full_ranges().chain(self.rest.clone())
    }

    pub(super) fn piece_count(&self) -> usize {
        self.full_pieces + usize::from(self.rest.is_some())
    }

    /// The number of tokens in all the pieces.
    pub(super) fn kept_tokens(&self) -> usize {
        match &self.rest {
            // A rest follows the full pieces with no gap, so its end counts their tokens too.
            Some(rest) => rest.end,
            None => self.full_pieces * self.full_len,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The start and the end of each piece of a row, under a capacity of 10.
    fn pieces(len: usize, oversize: Oversize) -> Vec<[usize; 2]> {
        let settings = Settings::new(10, 1, usize::MAX, oversize).unwrap();
        let division = settings.divide(0, len).unwrap();
        division
            .ranges()
            .map(|range| [range.start, range.end])
            .collect()
    }

    #[test]
    fn each_policy_divides_a_row_as_the_table_says() {
        assert_eq!(pieces(10, Oversize::Error), [[0, 10]]);
        assert_eq!(pieces(24, Oversize::Cut), [[0, 10], [10, 20], [20, 24]]);
        assert_eq!(pieces(24, Oversize::Truncate), [[0, 10]]);
        assert!(pieces(24, Oversize::Drop).is_empty());
    }

    #[test]
    fn only_an_empty_row_gives_an_empty_piece() {
        assert_eq!(pieces(0, Oversize::Cut), [[0, 0]]);
        assert_eq!(pieces(20, Oversize::Cut), [[0, 10], [10, 20]]);
    }
}
