//! The arithmetic of an epoch: how many steps it has, and where each of them begins.
//!
//! A *step* gives one batch to each *shard*, a logical share of the data. A *cursor* saves the
//! [`Position`] between two steps. The *tail* is the samples at the end, too few for a full step.
//!
//! An epoch has an order of samples, and a sequence of *draws* that each give a batch size. Neither
//! depends on the shard count. The steps use both up from the front, in one of two ways:
//!
//! | | Draws for each step | Shards for each draw |
//! |---|---|---|
//! | A fixed size, a ramp, or a drawn size that the shards share | 1 | all |
//! | A size drawn for each shard, or a token budget | one for each shard | 1 |
//!
//! Either way, a draw uses up `size × shards_per_draw` samples. The invariant is that the samples
//! seen so far are a prefix of the order, and the draws so far a prefix of theirs. Under a token
//! budget, the order is that of the batches.
//!
//! # Finding a step
//!
//! Let `sum(d)` be the sum of the first `d` sizes, which [`Draws`] gives without going through
//! them. The step that lies `offset` steps after the plan's start begins at
//!
//! ```text
//! draws = start.draws + offset × draws_per_step
//! seen  = start.seen + (sum(draws) − sum(start.draws)) × shards_per_draw
//! ```
//!
//! The same equation, solved for `draws` with `seen` at the end of the dataset, counts the steps
//! that are full. Any samples left after those make one more step, unless the tail is dropped.
//!
//! # Changing the shard count
//!
//! The equations look only forward from the start. They never ask how many shards took the earlier
//! draws, and that is why a position holds `seen` as well as `draws`. So resuming, on any number of
//! shards and however often, is just a new plan that starts at the cursor's position. It goes on
//! from the end of both prefixes, so no sample is repeated or lost.
//!
//! # Example
//!
//! There are 30 samples, in batches of 3. Two shards take two steps, and save a cursor. Four shards
//! resume from it. The 18 samples left make one full step of 12, and a tail of 6.
//!
//! | Shards | `step` | `draws` | `seen` | The step's stretch of the order |
//! |---|---|---|---|---|
//! | 2 | 0 | 0 | 0 | `0..6` |
//! | 2 | 1 | 1 | 6 | `6..12` |
//! | 4 | 2 | 2 | 12 | `12..24` |
//! | 4 | 3 | 3 | 12 + (9 − 6) × 4 = 24 | `24..30` |

use std::sync::{Arc, OnceLock};

use super::draws::Draws;
use crate::Result;
use crate::cursor::Cursor;
use crate::error::ensure;
use crate::keys::EpochKeys;
use crate::order::Tail;
use crate::position::{OpenChunk, Position};
use crate::settings::Settings;
use crate::sizes::BlockCache;

/// The steps of one epoch from some position on, for one shard count.
#[derive(Debug)]
pub(crate) struct Plan {
    pub(super) settings: Arc<Settings>,
    pub(super) keys: EpochKeys,
    pub(super) draws: Draws,
    /// The number of positions in the epoch.
    len: u64,
    start: Position,
    /// The sum of the sizes that were drawn before the start.
    sum_at_start: u64,
    draws_per_step: u64,
    /// The number of steps from the start to the end of the epoch. It is counted only when it is
    /// asked for, since with chunks that means cutting them all.
    steps: OnceLock<u64>,
}

impl Plan {
    /// The plan of a whole epoch.
    pub(crate) fn whole(settings: &Arc<Settings>, epoch: u64) -> Plan {
        Plan::new(settings, Position::start_of(epoch), None)
    }

    /// The plan of what is left of an epoch at a cursor's position.
    pub(crate) fn resumed(
        settings: &Arc<Settings>,
        start: Position,
        chunk: Option<&OpenChunk>,
    ) -> Result<Plan> {
        let plan = Plan::new(settings, start, chunk);
        // `position_after` marks the end of the very last epoch by leaving nothing to see, and its
        // other counters could then fail the check.
        ensure!(
            plan.is_spent() || plan.start_is_possible(chunk),
            Damaged,
            "the cursor is damaged: this sampler never stands at {start:?}"
        );
        Ok(plan)
    }

    fn new(settings: &Arc<Settings>, start: Position, chunk: Option<&OpenChunk>) -> Plan {
        let keys = EpochKeys::new(settings.key, start.epoch);
        let draws = Draws::new(settings, &keys, start, chunk);

        let each_shard_draws = match draws {
            // Features may differ between the shards here too, but the size does not follow them.
            Draws::Fixed { .. } | Draws::Ramp { .. } => false,
            Draws::Drawn { .. } => settings.identity.features_per_shard,
            Draws::Sorted(_) | Draws::Chunked(_) => true,
        };
        let draws_per_step = if each_shard_draws { settings.shards } else { 1 };

        let sum_at_start = match draws {
            // A batch goes to one shard, so the sum is the samples seen. Asking would cut a chunk.
            Draws::Chunked(_) => start.seen,
            _ => draws.sum_before(start.draws, &mut BlockCache::default()),
        };

        Plan {
            settings: Arc::clone(settings),
            keys,
            draws,
            len: settings.corpus.len_of(start.epoch),
            start,
            sum_at_start,
            draws_per_step,
            steps: OnceLock::new(),
        }
    }

    /// Whether there is nothing left to see.
    fn is_spent(&self) -> bool {
        self.start.seen >= self.len
    }

    /// Whether the start's draws could have used up the samples that it has seen.
    fn start_is_possible(&self, chunk: Option<&OpenChunk>) -> bool {
        let Position { draws, seen, .. } = self.start;
        match &self.draws {
            // Each draw went to at least one shard, but nothing records to how many.
            Draws::Fixed { .. } | Draws::Ramp { .. } | Draws::Drawn { .. } => {
                self.sum_at_start <= seen
            }
            // Each batch went to exactly one. The sum stops growing after the last batch, so the
            // draws have a bound of their own.
            Draws::Sorted(batches) => draws <= batches.len() && self.sum_at_start == seen,
            Draws::Chunked(chunks) => match chunk {
                Some(chunk) => chunks.begins_with(chunk, draws, seen),
                None => draws == 0,
            },
        }
    }

    /// The number of full steps, and one more for a tail that is not dropped.
    fn count_steps(&self) -> u64 {
        if self.is_spent() {
            return 0;
        }
        let samples_left = self.len - self.start.seen;

        // A draw is full only if each of its shards gets the whole size, so these round down.
        let sum_at_end = self.sum_at_start + samples_left / self.shards_per_draw();
        // The draws count from the start of the epoch. `sum_at_end` is at least the sum of the
        // earlier draws, so their count includes them all.
        let full_draws = self.draws.full_draws(sum_at_end) - self.start.draws;
        let full_steps = full_draws / self.draws_per_step;

        if self.settings.tail == Tail::Drop {
            return full_steps;
        }
        // What is left is too little for a full step, so one more always takes all of it.
        let after_full_steps = self.position_at(full_steps, &mut BlockCache::default());
        let has_tail = after_full_steps.seen < self.len;
        full_steps + u64::from(has_tail)
    }

    pub(super) fn epoch(&self) -> u64 {
        self.start.epoch
    }

    /// The number of steps from the start to the end of the epoch.
    pub(crate) fn steps(&self) -> u64 {
        *self.steps.get_or_init(|| self.count_steps())
    }

    /// Whether a step lies `offset` steps after the start. It cuts no chunk beyond that step.
    #[inline]
    pub(super) fn has_step(&self, offset: u64) -> bool {
        let Draws::Chunked(chunks) = &self.draws else {
            return offset < self.steps();
        };
        // A step needs its first batch, or its last if a tail is dropped.
        let needed = match self.settings.tail {
            Tail::Drop => self.draws_per_step - 1,
            Tail::Keep | Tail::Fill => 0,
        };
        let earlier = offset.saturating_mul(self.draws_per_step);
        !self.is_spent() && chunks.has(earlier.saturating_add(self.start.draws + needed))
    }

    /// How many shards take a batch of each size that is drawn.
    pub(super) fn shards_per_draw(&self) -> u64 {
        // The divisor is 1 or the shard count, so this is exact: all the shards, or one.
        self.settings.shards / self.draws_per_step
    }

    /// How many samples are seen before a draw, from the sum of the sizes before it. It counts on
    /// past the end of the dataset.
    pub(super) fn seen_at(&self, sum_before: u64) -> u64 {
        self.start.seen + (sum_before - self.sum_at_start) * self.shards_per_draw()
    }

    /// Where the step that lies `offset` steps after the start begins.
    pub(super) fn position_at(&self, offset: u64, cache: &mut BlockCache) -> Position {
        let draws = self.start.draws + offset * self.draws_per_step;
        Position {
            epoch: self.start.epoch,
            step: self.start.step + offset,
            draws,
            seen: self.seen_at(self.draws.sum_before(draws, cache)),
        }
    }

    /// Where the step after the one at `position` would begin, if the epoch went on.
    pub(super) fn next_in_epoch(&self, position: Position, cache: &mut BlockCache) -> Position {
        self.position_at(self.offset_of(position) + 1, cache)
    }

    /// A position counts steps from the start of the epoch, and an offset from the plan's start.
    fn offset_of(&self, position: Position) -> u64 {
        position.step - self.start.step
    }

    /// The cursor after the step that begins at `position`.
    pub(super) fn cursor_after(&self, position: Position, cache: &mut BlockCache) -> Cursor {
        let mut next = self.position_after(position, cache);
        let mut open_chunk = None;
        if let Draws::Chunked(chunks) = &self.draws
            && next.epoch == position.epoch
            && next.seen < self.len
        {
            (next.draws, open_chunk) = chunks.mark(next.draws);
        }
        self.settings.cursor(next, open_chunk)
    }

    /// Where the run goes on after the step that begins at `position`.
    fn position_after(&self, position: Position, cache: &mut BlockCache) -> Position {
        if self.has_step(self.offset_of(position) + 1) {
            return self.next_in_epoch(position, cache);
        }

        // That was the last step. If a tail was dropped, its samples are left behind here.
        match position.epoch.checked_add(1) {
            Some(next_epoch) => Position::start_of(next_epoch),
            // No epoch follows number 2^64 − 1. The run stays in it, with nothing left to see.
            None => Position {
                seen: self.len,
                ..position
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::{Key, Result, Sampler, Sizing, Step};

    /// The `step`, `draws` and `seen` at which a step begins.
    fn counters(step: Step) -> [u64; 3] {
        let position = step.position;
        [position.step, position.draws, position.seen]
    }

    #[test]
    fn the_worked_example() -> Result<()> {
        let builder = Sampler::builder(Key::new(0), 30, Sizing::fixed(3));

        let on_two = builder.clone().shards(2).build()?.epoch(0);
        let first_steps: Vec<_> = on_two.iter().take(2).map(counters).collect();
        assert_eq!(first_steps, [[0, 0, 0], [1, 1, 6]]);

        let cursor = on_two.get(1).unwrap().resume_at();
        let on_four = builder.shards(4).build()?.rest_of_epoch(&cursor)?;
        let last_steps: Vec<_> = on_four.iter().map(counters).collect();
        assert_eq!(last_steps, [[2, 2, 12], [3, 3, 24]]);
        Ok(())
    }
}
