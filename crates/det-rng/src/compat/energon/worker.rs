//! A loader worker's identity, seed and generator.

use crate::compat::torch::{Generator, Rules};
use crate::error::ensure;
use crate::{Result, weights};

/// The part of Energon's `WorkerConfig` that decides a seed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Worker {
    rank: u32,
    num_workers: u32,
    worker: u32,
}

impl Worker {
    /// Loader worker number `worker` of the `num_workers` on `rank`. With no workers, `worker` is 0.
    ///
    /// # Errors
    /// If the rank or the worker is out of range.
    pub fn new(rank: u32, world_size: u32, num_workers: u32, worker: u32) -> Result<Worker> {
        ensure!(
            rank < world_size,
            InvalidInput,
            "rank {rank} is not below the world size {world_size}"
        );
        ensure!(
            worker < num_workers.max(1),
            InvalidInput,
            "there is no worker {worker} among {num_workers}"
        );
        Ok(Worker {
            rank,
            num_workers,
            worker,
        })
    }

    /// The worker that this one stands for after a restore that rotates the workers by `offset`.
    #[must_use]
    pub fn with_restore_offset(self, offset: u32) -> Worker {
        let worker =
            (u64::from(self.worker) + u64::from(offset)) % u64::from(self.num_workers.max(1));
        Worker {
            worker: worker as u32,
            ..self
        }
    }

    /// `global_worker_id()`. With no workers it is 0 on every rank.
    pub fn global_worker_id(&self) -> u64 {
        u64::from(self.rank) * u64::from(self.num_workers) + u64::from(self.worker)
    }

    /// `worker_seed()` under the given `seed_offset`.
    pub fn seed(&self, seed_offset: impl Into<crate::compat::Int>) -> u32 {
        let id = if self.num_workers == 0 {
            self.rank.into()
        } else {
            self.global_worker_id()
        };
        let [.., a, b, c, d] = super::sha1(format!("{id},{}", seed_offset.into()).as_bytes());
        u32::from_be_bytes([a, b, c, d])
    }
}

/// What [`WorkerRng::choice_idx`] does with a draw that equals a running sum of the weights.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TieRule {
    /// Energon 7.4.0 and earlier take the earlier entry. Once in 2^24 draws that picks a leading zero weight.
    V7_4_0,
    /// Energon 7.4.1 takes the later entry.
    V7_4_1,
}

/// Energon's `WorkerRng`: a torch generator seeded with a [worker's seed](Worker::seed).
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct WorkerRng {
    seed: u32,
    ties: TieRule,
    generator: Generator,
}

impl WorkerRng {
    /// A generator that follows the given releases of torch and Energon.
    pub fn new(worker_seed: u32, rules: Rules, ties: TieRule) -> WorkerRng {
        WorkerRng {
            seed: worker_seed,
            ties,
            generator: Generator::new(worker_seed.into(), rules),
        }
    }

    /// `save_state()["rng"]`: torch's 5,056 bytes.
    pub fn save_state(&self) -> Vec<u8> {
        self.generator.state()
    }

    /// `restore_state({"rng": state})`. `None` starts again from the seed, which Energon fails to do once it has drawn.
    ///
    /// # Errors
    /// As [`Generator::from_state`]. The generator is then unchanged.
    pub fn restore_state(&mut self, state: Option<&[u8]>) -> Result<()> {
        let rules = self.generator.rules();
        self.generator = match state {
            Some(state) => Generator::from_state(state, rules)?,
            None => Generator::new(self.seed.into(), rules),
        };
        Ok(())
    }

    /// `randbelow(n)`.
    ///
    /// # Errors
    /// Unless `n` is from 1 to 2^63.
    pub fn randbelow(&mut self, n: u64) -> Result<u64> {
        ensure!(
            (1..=1 << 63).contains(&n),
            InvalidInput,
            "randbelow takes a bound from 1 to 2^63, not {n}"
        );
        Ok(self.generator.randint(0..=(n - 1) as i64)? as u64)
    }

    /// `choice_idx(weights)`, with its resolution of 2^-24. A single weight draws nothing.
    ///
    /// # Errors
    /// If a weight is negative or not finite, none is positive, or their sum is too large or too small for `f32`.
    pub fn choice_idx(&mut self, weights: &[f32]) -> Result<usize> {
        if matches!(weights, [0.0..=f32::MAX]) {
            return Ok(0);
        }
        weights::check(weights.iter().map(|&weight| weight.into()))?;
        // torch's cumsum accumulates in f64 and rounds each prefix.
        let sums = weights.iter().scan(0.0, |sum: &mut f64, &weight| {
            *sum += f64::from(weight);
            Some(*sum as f32)
        });
        let total = sums.clone().last().unwrap_or_default();
        ensure!(
            total.is_finite(),
            InvalidInput,
            "the weights sum to {total}, which f32 cannot draw from; rescale them"
        );
        let draw = self.generator.rand_f32() * total;
        let index = sums
            .take_while(|&sum| sum < draw || (sum == draw && self.ties == TieRule::V7_4_1))
            .count();
        ensure!(
            index < weights.len(),
            InvalidInput,
            "the weights sum to {total:e}, so little that a draw rounded past them all"
        );
        Ok(index)
    }

    /// `choice(items)`, which draws even for one item.
    ///
    /// # Errors
    /// If there are no items.
    pub fn choice<'a, T>(&mut self, items: &'a [T]) -> Result<&'a T> {
        Ok(&items[self.index_into(items)?])
    }

    /// `choice(items, probs=weights)`.
    ///
    /// # Errors
    /// If the counts differ, or as [`WorkerRng::choice_idx`].
    pub fn choice_weighted<'a, T>(&mut self, items: &'a [T], weights: &[f32]) -> Result<&'a T> {
        weights::check_count(weights.len(), items.len())?;
        Ok(&items[self.choice_idx(weights)?])
    }

    /// `shuffle(items)`, which returns a copy.
    ///
    /// # Errors
    /// If the order does not fit in memory.
    pub fn shuffle<T: Clone>(&mut self, items: &[T]) -> Result<Vec<T>> {
        let mut copy = crate::memory::reserve(items.len() as u64)?;
        copy.extend(
            self.generator
                .randperm::<usize>(items.len() as u64)?
                .into_iter()
                .map(|i| items[i].clone()),
        );
        Ok(copy)
    }

    /// `rand_pop(items)`, which keeps the order of the rest.
    ///
    /// # Errors
    /// If there are no items.
    pub fn rand_pop<T>(&mut self, items: &mut Vec<T>) -> Result<T> {
        Ok(items.remove(self.index_into(items)?))
    }

    fn index_into<T>(&mut self, items: &[T]) -> Result<usize> {
        ensure!(
            !items.is_empty(),
            InvalidInput,
            "cannot choose from an empty list"
        );
        Ok(self.randbelow(items.len() as u64)? as usize)
    }
}
