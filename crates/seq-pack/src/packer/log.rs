//! A compact record of a strategy's assignments, which dealing reads twice.
//!
//! Where lengths seldom repeat there is nearly an assignment for each piece, and a list of
//! [`Assignment`]s would be several times the size of the packing. The log takes at most one 32-bit
//! word for each piece, so its memory can be reserved, or refused, before packing starts.
//!
//! | Assignment | Words |
//! |---|---|
//! | of fewer than four pieces | the number of each piece's pack |
//! | of more | [`MARKER`], the first pack, the end of the packs, and the copies in each |
//!
//! The class is left out. Assignments come in class order, as the sorted pieces do, so each one
//! simply takes the pieces that are next.

use std::ops::Range;

use crate::Result;
use crate::binpack::Assignment;
use crate::memory::reserve;

/// Starts the long form. No pack has this number, since there are at most 2^32 − 1 packs.
const MARKER: u32 = u32::MAX;

/// The number of words in the long form.
const LONG_FORM_WORDS: u64 = 4;

pub(super) struct Log {
    words: Vec<u32>,
}

/// Each of `packs` takes the next `copies` of the sorted pieces.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Entry {
    pub(super) packs: Range<usize>,
    pub(super) copies: u32,
}

impl Log {
    /// An empty log, with the memory for any way of assigning this many pieces.
    pub(super) fn new(pieces: u64) -> Result<Log> {
        let words = reserve(pieces)?;
        Ok(Log { words })
    }

    #[inline]
    pub(super) fn push(&mut self, assignment: Assignment) {
        let Assignment { packs, copies, .. } = assignment;
        let pieces = (packs.end - packs.start) * copies;

        // There are no more packs than pieces, and counting has checked that those fit in 32 bits.
        let packs = packs.start as u32..packs.end as u32;

        if pieces == 1 {
            // The usual case where lengths seldom repeat, which needs no loop.
            self.words.push(packs.start);
        } else if pieces < LONG_FORM_WORDS {
            // Here the long form would take more than one word for each piece.
            for pack in packs {
                for _ in 0..copies {
                    self.words.push(pack);
                }
            }
        } else {
            // The end may equal the marker. That is safe, since the four words are read as one.
            let long_form = [MARKER, packs.start, packs.end, copies as u32];
            self.words.extend(long_form);
        }
    }

    /// The assignments in order. A small one comes back as an entry for each of its pieces.
    #[inline]
    pub(super) fn entries(&self) -> Entries<'_> {
        Entries { words: &self.words }
    }
}

pub(super) struct Entries<'a> {
    /// The words that are still to be read.
    words: &'a [u32],
}

impl Iterator for Entries<'_> {
    type Item = Entry;

    #[inline]
    fn next(&mut self) -> Option<Entry> {
        match *self.words {
            [MARKER, start, end, copies, ref rest @ ..] => {
                self.words = rest;
                let packs = start as usize..end as usize;
                Some(Entry { packs, copies })
            }
            [pack, ref rest @ ..] => {
                self.words = rest;
                let packs = pack as usize..pack as usize + 1;
                Some(Entry { packs, copies: 1 })
            }
            [] => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::binpack::fixtures::assignment;

    #[test]
    fn both_forms_are_read_back() {
        let mut log = Log::new(12).unwrap();
        log.push(assignment(0, 0..5, 2));
        log.push(assignment(1, 3..4, 2));
        assert_eq!(log.words, [MARKER, 0, 5, 2, 3, 3]);

        let expected = [(0..5, 2), (3..4, 1), (3..4, 1)];
        let expected = expected.map(|(packs, copies)| Entry { packs, copies });
        assert!(log.entries().eq(expected));
    }
}
