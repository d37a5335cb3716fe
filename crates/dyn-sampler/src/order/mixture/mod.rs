//! Mixtures: the public description, and its checks.
//!
//! [`weights`] turns the caller's numbers into integers. A [`tree`] shares positions among the
//! [`sources`] by one set of those, with many of one weight as [`teams`], and [`phases`] goes from
//! one tree to the next. [`mix`] puts them together to list samples.

mod mix;
mod phases;
mod read_ahead;
mod sources;
mod teams;
mod tree;
mod weights;

use det_rng::Key;

pub(crate) use mix::Mix;

use self::phases::Phases;
use self::sources::Sources;
use super::corpus::MAX_POSITIONS;
use super::dataset::Stored;
use super::files::Files;
use crate::error::ensure;
use crate::memory::check_room;
use crate::{Error, Result};

/// Free: the most sources, times the number of sets of weights. Each set has a tree of its own.
const MAX_WEIGHTS: u64 = 1 << 22;

/// Free: about the memory that each of those takes while the mixture is built.
const BYTES_PER_WEIGHT: usize = 64;

/// Frozen: the positions in an epoch of an endless mixture under a token budget. Steps there are
/// counted by cutting their batches, so an epoch has to end.
const ENDLESS_BUDGET_EPOCH_LEN: u64 = 1 << 24;

/// Free: the longest epoch under a token budget, for the same reason.
const MAX_BUDGET_EPOCH_LEN: u64 = u32::MAX as u64;

/// Several named datasets, drawn in exact shares. Give it to
/// [`Sampler::over_mixture`](crate::Sampler::over_mixture), which checks it.
///
/// The mixture is one endless order, and a *position* counts samples along it from the start of
/// the run. Under fixed weights, every prefix is within 2 samples of each source's share. A source
/// gives all its samples before it repeats one, and each such *pass* has a new order and new keys.
/// A [token budget](crate::Sizing::packed_tokens) moves samples within chunks of this order.
///
/// Exact shares leave little to chance. The key shuffles each source's samples, and the turns of
/// eight or more sources of one weight. Other sources take turns in a regular pattern.
///
/// A batch's indices number the sources end to end, as they were added. Nothing else depends on
/// that order: a source is known by its name.
///
/// ```
/// use dyn_sampler::{Key, Mixture, Sampler, Sizing};
///
/// let mixture = Mixture::by_weights()
///     .source("web", 1_000_000, 7.0)
///     .source("code", 50_000, 3.0)
///     .then_at(500_000, [("web", 1.0), ("code", 1.0)]);
/// let sampler = Sampler::over_mixture(Key::new(42), mixture, Sizing::fixed(10)).build()?;
///
/// let step = sampler.epoch(0).get(0).expect("the mixture is endless");
/// let batch = step.batch(0)?;
/// assert_eq!(batch.sources().filter(|&source| source == 1).count(), 3);
/// assert_eq!(sampler.source("code")?.count_before(600_000), 150_000 + 50_000);
/// # Ok::<(), dyn_sampler::Error>(())
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Mixture {
    measure: Measure,
    parts: Vec<Part>,
    changes: Vec<Change>,
    epoch_len: EpochLen,
}

/// What the number given with each source means.
#[derive(Debug, Clone, Copy)]
enum Measure {
    Weights,
    Repeats,
}

/// A source as the caller gave it.
#[derive(Debug, Clone)]
struct Part {
    name: String,
    stored: Stored,
    /// Its weight or its repeats.
    amount: f64,
}

/// The weights from some position on.
#[derive(Debug, Clone)]
struct Change {
    position: u64,
    weights: Vec<(String, f64)>,
}

#[derive(Debug, Clone, Copy)]
enum EpochLen {
    Endless,
    Set(u64),
    /// All the sources' repeats.
    Repeats,
}

impl Mixture {
    fn new(measure: Measure, epoch_len: EpochLen) -> Mixture {
        Mixture {
            measure,
            parts: Vec::new(),
            changes: Vec::new(),
            epoch_len,
        }
    }

    /// A mixture whose sources share the samples in proportion to their weights, which may have any
    /// scale. It is [endless](Mixture::endless) unless it is given a length.
    pub fn by_weights() -> Mixture {
        Mixture::new(Measure::Weights, EpochLen::Endless)
    }

    /// A mixture in which an epoch takes each source some number of times. That many samples are
    /// rounded to the nearest whole number, and to at least 1 if there are any.
    ///
    /// ```
    /// use dyn_sampler::{Key, Mixture, Sampler, Sizing};
    ///
    /// let mixture = Mixture::by_repeats().source("a", 10, 2.5).source("b", 8, 0.5);
    /// let sampler = Sampler::over_mixture(Key::new(42), mixture, Sizing::fixed(1)).build()?;
    /// assert_eq!(sampler.epoch(0).len(), 25 + 4); // the next epoch has the other half of "b"
    /// # Ok::<(), dyn_sampler::Error>(())
    /// ```
    pub fn by_repeats() -> Mixture {
        Mixture::new(Measure::Repeats, EpochLen::Repeats)
    }

    /// Adds a source of `len` samples. `amount` is its weight, or its repeats. Give 0 for a source
    /// that only [comes in later](Mixture::then_at).
    pub fn source(self, name: impl Into<String>, len: usize, amount: f64) -> Mixture {
        self.with_part(name.into(), Stored::Whole(len), amount)
    }

    /// Adds a source that is stored in files, with its own limit on how many are open.
    pub fn source_in_files(self, name: impl Into<String>, files: Files, amount: f64) -> Mixture {
        self.with_part(name.into(), Stored::Files(files), amount)
    }

    fn with_part(mut self, name: String, stored: Stored, amount: f64) -> Mixture {
        self.parts.push(Part {
            name,
            stored,
            amount,
        });
        self
    }

    /// Changes to these weights from `position` on. They are weights in a mixture by repeats too,
    /// and a source that is left out gets none. Give the changes in order; of two at one position,
    /// the later holds.
    ///
    /// A change never alters an earlier position. So a run may resume with more changes, and more
    /// sources, from its cursor's [`settled`](crate::Cursor::settled) position on. Keep them in the
    /// mixture for every later resume, with the very same numbers, since they are then the past.
    ///
    /// ```
    /// use dyn_sampler::{Key, Mixture, Sampler, Sizing};
    ///
    /// let key = Key::new(42);
    /// let build = |mixture| Sampler::over_mixture(key, mixture, Sizing::fixed(8)).build();
    /// let before = Mixture::by_weights().source("web", 1000, 1.0);
    /// let step = build(before.clone())?.epoch(0).get(9).expect("the mixture is endless");
    /// let cursor = step.resume_at();
    ///
    /// let after = before.source("maths", 200, 0.0);
    /// let weights = [("web", 3.0), ("maths", 1.0)];
    /// assert!(build(after.clone().then_at(cursor.settled(), weights))?.steps(&cursor).is_ok());
    /// assert!(build(after.then_at(79, weights))?.steps(&cursor).is_err()); // that is the past
    /// # Ok::<(), dyn_sampler::Error>(())
    /// ```
    pub fn then_at(
        mut self,
        position: u64,
        weights: impl IntoIterator<Item = (impl Into<String>, f64)>,
    ) -> Mixture {
        let mut named = Vec::new();
        for (name, weight) in weights {
            named.push((name.into(), weight));
        }
        self.changes.push(Change {
            position,
            weights: named,
        });
        self
    }

    /// Ends an epoch after every `len` samples. Each goes on where the last one stopped, so a
    /// source's passes and the changes of weights run on through the epochs.
    ///
    /// [`Tail::Drop`](crate::Tail::Drop) skips an epoch's last positions, which may be the turns of
    /// the same rare sources every time. An endless mixture has full steps and loses nothing.
    pub fn epoch_len(self, len: u64) -> Mixture {
        Mixture {
            epoch_len: EpochLen::Set(len),
            ..self
        }
    }

    /// Makes epoch 0 go on for 2^63 samples, so that there is never a tail.
    ///
    /// A token budget can count its steps only by cutting them. Under one, an endless mixture has
    /// epochs of 2^24 samples, each with a [tail](crate::Tail).
    /// [`Sampler::steps`](crate::Sampler::steps) goes through them without counting ahead.
    pub fn endless(self) -> Mixture {
        Mixture {
            epoch_len: EpochLen::Endless,
            ..self
        }
    }

    /// Checks everything, and builds the trees.
    pub(super) fn check(self, key: Key, shuffle: bool, in_chunks: bool) -> Result<Mix> {
        self.check_size()?;
        // The sources take the parts, so the numbers are copied out first.
        let amounts: Vec<f64> = self.parts.iter().map(|part| part.amount).collect();
        let sources = Sources::new(self.parts, key, shuffle, in_chunks)?;

        let first_weights = match self.measure {
            Measure::Weights => weights::of_shares(&sources, &amounts)?,
            Measure::Repeats => weights::of_repeats(&sources, &amounts)?,
        };
        let epoch_len = match self.epoch_len {
            EpochLen::Endless if in_chunks => ENDLESS_BUDGET_EPOCH_LEN,
            EpochLen::Endless => MAX_POSITIONS,
            EpochLen::Set(len) => len,
            // By repeats, a weight is a count of samples, until the phases reduce it.
            EpochLen::Repeats => first_weights.iter().sum(),
        };
        check_epoch_len(epoch_len, in_chunks)?;

        let mut phases = Phases::builder(&sources, first_weights);
        for change in &self.changes {
            let added = change_weights(change, &sources)
                .and_then(|weights| phases.change(change.position, weights));
            if let Err(error) = added {
                let message = format!("the change at position {}: {error}", change.position);
                return Err(Error::new(error.kind(), message));
            }
        }
        let phases = phases.finish();
        Ok(Mix::new(sources, phases, epoch_len))
    }

    fn check_size(&self) -> Result<()> {
        let sources = self.parts.len() as u64;
        let sets = self.changes.len() as u64 + 1;
        ensure!(sources > 0, InvalidInput, "the mixture has no sources");
        ensure!(
            sources.saturating_mul(sets) <= MAX_WEIGHTS,
            TooLarge,
            "{sources} sources times {sets} sets of weights are over the limit of {MAX_WEIGHTS}"
        );
        check_room(sources * sets, BYTES_PER_WEIGHT)
    }
}

fn check_epoch_len(len: u64, in_chunks: bool) -> Result<()> {
    ensure!(
        len > 0,
        InvalidInput,
        "the mixture's epoch has 0 samples, but must have at least 1"
    );
    ensure!(
        len <= MAX_POSITIONS,
        TooLarge,
        "the mixture's epoch of {len} samples is over the limit of 2^63"
    );
    ensure!(
        !in_chunks || len <= MAX_BUDGET_EPOCH_LEN,
        TooLarge,
        "the mixture's epoch of {len} samples is over a token budget's limit of \
         {MAX_BUDGET_EPOCH_LEN}; make it shorter or endless, since the next epoch carries on"
    );
    Ok(())
}

/// Each source's weight after a change.
fn change_weights(change: &Change, sources: &Sources) -> Result<Vec<u64>> {
    let mut shares = vec![0.0; sources.count()];
    // A weight of 0 may be given too, so `shares` cannot tell which sources have been named.
    let mut is_named = vec![false; sources.count()];
    for (name, weight) in &change.weights {
        let source = sources.find(name)?;
        ensure!(
            !is_named[source],
            InvalidInput,
            "the source {name:?} has two weights"
        );
        is_named[source] = true;
        shares[source] = *weight;
    }
    weights::of_shares(sources, &shares)
}
