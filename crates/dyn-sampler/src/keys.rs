//! The keys from which an epoch's randomness follows.
//!
//! Each use has a child of its own, so drawing more for one never shifts another. The labels are
//! frozen:
//!
//! ```text
//! the sampler's key
//! └── "epoch", number
//!     ├── "order"              the shuffle of the samples, or of a token budget's batches
//!     ├── "sizes"              the schedule of drawn sizes
//!     ├── "features", step     a step's features
//!     ├── "step", step         for the caller, from `Step::key`
//!     └── "sample", index      for the caller, from `Step::sample_key`
//! ```

use det_rng::Key;

/// The keys of one epoch.
#[derive(Debug, Clone, Copy)]
pub(crate) struct EpochKeys {
    root: Key,
}

impl EpochKeys {
    pub(crate) fn new(sampler_key: Key, epoch: u64) -> EpochKeys {
        EpochKeys {
            root: sampler_key.child("epoch").child(epoch),
        }
    }

    pub(crate) fn order(&self) -> Key {
        self.root.child("order")
    }

    pub(crate) fn sizes(&self) -> Key {
        self.root.child("sizes")
    }

    pub(crate) fn features(&self, step: u64) -> Key {
        self.root.child("features").child(step)
    }

    pub(crate) fn step(&self, step: u64) -> Key {
        self.root.child("step").child(step)
    }

    pub(crate) fn sample(&self, sample: usize) -> Key {
        self.root.child("sample").child(sample)
    }
}
