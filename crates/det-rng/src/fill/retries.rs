//! More words for an element whose first ones are rejected.
//!
//! A stream would just take its next words. In a fill that would shift every later element, so each
//! element has a sequence of blocks of its own.

use crate::chacha::{Block, Domain, RawKey, join};

/// The blocks of one element. Making this costs nothing until one is asked for.
pub(super) struct Retries<'a> {
    key: &'a RawKey,
    /// The element's position in the fill.
    position: u64,
    /// How many blocks it has taken.
    attempts: u32,
}

impl<'a> Retries<'a> {
    #[inline(always)]
    pub(super) fn new(key: &'a RawKey, position: u64) -> Retries<'a> {
        Retries {
            key,
            position,
            attempts: 0,
        }
    }

    /// The block for the next attempt. Frozen: attempts are numbered from 1.
    #[inline]
    pub(super) fn next_block(&mut self) -> Block {
        self.attempts = self.attempts.wrapping_add(1);
        self.key
            .block(Domain::FillRetry, self.position, self.attempts)
    }

    /// The first 64 bits of the next attempt's block. The rest of it goes unused.
    #[inline]
    pub(super) fn next_u64(&mut self) -> u64 {
        let [low, high, ..] = self.next_block();
        join(low, high)
    }
}
