//! One epoch, from its start or from a cursor: how many steps it has and where each begins.

pub(crate) mod step;
pub(crate) mod steps;

use std::sync::Arc;

use det_rng::{Key, Permutation};

use crate::cursor::Position;
use crate::error::ensure;
use crate::sizes::budget::Batches;
use crate::sizes::schedule::{Block, Schedule};
use crate::sizes::sizing::Sizes;
use crate::{BoundedSteps, Result, Sampler, Step, Tail};

/// The steps of one epoch, or those left of it. Any of them is found in constant time.
#[derive(Debug, Clone)]
pub struct Epoch(pub(crate) Arc<Plan>);

#[derive(Debug)]
pub(crate) struct Plan {
    pub(crate) sampler: Sampler,
    pub(crate) key: Key,
    pub(crate) start: Position,
    pub(crate) source: Source,
    /// Of the samples, unless they are unshuffled or under a token budget.
    pub(crate) order: Option<Permutation>,
    /// 1 if a step's shards share one draw of the size, or else the number of shards.
    draws_per_step: u64,
    /// The sum of the sizes drawn before the start.
    sizes_before: u64,
    steps: u64,
}

#[derive(Debug)]
pub(crate) enum Source {
    Fixed(u64),
    Drawn(Schedule),
    Cut(Arc<Batches>),
}

impl Source {
    /// The sum of the sizes before a draw.
    fn before(&self, draw: u64, cache: &mut Option<Arc<Block>>) -> u64 {
        match self {
            Source::Fixed(size) => draw.saturating_mul(*size),
            Source::Drawn(schedule) => schedule.get(draw, cache).before,
            Source::Cut(batches) => batches.before(draw),
        }
    }

    /// How many draws from the start have sizes that sum to at most `total`.
    fn draws_within(&self, total: u64) -> u64 {
        match self {
            Source::Fixed(size) => total / size,
            Source::Drawn(schedule) => schedule.draws_within(total),
            Source::Cut(batches) => batches.len(),
        }
    }
}

impl Plan {
    /// A plan with its steps not yet counted.
    fn new(sampler: &Sampler, start: Position) -> Plan {
        let (settings, key) = (&sampler.0, sampler.epoch_key(start.epoch));
        let order_key = settings.identity.shuffle.then(|| key.child("order"));
        let (source, each_shard) = match &settings.sizes {
            Sizes::Fixed(size) => (Source::Fixed(*size), false),
            Sizes::ByFeature { rates, .. } => (
                Source::Drawn(Schedule::new(key.child("sizes"), rates.clone())),
                settings.identity.features_per_shard,
            ),
            Sizes::Budget(budget) => (Source::Cut(budget.batches(order_key)), true),
        };
        let order = order_key.filter(|_| !matches!(source, Source::Cut(_)));
        Plan {
            sampler: sampler.clone(),
            key,
            start,
            order: order.map(|key| {
                Permutation::new(key, settings.identity.len)
                    .expect("the builder checked the length")
            }),
            draws_per_step: if each_shard { settings.shards } else { 1 },
            sizes_before: if start.draws == 0 {
                0
            } else {
                source.before(start.draws, &mut None)
            },
            source,
            steps: 0,
        }
    }

    fn counted(mut self) -> Epoch {
        let (len, tail) = (self.sampler.0.identity.len, self.sampler.0.tail);
        let draws = self
            .source
            .draws_within(self.sizes_before + (len - self.start.seen) / self.shards_per_draw());
        let full = (draws - self.start.draws) / self.draws_per_step;
        self.steps =
            full + u64::from(tail != Tail::Drop && self.position(full, &mut None).seen < len);
        Epoch(Arc::new(self))
    }

    pub(crate) fn shards_per_draw(&self) -> u64 {
        self.sampler.0.shards / self.draws_per_step
    }

    /// Where the step that lies `offset` steps after the start begins.
    fn position(&self, offset: u64, cache: &mut Option<Arc<Block>>) -> Position {
        let draws = self.start.draws + offset * self.draws_per_step;
        let seen = self.seen_before(self.source.before(draws, cache));
        Position {
            epoch: self.start.epoch,
            step: self.start.step + offset,
            draws,
            seen,
        }
    }

    /// The samples before the draw that has this sum of sizes before it, as if the dataset had no end.
    pub(crate) fn seen_before(&self, sizes: u64) -> u64 {
        self.start.seen + (sizes - self.sizes_before) * self.shards_per_draw()
    }

    /// Where the run goes on after the step at `position`.
    pub(crate) fn after(&self, position: Position, cache: &mut Option<Arc<Block>>) -> Position {
        let offset = position.step - self.start.step + 1;
        match position.epoch.checked_add(1) {
            _ if offset < self.steps => self.position(offset, cache),
            Some(next) => Position::start_of(next),
            None => Position {
                seen: self.sampler.0.identity.len,
                ..position
            },
        }
    }
}

impl Epoch {
    pub(crate) fn new(sampler: &Sampler, start: Position) -> Epoch {
        Plan::new(sampler, start).counted()
    }

    pub(crate) fn resumed(sampler: &Sampler, start: Position) -> Result<Epoch> {
        let plan = Plan::new(sampler, start);
        let possible = match &plan.source {
            Source::Cut(batches) => start.draws <= batches.len() && plan.sizes_before == start.seen,
            _ => plan.sizes_before <= start.seen,
        };
        let finished = start.seen == sampler.0.identity.len;
        ensure!(
            possible || finished,
            Damaged,
            "the cursor is damaged: this sampler never stands at {start:?}"
        );
        Ok(if finished {
            Epoch(Arc::new(plan))
        } else {
            plan.counted()
        })
    }

    /// Which epoch this is, from 0.
    pub fn number(&self) -> u64 {
        self.0.start.epoch
    }

    /// The exact number of steps, which is the same for every shard.
    pub fn len(&self) -> u64 {
        self.0.steps
    }

    /// Whether there are no steps.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The step at `offset` among these, or `None` past the last.
    pub fn get(&self, offset: u64) -> Option<Step> {
        self.step_with(offset, &mut None)
    }

    /// The steps in order.
    pub fn iter(&self) -> BoundedSteps {
        BoundedSteps::new(self.clone(), self.len())
    }

    pub(crate) fn step_with(&self, offset: u64, cache: &mut Option<Arc<Block>>) -> Option<Step> {
        (offset < self.len()).then(|| Step {
            position: self.0.position(offset, cache),
            plan: self.0.clone(),
            block: cache.clone(),
        })
    }
}

impl IntoIterator for Epoch {
    type Item = Step;
    type IntoIter = BoundedSteps;

    fn into_iter(self) -> BoundedSteps {
        self.iter()
    }
}

impl IntoIterator for &Epoch {
    type Item = Step;
    type IntoIter = BoundedSteps;

    fn into_iter(self) -> BoundedSteps {
        self.iter()
    }
}
