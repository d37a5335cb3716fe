//! Gathering a sampler's settings, and checking them.

use std::sync::Arc;

use det_rng::Key;

use super::Sampler;
use crate::error::ensure;
use crate::order::{Corpus, Described, Tail};
use crate::pool::{Feature, Pool};
use crate::saved::{Fingerprint, History, Identity, OrderName, SizingName};
use crate::settings::Settings;
use crate::sizes::Sizing;
use crate::{Error, Result};

/// Free: the most logical shards. With the limit on a batch's size, it keeps a step under 2^56
/// samples, so that counting past the end of the largest dataset cannot overflow.
const MAX_SHARDS: usize = 1 << 24;

/// The options of a [`Sampler`], from [`Sampler::builder`], [`Sampler::over_files`] or
/// [`Sampler::over_mixture`].
///
/// ```
/// use dyn_sampler::{Key, Sampler, Sizing, Tail};
///
/// // For evaluation: the samples in their own order, and the same shape on every shard.
/// let sampler = Sampler::builder(Key::new(42), 1000, Sizing::fixed(32))
///     .shards(8)
///     .shuffle(false)
///     .tail(Tail::Fill)
///     .build()?;
/// assert_eq!(sampler.epoch(0).len(), 4);
/// # Ok::<(), dyn_sampler::Error>(())
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct SamplerBuilder {
    key: Key,
    corpus: Described,
    sizing: Sizing,
    shards: usize,
    pools: Vec<Pool>,
    features_per_shard: bool,
    tail: Tail,
    shuffle: bool,
}

impl SamplerBuilder {
    pub(super) fn new(key: Key, corpus: Described, sizing: Sizing) -> SamplerBuilder {
        SamplerBuilder {
            key,
            corpus,
            sizing,
            shards: 1,
            pools: Vec::new(),
            features_per_shard: false,
            tail: Tail::Keep,
            shuffle: true,
        }
    }

    /// The number of logical shards, each of which gets a batch at every step: up to 2^24. A rank
    /// may hold several.
    pub fn shards(self, shards: usize) -> SamplerBuilder {
        SamplerBuilder { shards, ..self }
    }

    /// Adds a feature, drawn from `pool` for each step. Features are numbered in the order of these
    /// calls.
    pub fn pool(mut self, pool: Pool) -> SamplerBuilder {
        self.pools.push(pool);
        self
    }

    /// Draws the features for each shard. By default a step's shards share them, so no rank waits
    /// for a slower shape.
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

    /// Turn this off to take the samples in their own order, as for evaluation. A mixture still
    /// takes its sources in turn.
    pub fn shuffle(self, shuffle: bool) -> SamplerBuilder {
        SamplerBuilder { shuffle, ..self }
    }

    /// Checks the settings.
    ///
    /// # Errors
    /// For zero shards, an empty pool or bad weights, a batch size that is zero or missing, a size
    /// that follows a feature that does not exist, a sample over the token budget, or a number over
    /// its limit. In a mixture, also for a name that is repeated or unknown, a weight on an empty
    /// source, or changes that are out of order.
    pub fn build(mut self) -> Result<Sampler> {
        self.check_shards()?;
        let in_chunks = self.sizing.is_chunked();
        let corpus = Corpus::new(self.corpus, self.key, self.shuffle, in_chunks)?;

        // An implied pool is checked and fingerprinted like any other, so a cursor cannot tell it
        // from the same pool given by hand.
        if self.pools.is_empty()
            && let Some(pool) = self.sizing.implied_pool()
        {
            self.pools.push(pool);
        }
        // The pools come first: the sizing indexes a pool's values and divides by its weights.
        let features = check_pools(self.pools)?;
        let sizes = self.sizing.check(&features, &corpus)?;

        let identity = Identity {
            key: Fingerprint::of_key(self.key),
            epoch_len: corpus.epoch_len(),
            order: OrderName::of(&corpus),
            sizing: SizingName::of(&sizes),
            sizing_details: Fingerprint::of_sizes(&sizes, &corpus),
            pools: Fingerprint::of_pools(&features),
            features_per_shard: self.features_per_shard,
            shuffle: self.shuffle,
        };
        let settings = Settings {
            key: self.key,
            history: History::new(&corpus, &sizes),
            corpus,
            sizes,
            features,
            identity,
            shards: self.shards as u64,
            tail: self.tail,
        };
        Ok(Sampler(Arc::new(settings)))
    }

    fn check_shards(&self) -> Result<()> {
        ensure!(
            self.shards > 0,
            InvalidInput,
            "there are 0 shards, but must be at least 1"
        );
        ensure!(
            self.shards <= MAX_SHARDS,
            TooLarge,
            "{} shards are over the limit of {MAX_SHARDS}",
            self.shards
        );
        Ok(())
    }
}

/// Makes a feature of each pool, or says which pool is at fault.
fn check_pools(pools: Vec<Pool>) -> Result<Vec<Feature>> {
    let mut features = Vec::new();
    for (index, pool) in pools.into_iter().enumerate() {
        match Feature::new(pool) {
            Ok(feature) => features.push(feature),
            Err(error) => return Err(Error::new(error.kind(), format!("pool {index}: {error}"))),
        }
    }
    Ok(features)
}
