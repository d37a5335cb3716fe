//! One step of training, and the state between steps.
//!
//! Nothing here depends on a rank. Samples and dropout belong to a step and a logical shard, and the shards' gradients
//! are added in one fixed order, so any number of ranks computes the same bits.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use candle_core::{DType, Device, IndexOp, Tensor, Var};
use candle_nn::ops::softmax;
use det_rng::{Key, Variables, Weights};
use dyn_sampler::{Cursor, Sampler, Sizing, Step};
use replica_group::Communicator;
use seq_pack::{Layout, Loss, Rows, Splitter};
use sha1::{Digest, Sha1};

use crate::adamw::AdamW;
use crate::checkpoint::Checkpoint;
use crate::model::{self, CONTEXT, Model, VOCABULARY};
use crate::text::BREAK;

pub(crate) const SHARDS: usize = 8;
/// Each step draws one of these as the size of every shard's batch.
const BATCH_SIZES: [usize; 3] = [1, 2, 3];
const MICRO_BATCH_TOKENS: usize = 320;
const PEAK_LEARNING_RATE: f64 = 0.01;
const WARM_UP_STEPS: u64 = 10;

pub(crate) struct Trainer {
    key: Key,
    steps: u64,
    settings: BTreeMap<String, String>,
    samples: Vec<Vec<u32>>,
    device: Device,
    sampler: Sampler,
    cursor: Cursor,
    model: Model,
    variables: BTreeMap<String, Var>,
    optimiser: AdamW,
    recent_loss: Option<f64>,
}

impl Trainer {
    pub(crate) fn new(
        samples: Vec<Vec<u32>>,
        seed: u64,
        steps: u64,
        device: &Device,
    ) -> Result<Trainer> {
        let key = Key::new(seed);
        let sampler = Sampler::builder(
            key.child("data"),
            samples.len(),
            Sizing::by_feature(BATCH_SIZES),
        )
        .shards(SHARDS)
        .build()?;
        let variables = Variables::new(key.child("weights"));
        let model = Model::new(&variables.builder(DType::F32, device))?;
        let variables = variables.by_name();

        let text = format!(
            "SHA-1 {}",
            digest(samples.iter().flatten().map(|token| token.to_le_bytes()))
        );
        let settings = [
            ("seed", seed.to_string()),
            ("text", text),
            ("--steps", steps.to_string()),
            ("model", model::description()),
        ];
        let (settings, cursor, optimiser) = (
            settings.map(|(name, value)| (name.into(), value)).into(),
            sampler.start(),
            AdamW::new(variables.clone())?,
        );
        Ok(Trainer {
            key,
            steps,
            settings,
            samples,
            device: device.clone(),
            sampler,
            cursor,
            model,
            variables,
            optimiser,
            recent_loss: None,
        })
    }

    pub(crate) fn steps_done(&self) -> u64 {
        self.optimiser.steps
    }

    /// The steps from here until `end` are done.
    pub(crate) fn steps_until(&self, end: u64) -> Result<impl Iterator<Item = Step> + use<>> {
        Ok((self.steps_done()..end)
            .zip(self.sampler.steps(&self.cursor)?)
            .map(|(_, step)| step))
    }

    /// Trains on one step, and returns its loss.
    pub(crate) fn train(&mut self, step: &Step, world: &Communicator) -> Result<f64> {
        // Every rank knows every shard's lengths, and so the whole step's number of targets.
        let (loss, batches) = (Loss::by_token(), self.batches(step)?);
        let lens: Vec<usize> = batches
            .iter()
            .flatten()
            .map(|sample| sample.len())
            .collect();
        let targets = loss.count(Rows::new(&lens)?)?;

        let sum = world.sum_gradients(&self.variables, SHARDS, |shard, gradients| {
            let rows = Rows::from_lists("tokens", &batches[shard], 0, &self.device)?;
            for (index, micro) in rows
                .pack(&Splitter::new(MICRO_BATCH_TOKENS).plan(rows.lens())?)?
                .iter()
                .enumerate()
            {
                let dropout = step.key().child(shard).child(index);
                let logits =
                    self.model
                        .forward(micro.field("tokens")?, micro.layout(), Some(dropout))?;
                gradients.backward(&loss.cross_entropy(&logits, micro, "tokens", targets)?)?;
            }
            anyhow::Ok(())
        })?;
        ensure!(
            sum.loss().is_finite(),
            "the loss is {} at step {}",
            sum.loss(),
            self.steps_done()
        );

        self.optimiser
            .step(&sum.to_grad_store()?, self.learning_rate())?;
        self.cursor = step.resume_at();
        self.recent_loss = Some(
            self.recent_loss
                .map_or(sum.loss(), |recent| 0.9 * recent + 0.1 * sum.loss()),
        );
        Ok(sum.loss())
    }

    /// Each shard's samples.
    fn batches(&self, step: &Step) -> Result<Vec<Vec<&[u32]>>> {
        (0..SHARDS)
            .map(|shard| {
                Ok(step
                    .batch(shard)?
                    .indices()
                    .iter()
                    .map(|&sample| &self.samples[sample][..])
                    .collect())
            })
            .collect()
    }

    /// Up for a few steps, and then down to zero at the end of the run.
    fn learning_rate(&self) -> f64 {
        let done = self.steps_done() as f64;
        PEAK_LEARNING_RATE
            * ((done + 1.0) / WARM_UP_STEPS as f64).min(1.0)
            * (1.0 - done / self.steps as f64)
    }

    pub(crate) fn checkpoint(&self) -> Result<Checkpoint> {
        let save = |variables: &BTreeMap<String, Var>| {
            safetensors::serialize(
                variables
                    .iter()
                    .map(|(name, variable)| (name, variable.as_tensor())),
                None,
            )
        };
        let files = [
            ("weights.safetensors", save(&self.variables)?),
            ("moments.safetensors", save(&self.optimiser.moments)?),
            ("cursor", self.cursor.to_bytes()),
        ];
        Ok(Checkpoint {
            step: self.steps_done(),
            settings: self.settings.clone(),
            files: files.map(|(name, bytes)| (name.into(), bytes)).into(),
        })
    }

    pub(crate) fn restore(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        checkpoint.check(&self.settings)?;
        for (file, variables) in [
            ("weights.safetensors", &self.variables),
            ("moments.safetensors", &self.optimiser.moments),
        ] {
            let saved =
                candle_core::safetensors::load_buffer(checkpoint.file(file)?, &self.device)?;
            for (name, variable) in variables {
                variable.set(saved.get(name).with_context(|| {
                    format!("{file} comes from another model: it has no {name}")
                })?)?;
            }
        }
        (self.cursor, self.optimiser.steps) = (
            Cursor::from_bytes(checkpoint.file("cursor")?)?,
            checkpoint.step,
        );
        Ok(())
    }

    /// SHA-1 of all the weights, in the order of their names.
    pub(crate) fn weights_digest(&self) -> Result<String> {
        let weights = self
            .variables
            .values()
            .map(|variable| variable.flatten_all()?.to_vec1::<f32>());
        Ok(digest(
            weights
                .collect::<Result<Vec<_>, _>>()?
                .iter()
                .flatten()
                .map(|weight| weight.to_le_bytes()),
        ))
    }

    /// What all ranks have to agree on.
    pub(crate) fn fingerprint(&self) -> Result<String> {
        Ok(format!(
            "{:?} {} {:?} {}",
            self.settings,
            self.steps_done(),
            self.cursor,
            self.weights_digest()?
        ))
    }

    /// A running mean over the last ten steps or so that this process trained.
    pub(crate) fn recent_loss(&self) -> Option<f64> {
        self.recent_loss
    }

    /// The loss of the best model that ignores the context.
    pub(crate) fn unigram_entropy(&self) -> f64 {
        let mut counts = [0f64; VOCABULARY];
        self.samples
            .iter()
            .flat_map(|sample| &sample[1..])
            .for_each(|&token| counts[token as usize] += 1.0);
        let total: f64 = counts.iter().sum();
        counts
            .iter()
            .filter(|&&count| count > 0.0)
            .map(|count| count / total * (total / count).ln())
            .sum()
    }

    /// The share of padding, had each step so far been padded to its longest sample. Packed, there is none.
    pub(crate) fn padding_saved(&self) -> Result<f64> {
        let (mut tokens, mut places) = (0, 0);
        for (_, step) in (0..self.steps_done()).zip(self.sampler.steps(&self.sampler.start())?) {
            let lens: Vec<usize> = self
                .batches(&step)?
                .iter()
                .flatten()
                .map(|sample| sample.len())
                .collect();
            (tokens, places) = (
                tokens + lens.iter().sum::<usize>(),
                places + lens.len() * lens.iter().max().unwrap_or(&0),
            );
        }
        Ok((places - tokens) as f64 / places.max(1) as f64)
    }

    /// A line of sampled text.
    pub(crate) fn generate(&self, line: u64) -> Result<String> {
        const TEMPERATURE: f64 = 0.6;
        let (mut stream, mut tokens) =
            (self.key.child("generate").child(line).stream(), vec![BREAK]);
        while tokens.len() < CONTEXT.min(80) {
            let logits = self.model.forward(
                &Tensor::new(&tokens[..], &self.device)?,
                &Layout::new(&[tokens.len()])?,
                None,
            )?;
            let weights = softmax(
                &(logits.i(tokens.len() - 1)?.to_dtype(DType::F64)? / TEMPERATURE)?,
                0,
            )?
            .to_vec1()?;
            match stream.weighted_index(&Weights::new(&weights)?) as u32 {
                BREAK => break,
                byte => tokens.push(byte),
            }
        }
        let bytes: Vec<u8> = tokens[1..].iter().map(|&token| token as u8).collect();
        Ok(String::from_utf8_lossy(&bytes)
            .replace(|c: char| c.is_control() || c.is_whitespace(), " "))
    }
}

fn digest(words: impl Iterator<Item = [u8; 4]>) -> String {
    words
        .fold(Sha1::new(), Sha1::chain_update)
        .finalize()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}
