//! An endless sequence of drawn batch sizes in which the sum before any point has a closed form.
//!
//! Independent draws would have to be replayed to find a step's first sample. Instead each size recurs at its own
//! steady rate from a random phase, so the first `j` blocks hold `floor(j * rate + phase)` of it, and each block is
//! shuffled. The sequence knows nothing of the dataset's length or the shard count: an epoch is a prefix of it.

use std::sync::Arc;

use det_rng::Key;
use det_rng::rand_core::Rng;

/// The fraction bits of rates and phases.
const POINT: u32 = 32;

/// For each entry of the pool, its batch size and how often it comes in a block.
#[derive(Debug)]
pub(crate) struct Rates {
    pub(crate) sizes: Vec<u64>,
    rates: Vec<u64>,
}

impl Rates {
    /// The weights have been checked.
    pub(crate) fn new(sizes: Vec<u64>, weights: Option<&[f64]>) -> Rates {
        let weights = weights.map_or_else(|| vec![1.0; sizes.len()], <[f64]>::to_vec);
        let largest = weights.iter().copied().fold(0.0, f64::max);
        let block_len = (2 * sizes.len() as u64).max(64);
        let scale = (block_len << POINT) as f64
            / weights.iter().map(|weight| weight / largest).sum::<f64>();
        Rates {
            rates: weights
                .iter()
                .map(|weight| (weight / largest * scale).round() as u64)
                .collect(),
            sizes,
        }
    }
}

#[derive(Debug)]
pub(crate) struct Schedule {
    key: Key,
    rates: Arc<Rates>,
    phases: Vec<u32>,
}

/// One block of the sequence, in its final order.
#[derive(Debug)]
pub(crate) struct Block {
    first: u64,
    entries: Vec<u16>,
    /// The sum of all sizes before each draw, and after the last.
    sums: Vec<u64>,
}

/// One place in the sequence.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Draw {
    pub(crate) entry: usize,
    pub(crate) size: u64,
    /// The sum of all earlier sizes.
    pub(crate) before: u64,
}

impl Block {
    fn get(&self, draw: u64) -> Option<Draw> {
        let at = usize::try_from(draw.checked_sub(self.first)?).ok()?;
        let entry = usize::from(*self.entries.get(at)?);
        Some(Draw {
            entry,
            size: self.sums[at + 1] - self.sums[at],
            before: self.sums[at],
        })
    }
}

impl Schedule {
    pub(crate) fn new(key: Key, rates: Arc<Rates>) -> Schedule {
        let mut stream = key.stream();
        Schedule {
            key,
            phases: rates.sizes.iter().map(|_| stream.next_u32()).collect(),
            rates,
        }
    }

    /// The draw of this number. `cache` keeps its block for the next call.
    pub(crate) fn get(&self, draw: u64, cache: &mut Option<Arc<Block>>) -> Draw {
        loop {
            if let Some(found) = cache.as_ref().and_then(|block| block.get(draw)) {
                return found;
            }
            *cache = Some(Arc::new(self.block(self.last_block_within(draw, |_| 1))));
        }
    }

    /// How many draws from the start have sizes that sum to at most `total`.
    pub(crate) fn draws_within(&self, total: u64) -> u64 {
        let block = self.block(self.last_block_within(total, |entry| self.rates.sizes[entry]));
        block.first + block.sums[1..].partition_point(|&sum| sum <= total) as u64
    }

    fn count(&self, entry: usize, blocks: u128) -> u128 {
        (blocks * u128::from(self.rates.rates[entry]) + u128::from(self.phases[entry])) >> POINT
    }

    fn total(&self, blocks: u128, weight: impl Fn(usize) -> u64) -> u128 {
        (0..self.phases.len())
            .map(|entry| self.count(entry, blocks) * u128::from(weight(entry)))
            .sum()
    }

    /// The last block before which the draws weigh at most `limit`.
    fn last_block_within(&self, limit: u64, weight: impl Fn(usize) -> u64) -> u128 {
        // Each count is within one of its trend, so the range to search does not grow with the limit.
        let weights = || (0..self.phases.len()).map(|entry| u128::from(weight(entry)));
        let trend: u128 = weights()
            .zip(&self.rates.rates)
            .map(|(weight, &rate)| weight * u128::from(rate))
            .sum();
        let (limit, slack) = (u128::from(limit), weights().sum::<u128>());
        let (mut low, mut high) = (
            (limit.saturating_sub(slack) << POINT) / trend,
            ((limit + slack) << POINT) / trend,
        );
        while low < high {
            let middle = high - (high - low) / 2;
            if self.total(middle, &weight) <= limit {
                low = middle
            } else {
                high = middle - 1
            }
        }
        low
    }

    fn block(&self, block: u128) -> Block {
        let copies =
            |entry: usize| (self.count(entry, block + 1) - self.count(entry, block)) as usize;
        let mut entries: Vec<u16> = (0..self.phases.len())
            .flat_map(|entry| std::iter::repeat_n(entry as u16, copies(entry)))
            .collect();
        self.key.child(block as u64).stream().shuffle(&mut entries);
        // Only a forged cursor can point far enough to saturate, and that is then refused.
        let mut sums = vec![
            u64::try_from(self.total(block, |entry| self.rates.sizes[entry])).unwrap_or(u64::MAX),
        ];
        entries.iter().for_each(|&entry| {
            sums.push(sums[sums.len() - 1].saturating_add(self.rates.sizes[usize::from(entry)]))
        });
        Block {
            first: self.total(block, |_| 1) as u64,
            entries,
            sums,
        }
    }
}
