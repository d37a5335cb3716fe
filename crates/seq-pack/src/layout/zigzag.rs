//! Sharding a packed batch for context parallelism.

use std::ops::Range;

use crate::error::ensure;
use crate::length::check_setting;
use crate::{Layout, Result};

/// A packed batch cut for context parallelism: each sequence, with its padding, in `2 * ranks` pieces, of which rank
/// `r` takes pieces `r` and `2 * ranks - 1 - r`. Every rank then has the same work under a causal mask.
///
/// ```
/// let zigzag = seq_pack::Layout::new(&[7])?.align(4)?.zigzag(2)?;
/// assert_eq!(zigzag.places(0)?, [0..2, 6..8]);
/// assert_eq!(zigzag.places(1)?, [2..4, 4..6]);
/// # Ok::<(), seq_pack::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ZigZag {
    offsets: Vec<u32>,
    ranks: usize,
}

impl Layout {
    /// Cuts the batch for `ranks` context-parallel ranks.
    ///
    /// # Errors
    /// Unless each sequence with its padding is a multiple of `2 * ranks` long; [align](Layout::align) to that.
    pub fn zigzag(&self, ranks: usize) -> Result<ZigZag> {
        check_setting("number of context-parallel ranks", ranks)?;
        let (offsets, pieces) = (self.cu_seqlens_padded(), 2 * ranks);
        for (sequence, pair) in offsets.windows(2).enumerate() {
            let len = (pair[1] - pair[0]) as usize;
            ensure!(
                len.is_multiple_of(pieces),
                InvalidInput,
                "sequence {sequence} takes {len} places, which {ranks} ranks cannot cut into {pieces} pieces; \
                 align and pad to a multiple of {pieces}"
            );
        }
        Ok(ZigZag { offsets, ranks })
    }
}

impl ZigZag {
    /// The number of ranks.
    pub fn ranks(&self) -> usize {
        self.ranks
    }

    /// The number of places that each rank holds.
    pub fn len_per_rank(&self) -> usize {
        self.offsets[self.offsets.len() - 1] as usize / self.ranks
    }

    /// The places of the whole batch that `rank` holds, in its order: two ranges for each sequence.
    ///
    /// # Errors
    /// If there is no such rank.
    pub fn places(&self, rank: usize) -> Result<Vec<Range<usize>>> {
        ensure!(
            rank < self.ranks,
            InvalidInput,
            "there is no rank {rank} among {}",
            self.ranks
        );
        let pieces = |pair: &[u32]| {
            let (start, len) = (
                pair[0] as usize,
                (pair[1] - pair[0]) as usize / (2 * self.ranks),
            );
            [rank, 2 * self.ranks - 1 - rank]
                .map(|piece| start + piece * len..start + (piece + 1) * len)
        };
        Ok(self.offsets.windows(2).flat_map(pieces).collect())
    }
}
