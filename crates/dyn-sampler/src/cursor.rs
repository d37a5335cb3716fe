//! Where a run stands, and which sampler it belongs to.

use std::fmt;

use det_rng::frame::Format;
use det_rng::{Key, Permutation};
use serde::{Deserialize, Serialize};
use sha1::{Digest, Sha1};

use crate::error::ensure;
use crate::pool::Feature;
use crate::sizing::Sizes;
use crate::{Counting, Error, ErrorKind, Result};

const FORMAT: Format = Format::new("cursor", 1);

/// What has been trained on. It is the same on every rank, takes about 55 bytes, and loads in every later release.
///
/// Get one from [`Step::resume_at`](crate::Step::resume_at) after training on a step, so that steps fetched ahead do
/// not count. On the same shard count it resumes with the very same batches. On another, the rest of the epoch is
/// dealt again with nothing repeated and nothing lost. The [tail](crate::Tail) may change too; nothing else may.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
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
        Position { epoch, step: 0, draws: 0, seen: 0 }
    }
}

/// The settings that decide the order, with the long ones as fingerprints. The order of the fields is saved.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Identity {
    key: [u8; 4],
    pub(crate) len: u64,
    sizing: SizingName,
    /// The table of sizes, or the samples' lengths.
    details: [u8; 4],
    pools: [u8; 4],
    pub(crate) features_per_shard: bool,
    pub(crate) shuffle: bool,
}

/// The order of the variants is saved. Append only.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum SizingName {
    Fixed(u64),
    ByFeature(u64),
    Packed(u64),
    Padded(u64),
}

impl fmt::Display for SizingName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            SizingName::Fixed(size) => write!(f, "batches of {size}"),
            SizingName::ByFeature(feature) => write!(f, "sizes by feature {feature}"),
            SizingName::Packed(budget) => write!(f, "a budget of {budget} packed tokens"),
            SizingName::Padded(budget) => write!(f, "a budget of {budget} padded tokens"),
        }
    }
}

fn fingerprint(numbers: impl IntoIterator<Item = u64>) -> [u8; 4] {
    let digest =
        numbers.into_iter().fold(Sha1::new(), |hasher, number| hasher.chain_update(number.to_le_bytes())).finalize();
    std::array::from_fn(|i| digest[i])
}

impl Identity {
    pub(crate) fn new(
        key: Key,
        len: u64,
        sizes: &Sizes,
        features: &[Feature],
        features_per_shard: bool,
        shuffle: bool,
    ) -> Identity {
        let (sizing, details) = match sizes {
            Sizes::Fixed(size) => (SizingName::Fixed(*size), [0; 4]),
            Sizes::ByFeature { feature, rates } => {
                (SizingName::ByFeature(*feature as u64), fingerprint(rates.sizes.iter().copied()))
            }
            Sizes::Budget(budget) => {
                let name = if budget.counting == Counting::Packed { SizingName::Packed } else { SizingName::Padded };
                (name(budget.budget), fingerprint(budget.lens.iter().map(|&len| len.into())))
            }
        };
        let pools = fingerprint(features.iter().map(|feature| &feature.pool).flat_map(|pool| {
            let weights = pool.weights.iter().flatten().map(|weight| weight.to_bits());
            let values = (0..pool.values.as_ref().map_or(0, Vec::len) as u64).map(|entry| pool.value(entry));
            [pool.len, pool.weights.is_some().into(), pool.values.is_some().into()]
                .into_iter()
                .chain(weights)
                .chain(values)
        }));
        let key = det_rng::rand_core::Rng::next_u32(&mut key.child("fingerprint").stream()).to_le_bytes();
        Identity { key, len, sizing, details, pools, features_per_shard, shuffle }
    }

    /// Refuses a cursor's identity, naming each way in which it differs from this, the sampler's.
    pub(crate) fn accept(&self, saved: &Identity) -> Result<()> {
        if self == saved {
            return Ok(());
        }
        let details = if matches!(self.sizing, SizingName::ByFeature(_)) {
            "another table of batch sizes"
        } else {
            "other sample lengths"
        };
        let differences = [
            (saved.key != self.key, "another key (seed)".into()),
            (saved.len != self.len, format!("a dataset length of {}, not {}", saved.len, self.len)),
            (saved.sizing != self.sizing, format!("another sizing: {}, not {}", saved.sizing, self.sizing)),
            (saved.sizing == self.sizing && saved.details != self.details, format!("another sizing: {details}")),
            (saved.pools != self.pools, "other feature pools".into()),
            (
                saved.features_per_shard != self.features_per_shard,
                format!("features_per_shard({})", saved.features_per_shard),
            ),
            (saved.shuffle != self.shuffle, format!("shuffle({})", saved.shuffle)),
        ];
        let differences: Vec<String> =
            differences.into_iter().filter_map(|(differs, text)| differs.then_some(text)).collect();
        Err(Error::new(ErrorKind::Mismatch, format!("the cursor comes from a sampler with {}", differences.join("; "))))
    }
}

impl Cursor {
    /// The epoch of the next step.
    pub fn epoch(&self) -> u64 {
        self.position.epoch
    }

    /// The [index](crate::Step::index) of the next step in its epoch.
    pub fn step(&self) -> u64 {
        self.position.step
    }

    /// The samples of this epoch that have not been trained on.
    pub fn samples_left(&self) -> u64 {
        self.identity.len - self.position.seen
    }

    /// The cursor in the [saved-state frame](det_rng::frame).
    pub fn to_bytes(&self) -> Vec<u8> {
        FORMAT.write(&(self.identity, self.position)).expect("integers always serialise")
    }

    /// Loads what [`Cursor::to_bytes`] saved.
    ///
    /// # Errors
    /// If the bytes are not a whole saved cursor.
    pub fn from_bytes(bytes: &[u8]) -> Result<Cursor> {
        let (identity, position): (Identity, Position) = FORMAT.read(bytes)?.body()?;
        let possible = [position.step, position.draws, position.seen, identity.len, Permutation::MAX_LEN].is_sorted();
        ensure!(
            possible,
            SavedState,
            "the saved cursor is damaged: {position:?} is impossible with {} samples",
            identity.len
        );
        Ok(Cursor { identity, position })
    }
}

det_rng::serde_through_frame!(Cursor);
