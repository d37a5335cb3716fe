//! Which sampler a cursor belongs to.
//!
//! A cursor's counters mean something only in the order that they were counted along. Under other
//! settings it would resume without a fault, and silently repeat some samples and lose others. So
//! it carries the settings, each on its own so that a refusal can name the one that differs.

use std::fmt;

use super::fingerprint::Fingerprint;
use crate::sizes::{Counting, Sizes};
use crate::{Error, ErrorKind, Result};

/// The settings that may not change in a run, with the long ones as fingerprints.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Identity {
    pub(crate) key: Fingerprint,
    pub(crate) dataset_len: u64,
    pub(crate) sizing: SizingName,
    /// The table of batch sizes, or the samples' lengths.
    pub(crate) sizing_details: Fingerprint,
    pub(crate) pools: Fingerprint,
    pub(crate) features_per_shard: bool,
    pub(crate) shuffle: bool,
}

impl Identity {
    /// Refuses a cursor's identity, naming each way in which it differs from this, the sampler's.
    pub(crate) fn check_matches(&self, cursor: &Identity) -> Result<()> {
        if self == cursor {
            return Ok(());
        }
        let differences = self.differences(cursor).join("; ");
        let message = format!("the cursor comes from a sampler with {differences}");
        Err(Error::new(ErrorKind::Mismatch, message))
    }

    /// What the cursor's sampler had that this one has not.
    fn differences(&self, cursor: &Identity) -> Vec<String> {
        let mut differences = Vec::new();
        if cursor.key != self.key {
            differences.push("another key (seed)".to_owned());
        }
        if cursor.dataset_len != self.dataset_len {
            differences.push(format!(
                "a dataset length of {}, not {}",
                cursor.dataset_len, self.dataset_len
            ));
        }

        // The details of two different sizings are not worth comparing.
        if cursor.sizing != self.sizing {
            differences.push(format!(
                "another sizing: {}, not {}",
                cursor.sizing, self.sizing
            ));
        } else if cursor.sizing_details != self.sizing_details {
            let details = match self.sizing {
                SizingName::ByFeature { .. } => "another table of batch sizes",
                // A fixed size has no details that could differ, so this is a token budget.
                _ => "other sample lengths",
            };
            differences.push(format!("another sizing: {details}"));
        }

        if cursor.pools != self.pools {
            differences.push("other feature pools".to_owned());
        }
        if cursor.features_per_shard != self.features_per_shard {
            differences.push(format!("features_per_shard({})", cursor.features_per_shard));
        }
        if cursor.shuffle != self.shuffle {
            differences.push(format!("shuffle({})", cursor.shuffle));
        }
        differences
    }
}

/// As much of a sizing as a message can quote.
///
/// A table, a map and a function have the same name, since only the sizes that they give matter.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum SizingName {
    Fixed { size: u64 },
    ByFeature { feature: u64 },
    Packed { budget: u64 },
    Padded { budget: u64 },
}

impl SizingName {
    pub(crate) fn of(sizes: &Sizes) -> SizingName {
        match sizes {
            &Sizes::Fixed(size) => SizingName::Fixed { size },
            &Sizes::Drawn { feature, .. } => SizingName::ByFeature {
                feature: feature as u64,
            },
            Sizes::Budget(budget) => {
                let tokens = budget.tokens();
                match budget.counting() {
                    Counting::Packed => SizingName::Packed { budget: tokens },
                    Counting::Padded => SizingName::Padded { budget: tokens },
                }
            }
        }
    }
}

impl fmt::Display for SizingName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            SizingName::Fixed { size } => write!(f, "batches of {size}"),
            SizingName::ByFeature { feature } => write!(f, "sizes by feature {feature}"),
            SizingName::Packed { budget } => write!(f, "a budget of {budget} packed tokens"),
            SizingName::Padded { budget } => write!(f, "a budget of {budget} padded tokens"),
        }
    }
}
