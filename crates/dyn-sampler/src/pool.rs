//! The values that a feature is drawn from.

use std::borrow::Borrow;

use det_rng::{Stream, Weights};

use crate::Result;
use crate::error::ensure;

/// The values that one feature of a batch is drawn from, such as its resolution or its number of
/// views.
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
    /// The number of entries. A uniform pool stores nothing for each, so this may be vast.
    pub(crate) len: usize,
    /// Each entry's weight, unless all are as likely.
    pub(crate) weights: Option<Vec<f64>>,
    /// Each entry's value, unless that is just its index.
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
        let weights: Vec<f64> = weights.into_iter().map(|weight| *weight.borrow()).collect();
        Pool {
            len: weights.len(),
            weights: Some(weights),
            values: None,
        }
    }

    /// These values instead of `0..`, one for each entry.
    pub fn values(self, values: impl IntoIterator<Item = impl Borrow<usize>>) -> Pool {
        let values = values.into_iter().map(|value| *value.borrow()).collect();
        Pool {
            values: Some(values),
            ..self
        }
    }

    /// The value that the caller sees when `entry` is drawn.
    pub(crate) fn value(&self, entry: usize) -> usize {
        match &self.values {
            Some(values) => values[entry],
            None => entry,
        }
    }
}

/// A pool that has been checked, and is ready to draw from.
#[derive(Debug)]
pub(crate) struct Feature {
    pub(crate) pool: Pool,
    /// The pool's weights, prepared so that a draw takes constant time.
    weights: Option<Weights>,
}

impl Feature {
    /// The errors speak of "it", since only the caller knows which pool this is.
    pub(crate) fn new(pool: Pool) -> Result<Feature> {
        ensure!(pool.len > 0, InvalidInput, "it is empty");
        if let Some(values) = &pool.values {
            ensure!(
                values.len() == pool.len,
                InvalidInput,
                "it has {} values for {} entries",
                values.len(),
                pool.len
            );
        }

        let weights = match &pool.weights {
            Some(weights) => Some(Weights::new(weights)?),
            None => None,
        };
        Ok(Feature { pool, weights })
    }

    /// Draws one of the pool's values.
    pub(crate) fn draw(&self, stream: &mut Stream) -> Result<usize> {
        let entry = match &self.weights {
            Some(weights) => stream.weighted_index(weights),
            None => stream.integer(0..self.pool.len)?,
        };
        Ok(self.pool.value(entry))
    }
}
