//! Which sampler a cursor belongs to.

use std::fmt;

use det_rng::Key;
use serde::{Deserialize, Serialize};
use sha1::{Digest, Sha1};

use crate::pool::Feature;
use crate::sizes::budget::Counting;
use crate::sizes::sizing::Sizes;
use crate::{Error, ErrorKind, Result};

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
    // In pieces, since a call of the hasher costs more than hashing one number.
    let (mut hasher, mut piece) = (Sha1::new(), Vec::new());
    for number in numbers {
        piece.push(number.to_le_bytes());
        if piece.len() == 512 {
            hasher.update(piece.as_flattened());
            piece.clear();
        }
    }
    let digest = hasher.chain_update(piece.as_flattened()).finalize();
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
            Sizes::ByFeature { feature, rates } => (
                SizingName::ByFeature(*feature as u64),
                fingerprint(rates.sizes.iter().copied()),
            ),
            Sizes::Budget(budget) => {
                let name = if budget.counting == Counting::Packed {
                    SizingName::Packed
                } else {
                    SizingName::Padded
                };
                (
                    name(budget.budget),
                    fingerprint(budget.lens.iter().map(|&len| len.into())),
                )
            }
        };
        let pools = fingerprint(
            features
                .iter()
                .map(|feature| &feature.pool)
                .flat_map(|pool| {
                    let weights = pool.weights.iter().flatten().map(|weight| weight.to_bits());
                    let values = (0..pool.values.as_ref().map_or(0, Vec::len))
                        .map(|entry| pool.value(entry) as u64);
                    [
                        pool.len as u64,
                        pool.weights.is_some().into(),
                        pool.values.is_some().into(),
                    ]
                    .into_iter()
                    .chain(weights)
                    .chain(values)
                }),
        );
        let key =
            det_rng::rand_core::Rng::next_u32(&mut key.child("fingerprint").stream()).to_le_bytes();
        Identity {
            key,
            len,
            sizing,
            details,
            pools,
            features_per_shard,
            shuffle,
        }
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
            (
                saved.len != self.len,
                format!("a dataset length of {}, not {}", saved.len, self.len),
            ),
            (
                saved.sizing != self.sizing,
                format!("another sizing: {}, not {}", saved.sizing, self.sizing),
            ),
            (
                saved.sizing == self.sizing && saved.details != self.details,
                format!("another sizing: {details}"),
            ),
            (saved.pools != self.pools, "other feature pools".into()),
            (
                saved.features_per_shard != self.features_per_shard,
                format!("features_per_shard({})", saved.features_per_shard),
            ),
            (
                saved.shuffle != self.shuffle,
                format!("shuffle({})", saved.shuffle),
            ),
        ];
        let differences: Vec<String> = differences
            .into_iter()
            .filter_map(|(differs, text)| differs.then_some(text))
            .collect();
        Err(Error::new(
            ErrorKind::Mismatch,
            format!(
                "the cursor comes from a sampler with {}",
                differences.join("; ")
            ),
        ))
    }
}
