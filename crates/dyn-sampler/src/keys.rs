//! The keys from which a sampler's randomness follows.
//!
//! Each use has a child of its own, so drawing more for one never shifts another. The labels are
//! frozen:
//!
//! ```text
//! the sampler's key
//! ├── "epoch", number
//! │   ├── "order"               a lone dataset's order, or that of a sorted budget's batches
//! │   ├── "sizes"               the schedule of drawn sizes
//! │   ├── "chunk", position     the cutting of a padded chunk
//! │   ├── "features", step      a step's features
//! │   ├── "turns", step         which shard takes which part of a mixture's step
//! │   ├── "step", step          for the caller, from `Step::key`
//! │   └── "sample", index       for the caller, from `Step::sample_key`
//! └── "source", name
//!     ├── pass                  the order of one pass over a mixture's source
//!     └── "sample", pass, index in the source      for the caller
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

    pub(crate) fn chunk(&self, position: u64) -> Key {
        self.root.child("chunk").child(position)
    }

    pub(crate) fn turns(&self, step: u64) -> Key {
        self.root.child("turns").child(step)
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

/// The keys of one of a mixture's sources.
#[derive(Debug, Clone, Copy)]
pub(crate) struct SourceKeys {
    root: Key,
}

impl SourceKeys {
    /// The key that all the sources' keys follow from.
    pub(crate) fn parent(sampler_key: Key) -> Key {
        sampler_key.child("source")
    }

    pub(crate) fn new(parent: Key, name: &str) -> SourceKeys {
        SourceKeys {
            root: parent.child(name),
        }
    }

    pub(crate) fn order(&self, pass: u64) -> Key {
        self.root.child(pass)
    }

    pub(crate) fn sample(&self, pass: u64, index_in_source: u64) -> Key {
        self.root.child("sample").child(pass).child(index_in_source)
    }
}
