//! Which samples each shard gets at each step.
//!
//! A batch follows from the key, the step and the shard. So every rank can work out every shard's
//! batch without asking the others, and a cursor of a few counters is all that resuming needs.

use anyhow::Result;
use det_rng::Key;
use dyn_sampler::{Cursor, Sampler, Sizing, Step};
use sha1::{Digest, Sha1};

/// The logical shards of every step, and so the most ranks that a run can use.
///
/// Frozen: it decides the batches, and the order in which their gradients are added.
pub const SHARDS: usize = 8;

/// Each step draws one of these as the size of every shard's batch.
///
/// Frozen: a saved cursor fits only the sampler that made it.
const BATCH_SIZES: [usize; 3] = [1, 2, 3];

/// The samples, and the order in which they are trained on.
pub(crate) struct Data {
    /// The tokens of each sample.
    samples: Vec<Vec<u32>>,
    sampler: Sampler,
}

impl Data {
    pub(crate) fn new(key: Key, samples: Vec<Vec<u32>>) -> Result<Data> {
        let sampler = Sampler::builder(key, samples.len(), Sizing::by_feature(BATCH_SIZES))
            .shards(SHARDS)
            .build()?;
        Ok(Data { samples, sampler })
    }

    pub(crate) fn samples(&self) -> &[Vec<u32>] {
        &self.samples
    }

    /// The cursor of a run that has taken no step.
    pub(crate) fn start(&self) -> Cursor {
        self.sampler.start()
    }

    /// The next `count` steps from `cursor`, through as many epochs as that takes.
    pub(crate) fn steps(
        &self,
        cursor: &Cursor,
        count: u64,
    ) -> Result<impl Iterator<Item = Step> + use<>> {
        let count = usize::try_from(count).unwrap_or(usize::MAX);
        Ok(self.sampler.steps(cursor)?.take(count))
    }

    /// The samples of one shard at `step`. At the end of an epoch there may be none.
    pub(crate) fn batch(&self, step: &Step, shard: usize) -> Result<Vec<&[u32]>> {
        let mut batch = Vec::new();
        for &index in step.batch(shard)?.indices() {
            batch.push(self.samples[index].as_slice());
        }
        Ok(batch)
    }

    /// The length of every sample of `step`, over all the shards.
    pub(crate) fn lengths(&self, step: &Step) -> Result<Vec<usize>> {
        let mut lengths = Vec::new();
        for shard in 0..SHARDS {
            for sample in self.batch(step, shard)? {
                lengths.push(sample.len());
            }
        }
        Ok(lengths)
    }

    /// SHA-1 of all the tokens. Unlike a hash of the file, it ignores the encoding and line ends.
    pub(crate) fn digest(&self) -> String {
        let mut hasher = Sha1::new();
        for token in self.samples.iter().flatten() {
            hasher.update(token.to_le_bytes());
        }
        hex::encode(hasher.finalize())
    }
}
