//! A sampler's settings, once they have been checked.

use det_rng::Key;

use crate::order::Tail;
use crate::pool::Feature;
use crate::saved::Identity;
use crate::sizes::Sizes;

/// All that decides a sampler's batches. The sampler, its epochs and their steps share one copy.
#[derive(Debug)]
pub(crate) struct Settings {
    pub(crate) key: Key,
    pub(crate) dataset_len: u64,
    pub(crate) sizes: Sizes,
    pub(crate) features: Vec<Feature>,
    pub(crate) features_per_shard: bool,
    pub(crate) shuffle: bool,
    /// The settings above, in the short form that a cursor holds.
    pub(crate) identity: Identity,

    // These two may change when a run resumes, so the identity leaves them out.
    pub(crate) shards: u64,
    pub(crate) tail: Tail,
}
