//! A whole dataset in one order, shuffled or not.
//!
//! The order is never stored. The sample at a position is computed from the key, so an epoch of
//! 2^63 samples takes no more memory than one of ten, and a shard computes only its own samples.

use std::ops::Range;

use det_rng::{Key, Permutation};

use crate::Result;

/// Every sample of the dataset, once.
#[derive(Debug)]
pub(crate) enum Order {
    /// Each sample is at the position of its own index.
    Unshuffled {
        len: u64,
    },
    Shuffled(Permutation),
}

impl Order {
    /// The order that `key` gives `len` samples, or their own order if there is no key.
    pub(crate) fn new(key: Option<Key>, len: u64) -> Order {
        let Some(key) = key else {
            return Order::Unshuffled { len };
        };
        let permutation = Permutation::new(key, len).expect("the builder checked the length");
        Order::Shuffled(permutation)
    }

    pub(crate) fn len(&self) -> u64 {
        match self {
            Order::Unshuffled { len } => *len,
            Order::Shuffled(permutation) => permutation.len(),
        }
    }

    /// Appends the samples at `positions`, which have to lie within the order, to `indices`.
    pub(crate) fn append(&self, positions: Range<u64>, indices: &mut Vec<usize>) -> Result<()> {
        // The dataset's length was given as a `usize`, so every sample's index fits one.
        match self {
            Order::Unshuffled { .. } => indices.extend(positions.map(|sample| sample as usize)),
            Order::Shuffled(permutation) => {
                // `for_each` takes the permutation's values a block at a time. A `for` loop would
                // check for the end of the block at each one.
                let samples = permutation.range(positions)?;
                samples.for_each(|sample| indices.push(sample as usize));
            }
        }
        Ok(())
    }
}
