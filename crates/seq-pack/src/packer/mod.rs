//! Packing a dataset into packs of one capacity.

mod deal;
mod packing;
mod patterns;
mod sort;
mod streaming;
mod summary;

use crate::binpack::best_fit::{self, Class, Limits, Placement};
use crate::binpack::{bound, tight};
use det_rng::Key;
pub use packing::{Pack, Packing, Piece};
pub use patterns::{Pattern, Patterns};
pub use streaming::StreamPacker;
pub use summary::Summary;

use crate::Result;
use crate::error::ensure;
use crate::length::{check_setting, too_long};

/// How hard a [`Packer`] tries.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Strategy {
    /// Best-fit decreasing. Its packs are the same on every platform and in every later release.
    #[default]
    BestFit,
    /// A linear programme over the lengths' histogram: never more packs than best fit, and usually within one or two
    /// of the optimum. Its work is bounded by counts, so its packs are the same on every machine, but a later release
    /// may find fewer. Where packs must not change, save them.
    Tight,
}

/// What to do with a sequence over the capacity. The [`Summary`] counts each.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Oversize {
    /// Refuse it.
    #[default]
    Error,
    /// Cut it into full pieces and a remainder, losing nothing.
    Cut,
    /// Keep as much of its start as fits.
    Truncate,
    /// Leave it out.
    Drop,
}

/// Packs sequences into as few packs of one capacity as it can. It sees only lengths, and gives row numbers back.
///
/// ```
/// let packing = seq_pack::Packer::new(10).pack(&[7, 2, 5, 3, 3])?;
/// assert!(packing.iter().map(|pack| pack.rows()).eq([&[0, 3][..], &[2, 4, 1]]));
/// assert_eq!(packing.summary().efficiency(), 1.0);
/// # Ok::<(), seq_pack::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct Packer {
    capacity: usize,
    strategy: Strategy,
    max_sequences: usize,
    align: usize,
    oversize: Oversize,
    shuffle: Option<Key>,
}

impl Packer {
    /// Packs of at most `capacity` tokens.
    pub fn new(capacity: usize) -> Packer {
        Packer {
            capacity,
            strategy: Strategy::BestFit,
            max_sequences: usize::MAX,
            align: 1,
            oversize: Oversize::Error,
            shuffle: None,
        }
    }

    /// How hard to try: best fit by default.
    pub fn strategy(self, strategy: Strategy) -> Packer {
        Packer { strategy, ..self }
    }

    /// Puts at most this many sequences in a pack.
    pub fn max_sequences(self, max_sequences: usize) -> Packer {
        Packer {
            max_sequences,
            ..self
        }
    }

    /// Counts each length as the next multiple of `align`.
    pub fn align(self, align: usize) -> Packer {
        Packer { align, ..self }
    }

    /// What to do with a sequence over the capacity: an error by default.
    pub fn oversize(self, oversize: Oversize) -> Packer {
        Packer { oversize, ..self }
    }

    /// Puts the packs in a random order. Otherwise those with the longest sequences come first.
    pub fn shuffle_with(self, key: Key) -> Packer {
        Packer {
            shuffle: Some(key),
            ..self
        }
    }

    /// The limits in units of the alignment, once the settings are checked.
    fn limits(&self) -> Result<Limits> {
        let Packer {
            capacity,
            align,
            max_sequences,
            ..
        } = *self;
        check_setting("capacity", capacity)?;
        check_setting("alignment", align)?;
        ensure!(
            max_sequences > 0,
            InvalidInput,
            "the most sequences in a pack is 0, but must be at least 1"
        );
        ensure!(
            align <= capacity,
            InvalidInput,
            "no sequence aligned to {align} fits the capacity of {capacity}"
        );
        let max_sequences = if max_sequences == usize::MAX {
            u64::MAX
        } else {
            max_sequences as u64
        };
        Ok(Limits {
            capacity: (capacity / align) as u32,
            max_sequences,
        })
    }

    /// The longest sequence that fits.
    fn longest(&self) -> usize {
        self.capacity / self.align * self.align
    }

    #[inline]
    fn units(&self, len: usize) -> u32 {
        if self.align == 1 {
            len as u32
        } else {
            (len as u32).div_ceil(self.align as u32)
        }
    }

    /// How many tokens are kept of a row that does not fit. They go in pieces of [`Packer::longest`].
    fn kept(&self, row: u64, len: usize) -> Result<usize> {
        match self.oversize {
            Oversize::Error => Err(too_long(
                row,
                len as u64,
                self.align,
                "capacity",
                self.capacity,
            )),
            Oversize::Cut => Ok(len),
            Oversize::Truncate => Ok(self.longest()),
            Oversize::Drop => Ok(0),
        }
    }

    /// The pieces of the first `kept` tokens of a row.
    fn pieces(&self, kept: usize) -> impl Iterator<Item = std::ops::Range<usize>> + use<> {
        let longest = self.longest();
        (0..kept)
            .step_by(longest)
            .map(move |start| start..kept.min(start + longest))
    }

    /// Reports the placements in class order, and completes the summary.
    fn solve(
        &self,
        classes: &[Class],
        limits: Limits,
        summary: &mut Summary,
        place: impl FnMut(Placement),
    ) {
        let bound = bound::lower(classes, limits);
        (summary.packs, summary.lower_bound) = match self.strategy {
            Strategy::BestFit => (best_fit::pack(classes, limits, &[], 0, place), bound),
            Strategy::Tight => tight::pack(classes, limits, bound, place),
        };
    }
}
