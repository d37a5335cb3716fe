//! An epoch's samples and its sequence of sizes, before any shard count comes into it.

use std::sync::Arc;

use crate::keys::EpochKeys;
use crate::order::Order;
use crate::settings::Settings;
use crate::sizes::{Batches, BlockCache, Schedule, Sizes};

/// Where one epoch's batches come from.
///
/// A plan treats all three kinds alike, as a sequence of *draws* that each have a size. A fixed
/// size is the same draw for ever. Under a token budget, each batch is a draw.
#[derive(Debug)]
pub(super) enum Source {
    Fixed {
        order: Order,
        size: u64,
    },
    Drawn {
        order: Order,
        schedule: Schedule,
        /// The feature whose pool the schedule draws from.
        feature: usize,
    },
    /// The batches list their own samples, so there is no order beside them.
    Budget(Arc<Batches>),
}

impl Source {
    pub(super) fn new(settings: &Settings, keys: &EpochKeys) -> Source {
        // Turning the shuffle off takes away only this key. Drawn sizes stay random.
        let order_key = settings.shuffle.then(|| keys.order());
        match &settings.sizes {
            Sizes::Fixed(size) => Source::Fixed {
                order: Order::new(order_key, settings.dataset_len),
                size: *size,
            },
            Sizes::Drawn { feature, rates } => Source::Drawn {
                order: Order::new(order_key, settings.dataset_len),
                schedule: Schedule::new(keys.sizes(), Arc::clone(rates)),
                feature: *feature,
            },
            Sizes::Budget(budget) => Source::Budget(budget.batches(order_key)),
        }
    }

    /// The sum of the sizes of the first `draws` draws.
    pub(super) fn sum_before(&self, draws: u64, cache: &mut BlockCache) -> u64 {
        match self {
            // Only a forged cursor has enough draws to saturate this, and it is then refused.
            Source::Fixed { size, .. } => draws.saturating_mul(*size),
            Source::Drawn { schedule, .. } => schedule.draw(draws, cache).sum_before,
            Source::Budget(batches) => batches.samples_before(draws),
        }
    }

    /// How many draws, counted from the first, get all their samples. The dataset runs out where
    /// their sizes sum to `sum_at_end`.
    pub(super) fn full_draws(&self, sum_at_end: u64) -> u64 {
        match self {
            Source::Fixed { size, .. } => sum_at_end / size,
            Source::Drawn { schedule, .. } => schedule.draws_within(sum_at_end),
            // These were cut from the dataset itself, so none runs past its end.
            Source::Budget(batches) => batches.len(),
        }
    }
}
