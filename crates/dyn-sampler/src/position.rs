//! How far a run has come.

/// A point between two steps.
///
/// It holds no shard count. What has been trained on is a prefix of the epoch's order and a prefix
/// of its sequence of sizes, and any number of shards can go on from the ends of those.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Position {
    pub(crate) epoch: u64,
    /// The steps taken in this epoch.
    pub(crate) step: u64,
    /// The sizes drawn in this epoch or, under a token budget, the batches dealt.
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
}
