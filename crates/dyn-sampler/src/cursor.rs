//! What a run saves, and resumes from.

use det_rng::{Permutation, frame};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Result;
use crate::error::ensure;
use crate::position::{MAX_EARLIER_CUTS, OpenChunk, Position};
use crate::saved::{self, Identity};

/// What has been trained on. It is the same on every rank, takes 55 to about 100 bytes, and loads
/// in every later release.
///
/// Get one from [`Step::resume_at`](crate::Step::resume_at) after training on a step, so that steps
/// fetched ahead do not count. On the same shard count it resumes with the very same batches. On
/// another, the rest of the epoch is dealt again with nothing repeated and nothing lost. The
/// [tail](crate::Tail) may change too, and so may a mixture's
/// [future](crate::Mixture::then_at). Another sizing has to [adopt](crate::Sampler::adopt) it.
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
    /// Under a token budget that keeps the order, the chunk that has been begun.
    pub(crate) chunk: Option<OpenChunk>,
}

impl Cursor {
    /// Refuses counters at which no sampler could stand. Whether one sampler in particular could is
    /// checked when it resumes.
    pub(crate) fn check_possible(&self) -> Result<()> {
        // Each step, and each draw, takes at least one sample.
        let position = self.position;
        let epoch_len = self.identity.epoch_len;
        let is_possible = position.step <= position.seen
            && position.draws <= position.seen
            && position.seen <= epoch_len
            && epoch_len <= Permutation::MAX_LEN
            && (epoch_len > 0 || !self.identity.is_mixture());
        ensure!(
            is_possible,
            Damaged,
            "the saved cursor is damaged: {position:?} is impossible with {epoch_len} samples"
        );

        let keeps_chunks = self.identity.sizing.limits().is_some();
        let chunk_is_possible = match &self.chunk {
            Some(chunk) => {
                keeps_chunks
                    && chunk.positions.end <= epoch_len
                    && chunk.earlier.len() <= MAX_EARLIER_CUTS
            }
            None => true,
        };
        ensure!(
            chunk_is_possible,
            Damaged,
            "the saved cursor is damaged: its chunk is impossible with {epoch_len} samples and {}",
            self.identity.sizing
        );
        Ok(())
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
        // No sampler makes a cursor that has seen more than its epoch, and none is loaded.
        self.identity.epoch_len - self.position.seen
    }

    /// The samples behind it since the start of the run, with those of any dropped tails. A
    /// [ramp](crate::Sizing::ramp) and a [source's answers](crate::Source) count in these.
    pub fn position(&self) -> u64 {
        let epoch_len = self.identity.epoch_len;
        self.position.in_run(epoch_len, self.position.seen)
    }

    /// The first position at which a mixture's weights [may still change](crate::Mixture::then_at).
    ///
    /// It is the cursor's [own](Cursor::position), except under a token budget. There it is the
    /// end of the chunk that has been begun, up to 65,535 positions later.
    pub fn settled(&self) -> u64 {
        let Some(chunk) = &self.chunk else {
            return self.position();
        };
        let epoch_len = self.identity.epoch_len;
        self.position.in_run(epoch_len, chunk.positions.end)
    }

    /// The cursor in the [saved-state frame](det_rng::frame).
    pub fn to_bytes(&self) -> Vec<u8> {
        saved::write(self)
    }

    /// Loads what [`Cursor::to_bytes`] saved.
    ///
    /// # Errors
    /// If the bytes are not a whole saved cursor.
    pub fn from_bytes(bytes: &[u8]) -> Result<Cursor> {
        saved::read(bytes)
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
