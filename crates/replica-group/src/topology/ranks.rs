//! The ranks that a mesh or a grouping covers.

use super::radix::Radix;
use crate::error::ensure;
use crate::{MAX_RANKS, Result};

/// The most ranks that a message lists. Free.
const SHOWN_RANKS: usize = 16;

/// A set of ranks, each known by its ordinal. They are `0..n` unless there is an offset or they are
/// a sub-mesh's.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Ranks {
    /// The lowest.
    pub(super) first: usize,
    /// How far each lies from the lowest.
    pub(super) offsets: Radix,
}

impl Ranks {
    /// The ranks `0..len`.
    pub(super) fn world(len: usize) -> Result<Ranks> {
        ensure!(
            len > 0,
            InvalidInput,
            "there are 0 ranks, but must be at least 1"
        );
        ensure!(
            len <= MAX_RANKS,
            TooLarge,
            "{len} ranks are over the limit of {MAX_RANKS}"
        );
        Ok(Ranks {
            first: 0,
            offsets: Radix::strided(len, 1),
        })
    }

    pub(super) fn len(&self) -> usize {
        self.offsets.len()
    }

    /// The rank that has this ordinal.
    #[inline]
    pub(super) fn at(&self, ordinal: usize) -> usize {
        self.first + self.offsets.offset(ordinal)
    }

    /// The highest.
    pub(super) fn last(&self) -> usize {
        self.at(self.len() - 1)
    }

    /// Whether they are `0..n`.
    pub(super) fn is_world(&self) -> bool {
        // `n` different ranks end at `n - 1` only if they start at 0 and leave no gap.
        self.last() == self.len() - 1
    }

    /// The number of these ranks below `rank`, which has to be one of them.
    pub(super) fn ordinal_of(&self, rank: usize) -> Result<usize> {
        // Any number gives some ordinal, but only one of these ranks comes back from it.
        let ordinal = self.offsets.index(rank.saturating_sub(self.first));
        ensure!(
            self.at(ordinal) == rank,
            InvalidInput,
            "rank {rank} is not one of the {} ranks from {} to {}",
            self.len(),
            self.first,
            self.last()
        );
        Ok(ordinal)
    }
}

/// Some ranks for a message, such as `[1, 3]`. A long list is cut short, and ends `and 7 more`.
pub(crate) fn list_ranks(ranks: &[usize]) -> String {
    if ranks.len() <= SHOWN_RANKS {
        return format!("{ranks:?}");
    }
    let (shown, hidden) = ranks.split_at(SHOWN_RANKS);
    format!("{shown:?} and {} more", hidden.len())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::topology::radix::Digit;

    #[test]
    fn an_ordinal_counts_the_ranks_below() {
        let digits = [Digit { size: 2, stride: 1 }, Digit { size: 2, stride: 4 }];
        let ranks = Ranks {
            first: 2,
            offsets: Radix::new(digits),
        };
        assert_eq!([0, 1, 2, 3].map(|ordinal| ranks.at(ordinal)), [2, 3, 6, 7]);
        assert_eq!(ranks.ordinal_of(6), Ok(2));
        assert!(ranks.ordinal_of(4).is_err());
    }
}
