//! The order of an epoch's samples, and how a stretch of it is dealt to the shards.
//!
//! A [`Corpus`] is one [dataset] or a [mixture] of them. A dataset is [shuffled](shuffle) as a
//! whole, or so that few of its [files] are open. None of them knows the shard count.

mod corpus;
mod dataset;
mod deal;
mod files;
mod fork;
mod mixture;
mod shuffle;
mod tail;

use std::ops::Range;
use std::sync::Arc;

pub(crate) use corpus::{Corpus, Described, MAX_POSITIONS};
pub(crate) use dataset::{Pass, Stored};
pub(crate) use deal::{Deal, Hand};
pub use files::{FileId, Files};
pub(crate) use mixture::Mix;
pub use mixture::Mixture;
pub use tail::Tail;

use crate::Result;
use crate::picks::Picks;

/// One epoch's samples, by position.
#[derive(Debug)]
pub(crate) enum Order {
    Pass(Pass),
    /// A mixture runs on through the epochs, so each of them is a range of its positions.
    Mixed {
        mix: Arc<Mix>,
        positions: Range<u64>,
    },
}

impl Order {
    pub(crate) fn len(&self) -> u64 {
        match self {
            Order::Pass(pass) => pass.len(),
            Order::Mixed { positions, .. } => positions.end - positions.start,
        }
    }

    /// An empty list with room for `count` of this order's samples.
    #[inline(always)]
    pub(crate) fn reserve(&self, count: u64) -> Result<Picks> {
        match self {
            Order::Pass(_) => Picks::reserve(count, 0),
            Order::Mixed { .. } => Picks::reserve(count, count),
        }
    }

    /// Appends the samples at `positions`, which have to lie within the order, to `picks`.
    #[inline]
    pub(crate) fn append(&self, positions: Range<u64>, picks: &mut Picks) {
        match self {
            Order::Pass(pass) => pass.append(positions, &mut picks.indices),
            Order::Mixed {
                mix,
                positions: epoch,
            } => {
                let in_mix = epoch.start + positions.start..epoch.start + positions.end;
                mix.append(in_mix, picks);
            }
        }
    }

    /// Appends a shard's samples, which stand for the positions `share` of its step.
    ///
    /// They are the samples at those very positions, except that files are dealt sorted by head.
    /// Only then is `step` asked for all the step's positions, which may run past the end.
    #[inline]
    pub(crate) fn append_share(
        &self,
        share: Range<u64>,
        step: impl FnOnce() -> Range<u64>,
        picks: &mut Picks,
    ) {
        let Order::Pass(Pass::Files(tape)) = self else {
            return self.append(share, picks);
        };
        let step = step();
        let within_order = step.start..step.end.min(tape.len());
        let within_step = share.start - step.start..share.end - step.start;
        tape.append_share(within_order, within_step, &mut picks.indices);
    }
}
