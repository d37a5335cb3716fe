//! What decides a batch's size.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use crate::budget::Budget;
use crate::error::ensure;
use crate::pool::Feature;
use crate::schedule::Rates;
use crate::{Error, ErrorKind, Pool, Result};

/// The most entries in the pool that sets the size. It keeps a sampler under a megabyte.
const MAX_SIZES: u64 = 4096;

/// What a token budget counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Counting {
    /// The sum of the lengths, for a model that takes packed input.
    Packed,
    /// The number of samples times the longest, for a model that takes padded input.
    Padded,
}

/// What decides the size of one shard's batch.
///
/// A size that follows a feature follows the first [pool](crate::SamplerBuilder::pool) unless [`Sizing::of_feature`]
/// names another. That pool has at most 4,096 entries.
#[derive(Debug, Clone)]
#[must_use]
pub struct Sizing {
    rule: Rule,
    feature: Option<usize>,
}

#[derive(Debug, Clone)]
enum Rule {
    Fixed(usize),
    Table(Vec<usize>),
    Map(BTreeMap<u64, usize>),
    Function(Function),
    Budget { lens: Arc<[u32]>, budget: usize, counting: Counting },
}

#[derive(Clone)]
struct Function(Arc<dyn Fn(u64) -> usize + Send + Sync>);

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}

/// A sizing that has been checked against the pools and the dataset.
#[derive(Debug)]
pub(crate) enum Sizes {
    Fixed(u64),
    ByFeature { feature: usize, rates: Arc<Rates> },
    Budget(Budget),
}

impl Sizing {
    /// The same size for every batch.
    pub fn fixed(size: usize) -> Sizing {
        Sizing { rule: Rule::Fixed(size), feature: None }
    }

    /// One size for each entry of the feature's pool, in order. With no pools, the entries are drawn uniformly.
    pub fn by_feature(sizes: impl IntoIterator<Item = usize>) -> Sizing {
        Sizing { rule: Rule::Table(Vec::from_iter(sizes)), feature: None }
    }

    /// A size for each of the feature's values. With no pools, the map's keys are drawn uniformly.
    pub fn by_feature_map(sizes: impl IntoIterator<Item = (u64, usize)>) -> Sizing {
        Sizing { rule: Rule::Map(BTreeMap::from_iter(sizes)), feature: None }
    }

    /// A size computed from the feature's value. It is called once for each value, when the sampler is built.
    pub fn by_feature_fn(size: impl Fn(u64) -> usize + Send + Sync + 'static) -> Sizing {
        Sizing { rule: Rule::Function(Function(Arc::new(size))), feature: None }
    }

    /// Makes the size follow the pool of this number.
    pub fn of_feature(self, feature: usize) -> Sizing {
        Sizing { feature: Some(feature), ..self }
    }

    /// As many samples of similar length as fit `budget` tokens, given each sample's length; an empty sample counts as
    /// one token. Which samples share a batch, and the order of the batches, change with each epoch. Unshuffled, the
    /// batches run from the shortest to the longest.
    pub fn token_budget(lens: impl Into<Arc<[u32]>>, budget: usize, counting: Counting) -> Sizing {
        Sizing { rule: Rule::Budget { lens: lens.into(), budget, counting }, feature: None }
    }

    /// The pool to use when none is given.
    pub(crate) fn implied_pool(&self) -> Option<Pool> {
        match &self.rule {
            Rule::Table(sizes) => Some(Pool::uniform(sizes.len() as u64)),
            Rule::Map(sizes) => Some(Pool::uniform(sizes.len() as u64).values(sizes.keys().copied())),
            _ => None,
        }
    }

    pub(crate) fn check(self, features: &[Feature], len: usize) -> Result<Sizes> {
        let feature = self.feature.unwrap_or(0);
        let by_feature = |size_of: &dyn Fn(u64, u64) -> Option<usize>| {
            ensure!(
                feature < features.len(),
                InvalidInput,
                "the size follows feature {feature}, but there are {} pools",
                features.len()
            );
            let pool = &features[feature].pool;
            ensure!(
                pool.len <= MAX_SIZES,
                TooLarge,
                "the size follows a pool of {} entries, over the limit of {MAX_SIZES}",
                pool.len
            );
            let size = |entry| {
                let value = pool.value(entry);
                let size = size_of(entry, value).ok_or_else(|| {
                    Error::new(ErrorKind::InvalidInput, format!("there is no batch size for the feature value {value}"))
                })?;
                check_size(size, format_args!(" for the feature value {value}"))
            };
            let sizes = (0..pool.len).map(size).collect::<Result<_>>()?;
            Ok(Sizes::ByFeature { feature, rates: Arc::new(Rates::new(sizes, pool.weights.as_deref())) })
        };
        match self.rule {
            Rule::Table(sizes) => {
                let entries = features.get(feature).map_or(u64::MAX, |feature| feature.pool.len);
                ensure!(
                    sizes.len() as u64 <= entries,
                    InvalidInput,
                    "there are {} batch sizes for a pool of {entries}",
                    sizes.len()
                );
                by_feature(&|entry, _| sizes.get(entry as usize).copied())
            }
            Rule::Map(sizes) => by_feature(&|_, value| sizes.get(&value).copied()),
            Rule::Function(size) => by_feature(&|_, value| Some(size.0(value))),
            _ if self.feature.is_some() => Err(Error::new(
                ErrorKind::InvalidInput,
                format!("a fixed size or a token budget cannot follow feature {feature}"),
            )),
            Rule::Fixed(size) => check_size(size, format_args!("")).map(Sizes::Fixed),
            Rule::Budget { lens, budget, counting } => {
                ensure!(lens.len() == len, InvalidInput, "there are {} lengths for {len} samples", lens.len());
                Budget::new(lens, budget as u64, counting).map(Sizes::Budget)
            }
        }
    }
}

fn check_size(size: usize, which: fmt::Arguments<'_>) -> Result<u64> {
    ensure!(size > 0, InvalidInput, "the batch size{which} is 0, but must be at least 1");
    ensure!(u32::try_from(size).is_ok(), TooLarge, "the batch size{which} is {size}, over the limit of {}", u32::MAX);
    Ok(size as u64)
}
