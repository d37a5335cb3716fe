//! Which samples each shard gets at each step.
//!
//! A shard's batch is as many samples as fit in a budget of tokens, packed end to end. It follows
//! from the key, the step and the shard. So every rank can count the whole step's targets without
//! asking the others, and a cursor of a few counters is all that resuming needs.

use std::fmt;

use anyhow::Result;
use candle_core::Device;
use det_rng::Key;
use dyn_sampler::{Sampler, Sizing, Step};
use seq_pack::{Layout, Packed, Rows};
use sha1::{Digest, Sha1};

use crate::samples::Sample;

/// The logical shards of every step, and so the most ranks that a run can use.
///
/// Frozen: it decides the batches, and the order in which their gradients are added.
pub const SHARDS: usize = 8;

pub(crate) struct Data {
    samples: Vec<Sample>,
    pub(crate) sampler: Sampler,
}

impl Data {
    /// `budget` is the tokens in one shard's batch.
    pub(crate) fn new(key: Key, samples: Vec<Sample>, budget: usize) -> Result<Data> {
        // A longer sample counts as exactly the budget, and so has a batch to itself.
        let mut lengths = Vec::new();
        for sample in &samples {
            lengths.push(sample.tokens.len().min(budget));
        }
        let sizing = Sizing::packed_tokens(&lengths, budget);
        let builder = Sampler::builder(key, samples.len(), sizing);
        let sampler = builder.shards(SHARDS).build()?;
        Ok(Data { samples, sampler })
    }

    /// One shard's batch, with the fields `input_ids` and `is_answer`. At the end of an epoch a
    /// shard may have none.
    pub(crate) fn batch(
        &self,
        step: &Step,
        shard: usize,
        device: &Device,
    ) -> Result<Option<Packed>> {
        let mut input_ids = Vec::new();
        let mut is_answer = Vec::new();
        for &index in step.batch(shard)?.indices() {
            input_ids.push(&self.samples[index].tokens);
            is_answer.push(self.samples[index].is_answer());
        }
        if input_ids.is_empty() {
            return Ok(None);
        }

        // Each 0 is what the field would hold on padding, of which there is none.
        let rows = Rows::from_lists("input_ids", &input_ids, 0, device)?;
        let rows = rows.per_token_from_lists("is_answer", &is_answer, 0)?;
        Ok(Some(rows.pack_as(Layout::new(rows.lens())?)?))
    }

    /// Counts the whole of `step`, over all the shards.
    pub(crate) fn count(&self, step: &Step) -> Result<Counts> {
        let mut counts = Counts::default();
        for shard in 0..SHARDS {
            for &index in step.batch(shard)?.indices() {
                counts.add(&self.samples[index]);
            }
        }
        Ok(counts)
    }

    /// The samples' number and SHA-1. Unlike a hash of the file, it ignores how that was saved, and
    /// it notices another tokeniser.
    pub(crate) fn description(&self) -> String {
        let mut hasher = Sha1::new();
        for sample in &self.samples {
            hasher.update((sample.tokens.len() as u64).to_le_bytes());
            hasher.update((sample.prompt_len as u64).to_le_bytes());
            for token in &sample.tokens {
                hasher.update(token.to_le_bytes());
            }
        }
        let digest = hex::encode(hasher.finalize());
        format!("{} samples with SHA-1 {digest}", self.samples.len())
    }
}

/// A line for the log.
impl fmt::Display for Data {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut counts = Counts::default();
        for sample in &self.samples {
            counts.add(sample);
        }
        let Counts { tokens, targets } = counts;
        let samples = self.samples.len();
        write!(
            f,
            "{samples} samples, with {tokens} tokens, of which {targets} are learnt"
        )
    }
}

#[derive(Default, Clone, Copy)]
pub(crate) struct Counts {
    pub(crate) tokens: u64,
    /// The tokens of the answers.
    pub(crate) targets: u64,
}

impl Counts {
    fn add(&mut self, sample: &Sample) {
        self.tokens += sample.tokens.len() as u64;
        self.targets += (sample.tokens.len() - sample.prompt_len) as u64;
    }
}
