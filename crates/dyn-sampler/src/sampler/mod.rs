//! The entry point.

mod adopt;
mod builder;

use std::sync::Arc;

use det_rng::Key;

pub use builder::SamplerBuilder;

use crate::Result;
use crate::cursor::Cursor;
use crate::epoch::{BoundedSteps, Epoch, Plan, Steps};
use crate::error::ensure;
use crate::order::{Described, Files, Mixture, Stored};
use crate::position::Position;
use crate::settings::Settings;
use crate::sizes::Sizing;
use crate::source::Source;

/// Free: the most epochs that [`Sampler::steps_until`] counts through.
const MAX_COUNTED_EPOCHS: u64 = 1 << 20;

/// Says which samples each logical shard gets at each step of each epoch. That is a pure function
/// of the key and the settings: the same on every rank and platform, and in every later release. It
/// is cheap to clone and to share.
///
/// ```
/// use dyn_sampler::{Key, Sampler, Sizing};
///
/// let sizing = Sizing::by_feature([24, 16, 12]);
/// let sampler = Sampler::builder(Key::new(42), 1_000_000_000_000, sizing).shards(64).build()?;
///
/// let step = sampler.epoch(7).get(500_000_000).expect("the epoch is longer than that");
/// let batch = step.batch(63)?;
/// assert_eq!(batch.len(), [24, 16, 12][batch.features()[0]]);
/// # Ok::<(), dyn_sampler::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct Sampler(Arc<Settings>);

impl Sampler {
    /// Starts a sampler over the samples `0..len`: one shard, shuffled, with the tail kept.
    pub fn builder(key: Key, len: usize, sizing: Sizing) -> SamplerBuilder {
        SamplerBuilder::new(key, Described::Dataset(Stored::Whole(len)), sizing)
    }

    /// Starts a sampler over a dataset in [`Files`], of which it keeps few open.
    pub fn over_files(key: Key, files: Files, sizing: Sizing) -> SamplerBuilder {
        SamplerBuilder::new(key, Described::Dataset(Stored::Files(files)), sizing)
    }

    /// Starts a sampler over a [`Mixture`] of datasets.
    pub fn over_mixture(key: Key, mixture: Mixture, sizing: Sizing) -> SamplerBuilder {
        SamplerBuilder::new(key, Described::Mixture(mixture), sizing)
    }

    fn settings(&self) -> &Arc<Settings> {
        let Sampler(settings) = self;
        settings
    }

    /// The number of samples, in all the sources of a mixture.
    pub fn dataset_len(&self) -> usize {
        // The builder checked that this fits.
        self.settings().corpus.samples() as usize
    }

    /// A mixture's sources, as they were added, or else the one dataset.
    pub fn sources(&self) -> impl ExactSizeIterator<Item = Source> {
        let settings = self.settings();
        (0..settings.corpus.source_count()).map(|number| Source::new(settings, number))
    }

    /// The source with this name.
    ///
    /// # Errors
    /// If there is none.
    pub fn source(&self, name: &str) -> Result<Source> {
        let settings = self.settings();
        Ok(Source::new(settings, settings.corpus.find(name)?))
    }

    /// The number of logical shards.
    pub fn shards(&self) -> usize {
        self.settings().shards as usize
    }

    /// The cursor of a run that has not begun.
    pub fn start(&self) -> Cursor {
        self.start_of(0)
    }

    /// The cursor at the start of an epoch.
    pub fn start_of(&self, epoch: u64) -> Cursor {
        self.settings().cursor(Position::start_of(epoch), None)
    }

    /// Takes over a cursor that was saved under another [`Sizing`], other pools, or another length
    /// of a mixture's epochs. The cursor that it gives goes on with just the samples that were
    /// left.
    ///
    /// ```
    /// use dyn_sampler::{Key, Sampler, Sizing};
    ///
    /// let before = Sampler::builder(Key::new(42), 96, Sizing::fixed(6)).shards(4).build()?;
    /// let saved = before.epoch(0).get(0).expect("there are four steps").resume_at();
    ///
    /// let after = Sampler::builder(Key::new(42), 96, Sizing::fixed(4)).shards(6).build()?;
    /// assert!(after.rest_of_epoch(&saved).is_err());
    /// assert_eq!(after.rest_of_epoch(&after.adopt(&saved)?)?.len(), 3);
    /// # Ok::<(), dyn_sampler::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the cursor comes from another key or order. Within an epoch, also if either sizing is
    /// [`Sizing::packed_budget`] or [`Sizing::padded_budget`], or if a token budget's chunk has
    /// been begun and this is not a token budget on the same lengths, or is the fourth change
    /// within that chunk. Under a token budget, [`Files`] have the order of half their limit.
    pub fn adopt(&self, cursor: &Cursor) -> Result<Cursor> {
        adopt::adopt(self.settings(), cursor)
    }

    /// A whole epoch. The time that this takes does not grow with the samples, except under a
    /// budget that [sorts them all](Sizing::packed_budget).
    pub fn epoch(&self, epoch: u64) -> Epoch {
        Epoch::new(Plan::whole(self.settings(), epoch))
    }

    /// What is left of the cursor's epoch.
    ///
    /// # Errors
    /// If the cursor comes from another key, dataset length, sizing, pools or order, or from a
    /// mixture with another past. The message says which. [`Sampler::adopt`] changes the sizing.
    pub fn rest_of_epoch(&self, cursor: &Cursor) -> Result<Epoch> {
        Ok(Epoch::new(self.plan_from(cursor)?))
    }

    /// The steps from the cursor on, through one epoch after another.
    ///
    /// ```
    /// use dyn_sampler::{Key, Sampler, Sizing};
    ///
    /// let sampler = Sampler::builder(Key::new(42), 20, Sizing::fixed(10)).build()?;
    /// let steps = sampler.steps(&sampler.start())?;
    ///
    /// let epochs: Vec<u64> = steps.take(5).map(|step| step.epoch()).collect();
    /// assert_eq!(epochs, [0, 0, 1, 1, 2]);
    /// # Ok::<(), dyn_sampler::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`Sampler::rest_of_epoch`].
    pub fn steps(&self, cursor: &Cursor) -> Result<Steps> {
        Ok(Steps::new(Arc::new(self.plan_from(cursor)?)))
    }

    /// The steps from the cursor up to the start of epoch `end`, with their exact number, as a
    /// learning-rate schedule needs. Each epoch is planned once more to count it.
    ///
    /// ```
    /// use dyn_sampler::{Key, Sampler, Sizing};
    ///
    /// let sampler = Sampler::builder(Key::new(42), 1000, Sizing::fixed(8)).shards(4).build()?;
    /// let three_epochs = sampler.steps_until(&sampler.start(), 3)?;
    /// assert_eq!(three_epochs.len(), 3 * 32);
    /// # Ok::<(), dyn_sampler::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`Sampler::rest_of_epoch`], or for over 2^20 epochs or 2^64 steps.
    pub fn steps_until(&self, cursor: &Cursor, end: u64) -> Result<BoundedSteps> {
        let first = self.plan_from(cursor)?;
        // An `end` at or before the cursor's epoch is no error. It gives no steps.
        let epochs = end.saturating_sub(cursor.epoch());
        ensure!(
            epochs <= MAX_COUNTED_EPOCHS,
            TooLarge,
            "{epochs} epochs are too many to count; the limit is {MAX_COUNTED_EPOCHS}"
        );

        // Up to 2^20 epochs of up to 2^63 steps each can overflow a `u64`, but not this.
        let mut count: u128 = 0;
        for epoch in cursor.epoch()..end {
            let steps = if epoch == cursor.epoch() {
                first.steps()
            } else {
                Plan::whole(self.settings(), epoch).steps()
            };
            count += u128::from(steps);
        }
        ensure!(
            count <= u128::from(u64::MAX),
            TooLarge,
            "{count} steps are over the limit of 2^64"
        );
        Ok(BoundedSteps::new(Arc::new(first), count as u64))
    }

    /// A key for augmenting one sample in one epoch. No count of shards, ranks or workers changes
    /// it. In a mixture, give the sample's [pass](crate::Sample::pass) as the epoch.
    pub fn sample_key(&self, epoch: u64, sample: usize) -> Key {
        self.settings().corpus.sample_key(epoch, sample)
    }

    /// The plan of the rest of the cursor's epoch, if the cursor is this sampler's.
    fn plan_from(&self, cursor: &Cursor) -> Result<Plan> {
        let settings = self.settings();
        let settled = cursor.settled();
        let identity = settings.identity_at(settled);
        identity.check_matches(&cursor.identity, settled)?;
        // Only now do the counters mean something, so a cursor from other settings is reported as
        // that, and not as damaged.
        Plan::resumed(settings, cursor.position, cursor.chunk.as_ref())
    }
}
