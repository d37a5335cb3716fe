//! The rows that a stream holds back, and how a pack is chosen from them.
//!
//! A pack starts with the oldest row. While more fits, the length of its next piece is the first of
//! these that is waiting:
//!
//! 1. a length that fills the room exactly;
//! 2. the longer of two lengths that fill it exactly together;
//! 3. the longest length that fits.
//!
//! The oldest row of that length is taken. The third choice alone would often leave a sliver of
//! room that no row fits, which is why pairs are looked for. All of this is frozen.
//!
//! # Example
//!
//! The room is 7, and the lengths 6, 5, 2 and 9 are waiting. There is no 7. The 6 would need a 1,
//! and there is none. The 5 needs a 2, so the 5 is taken, and the 2 then fills the room exactly.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use crate::packer::packing::Piece;
use crate::packer::settings::Settings;

/// Frozen: how many lengths are tried as the longer of a pair, from the longest that fits down.
const PAIR_TRIES: usize = 16;

/// The tokens of a row that are waiting: all of them, or what is left after its full pieces.
#[derive(Debug, Clone, Copy)]
pub(super) struct Waiting {
    pub(super) start: u32,
    pub(super) len: u32,
}

impl Waiting {
    pub(super) fn new(tokens: Range<usize>) -> Waiting {
        Waiting {
            start: tokens.start as u32,
            len: tokens.len() as u32,
        }
    }

    fn into_piece(self, row: u64) -> Piece {
        // What waits is always the end of its row, so from token 0 it is the whole of it.
        let range = match self.start as usize {
            0 => None,
            start => Some(start..start + self.len as usize),
        };
        Piece { row, range }
    }
}

/// A waiting row, ordered by its length in units and then by its age.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct ByLength {
    len: u32,
    row: u64,
}

/// The waiting rows, in two orders. A row has only one piece here, since full pieces never wait.
#[derive(Debug, Clone)]
pub(super) struct Backlog {
    settings: Settings,
    by_row: BTreeMap<u64, Waiting>,
    by_len: BTreeSet<ByLength>,
}

impl Backlog {
    pub(super) fn new(settings: Settings) -> Backlog {
        Backlog {
            settings,
            by_row: BTreeMap::new(),
            by_len: BTreeSet::new(),
        }
    }

    /// The number of waiting rows.
    pub(super) fn len(&self) -> usize {
        self.by_row.len()
    }

    /// The number of waiting tokens.
    pub(super) fn tokens(&self) -> u64 {
        self.iter().map(|(_, waiting)| u64::from(waiting.len)).sum()
    }

    pub(super) fn oldest(&self) -> Option<u64> {
        let (&row, _) = self.by_row.first_key_value()?;
        Some(row)
    }

    pub(super) fn contains(&self, row: u64) -> bool {
        self.by_row.contains_key(&row)
    }

    /// Each row and its tokens, oldest first.
    pub(super) fn iter(&self) -> impl ExactSizeIterator<Item = (u64, Waiting)> {
        self.by_row.iter().map(|(&row, &waiting)| (row, waiting))
    }

    /// Adds a row that is not yet waiting, and that fits a pack.
    pub(super) fn insert(&mut self, row: u64, waiting: Waiting) {
        let len = self.settings.units(waiting.len as usize);
        self.by_len.insert(ByLength { len, row });
        self.by_row.insert(row, waiting);
    }

    /// Takes out a pack around the oldest row, with its rows rising. `None` if no row is waiting.
    pub(super) fn take_pack(&mut self) -> Option<Vec<Piece>> {
        let mut pack = Vec::new();
        let mut room = self.settings.limits.capacity;
        let mut vacancies = self.settings.limits.max_sequences;

        // The loop goes on when the room is 0, since empty rows still fit.
        let mut next = Some(self.oldest()?);
        while let Some(row) = next
            && let Some(waiting) = self.by_row.remove(&row)
        {
            let len = self.settings.units(waiting.len as usize);
            self.by_len.remove(&ByLength { len, row });
            pack.push(waiting.into_piece(row));

            // The oldest row fits an empty pack, and each later one was chosen to fit what is left.
            room -= len;
            vacancies -= 1;
            next = self.choose_row(room, vacancies);
        }

        pack.sort_unstable_by_key(|piece| piece.row);
        Some(pack)
    }

    /// The row to add to a pack that has `room` left, and may take `vacancies` more pieces.
    fn choose_row(&self, room: u32, vacancies: u64) -> Option<u64> {
        if vacancies == 0 {
            return None;
        }

        // If any one length fills the room exactly, it is the longest that fits.
        let longest = self.longest_within(room)?;
        let len = if longest < room && vacancies >= 2 {
            // Only the longer of a pair is taken now. The next turn finds its partner, as an exact
            // fit.
            self.longer_of_pair(room, longest).unwrap_or(longest)
        } else {
            longest
        };
        self.rows_of(len).next()
    }

    /// The longer length of two waiting rows that fill `room` exactly. The search goes down from
    /// `longest`, which is the longest that fits.
    fn longer_of_pair(&self, room: u32, longest: u32) -> Option<u32> {
        let mut len = longest;
        for _ in 0..PAIR_TRIES {
            let partner = room - len;
            if partner > len {
                // Any pair from here on has been tried the other way round.
                return None;
            }

            // A row cannot be its own partner.
            let skipped = usize::from(partner == len);
            if self.rows_of(partner).nth(skipped).is_some() {
                return Some(len);
            }
            len = self.longest_within(len.checked_sub(1)?)?;
        }
        None
    }

    /// The longest waiting length of at most `limit` units.
    fn longest_within(&self, limit: u32) -> Option<u32> {
        // This sorts after every row of that length, so the range takes them all in.
        let last = ByLength {
            len: limit,
            row: u64::MAX,
        };
        let longest = self.by_len.range(..=last).next_back()?;
        Some(longest.len)
    }

    /// The waiting rows of `len` units, oldest first.
    fn rows_of(&self, len: u32) -> impl Iterator<Item = u64> {
        let first = ByLength { len, row: 0 };
        let last = ByLength { len, row: u64::MAX };
        self.by_len.range(first..=last).map(|entry| entry.row)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Oversize;

    /// Rows of these lengths, numbered from 0, under a capacity of 10.
    fn backlog(lens: &[usize]) -> Backlog {
        let settings = Settings::new(10, 1, usize::MAX, Oversize::Error).unwrap();
        let mut backlog = Backlog::new(settings);
        for (row, &len) in lens.iter().enumerate() {
            backlog.insert(row as u64, Waiting::new(0..len));
        }
        backlog
    }

    #[test]
    fn the_worked_example() {
        let backlog = backlog(&[6, 5, 2, 9]);
        assert_eq!(backlog.choose_row(7, 2), Some(1));
        assert_eq!(backlog.choose_row(2, 1), Some(2));
    }

    #[test]
    fn a_pair_needs_two_vacancies_and_two_rows() {
        assert_eq!(backlog(&[6, 5, 2]).choose_row(7, 1), Some(0));
        assert_eq!(backlog(&[5, 3]).choose_row(6, 2), Some(0));
        assert_eq!(backlog(&[5, 3, 3]).choose_row(6, 2), Some(1));
    }
}
