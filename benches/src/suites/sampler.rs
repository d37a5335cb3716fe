//! dyn-sampler: going through an epoch, resuming, and the padding under a token budget.

use std::hint::black_box;

use anyhow::{Context, Result, ensure};
use dyn_sampler::{Batch, Cursor, Key, Sampler, Sizing};
use serde_json::json;

use crate::benchmark::{Benchmark, Setup};
use crate::check::is_permutation;
use crate::data::LogNormal;
use crate::timing::{Times, alternate, time};

pub(super) const BENCHMARKS: &[Benchmark] = &[
    Benchmark::Timed {
        name: "sampler_epoch",
        peer: "torch's DistributedSampler",
        target: 50.0,
        run: |setup| race_epoch(setup, "sampler_epoch"),
    },
    Benchmark::Timed {
        name: "sampler_numpy",
        peer: "a slice of numpy's permutation",
        target: 35.0,
        run: |setup| race_epoch(setup, "sampler_numpy"),
    },
    Benchmark::Timed {
        name: "sampler_resume",
        peer: "ours at a million samples",
        target: 0.5,
        run: |_| race_resume(),
    },
    Benchmark::Figures {
        name: "quality_padding",
        run: |_| padding(),
    },
];

const EPOCH_SAMPLES: usize = 10_000_000;
const EPOCH_BATCH_SIZE: usize = 32;
const EPOCH_SHARDS: usize = 8;

const RESUME_SHARDS: usize = 64;

/// Whether the first epoch has every sample once.
fn covers_dataset(sampler: &Sampler) -> bool {
    // A batch that fails leaves its samples out, which the check then finds.
    let shards = sampler.shards();
    let samples = sampler
        .epoch(0)
        .into_iter()
        .flat_map(|step| (0..shards).flat_map(move |shard| step.batch(shard)))
        .flat_map(|batch| batch.indices().to_vec());
    is_permutation(samples, sampler.dataset_len())
}

fn fixed_sampler() -> dyn_sampler::Result<Sampler> {
    Sampler::builder(Key::new(0), EPOCH_SAMPLES, Sizing::fixed(EPOCH_BATCH_SIZE))
        .shards(EPOCH_SHARDS)
        .build()
}

/// What one rank does in an epoch: builds the sampler and takes shard 0's batches. Gives the
/// number of samples in them.
fn take_first_shard() -> dyn_sampler::Result<u64> {
    let mut samples = 0;
    for step in fixed_sampler()?.epoch(0) {
        samples += black_box(step.batch(0)?).len() as u64;
    }
    Ok(samples)
}

fn check_share(samples: Option<u64>) -> Result<()> {
    // The shards divide the samples exactly, and both sides share a short last step evenly.
    let expected = (EPOCH_SAMPLES / EPOCH_SHARDS) as u64;
    ensure!(samples == Some(expected), "shard 0 got {samples:?} samples");
    Ok(())
}

/// Races one rank's epoch against the Python peer's `job`.
fn race_epoch(setup: &mut Setup, job: &str) -> Result<Times> {
    const ROUNDS: usize = 5;
    const REPEATS: u32 = 5;
    ensure!(
        covers_dataset(&fixed_sampler()?),
        "a sample is missing or repeated"
    );
    let request = json!({
        "job": job,
        "n": EPOCH_SAMPLES,
        "batch": EPOCH_BATCH_SIZE,
        "shards": EPOCH_SHARDS,
    });

    alternate(ROUNDS, || {
        let (ours, samples) = time(REPEATS, take_first_shard);
        check_share(Some(samples?))?;

        let Some(answer) = setup.python.ask(&request)? else {
            return Ok(Times::without_peer(ours));
        };
        check_share(answer.result.as_u64())?;
        Ok(Times::both(ours, answer.seconds))
    })
}

/// Resuming replays nothing, so a million times the samples should take about the same time.
fn race_resume() -> Result<Times> {
    const ROUNDS: usize = 21;
    alternate(ROUNDS, || {
        let vast = time_resume(1_000_000_000_000)?;
        let small = time_resume(1_000_000)?;
        // The small dataset stands as the peer, so a ratio of 1 means that the size costs nothing.
        Ok(Times::both(vast, small))
    })
}

fn drawn_sampler(len: usize) -> dyn_sampler::Result<Sampler> {
    Sampler::builder(Key::new(0), len, Sizing::by_feature(2..=24))
        .shards(RESUME_SHARDS)
        .build()
}

/// Builds the sampler, loads a cursor, and takes the last shard's first batch.
fn resume(len: usize, saved: &[u8]) -> Result<Batch> {
    let sampler = drawn_sampler(len)?;
    let mut steps = sampler.steps(&Cursor::from_bytes(saved)?)?;
    let step = steps.next().context("no step")?;
    Ok(step.batch(RESUME_SHARDS - 1)?)
}

/// The seconds to resume in the middle of an epoch of `len` samples.
fn time_resume(len: usize) -> Result<f64> {
    const REPEATS: u32 = 2000;
    let epoch = drawn_sampler(len)?.epoch(3);
    let middle = epoch.len() / 2;
    let trained = epoch.get(middle).context("no such step")?;
    let saved = trained.resume_at().to_bytes();

    let (seconds, batch) = time(REPEATS, || resume(len, &saved));

    // The cursor was saved after the middle step, so the run resumes with the one after it.
    let next = epoch.get(middle + 1).context("no such step")?;
    ensure!(
        batch? == next.batch(RESUME_SHARDS - 1)?,
        "it resumed with another batch"
    );
    Ok(seconds)
}

/// How much of the padded batches, and of their budgets, is real tokens.
fn padding() -> Result<String> {
    const BUDGET: usize = 16_384;
    const SHARDS: usize = 8;
    let distribution = LogNormal {
        count: 100_000,
        median: 5.5f64.exp(),
        sigma: 0.8,
    };
    let lens = distribution.lens(8..=4096)?;
    let sizing = Sizing::padded_tokens(&lens, BUDGET);
    let sampler = Sampler::builder(Key::new(0), lens.len(), sizing)
        .shards(SHARDS)
        .build()?;
    ensure!(covers_dataset(&sampler), "a sample is missing");

    let mut places = 0;
    let mut budgets = 0;
    for step in sampler.epoch(0) {
        for shard in 0..SHARDS {
            let batch = step.batch(shard)?;
            let longest = batch.indices().iter().map(|&sample| lens[sample]).max();
            // Every sample is padded to the longest in its batch. An empty batch, as the last step
            // may have, takes no places but still counts as a whole budget.
            places += batch.len() * longest.unwrap_or(0);
            budgets += BUDGET;
        }
    }

    let tokens = lens.iter().sum::<usize>() as f64;
    let padding = 100.0 * (1.0 - tokens / places as f64);
    let used = 100.0 * tokens / budgets as f64;
    Ok(format!(
        "{padding:.2}% padding; real tokens use {used:.2}% of the budget"
    ))
}
