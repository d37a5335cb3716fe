//! What decides a batch's size.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use det_rng::Integer;

use crate::error::ensure;
use crate::memory::reserve;
use crate::pool::Feature;
use crate::sizes::budget::{Budget, Counting};
use crate::sizes::schedule::Rates;
use crate::{Error, ErrorKind, Pool, Result};

/// The most entries in the pool that sets the size. It keeps a sampler under a megabyte.
const MAX_SIZES: usize = 4096;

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
    Map(BTreeMap<usize, usize>),
    Function(Function),
    Budget {
        lens: Result<Arc<Vec<u32>>>,
        budget: usize,
        counting: Counting,
    },
}

#[derive(Clone)]
struct Function(Arc<dyn Fn(usize) -> usize + Send + Sync>);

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
        Sizing {
            rule: Rule::Fixed(size),
            feature: None,
        }
    }

    /// One size for each entry of the feature's pool, in order. With no pools, the entries are drawn uniformly.
    pub fn by_feature(sizes: impl IntoIterator<Item = impl Borrow<usize>>) -> Sizing {
        Sizing {
            rule: Rule::Table(sizes.into_iter().map(|size| *size.borrow()).collect()),
            feature: None,
        }
    }

    /// A size for each of the feature's values. With no pools, the map's keys are drawn uniformly.
    pub fn by_feature_map(sizes: impl IntoIterator<Item = (usize, usize)>) -> Sizing {
        Sizing {
            rule: Rule::Map(BTreeMap::from_iter(sizes)),
            feature: None,
        }
    }

    /// A size computed from the feature's value. It is called once for each value, when the sampler is built.
    pub fn by_feature_fn(size: impl Fn(usize) -> usize + Send + Sync + 'static) -> Sizing {
        Sizing {
            rule: Rule::Function(Function(Arc::new(size))),
            feature: None,
        }
    }

    /// Makes the size follow the pool of this number.
    pub fn of_feature(self, feature: usize) -> Sizing {
        Sizing {
            feature: Some(feature),
            ..self
        }
    }

    /// As many samples of similar length as sum to at most `budget` tokens, for a model that takes packed input. `lens`
    /// has each sample's length, in any integer type; an empty sample counts as one token.
    ///
    /// Which samples share a batch, and the order of the batches, change with each epoch. Unshuffled, the batches run
    /// from the shortest to the longest.
    pub fn packed_budget(lens: &[impl Integer], budget: usize) -> Sizing {
        Sizing {
            rule: Rule::Budget {
                lens: narrow(lens),
                budget,
                counting: Counting::Packed,
            },
            feature: None,
        }
    }

    /// As [`Sizing::packed_budget`], for padded input: the number of samples times the longest is at most `budget`.
    pub fn padded_budget(lens: &[impl Integer], budget: usize) -> Sizing {
        Sizing {
            rule: Rule::Budget {
                lens: narrow(lens),
                budget,
                counting: Counting::Padded,
            },
            feature: None,
        }
    }

    /// The pool to use when none is given.
    pub(crate) fn implied_pool(&self) -> Option<Pool> {
        match &self.rule {
            Rule::Table(sizes) => Some(Pool::uniform(sizes.len())),
            Rule::Map(sizes) => Some(Pool::uniform(sizes.len()).values(sizes.keys().copied())),
            _ => None,
        }
    }

    pub(crate) fn check(self, features: &[Feature], len: usize) -> Result<Sizes> {
        let feature = self.feature.unwrap_or(0);
        let by_feature = |size_of: &dyn Fn(usize, usize) -> Option<usize>| {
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
                    Error::new(
                        ErrorKind::InvalidInput,
                        format!("there is no batch size for the feature value {value}"),
                    )
                })?;
                check_size(size, format_args!(" for the feature value {value}"))
            };
            let sizes = (0..pool.len).map(size).collect::<Result<_>>()?;
            Ok(Sizes::ByFeature {
                feature,
                rates: Arc::new(Rates::new(sizes, pool.weights.as_deref())),
            })
        };
        match self.rule {
            Rule::Table(sizes) => {
                let entries = features
                    .get(feature)
                    .map_or(usize::MAX, |feature| feature.pool.len);
                ensure!(
                    sizes.len() <= entries,
                    InvalidInput,
                    "there are {} batch sizes for a pool of {entries}",
                    sizes.len()
                );
                by_feature(&|entry, _| sizes.get(entry).copied())
            }
            Rule::Map(sizes) => by_feature(&|_, value| sizes.get(&value).copied()),
            Rule::Function(size) => by_feature(&|_, value| Some(size.0(value))),
            _ if self.feature.is_some() => Err(Error::new(
                ErrorKind::InvalidInput,
                format!("a fixed size or a token budget cannot follow feature {feature}"),
            )),
            Rule::Fixed(size) => check_size(size, format_args!("")).map(Sizes::Fixed),
            Rule::Budget {
                lens,
                budget,
                counting,
            } => {
                let lens = lens?;
                ensure!(
                    lens.len() == len,
                    InvalidInput,
                    "there are {} lengths for {len} samples",
                    lens.len()
                );
                Budget::new(lens, budget as u64, counting).map(Sizes::Budget)
            }
        }
    }
}

fn narrow(lens: &[impl Integer]) -> Result<Arc<Vec<u32>>> {
    let mut narrowed = reserve(lens.len() as u64)?;
    for (sample, &len) in lens.iter().enumerate() {
        let message = || {
            format!(
                "sample {sample} has the length {len:?}, which is not from 0 to {}",
                u32::MAX
            )
        };
        narrowed.push(
            len.try_into()
                .map_err(|_| Error::new(ErrorKind::InvalidInput, message()))?,
        );
    }
    Ok(Arc::new(narrowed))
}

fn check_size(size: usize, which: fmt::Arguments<'_>) -> Result<u64> {
    ensure!(
        size > 0,
        InvalidInput,
        "the batch size{which} is 0, but must be at least 1"
    );
    ensure!(
        u32::try_from(size).is_ok(),
        TooLarge,
        "the batch size{which} is {size}, over the limit of {}",
        u32::MAX
    );
    Ok(size as u64)
}
