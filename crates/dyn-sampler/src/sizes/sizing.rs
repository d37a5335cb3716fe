//! What decides a batch's size: as the caller gives it, and once it has been checked.

use std::borrow::Borrow;
use std::fmt;
use std::sync::Arc;

use det_rng::Integer;

use super::lens::{Counting, copy_lens};
use super::lookup::Lookup;
use super::ramp::{MAX_SIZES, Ramp};
use super::schedule::{MAX_ENTRIES, Rates};
use super::sorted::Budget;
use super::tokens::Tokens;
use crate::error::ensure;
use crate::order::Corpus;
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
    /// What [`Sizing::max_samples`] gave, if it was called.
    max_samples: Option<usize>,
}

/// What the caller asked for, which nothing has checked yet.
#[derive(Debug, Clone)]
enum SizingKind {
    Fixed(usize),
    Ramp(Vec<(u64, usize)>),
    ByFeature(Lookup),
    Sorted(GivenBudget),
    Chunked(GivenBudget),
}

/// A token budget as the caller gave it.
#[derive(Debug, Clone)]
struct GivenBudget {
    /// A bad length waits here, so that the builder reports it like any other mistake.
    lens: Result<Arc<Vec<u32>>>,
    tokens: u64,
    counting: Counting,
}

impl GivenBudget {
    fn new(lens: &[impl Integer], tokens: usize, counting: Counting) -> GivenBudget {
        GivenBudget {
            lens: copy_lens(lens),
            tokens: tokens as u64,
            counting,
        }
    }

    /// The lengths, if they are good and there is one for each sample.
    fn lens_for(&self, corpus: &Corpus) -> Result<Arc<Vec<u32>>> {
        let lens = self.lens.clone()?;
        let samples = corpus.samples();
        ensure!(
            lens.len() as u64 == samples,
            InvalidInput,
            "there are {} lengths for {samples} samples",
            lens.len()
        );
        Ok(lens)
    }
}

/// A sizing that has been checked against the pools and the samples.
#[derive(Debug)]
pub(crate) enum Sizes {
    Fixed(u64),
    Ramp(Ramp),
    /// Each size is drawn, together with the entry of the pool of `feature` that it goes with.
    Drawn {
        feature: usize,
        rates: Arc<Rates>,
    },
    /// A token budget that sorts whole epochs.
    Sorted(Budget),
    /// A token budget that keeps the order.
    Chunked(Arc<Tokens>),
}

impl Sizing {
    fn new(kind: SizingKind) -> Sizing {
        Sizing {
            kind,
            feature: None,
            max_samples: None,
        }
    }

    /// The same size for every batch.
    pub fn fixed(size: usize) -> Sizing {
        Sizing::new(SizingKind::Fixed(size))
    }

    /// A size that changes with the samples seen. Each pair is a
    /// [position](crate::Cursor::position) in the run, and the size of the steps that begin there
    /// or later. One of them starts at 0, and there are at most 4,096.
    ///
    /// ```
    /// use dyn_sampler::{Key, Sampler, Sizing};
    ///
    /// let sizing = Sizing::ramp([(0, 4), (100, 8)]);
    /// let epoch = Sampler::builder(Key::new(42), 1000, sizing).shards(5).build()?.epoch(0);
    /// let size_at = |step| epoch.get(step).expect("there are 28").batch(0).map(|it| it.len());
    /// assert_eq!([size_at(4)?, size_at(5)?], [4, 8]);
    /// # Ok::<(), dyn_sampler::Error>(())
    /// ```
    pub fn ramp(sizes: impl IntoIterator<Item = (u64, usize)>) -> Sizing {
        // One over the limit is enough to refuse, even from an iterator that never ends.
        let sizes = sizes.into_iter().take(MAX_SIZES + 1).collect();
        Sizing::new(SizingKind::Ramp(sizes))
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

    /// Batches whose lengths sum to at most `budget` tokens, for a model that takes packed input.
    /// `lens` has each sample's length by its index, in any integer type; an empty sample counts as
    /// one token.
    ///
    /// A batch takes the samples in order, and is then topped up from the next 1,024. So it is
    /// nearly full, a fair draw, and another in each epoch.
    ///
    /// Batches are cut from chunks of up to 65,536 positions, and each chunk's last may be short.
    /// Resuming cuts one chunk. The number of an epoch's steps, or a step far into it, takes
    /// cutting all the chunks up to there.
    ///
    /// ```
    /// use dyn_sampler::{Key, Sampler, Sizing};
    ///
    /// let lens = [700, 120, 90, 650, 100];
    /// let sizing = Sizing::packed_tokens(&lens, 800).max_samples(64);
    /// let sampler = Sampler::builder(Key::new(42), lens.len(), sizing).build()?;
    ///
    /// for step in sampler.epoch(0) {
    ///     let batch = step.batch(0)?;
    ///     let tokens: u32 = batch.indices().iter().map(|&sample| lens[sample]).sum();
    ///     assert!(tokens <= 800);
    /// }
    /// # Ok::<(), dyn_sampler::Error>(())
    /// ```
    pub fn packed_tokens(lens: &[impl Integer], budget: usize) -> Sizing {
        let budget = GivenBudget::new(lens, budget, Counting::Packed);
        Sizing::new(SizingKind::Chunked(budget))
    }

    /// As [`Sizing::packed_tokens`], for padded input: the number of samples times the longest is
    /// at most `budget`. Each chunk is sorted by length, cut, and its batches are shuffled.
    pub fn padded_tokens(lens: &[impl Integer], budget: usize) -> Sizing {
        let budget = GivenBudget::new(lens, budget, Counting::Padded);
        Sizing::new(SizingKind::Chunked(budget))
    }

    /// The most samples in a batch of [`Sizing::packed_tokens`] or [`Sizing::padded_tokens`].
    pub fn max_samples(self, max_samples: usize) -> Sizing {
        Sizing {
            max_samples: Some(max_samples),
            ..self
        }
    }

    /// Prefer [`Sizing::packed_tokens`]. This one sorts the whole epoch by length, cuts it into
    /// batches of at most `budget` tokens, and shuffles those. Unshuffled, they run from the
    /// shortest to the longest.
    ///
    /// So a batch holds one kind of sample, and is less full. Ties go by index, so among millions
    /// of equal lengths it holds stored neighbours. It takes neither files nor a mixture.
    pub fn packed_budget(lens: &[impl Integer], budget: usize) -> Sizing {
        let budget = GivenBudget::new(lens, budget, Counting::Packed);
        Sizing::new(SizingKind::Sorted(budget))
    }

    /// Prefer [`Sizing::padded_tokens`]. This one is [`Sizing::packed_budget`] for padded input,
    /// with the same ties and limits.
    pub fn padded_budget(lens: &[impl Integer], budget: usize) -> Sizing {
        let budget = GivenBudget::new(lens, budget, Counting::Padded);
        Sizing::new(SizingKind::Sorted(budget))
    }

    /// Whether it rearranges chunks of the order.
    pub(crate) fn is_chunked(&self) -> bool {
        matches!(self.kind, SizingKind::Chunked(_))
    }

    /// The pool to use when the caller gives none.
    pub(crate) fn implied_pool(&self) -> Option<Pool> {
        match &self.kind {
            SizingKind::ByFeature(lookup) => lookup.implied_pool(),
            _ => None,
        }
    }

    /// Checks this sizing against the sampler's features and its samples.
    pub(crate) fn check(self, features: &[Feature], corpus: &Corpus) -> Result<Sizes> {
        if let Some(feature) = self.feature {
            ensure!(
                matches!(self.kind, SizingKind::ByFeature(_)),
                InvalidInput,
                "a fixed size, a ramp or a token budget cannot follow feature {feature}"
            );
        }
        if let Some(max_samples) = self.max_samples {
            ensure!(
                self.is_chunked(),
                InvalidInput,
                "only `packed_tokens` and `padded_tokens` take a cap of {max_samples} samples"
            );
        }

        match self.kind {
            SizingKind::Fixed(size) => Ok(Sizes::Fixed(check_size(size, "the batch size")?)),
            SizingKind::Ramp(sizes) => Ok(Sizes::Ramp(Ramp::new(sizes)?)),
            SizingKind::ByFeature(lookup) => {
                drawn_sizes(&lookup, features, self.feature.unwrap_or(0))
            }
            SizingKind::Sorted(given) => {
                ensure!(
                    corpus.is_whole(),
                    InvalidInput,
                    "`{0}_budget` sorts the whole epoch, which would undo a mixture or a limit on \
                     open files; use `{0}_tokens`",
                    given.counting
                );
                let budget = Budget::new(given.lens_for(corpus)?, given.tokens, given.counting)?;
                Ok(Sizes::Sorted(budget))
            }
            SizingKind::Chunked(given) => {
                let lens = given.lens_for(corpus)?;
                let tokens = Tokens::new(lens, given.tokens, given.counting, self.max_samples)?;
                Ok(Sizes::Chunked(Arc::new(tokens)))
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
pub(super) fn check_size(size: usize, name: impl fmt::Display) -> Result<u64> {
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
