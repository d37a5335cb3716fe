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
//! | A fixed size, or a drawn one that the shards share | 1 | all |
//! | A size drawn for each shard, or a token budget | one for each shard | 1 |
//!
//! Either way, a draw uses up `size × shards_per_draw` samples. The invariant is that the samples
//! seen so far are a prefix of the order, and the draws so far a prefix of theirs.
//!
//! # Finding a step
//!
//! Let `sum(d)` be the sum of the first `d` sizes, which the source gives without going through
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

use std::sync::Arc;

use super::source::Source;
use crate::Result;
use crate::error::ensure;
use crate::keys::EpochKeys;
use crate::order::Tail;
use crate::position::Position;
use crate::settings::Settings;
use crate::sizes::BlockCache;

/// The steps of one epoch from some position on, for one shard count.
#[derive(Debug)]
pub(crate) struct Plan {
    pub(super) settings: Arc<Settings>,
    pub(super) keys: EpochKeys,
    pub(super) source: Source,
    start: Position,
    /// The sum of the sizes that were drawn before the start.
    sum_at_start: u64,
    draws_per_step: u64,
    /// The number of steps from the start to the end of the epoch.
    steps: u64,
}

impl Plan {
    /// The plan of a whole epoch.
    pub(crate) fn whole(settings: &Arc<Settings>, epoch: u64) -> Plan {
        let mut plan = Plan::without_steps(settings, Position::start_of(epoch));
        plan.steps = plan.count_steps();
        plan
    }

    /// The plan of what is left of an epoch at a cursor's position.
    pub(crate) fn resumed(settings: &Arc<Settings>, start: Position) -> Result<Plan> {
        let mut plan = Plan::without_steps(settings, start);

        // With nothing left to see there are no steps. `position_after` marks the end of the very
        // last epoch in this way, and its other counters could then fail the check below.
        if start.seen == settings.dataset_len {
            return Ok(plan);
        }

        ensure!(
            plan.start_is_possible(),
            Damaged,
            "the cursor is damaged: this sampler never stands at {start:?}"
        );
        plan.steps = plan.count_steps();
        Ok(plan)
    }

    /// A plan whose steps have yet to be counted.
    fn without_steps(settings: &Arc<Settings>, start: Position) -> Plan {
        let keys = EpochKeys::new(settings.key, start.epoch);
        let source = Source::new(settings, &keys);

        let each_shard_draws = match source {
            // Features may differ between the shards here too, but the size does not follow them.
            Source::Fixed { .. } => false,
            Source::Drawn { .. } => settings.features_per_shard,
            Source::Budget(_) => true,
        };
        let draws_per_step = if each_shard_draws { settings.shards } else { 1 };

        // A schedule would list its first block only to answer 0.
        let sum_at_start = match start.draws {
            0 => 0,
            draws => source.sum_before(draws, &mut BlockCache::default()),
        };

        Plan {
            settings: Arc::clone(settings),
            keys,
            source,
            start,
            sum_at_start,
            draws_per_step,
            steps: 0,
        }
    }

    /// Whether the start's draws could have used up the samples that it has seen.
    fn start_is_possible(&self) -> bool {
        match &self.source {
            // Each draw went to at least one shard, but nothing records to how many.
            Source::Fixed { .. } | Source::Drawn { .. } => self.sum_at_start <= self.start.seen,
            // Each batch went to exactly one.
            Source::Budget(batches) => {
                // The sum stops growing after the last batch, so the draws have a bound of their
                // own.
                self.start.draws <= batches.len() && self.sum_at_start == self.start.seen
            }
        }
    }

    /// The number of full steps, and one more for a tail that is not dropped.
    fn count_steps(&self) -> u64 {
        let dataset_len = self.settings.dataset_len;
        let samples_left = dataset_len - self.start.seen;

        // A draw is full only if each of its shards gets the whole size, so these round down.
        let sum_at_end = self.sum_at_start + samples_left / self.shards_per_draw();
        // The source counts from the start of the epoch. `sum_at_end` is at least the sum of the
        // earlier draws, so its count includes them all.
        let full_draws = self.source.full_draws(sum_at_end) - self.start.draws;
        let full_steps = full_draws / self.draws_per_step;

        if self.settings.tail == Tail::Drop {
            return full_steps;
        }
        // What is left is too little for a full step, so one more always takes all of it.
        let after_full_steps = self.position_at(full_steps, &mut BlockCache::default());
        let has_tail = after_full_steps.seen < dataset_len;
        full_steps + u64::from(has_tail)
    }

    pub(super) fn epoch(&self) -> u64 {
        self.start.epoch
    }

    /// The number of steps from the start to the end of the epoch.
    pub(crate) fn steps(&self) -> u64 {
        self.steps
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
            seen: self.seen_at(self.source.sum_before(draws, cache)),
        }
    }

    /// Where the run goes on after the step that begins at `position`.
    pub(super) fn position_after(&self, position: Position, cache: &mut BlockCache) -> Position {
        // A position counts steps from the start of the epoch, and an offset from the plan's start.
        let next_offset = position.step - self.start.step + 1;
        if next_offset < self.steps {
            return self.position_at(next_offset, cache);
        }

        // That was the last step. If a tail was dropped, its samples are left behind here.
        match position.epoch.checked_add(1) {
            Some(next_epoch) => Position::start_of(next_epoch),
            // No epoch follows number 2^64 − 1. The run stays in it, with nothing left to see.
            None => Position {
                seen: self.settings.dataset_len,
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
