//! Trains a tiny image model on batches whose size follows the resolution, with keyed augmentation. The run stops in
//! mid-epoch on 2 shards and resumes on 3, and still sees every sample exactly once, augmented the same way.

use anyhow::{Result, ensure};
use candle_core::{DType, Device, Tensor};
use candle_nn::{Conv2d, Linear, Module, Optimizer, SGD, conv2d, linear, loss::cross_entropy};
use det_rng::{Key, Variables};
use dyn_sampler::{Cursor, Pool, Sampler, Sizing, Step};

const SAMPLES: usize = 203;
/// The pixels in one shard's batch: 16 images of 4 x 4, 7 of 6 x 6 or 4 of 8 x 8.
const PIXELS: usize = 256;

/// What became of a sample: its index, and the shift and brightness that it was given.
type Seen = (usize, usize, f32);

/// Even samples have horizontal stripes and odd ones vertical. Each draw comes from the sample's own key.
fn load(sample: usize, side: usize, key: Key) -> Result<(Tensor, Seen)> {
    let mut stream = key.child("jitter").stream();
    let (shift, brightness) = (stream.integer(0..2)?, stream.uniform(0.8f32, 1.2)?);
    let stripe = |pixel: usize| {
        if sample.is_multiple_of(2) {
            pixel / side
        } else {
            pixel % side
        }
    };
    let pixels = (0..side * side).map(|pixel| {
        if (stripe(pixel) + shift) % 2 == 0 {
            brightness
        } else {
            -brightness
        }
    });
    let image = Tensor::from_iter(pixels, &Device::Cpu)?.reshape((1, side, side))?;
    let noise =
        key.child("noise")
            .normal(0.0, 0.1)
            .tensor(image.shape(), DType::F32, &Device::Cpu)?;
    Ok(((image + noise)?, (sample, shift, brightness)))
}

struct Trainer {
    conv: Conv2d,
    head: Linear,
    optimiser: SGD,
    seen: Vec<Seen>,
}

impl Trainer {
    fn new(key: Key) -> Result<Trainer> {
        let variables = Variables::new(key);
        let builder = variables.builder(DType::F32, &Device::Cpu);
        let conv = conv2d(1, 4, 2, Default::default(), builder.pp("conv"))?;
        let head = linear(4, 2, builder.pp("head"))?;
        let optimiser = SGD::new(variables.by_name().into_values().collect(), 0.5)?;
        Ok(Trainer {
            conv,
            head,
            optimiser,
            seen: Vec::new(),
        })
    }

    /// Trains on every shard of a step, as its ranks would together, and returns the mean loss.
    fn train(&mut self, sampler: &Sampler, step: &Step) -> Result<f32> {
        let batches = (0..sampler.shards())
            .map(|shard| step.batch(shard))
            .collect::<Result<Vec<_>, _>>()?;
        let total: usize = batches.iter().map(|batch| batch.len()).sum();
        let mut terms = Vec::new();
        // An epoch's last batches may be short or empty, so each weighs by its length.
        for batch in batches.iter().filter(|batch| !batch.is_empty()) {
            let side = batch.features()[0];
            let is_last = step.resume_at().epoch() > step.epoch();
            ensure!(
                is_last || batch.len() == PIXELS / (side * side),
                "the size should follow the resolution"
            );
            let mut images = Vec::new();
            for &sample in batch.indices() {
                let (image, seen) = load(sample, side, step.sample_key(sample))?;
                images.push(image);
                self.seen.push(seen);
            }
            let labels = Tensor::from_iter(
                batch.indices().iter().map(|&sample| sample as u32 % 2),
                &Device::Cpu,
            )?;
            let pooled = self
                .conv
                .forward(&Tensor::stack(&images, 0)?)?
                .relu()?
                .mean((2, 3))?;
            terms.push(
                (cross_entropy(&self.head.forward(&pooled)?, &labels)?
                    * (batch.len() as f64 / total as f64))?,
            );
        }
        let loss = Tensor::stack(&terms, 0)?.sum_all()?;
        self.optimiser.backward_step(&loss)?;
        let loss = loss.to_scalar()?;
        println!(
            "step {} on {} shards: {total:2} images, loss {loss:.3}",
            step.index(),
            sampler.shards()
        );
        Ok(loss)
    }
}

fn main() -> Result<()> {
    let key = Key::new(42);
    let sizing = Sizing::by_feature_fn(|side| PIXELS / (side * side));
    let builder = Sampler::builder(key.child("data"), SAMPLES, sizing)
        .pool(Pool::uniform(3).values([4, 6, 8]));
    let mut trainer = Trainer::new(key.child("init"))?;
    let mut losses = Vec::new();

    let before = builder.clone().shards(2).build()?;
    let mut saved = before.start().to_bytes();
    for step in before.epoch(0).iter().take(4) {
        losses.push(trainer.train(&before, &step)?);
        saved = step.resume_at().to_bytes(); // after training on it; a real run saves the weights too
    }

    let cursor = Cursor::from_bytes(&saved)?;
    println!(
        "resuming from {} bytes, with {} samples left",
        saved.len(),
        cursor.samples_left()
    );
    ensure!(cursor.epoch() == 0 && cursor.samples_left() as usize == SAMPLES - trainer.seen.len());
    let after = builder.clone().shards(3).build()?;
    for step in after.rest_of_epoch(&cursor)? {
        losses.push(trainer.train(&after, &step)?);
    }

    // Each sample came once, augmented as in a run on one shard that never stopped.
    let alone = builder.build()?;
    let expected = (0..SAMPLES).map(|sample| Ok(load(sample, 4, alone.sample_key(0, sample))?.1));
    trainer.seen.sort_by_key(|seen| seen.0);
    ensure!(
        trainer.seen == expected.collect::<Result<Vec<_>>>()?,
        "a sample was lost, repeated or augmented anew"
    );
    ensure!(
        losses[losses.len() - 1] < losses[0] / 2.0,
        "the model did not learn"
    );
    Ok(())
}
