//! A sampler's settings.

use std::sync::Arc;

use det_rng::{Key, Permutation};

use crate::error::ensure;
use crate::pool::Feature;
use crate::sampler::Settings;
use crate::saved::identity::Identity;
use crate::{Error, Pool, Result, Sampler, Sizing};

const MAX_SHARDS: usize = 1 << 24;

/// What to do with the samples at the end of an epoch that do not fill a step.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Tail {
    /// Train on them, in batches that may be short or empty.
    #[default]
    Keep,
    /// Leave them out. They are less than one step's worth, and other ones in each shuffled epoch.
    Drop,
    /// Fill the step with samples from the start of the epoch, [marked as repeats](crate::Batch::repeats).
    Fill,
}

/// The options of a [`Sampler`], from [`Sampler::builder`].
#[derive(Debug, Clone)]
#[must_use]
pub struct SamplerBuilder {
    key: Key,
    len: usize,
    sizing: Sizing,
    shards: usize,
    pools: Vec<Pool>,
    features_per_shard: bool,
    tail: Tail,
    shuffle: bool,
}

impl Sampler {
    /// Starts a sampler over the samples `0..len`: one shard, shuffled, with the tail kept.
    pub fn builder(key: Key, len: usize, sizing: Sizing) -> SamplerBuilder {
        SamplerBuilder {
            key,
            len,
            sizing,
            shards: 1,
            pools: Vec::new(),
            features_per_shard: false,
            tail: Tail::Keep,
            shuffle: true,
        }
    }
}

impl SamplerBuilder {
    /// The number of logical shards, each of which gets a batch at every step: up to 2^24. A rank may hold several.
    pub fn shards(self, shards: usize) -> SamplerBuilder {
        SamplerBuilder { shards, ..self }
    }

    /// Adds a feature, drawn from `pool` for each step. Features are numbered in the order of these calls.
    pub fn pool(mut self, pool: Pool) -> SamplerBuilder {
        self.pools.push(pool);
        self
    }

    /// Draws the features for each shard. By default a step's shards share them, so no rank waits for a slower shape.
    pub fn features_per_shard(self, features_per_shard: bool) -> SamplerBuilder {
        SamplerBuilder {
            features_per_shard,
            ..self
        }
    }

    /// What to do with the end of an epoch.
    pub fn tail(self, tail: Tail) -> SamplerBuilder {
        SamplerBuilder { tail, ..self }
    }

    /// Turn this off to take the samples in their own order, as for evaluation.
    pub fn shuffle(self, shuffle: bool) -> SamplerBuilder {
        SamplerBuilder { shuffle, ..self }
    }

    /// Checks the settings.
    ///
    /// # Errors
    /// For zero shards, an empty pool or bad weights, a batch size that is zero or missing, a size that follows a
    /// feature that does not exist, a sample over the token budget, or a number over its limit.
    pub fn build(self) -> Result<Sampler> {
        let SamplerBuilder {
            key,
            len,
            sizing,
            shards,
            mut pools,
            features_per_shard,
            tail,
            shuffle,
        } = self;
        ensure!(
            shards > 0,
            InvalidInput,
            "there are 0 shards, but must be at least 1"
        );
        ensure!(
            shards <= MAX_SHARDS,
            TooLarge,
            "{shards} shards are over the limit of {MAX_SHARDS}"
        );
        ensure!(
            len as u64 <= Permutation::MAX_LEN,
            TooLarge,
            "{len} samples are over the limit of 2^63"
        );
        if pools.is_empty() {
            pools.extend(sizing.implied_pool());
        }
        let feature = |(index, pool)| {
            Feature::new(pool)
                .map_err(|error| Error::new(error.kind(), format!("pool {index}: {error}")))
        };
        let features: Vec<Feature> = pools
            .into_iter()
            .enumerate()
            .map(feature)
            .collect::<Result<_>>()?;
        let sizes = sizing.check(&features, len)?;
        let identity = Identity::new(
            key,
            len as u64,
            &sizes,
            &features,
            features_per_shard,
            shuffle,
        );
        Ok(Sampler(Arc::new(Settings {
            key,
            identity,
            sizes,
            features,
            shards: shards as u64,
            tail,
        })))
    }
}
