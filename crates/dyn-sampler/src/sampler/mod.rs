//! The entry point.

pub(crate) mod builder;

use std::sync::Arc;

use det_rng::Key;

use crate::cursor::Position;
use crate::error::ensure;
use crate::pool::Feature;
use crate::saved::identity::Identity;
use crate::sizes::sizing::Sizes;
use crate::{BoundedSteps, Cursor, Epoch, Result, Steps, Tail};

/// The most epochs that [`Sampler::steps_until`] counts through.
const MAX_COUNTED_EPOCHS: u64 = 1 << 20;

/// Says which samples each logical shard gets at each step of each epoch. That is a pure function of the key and the
/// settings: the same on every rank and platform, and in every later release. It is cheap to clone and to share.
///
/// ```
/// use dyn_sampler::{Key, Sampler, Sizing};
///
/// let sampler = Sampler::builder(Key::new(42), 1_000_000_000_000, Sizing::by_feature([24, 16, 12])).shards(64).build()?;
/// let step = sampler.epoch(7).get(500_000_000).expect("the epoch is longer than that");
/// let batch = step.batch(63)?;
/// assert_eq!(batch.len(), [24, 16, 12][batch.features()[0]]);
/// # Ok::<(), dyn_sampler::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct Sampler(pub(crate) Arc<Settings>);

#[derive(Debug)]
pub(crate) struct Settings {
    pub(crate) key: Key,
    pub(crate) identity: Identity,
    pub(crate) sizes: Sizes,
    pub(crate) features: Vec<Feature>,
    pub(crate) shards: u64,
    pub(crate) tail: Tail,
}

impl Sampler {
    /// The number of samples.
    pub fn dataset_len(&self) -> usize {
        self.0.identity.len as usize
    }

    /// The number of logical shards.
    pub fn shards(&self) -> usize {
        self.0.shards as usize
    }

    /// The cursor of a run that has not begun.
    pub fn start(&self) -> Cursor {
        self.start_of(0)
    }

    /// The cursor at the start of an epoch.
    pub fn start_of(&self, epoch: u64) -> Cursor {
        Cursor {
            identity: self.0.identity,
            position: Position::start_of(epoch),
        }
    }

    /// A whole epoch. Under a token budget this sorts the lengths; otherwise it takes constant time.
    pub fn epoch(&self, epoch: u64) -> Epoch {
        Epoch::new(self, Position::start_of(epoch))
    }

    /// What is left of the cursor's epoch.
    ///
    /// # Errors
    /// If the cursor comes from another key, dataset length, sizing, pools or order. The message says which.
    pub fn rest_of_epoch(&self, cursor: &Cursor) -> Result<Epoch> {
        self.0.identity.accept(&cursor.identity)?;
        Epoch::resumed(self, cursor.position)
    }

    /// The steps from the cursor on, through one epoch after another.
    ///
    /// # Errors
    /// As [`Sampler::rest_of_epoch`].
    pub fn steps(&self, cursor: &Cursor) -> Result<Steps> {
        Ok(Steps::new(self.rest_of_epoch(cursor)?))
    }

    /// The steps from the cursor up to the start of epoch `end`, with their exact number, as a learning-rate schedule
    /// needs. Each epoch is planned once more to count it.
    ///
    /// # Errors
    /// As [`Sampler::rest_of_epoch`], or for over 2^20 epochs or 2^64 steps.
    pub fn steps_until(&self, cursor: &Cursor, end: u64) -> Result<BoundedSteps> {
        let (first, epochs) = (
            self.rest_of_epoch(cursor)?,
            end.saturating_sub(cursor.epoch()),
        );
        ensure!(
            epochs <= MAX_COUNTED_EPOCHS,
            TooLarge,
            "{epochs} epochs are too many to count; the limit is {MAX_COUNTED_EPOCHS}"
        );
        let len = |later| {
            if later == 0 {
                first.len()
            } else {
                self.epoch(cursor.epoch() + later).len()
            }
        };
        let count: u128 = (0..epochs).map(|later| u128::from(len(later))).sum();
        ensure!(
            count <= u64::MAX.into(),
            TooLarge,
            "{count} steps are over the limit of 2^64"
        );
        Ok(BoundedSteps::new(first, count as u64))
    }

    /// A key for augmenting one sample in one epoch. No count of shards, ranks or workers changes it.
    pub fn sample_key(&self, epoch: u64, sample: usize) -> Key {
        self.epoch_key(epoch).child("sample").child(sample)
    }

    pub(crate) fn epoch_key(&self, epoch: u64) -> Key {
        self.0.key.child("epoch").child(epoch)
    }
}
