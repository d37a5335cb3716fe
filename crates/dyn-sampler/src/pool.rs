//! The values that a feature is drawn from.

use std::borrow::Borrow;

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
    pub(crate) len: usize,
    pub(crate) weights: Option<Vec<f64>>,
    pub(crate) values: Option<Vec<usize>>,
}

impl Pool {
    /// The values `0..len`, all as likely.
    pub fn uniform(len: usize) -> Pool {
        Pool {
            len,
            weights: None,
            values: None,
        }
    }

    /// The values `0..`, one for each weight and in proportion to it. A zero weight is never drawn.
    pub fn weighted(weights: impl IntoIterator<Item = impl Borrow<f64>>) -> Pool {
        let weights = Vec::from_iter(weights.into_iter().map(|weight| *weight.borrow()));
        Pool {
            len: weights.len(),
            weights: Some(weights),
            values: None,
        }
    }

    /// These values in place of `0..`, one for each entry.
    pub fn values(self, values: impl IntoIterator<Item = impl Borrow<usize>>) -> Pool {
        Pool {
            values: Some(values.into_iter().map(|value| *value.borrow()).collect()),
            ..self
        }
    }

    pub(crate) fn value(&self, entry: usize) -> usize {
        self.values.as_ref().map_or(entry, |values| values[entry])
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
        let count = pool.values.as_ref().map_or(pool.len, |values| values.len());
        ensure!(
            count == pool.len,
            InvalidInput,
            "it has {count} values for {} entries",
            pool.len
        );
        Ok(Feature {
            weights: pool.weights.as_deref().map(Weights::new).transpose()?,
            pool,
        })
    }

    pub(crate) fn draw(&self, stream: &mut Stream) -> Result<usize> {
        Ok(self.pool.value(match &self.weights {
            Some(weights) => stream.weighted_index(weights),
            None => stream.integer(0..self.pool.len)?,
        }))
    }
}
