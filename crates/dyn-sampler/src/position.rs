//! How far a run has come.

use std::ops::Range;

use crate::sizes::Limits;

/// Free: how often the budget may change within one chunk. Each time lengthens the cursor.
pub(crate) const MAX_EARLIER_CUTS: usize = 3;

/// A point between two steps.
///
/// It holds no shard count. What has been trained on is a prefix of the epoch's order and a prefix
/// of its sequence of sizes, and any number of shards can go on from the ends of those.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Position {
    pub(crate) epoch: u64,
    /// The steps taken in this epoch.
    pub(crate) step: u64,
    /// The sizes drawn in this epoch or, under a token budget, the batches dealt. A budget that
    /// keeps the order counts those from the start of a chunk.
    pub(crate) draws: u64,
    /// The samples trained on in this epoch.
    pub(crate) seen: u64,
}

impl Position {
    pub(crate) fn start_of(epoch: u64) -> Position {
        Position {
            epoch,
            step: 0,
            draws: 0,
            seen: 0,
        }
    }

    /// A position of this epoch, counted from the start of the run. It stops at 2^64 − 1.
    pub(crate) fn in_run(&self, epoch_len: u64, in_epoch: u64) -> u64 {
        let before_epoch = self.epoch.saturating_mul(epoch_len);
        before_epoch.saturating_add(in_epoch)
    }
}

/// A chunk of the order that has been trained on in part.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct OpenChunk {
    /// Its positions in the epoch. The position's `seen` lies within them.
    pub(crate) positions: Range<u64>,
    /// What samplers with other budgets took from it before, oldest first.
    pub(crate) earlier: Vec<EarlierCut>,
}

/// The first few batches of a chunk that was cut under some limits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct EarlierCut {
    pub(crate) limits: Limits,
    pub(crate) batches: u64,
}
