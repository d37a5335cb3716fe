//! An epoch's samples and its sequence of sizes.

use std::sync::Arc;

use super::chunks::Chunks;
use crate::keys::EpochKeys;
use crate::order::Order;
use crate::position::{OpenChunk, Position};
use crate::settings::Settings;
use crate::sizes::{Batches, BlockCache, Schedule, Sizes, Stages};

/// Where one epoch's batches come from.
///
/// A plan treats all kinds alike, as a sequence of *draws* that each have a size. A fixed size is
/// the same draw for ever. Under a token budget, each batch is a draw.
#[derive(Debug)]
pub(super) enum Draws {
    Fixed {
        order: Order,
        size: u64,
    },
    Ramp {
        order: Order,
        stages: Stages,
    },
    Drawn {
        order: Order,
        schedule: Schedule,
        /// The feature whose pool the schedule draws from.
        feature: usize,
    },
    /// The batches list their own samples, so there is no order beside them.
    Sorted(Arc<Batches>),
    /// Draws are numbered from the plan's first chunk, and not from the start of the epoch.
    Chunked(Chunks),
}

impl Draws {
    /// The draws of a plan that begins at `start`, within `chunk` if it has one.
    pub(super) fn new(
        settings: &Arc<Settings>,
        keys: &EpochKeys,
        start: Position,
        chunk: Option<&OpenChunk>,
    ) -> Draws {
        let corpus = &settings.corpus;
        match &settings.sizes {
            Sizes::Fixed(size) => Draws::Fixed {
                order: corpus.order(start.epoch, keys),
                size: *size,
            },
            Sizes::Ramp(ramp) => {
                let seen = start.in_run(corpus.epoch_len(), start.seen);
                Draws::Ramp {
                    order: corpus.order(start.epoch, keys),
                    stages: ramp.stages(seen, start.draws, settings.shards),
                }
            }
            // Turning the shuffle off takes away only the order's key. Drawn sizes stay random.
            Sizes::Drawn { feature, rates } => Draws::Drawn {
                order: corpus.order(start.epoch, keys),
                schedule: Schedule::new(keys.sizes(), Arc::clone(rates)),
                feature: *feature,
            },
            Sizes::Sorted(budget) => {
                let order_key = settings.identity.shuffle.then(|| keys.order());
                Draws::Sorted(budget.batches(order_key))
            }
            Sizes::Chunked(tokens) => {
                let (position, earlier) = match chunk {
                    Some(chunk) => (chunk.positions.start, chunk.earlier.clone()),
                    None => (start.seen, Vec::new()),
                };
                let order = corpus.order(start.epoch, keys);
                let chunks = Chunks::new(settings, tokens, *keys, order, position, earlier);
                Draws::Chunked(chunks)
            }
        }
    }

    /// The sum of the sizes of the first `draws` draws.
    pub(super) fn sum_before(&self, draws: u64, cache: &mut BlockCache) -> u64 {
        match self {
            // Only a forged cursor has enough draws to saturate this, and it is then refused.
            Draws::Fixed { size, .. } => draws.saturating_mul(*size),
            Draws::Ramp { stages, .. } => stages.sum_before(draws),
            // A schedule would list its first block only to answer 0.
            Draws::Drawn { .. } if draws == 0 => 0,
            Draws::Drawn { schedule, .. } => schedule.draw(draws, cache).sum_before,
            Draws::Sorted(batches) => batches.samples_before(draws),
            Draws::Chunked(chunks) => chunks.samples_before(draws),
        }
    }

    /// How many draws, counted from the first, get all their samples. The epoch runs out where
    /// their sizes sum to `sum_at_end`.
    pub(super) fn full_draws(&self, sum_at_end: u64) -> u64 {
        match self {
            Draws::Fixed { size, .. } => sum_at_end / size,
            Draws::Ramp { stages, .. } => stages.draws_within(sum_at_end),
            Draws::Drawn { schedule, .. } => schedule.draws_within(sum_at_end),
            // These were cut from the epoch itself, so none runs past its end.
            Draws::Sorted(batches) => batches.len(),
            Draws::Chunked(chunks) => chunks.count(),
        }
    }
}
