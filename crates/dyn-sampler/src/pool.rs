//! The values that a feature is drawn from.

use det_rng::{Stream, Weights};

use crate::Result;
use crate::error::ensure;

/// The values that one feature of a batch is drawn from, such as its resolution or its number of views.
///
/// ```
/// use dyn_sampler::Pool;
///
/// let aspect_ratio = Pool::uniform(5); // 0 to 4
/// let views = Pool::weighted([0.6, 0.3, 0.1]).values([2, 4, 8]);
/// ```
#[derive(Debug, Clone, PartialEq)]
#[must_use]
pub struct Pool {
    pub(crate) len: u64,
    pub(crate) weights: Option<Vec<f64>>,
    pub(crate) values: Option<Vec<u64>>,
}

impl Pool {
    /// The values `0..len`, all as likely.
    pub fn uniform(len: u64) -> Pool {
        Pool { len, weights: None, values: None }
    }

    /// The values `0..`, one for each weight and in proportion to it. A zero weight is never drawn.
    pub fn weighted(weights: impl IntoIterator<Item = f64>) -> Pool {
        let weights = Vec::from_iter(weights);
        Pool { len: weights.len() as u64, weights: Some(weights), values: None }
    }

    /// These values in place of `0..`, one for each entry.
    pub fn values(self, values: impl IntoIterator<Item = u64>) -> Pool {
        Pool { values: Some(Vec::from_iter(values)), ..self }
    }

    pub(crate) fn value(&self, entry: u64) -> u64 {
        self.values.as_ref().map_or(entry, |values| values[entry as usize])
    }
}

/// A pool that has been checked.
#[derive(Debug)]
pub(crate) struct Feature {
    pub(crate) pool: Pool,
    weights: Option<Weights>,
}

impl Feature {
    pub(crate) fn new(pool: Pool) -> Result<Feature> {
        ensure!(pool.len > 0, InvalidInput, "it is empty");
        let count = pool.values.as_ref().map_or(pool.len, |values| values.len() as u64);
        ensure!(count == pool.len, InvalidInput, "it has {count} values for {} entries", pool.len);
        Ok(Feature { weights: pool.weights.as_deref().map(Weights::new).transpose()?, pool })
    }

    pub(crate) fn draw(&self, stream: &mut Stream) -> Result<u64> {
        Ok(self.pool.value(match &self.weights {
            Some(weights) => stream.weighted_index(weights) as u64,
            None => stream.integer(0..self.pool.len)?,
        }))
    }
}
