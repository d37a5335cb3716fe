//! What a run saves, and resumes from.

use det_rng::{Permutation, frame};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Result;
use crate::error::ensure;
use crate::position::Position;
use crate::saved::{Identity, SavedCursor};

/// What has been trained on. It is the same on every rank, takes about 55 bytes, and loads in every
/// later release.
///
/// Get one from [`Step::resume_at`](crate::Step::resume_at) after training on a step, so that steps
/// fetched ahead do not count. On the same shard count it resumes with the very same batches. On
/// another, the rest of the epoch is dealt again with nothing repeated and nothing lost. The
/// [tail](crate::Tail) may change too; nothing else may.
///
/// ```
/// use dyn_sampler::{Cursor, Key, Sampler, Sizing};
///
/// let builder = Sampler::builder(Key::new(42), 100, Sizing::fixed(5));
///
/// // Two shards train on three steps.
/// let sampler = builder.clone().shards(2).build()?;
/// let third_step = sampler.epoch(0).get(2).expect("there are ten steps");
/// let saved = third_step.resume_at().to_bytes();
///
/// // Seven shards finish the epoch.
/// let cursor = Cursor::from_bytes(&saved)?;
/// assert_eq!(cursor.samples_left(), 70);
/// assert_eq!(builder.shards(7).build()?.rest_of_epoch(&cursor)?.len(), 2);
/// # Ok::<(), dyn_sampler::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Cursor {
    pub(crate) identity: Identity,
    pub(crate) position: Position,
}

impl Cursor {
    /// Refuses counters at which no sampler could stand. Whether one sampler in particular could is
    /// checked when it resumes.
    fn checked(identity: Identity, position: Position) -> Result<Cursor> {
        // Each step takes at least one draw, and each draw at least one sample.
        let dataset_len = identity.dataset_len;
        let is_possible = position.step <= position.draws
            && position.draws <= position.seen
            && position.seen <= dataset_len
            && dataset_len <= Permutation::MAX_LEN;
        ensure!(
            is_possible,
            Damaged,
            "the saved cursor is damaged: {position:?} is impossible with {dataset_len} samples"
        );
        Ok(Cursor { identity, position })
    }

    /// The epoch of the next step.
    pub fn epoch(&self) -> u64 {
        self.position.epoch
    }

    /// The [index](crate::Step::index) of the next step in its epoch.
    pub fn step_index(&self) -> u64 {
        self.position.step
    }

    /// The samples of this epoch that have not been trained on.
    pub fn samples_left(&self) -> u64 {
        // No sampler makes a cursor that has seen more than its dataset, and `checked` loads none.
        self.identity.dataset_len - self.position.seen
    }

    /// The cursor in the [saved-state frame](det_rng::frame).
    pub fn to_bytes(&self) -> Vec<u8> {
        SavedCursor::new(self.identity, self.position).to_bytes()
    }

    /// Loads what [`Cursor::to_bytes`] saved.
    ///
    /// # Errors
    /// If the bytes are not a whole saved cursor.
    pub fn from_bytes(bytes: &[u8]) -> Result<Cursor> {
        let saved = SavedCursor::from_bytes(bytes)?;
        Cursor::checked(saved.identity(), saved.position())
    }
}

impl Serialize for Cursor {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        frame::serialize(&self.to_bytes(), serializer)
    }
}

impl<'de> Deserialize<'de> for Cursor {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Cursor, D::Error> {
        let bytes = frame::deserialize(deserializer)?;
        Cursor::from_bytes(&bytes).map_err(serde::de::Error::custom)
    }
}
