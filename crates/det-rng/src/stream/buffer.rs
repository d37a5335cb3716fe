//! The words around a stream's position, kept so that ChaCha runs once for many draws.

use crate::chacha::{BLOCK_WORDS, Domain, RawKey, TILE_WORDS, Tile, TileInput};
use crate::simd::InstructionSet;

/// Up to this position words are made a block at a time, and from it on a tile at a time. Most
/// streams serve one sample or one step, and end before it.
///
/// Free, up to one tile.
const SHORT_STREAM_WORDS: u64 = 2 * BLOCK_WORDS as u64;

/// Some consecutive words of one key's stream. It is only a cache, and changes no value.
#[derive(Clone)]
pub(super) struct Buffer {
    /// The position of the first word that is held.
    first: u64,
    /// How many words are held: none, a block or a tile.
    len: u64,
    /// Each word lies at its position modulo the tile's length.
    words: Tile,
}

impl Buffer {
    #[inline]
    pub(super) fn empty() -> Buffer {
        Buffer {
            first: 0,
            len: 0,
            words: [0; TILE_WORDS],
        }
    }

    #[inline]
    pub(super) fn holds(&self, position: u64) -> bool {
        // A position before `first` wraps round to a huge one, so one comparison tests both ends.
        position.wrapping_sub(self.first) < self.len
    }

    /// The word at a `position` that is held.
    #[inline]
    pub(super) fn word(&self, position: u64) -> u32 {
        // The cast may drop high bits, but the tile's length divides 2^32, so the remainder is the
        // same.
        self.words[position as usize % TILE_WORDS]
    }

    /// Makes the block or the tile of `key`'s stream that `position` lies in.
    pub(super) fn refill(&mut self, key: &RawKey, position: u64) {
        if position < SHORT_STREAM_WORDS {
            let counter = self.move_to(position, BLOCK_WORDS);
            let block = key.block(Domain::Stream, counter, 0);
            // `first` lies within the first tile, so it is its own remainder.
            self.words[self.first as usize..][..BLOCK_WORDS].copy_from_slice(&block);
        } else {
            // A stream that goes on from its first blocks makes them again here, as part of tile 0.
            let counter = self.move_to(position, TILE_WORDS);
            let input = TileInput::new(key.input(Domain::Stream, counter, 0));
            InstructionSet::best().write_tile(&input, &mut self.words, TILE_WORDS);
        }
    }

    /// Marks the aligned `len` words around `position` as held. Returns their first block's
    /// counter.
    fn move_to(&mut self, position: u64, len: usize) -> u64 {
        self.len = len as u64;
        self.first = position - position % self.len;
        self.first / BLOCK_WORDS as u64
    }
}
