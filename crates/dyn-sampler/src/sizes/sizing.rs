//! What decides a batch's size: as the caller gives it, and once it has been checked.

use std::borrow::Borrow;
use std::fmt;
use std::sync::Arc;

use det_rng::Integer;

use super::budget::{Budget, Counting};
use super::lookup::Lookup;
use super::schedule::{MAX_ENTRIES, Rates};
use crate::error::ensure;
use crate::memory::reserve;
use crate::pool::{Feature, Pool};
use crate::{Error, ErrorKind, Result};

/// Free: the largest batch. It keeps the sums of a step's sizes far within a `u64`.
const MAX_SIZE: u64 = u32::MAX as u64;

/// What decides the size of one shard's batch.
///
/// A size that follows a feature follows the first [pool](crate::SamplerBuilder::pool) unless
/// [`Sizing::of_feature`] names another. That pool has at most 4,096 entries.
///
/// ```
/// use dyn_sampler::{Key, Pool, Sampler, Sizing};
///
/// // The second feature is the number of views, and a batch holds 48 views in all.
/// let sizing = Sizing::by_feature_fn(|views| 48 / views).of_feature(1);
/// let sampler = Sampler::builder(Key::new(42), 1000, sizing)
///     .pool(Pool::uniform(5))
///     .pool(Pool::uniform(3).values([2, 4, 8]))
///     .build()?;
///
/// let batch = sampler.epoch(0).get(0).expect("there are samples").batch(0)?;
/// assert_eq!(batch.len() * batch.features()[1], 48);
/// # Ok::<(), dyn_sampler::Error>(())
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Sizing {
    kind: SizingKind,
    /// What [`Sizing::of_feature`] named, if it was called.
    feature: Option<usize>,
}

/// What the caller asked for, which nothing has checked yet.
#[derive(Debug, Clone)]
enum SizingKind {
    Fixed(usize),
    ByFeature(Lookup),
    Budget {
        /// A bad length waits here, so that the builder reports it like any other mistake.
        lens: Result<Arc<Vec<u32>>>,
        tokens: usize,
        counting: Counting,
    },
}

/// A sizing that has been checked against the pools and the dataset.
#[derive(Debug)]
pub(crate) enum Sizes {
    Fixed(u64),
    /// Each size is drawn, together with the entry of the pool of `feature` that it goes with.
    Drawn {
        feature: usize,
        rates: Arc<Rates>,
    },
    Budget(Budget),
}

impl Sizing {
    fn new(kind: SizingKind) -> Sizing {
        Sizing {
            kind,
            feature: None,
        }
    }

    /// The same size for every batch.
    pub fn fixed(size: usize) -> Sizing {
        Sizing::new(SizingKind::Fixed(size))
    }

    /// One size for each entry of the feature's pool, in order. With no pools, the entries are
    /// drawn uniformly.
    pub fn by_feature(sizes: impl IntoIterator<Item = impl Borrow<usize>>) -> Sizing {
        let table = sizes.into_iter().map(|size| *size.borrow()).collect();
        Sizing::new(SizingKind::ByFeature(Lookup::Table(table)))
    }

    /// A size for each of the feature's values. With no pools, the map's keys are drawn uniformly.
    pub fn by_feature_map(sizes: impl IntoIterator<Item = (usize, usize)>) -> Sizing {
        let map = sizes.into_iter().collect();
        Sizing::new(SizingKind::ByFeature(Lookup::Map(map)))
    }

    /// A size computed from the feature's value. It is called once for each value, when the sampler
    /// is built.
    pub fn by_feature_fn(size: impl Fn(usize) -> usize + Send + Sync + 'static) -> Sizing {
        Sizing::new(SizingKind::ByFeature(Lookup::Function(Arc::new(size))))
    }

    /// Makes the size follow the pool of this number.
    pub fn of_feature(self, feature: usize) -> Sizing {
        Sizing {
            feature: Some(feature),
            ..self
        }
    }

    /// As many samples of similar length as sum to at most `budget` tokens, for a model that takes
    /// packed input. `lens` has each sample's length, in any integer type; an empty sample counts
    /// as one token.
    ///
    /// Which samples share a batch, and the order of the batches, change with each epoch.
    /// Unshuffled, the batches run from the shortest to the longest.
    ///
    /// ```
    /// use dyn_sampler::{Key, Sampler, Sizing};
    ///
    /// let lens = [700, 120, 90, 650, 100];
    /// let sizing = Sizing::packed_budget(&lens, 800);
    /// let sampler = Sampler::builder(Key::new(42), lens.len(), sizing).build()?;
    ///
    /// for step in sampler.epoch(0) {
    ///     let batch = step.batch(0)?;
    ///     let tokens: u32 = batch.indices().iter().map(|&sample| lens[sample]).sum();
    ///     assert!(tokens <= 800);
    /// }
    /// # Ok::<(), dyn_sampler::Error>(())
    /// ```
    pub fn packed_budget(lens: &[impl Integer], budget: usize) -> Sizing {
        Sizing::new(SizingKind::Budget {
            lens: copy_lens(lens),
            tokens: budget,
            counting: Counting::Packed,
        })
    }

    /// As [`Sizing::packed_budget`], for padded input: the number of samples times the longest is
    /// at most `budget`.
    pub fn padded_budget(lens: &[impl Integer], budget: usize) -> Sizing {
        Sizing::new(SizingKind::Budget {
            lens: copy_lens(lens),
            tokens: budget,
            counting: Counting::Padded,
        })
    }

    /// The pool to use when the caller gives none.
    pub(crate) fn implied_pool(&self) -> Option<Pool> {
        match &self.kind {
            SizingKind::ByFeature(lookup) => lookup.implied_pool(),
            SizingKind::Fixed(_) | SizingKind::Budget { .. } => None,
        }
    }

    /// Checks this sizing against the sampler's features and its number of samples.
    pub(crate) fn check(self, features: &[Feature], dataset_len: usize) -> Result<Sizes> {
        if let Some(feature) = self.feature {
            ensure!(
                matches!(self.kind, SizingKind::ByFeature(_)),
                InvalidInput,
                "a fixed size or a token budget cannot follow feature {feature}"
            );
        }

        match self.kind {
            SizingKind::Fixed(size) => Ok(Sizes::Fixed(check_size(size, "the batch size")?)),
            SizingKind::ByFeature(lookup) => {
                drawn_sizes(&lookup, features, self.feature.unwrap_or(0))
            }
            SizingKind::Budget {
                lens,
                tokens,
                counting,
            } => {
                // This is where a bad length from `copy_lens` is reported.
                let lens = lens?;
                ensure!(
                    lens.len() == dataset_len,
                    InvalidInput,
                    "there are {} lengths for {dataset_len} samples",
                    lens.len()
                );
                Ok(Sizes::Budget(Budget::new(lens, tokens as u64, counting)?))
            }
        }
    }
}

/// The sizes that follow the feature of this number.
fn drawn_sizes(lookup: &Lookup, features: &[Feature], feature: usize) -> Result<Sizes> {
    ensure!(
        feature < features.len(),
        InvalidInput,
        "the size follows feature {feature}, but there are {} pools",
        features.len()
    );
    let pool = &features[feature].pool;
    let sizes = size_of_each_entry(lookup, pool)?;
    let rates = Arc::new(Rates::new(sizes, pool.weights.as_deref()));
    Ok(Sizes::Drawn { feature, rates })
}

/// Looks every size up once, so that none can turn out to be bad in the middle of a run.
fn size_of_each_entry(lookup: &Lookup, pool: &Pool) -> Result<Vec<u64>> {
    let entries = pool.len;
    // A table that is too short is found below, at the first value without a size.
    if let Lookup::Table(table) = lookup {
        ensure!(
            table.len() <= entries,
            InvalidInput,
            "there are {} batch sizes for a pool of {entries}",
            table.len()
        );
    }
    // A uniform pool may be vast, so this comes before anything is done for each entry.
    ensure!(
        entries <= MAX_ENTRIES,
        TooLarge,
        "the size follows a pool of {entries} entries, over the limit of {MAX_ENTRIES}"
    );

    let mut sizes = Vec::with_capacity(entries);
    // An entry whose weight is zero is never drawn, but it needs a size all the same.
    for entry in 0..entries {
        let value = pool.value(entry);
        let Some(size) = lookup.size(pool, entry) else {
            let message = format!("there is no batch size for the feature value {value}");
            return Err(Error::new(ErrorKind::InvalidInput, message));
        };
        let name = format_args!("the batch size for the feature value {value}");
        sizes.push(check_size(size, name)?);
    }
    Ok(sizes)
}

/// Refuses a batch size of zero or over the limit. The message calls it `name`.
fn check_size(size: usize, name: impl fmt::Display) -> Result<u64> {
    let size = size as u64;
    ensure!(
        size > 0,
        InvalidInput,
        "{name} is 0, but must be at least 1"
    );
    ensure!(
        size <= MAX_SIZE,
        TooLarge,
        "{name} is {size}, over the limit of {MAX_SIZE}"
    );
    Ok(size)
}

/// Copies the caller's lengths into four bytes each. Clones of a builder share the copy.
fn copy_lens(lens: &[impl Integer]) -> Result<Arc<Vec<u32>>> {
    let mut copy: Vec<u32> = reserve(lens.len() as u64)?;
    for (sample, &len) in lens.iter().enumerate() {
        let Ok(narrow_len) = len.try_into() else {
            let message = format!(
                "sample {sample} has the length {len:?}, which is not from 0 to {}",
                u32::MAX
            );
            return Err(Error::new(ErrorKind::InvalidInput, message));
        };
        copy.push(narrow_len);
    }
    Ok(Arc::new(copy))
}
