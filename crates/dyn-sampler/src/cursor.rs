//! Where a run stands.

use det_rng::Permutation;
use det_rng::frame::Format;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::error::ensure;
use crate::saved::identity::Identity;

const FORMAT: Format = Format::new("cursor", 1);

/// What has been trained on. It is the same on every rank, takes about 55 bytes, and loads in every later release.
///
/// Get one from [`Step::resume_at`](crate::Step::resume_at) after training on a step, so that steps fetched ahead do
/// not count. On the same shard count it resumes with the very same batches. On another, the rest of the epoch is
/// dealt again with nothing repeated and nothing lost. The [tail](crate::Tail) may change too; nothing else may.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Cursor {
    pub(crate) identity: Identity,
    pub(crate) position: Position,
}

/// A point between two steps. It holds no shard count: what has been seen is a prefix of the epoch's order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Position {
    pub(crate) epoch: u64,
    pub(crate) step: u64,
    /// The sizes drawn so far or, under a token budget, the batches dealt.
    pub(crate) draws: u64,
    pub(crate) seen: u64,
}

impl Position {
    pub(crate) fn start_of(epoch: u64) -> Position {
        Position {
            epoch,
            step: 0,
            draws: 0,
            seen: 0,
        }
    }
}

impl Cursor {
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
        self.identity.len - self.position.seen
    }

    /// The cursor in the [saved-state frame](det_rng::frame).
    pub fn to_bytes(&self) -> Vec<u8> {
        FORMAT
            .write(&(self.identity, self.position))
            .expect("integers always serialise")
    }

    /// Loads what [`Cursor::to_bytes`] saved.
    ///
    /// # Errors
    /// If the bytes are not a whole saved cursor.
    pub fn from_bytes(bytes: &[u8]) -> Result<Cursor> {
        let (identity, position): (Identity, Position) = FORMAT.read(bytes)?.body()?;
        let possible = [
            position.step,
            position.draws,
            position.seen,
            identity.len,
            Permutation::MAX_LEN,
        ]
        .is_sorted();
        ensure!(
            possible,
            Damaged,
            "the saved cursor is damaged: {position:?} is impossible with {} samples",
            identity.len
        );
        Ok(Cursor { identity, position })
    }
}

impl serde::Serialize for Cursor {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        det_rng::frame::serialize(&self.to_bytes(), serializer)
    }
}

impl<'de> serde::Deserialize<'de> for Cursor {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Cursor, D::Error> {
        let bytes = det_rng::frame::deserialize(deserializer)?;
        Cursor::from_bytes(&bytes).map_err(serde::de::Error::custom)
    }
}
