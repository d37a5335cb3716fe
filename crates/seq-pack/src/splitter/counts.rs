//! What shards exchange to agree on a number of micro-batches, or on an error.

use super::{Groups, Splitter};
use crate::length::{self, out_of_range, too_long};
use crate::{Error, ErrorKind, Length, MAX_TOKENS};

/// One shard's [fewest and most micro-batches](Splitter::counts), or why it has none. It converts to and from four
/// plain numbers, to be gathered by any means.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Counts([u64; 4]);

/// Why a batch cannot be planned, in a form that can travel.
#[derive(Debug, Clone, Copy)]
pub(super) enum Fault {
    Settings,
    NegativeRow { row: u64, len: i64 },
    LongRow { row: u64, len: u64 },
    LongGroup { row: u64, needs: u64 },
    PartialGroup { rows: u64 },
    Garbled([u64; 4]),
}

/// Leads the four numbers, so that a buffer that was never filled is not read as counts.
const TAG: u64 = u64::from_le_bytes(*b"counts1\0");

impl Counts {
    pub(super) fn of(groups: &Result<Groups, Fault>) -> Counts {
        Counts(match *groups {
            Ok(ref groups) => [
                TAG,
                0,
                groups.fewest.len() as u64,
                groups.costs.len() as u64,
            ],
            Err(Fault::Settings) => [TAG, 1, 0, 0],
            Err(Fault::NegativeRow { row, len }) => [TAG, 2, row, len as u64],
            Err(Fault::LongRow { row, len }) => [TAG, 3, row, len],
            Err(Fault::LongGroup { row, needs }) => [TAG, 4, row, needs],
            Err(Fault::PartialGroup { rows }) => [TAG, 5, rows, 0],
            Err(Fault::Garbled(numbers)) => numbers,
        })
    }

    pub(super) fn fewest_and_most(&self) -> Result<(usize, usize), Fault> {
        Err(match self.0 {
            [TAG, 0, fewest, most] if fewest <= most && most <= MAX_TOKENS as u64 => {
                return Ok((fewest as usize, most as usize));
            }
            [TAG, 1, ..] => Fault::Settings,
            [TAG, 2, row, len] => Fault::NegativeRow {
                row,
                len: len as i64,
            },
            [TAG, 3, row, len] => Fault::LongRow { row, len },
            [TAG, 4, row, needs] => Fault::LongGroup { row, needs },
            [TAG, 5, rows, _] => Fault::PartialGroup { rows },
            numbers => Fault::Garbled(numbers),
        })
    }
}

impl From<Counts> for [u64; 4] {
    fn from(counts: Counts) -> [u64; 4] {
        counts.0
    }
}

impl From<[u64; 4]> for Counts {
    fn from(numbers: [u64; 4]) -> Counts {
        Counts(numbers)
    }
}

impl Fault {
    pub(super) fn check(row: u64, len: impl Length, splitter: &Splitter) -> Result<usize, Fault> {
        match len.wrapped() {
            wrapped if length::is_negative(len) => Err(Fault::NegativeRow {
                row,
                len: wrapped as i64,
            }),
            len if len > splitter.capacity() * splitter.align as u64 => {
                Err(Fault::LongRow { row, len })
            }
            len => Ok(len as usize),
        }
    }

    pub(super) fn describe(self, splitter: &Splitter) -> Error {
        let Splitter {
            budget,
            align,
            multiple,
            group,
            ..
        } = *splitter;
        let usable = splitter.usable();
        let padding = if usable == budget {
            String::new()
        } else {
            format!(", of which padding to a multiple of {multiple} leaves {usable}")
        };
        let (kind, message) = match self {
            Fault::NegativeRow { row, len } => return out_of_range(row, len),
            Fault::Settings => (
                ErrorKind::InvalidInput,
                "its splitter has invalid settings".into(),
            ),
            Fault::LongRow { row, len } => (
                ErrorKind::TooLong,
                format!("{}{padding}", too_long(row, len, align, "budget", budget)),
            ),
            Fault::LongGroup { row, needs } => (
                ErrorKind::TooLong,
                format!(
                    "the {group} rows from row {row} stay together and need {needs} tokens, over the budget of \
                     {budget}{padding}"
                ),
            ),
            Fault::PartialGroup { rows } => (
                ErrorKind::InvalidInput,
                format!("{rows} rows do not divide into groups of {group}"),
            ),
            Fault::Garbled(numbers) => (
                ErrorKind::InvalidInput,
                format!("{numbers:?} did not come from `Splitter::counts`"),
            ),
        };
        Error::new(kind, message)
    }
}
