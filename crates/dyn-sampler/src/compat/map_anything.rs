//! MapAnything's `DynamicBatchedMultiFeatureRandomSampler`: its batches, features and length exactly.
//!
//! **It leaves much of each epoch out.** Its length assumes that every batch has the largest size, and each rank stops
//! after that many batches, so an epoch visits only about the mean size over the largest size of the data: 23% at
//! MapAnything's published settings. It also gives ranks different shapes in one step, shuffles the whole index list on
//! every rank, has no seed but the epoch, and cannot resume inside an epoch. [`Sampler`](crate::Sampler) does none of
//! that.
//!
//! ```
//! use dyn_sampler::compat::map_anything::{BatchSampler, SizeMap};
//!
//! let sampler = BatchSampler::new(1000, &[3, 5], 0, SizeMap::Table(vec![24, 16, 12]))?.world_size(2)?.rank(0);
//! assert_eq!(sampler.len(), 20);
//! assert_eq!(sampler.batches(0)?.len(), 20);
//! # Ok::<(), dyn_sampler::Error>(())
//! ```

use std::collections::BTreeMap;

use det_rng::compat::{numpy, torch};

use crate::error::ensure;
use crate::memory::check_room;
use crate::{Batch, Error, ErrorKind, Result};

/// `feature_to_batch_size_map`. Sizes below 1 count as 1.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum SizeMap {
    /// A dictionary from feature value to size. An absent value means 1, and every size counts towards the length,
    /// even one that cannot be drawn.
    Pairs(Vec<(i64, i64)>),
    /// A function, as its result for each value from 0.
    Table(Vec<i64>),
}

/// One rank's `DynamicBatchedMultiFeatureRandomSampler`.
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct BatchSampler {
    dataset_len: u64,
    pool_sizes: Vec<u64>,
    scaling_index: usize,
    sizes: BTreeMap<i64, i64>,
    largest: u64,
    world_size: u64,
    rank: u64,
    drop_last: bool,
}

impl BatchSampler {
    /// Rank 0 of 1, with `drop_last`.
    ///
    /// # Errors
    /// If the scaling index names no pool, the pairs are empty, or the table is shorter than its pool.
    pub fn new(
        dataset_len: u64,
        pool_sizes: &[u64],
        scaling_index: usize,
        map: SizeMap,
    ) -> Result<BatchSampler> {
        let pools = pool_sizes.len();
        ensure!(
            scaling_index < pools,
            InvalidInput,
            "the scaling feature is {scaling_index}, but there are {pools} pools"
        );
        let pairs = match map {
            SizeMap::Pairs(pairs) => {
                ensure!(
                    !pairs.is_empty(),
                    InvalidInput,
                    "the map of batch sizes is empty"
                );
                pairs
            }
            SizeMap::Table(table) => {
                let pool = pool_sizes[scaling_index];
                ensure!(
                    table.len() as u64 >= pool,
                    InvalidInput,
                    "there are {} batch sizes for a pool of {pool}",
                    table.len()
                );
                (0..pool as i64).zip(table).collect()
            }
        };
        let largest = pairs.iter().map(|&(_, size)| size).fold(1, i64::max) as u64;
        let (pool_sizes, sizes) = (pool_sizes.to_vec(), BTreeMap::from_iter(pairs));
        Ok(BatchSampler {
            dataset_len,
            pool_sizes,
            scaling_index,
            sizes,
            largest,
            world_size: 1,
            rank: 0,
            drop_last: true,
        })
    }

    /// Sets `world_size`.
    ///
    /// # Errors
    /// If it is 0.
    pub fn world_size(self, world_size: u64) -> Result<BatchSampler> {
        ensure!(
            world_size > 0,
            InvalidInput,
            "the world size is 0, but must be at least 1"
        );
        Ok(BatchSampler { world_size, ..self })
    }

    /// Sets `rank`. As in the original, a rank outside the world has a length but no batches.
    pub fn rank(self, rank: u64) -> BatchSampler {
        BatchSampler { rank, ..self }
    }

    /// Sets `drop_last`.
    pub fn drop_last(self, drop_last: bool) -> BatchSampler {
        BatchSampler { drop_last, ..self }
    }

    /// `len(sampler)`.
    pub fn len(&self) -> u64 {
        let batches = if self.drop_last {
            self.dataset_len / self.largest
        } else {
            self.dataset_len.div_ceil(self.largest)
        };
        batches / self.world_size
    }

    /// Whether the length is 0.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// `set_epoch(epoch)` and then `list(sampler)`.
    ///
    /// # Errors
    /// If the epoch is below −777, a pool is empty or over 2^63, or the index list does not fit in memory.
    pub fn batches(&self, epoch: i128) -> Result<Vec<Batch>> {
        ensure!(
            epoch >= -777,
            InvalidInput,
            "epoch {epoch} is below -777, which makes a negative seed"
        );
        self.draw(numpy::default_rng(epoch.abs_diff(-777))?)
    }

    /// `list(sampler)` without `set_epoch`, which takes its seed from torch's global generator.
    ///
    /// # Errors
    /// Unless this is rank 0 of 1, or as [`BatchSampler::batches`].
    pub fn batches_without_epoch(&self, global: &mut torch::Generator) -> Result<Vec<Batch>> {
        let BatchSampler {
            world_size, rank, ..
        } = *self;
        ensure!(
            (world_size, rank) == (1, 0),
            InvalidInput,
            "rank {rank} of {world_size} needs an epoch to agree with the others"
        );
        self.draw(numpy::default_rng(global.random_i64())?)
    }

    fn draw(&self, mut rng: numpy::Generator) -> Result<Vec<Batch>> {
        if self.is_empty() {
            return Ok(Vec::new());
        }
        let (order, largest): (Vec<usize>, _) = (
            rng.permutation(self.dataset_len)?,
            self.largest.min(self.dataset_len),
        );
        check_room(
            self.len(),
            128 + 8 * (largest as usize + self.pool_sizes.len()),
        )?;
        let mut batches = Vec::with_capacity(self.len() as usize);
        let (mut rest, mut owner) = (&order[..], 0);
        while !rest.is_empty() && (batches.len() as u64) < self.len() {
            let feature = |(index, &pool): (usize, &u64)| {
                ensure!(
                    (1..=1 << 63).contains(&pool),
                    InvalidInput,
                    "cannot draw from pool {index}, of size {pool}"
                );
                ensure!(
                    usize::try_from(pool).is_ok(),
                    TooLarge,
                    "pool {index}, of size {pool}, is too large for `usize`"
                );
                Ok(rng.integers(0..=(pool - 1) as i64)? as usize)
            };
            let features: Vec<usize> = self
                .pool_sizes
                .iter()
                .enumerate()
                .map(feature)
                .collect::<Result<_>>()?;
            let size = self
                .sizes
                .get(&(features[self.scaling_index] as i64))
                .map_or(1, |&size| size.max(1));
            let (indices, later) = rest.split_at((size as u64).min(rest.len() as u64) as usize);
            if owner == self.rank {
                batches.push(Batch {
                    indices: indices.to_vec(),
                    real: indices.len(),
                    features,
                });
            }
            (rest, owner) = (later, (owner + 1) % self.world_size);
        }
        Ok(batches)
    }
}

/// `round_by`: the largest multiple not above `total` or, with `up`, the smallest not below it.
///
/// # Errors
/// If `multiple` is 0, or the result overflows.
pub fn round_by(total: u64, multiple: u64, up: bool) -> Result<u64> {
    ensure!(
        multiple > 0,
        InvalidInput,
        "cannot round {total} to a multiple of 0"
    );
    let rounded = if up {
        total.checked_next_multiple_of(multiple)
    } else {
        Some(total - total % multiple)
    };
    rounded.ok_or_else(|| {
        Error::new(
            ErrorKind::TooLarge,
            format!("rounding {total} up to a multiple of {multiple} overflows"),
        )
    })
}
