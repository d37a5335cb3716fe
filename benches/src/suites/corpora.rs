//! dyn-sampler on real corpora: mixtures, files, windows, and the token budgets that keep the
//! order.

use std::collections::BTreeSet;
use std::hint::black_box;

use anyhow::{Context, Result, ensure};
use dyn_sampler::{Files, Key, Mixture, Sampler, Sizing, Windows};
use serde_json::json;

use crate::benchmark::{Benchmark, Setup};
use crate::check::is_permutation;
use crate::data::{LogNormal, OPENCHAT, SQUAD, WIKIPEDIA};
use crate::timing::{Times, alternate, format_seconds, time};

pub(super) const BENCHMARKS: &[Benchmark] = &[
    Benchmark::Timed {
        name: "mixture",
        peer: "Megatron-Core's build_blending_indices",
        target: 20.0,
        run: race_mixture,
    },
    Benchmark::Figures {
        name: "mixture_build",
        run: |_| build_mixture(),
    },
    Benchmark::Figures {
        name: "windows",
        run: |_| find_windows(),
    },
    Benchmark::Figures {
        name: "quality_fill",
        run: fill,
    },
    Benchmark::Figures {
        name: "quality_tasks",
        run: |_| two_tasks(),
    },
    Benchmark::Figures {
        name: "quality_files",
        run: |_| files_read(),
    },
];

const POSITIONS: usize = 10_000_000;
const SOURCES: usize = 1000;
const SOURCE_LEN: usize = 1_000_000;
const BATCH_SIZE: usize = 4096;

/// Weights from 0.01 up to 1, which sum to 1 once they are divided.
fn random_weights(sources: usize) -> Result<Vec<f64>> {
    let mut weights = vec![0.0; sources];
    Key::new(0).uniform(0.01, 1.0).write(&mut weights)?;
    let sum: f64 = weights.iter().sum();
    Ok(weights.iter().map(|weight| weight / sum).collect())
}

fn mixture_sampler(weights: &[f64]) -> dyn_sampler::Result<Sampler> {
    let mut mixture = Mixture::by_weights().epoch_len(POSITIONS as u64);
    for (source, &weight) in weights.iter().enumerate() {
        mixture = mixture.source(format!("source {source}"), SOURCE_LEN, weight);
    }
    Sampler::over_mixture(Key::new(0), mixture, Sizing::fixed(BATCH_SIZE)).build()
}

/// Builds the sampler and takes every batch, shuffled. Gives the number of samples.
fn take_mixture(weights: &[f64]) -> dyn_sampler::Result<usize> {
    let mut samples = 0;
    for step in mixture_sampler(weights)?.epoch(0) {
        samples += black_box(step.batch(0)?).len();
    }
    Ok(samples)
}

fn check_shares(counts: &[u64], weights: &[f64]) -> Result<()> {
    ensure!(counts.len() == weights.len(), "a source has no count");
    for (&count, weight) in counts.iter().zip(weights) {
        let share = weight * POSITIONS as f64;
        ensure!((count as f64 - share).abs() < 2.0, "{count} is not {share}");
    }
    Ok(())
}

fn race_mixture(setup: &mut Setup) -> Result<Times> {
    const ROUNDS: usize = 3;
    const REPEATS: u32 = 3;
    let weights = random_weights(SOURCES)?;

    let mut counts = vec![0; SOURCES];
    for step in mixture_sampler(&weights)?.epoch(0) {
        for source in step.batch(0)?.sources() {
            counts[source] += 1;
        }
    }
    check_shares(&counts, &weights)?;

    let request = json!({"job": "mixture", "n": POSITIONS, "weights": weights});
    alternate(ROUNDS, || {
        let (ours, samples) = time(REPEATS, || take_mixture(&weights));
        ensure!(samples? == POSITIONS, "a position is missing");

        let Some(answer) = setup.python.ask(&request)? else {
            return Ok(Times::without_peer(ours));
        };
        let counts: Vec<u64> = serde_json::from_value(answer.result)?;
        check_shares(&counts, &weights)?;
        Ok(Times::both(ours, answer.seconds))
    })
}

fn build_mixture() -> Result<String> {
    const REPEATS: u32 = 50;
    let weights = random_weights(10_000)?;
    let (seconds, sampler) = time(REPEATS, || mixture_sampler(&weights));
    let sources = sampler?.sources().len();
    Ok(format!("{sources} sources in {}", format_seconds(seconds)))
}

/// The time to find one window, in shuffled order, among 20 million documents.
fn find_windows() -> Result<String> {
    const WINDOWS: usize = 20_000;
    const WINDOW_LEN: usize = 4097;
    let distribution = LogNormal {
        count: 20_000_000,
        median: 400.0,
        sigma: 1.0,
    };
    let mut offsets = vec![0];
    for len in distribution.lens(1..=1 << 20)? {
        offsets.push(offsets[offsets.len() - 1] + len);
    }
    let windows = Windows::new(Key::new(0), &offsets, WINDOW_LEN)?.drop_last(true);
    let sampler = Sampler::builder(Key::new(0), windows.len(), Sizing::fixed(WINDOWS)).build()?;
    let batch = sampler.epoch(0).get(0).context("no step")?.batch(0)?;

    let (seconds, tokens) = time(1, || -> Result<usize> {
        let mut tokens = 0;
        for &window in batch.indices() {
            for span in windows.get(0, window)? {
                tokens += span.tokens.len();
            }
        }
        Ok(tokens)
    });
    ensure!(tokens? == WINDOWS * WINDOW_LEN, "a window is not whole");
    let each = format_seconds(seconds / WINDOWS as f64);
    Ok(format!("{each} for a window of {WINDOW_LEN} tokens"))
}

/// One epoch's packed batches, checked to hold every sample once and to keep to the budget.
fn packed_batches(lens: &[usize], budget: usize) -> Result<Vec<Vec<usize>>> {
    let sizing = Sizing::packed_tokens(lens, budget);
    let sampler = Sampler::builder(Key::new(0), lens.len(), sizing).build()?;

    let mut batches = Vec::new();
    for step in sampler.epoch(0) {
        let indices = step.batch(0)?.indices().to_vec();
        let tokens: usize = indices.iter().map(|&sample| lens[sample]).sum();
        ensure!(tokens <= budget, "a batch has {tokens} tokens");
        batches.push(indices);
    }
    let samples = batches.iter().flatten().copied();
    ensure!(is_permutation(samples, lens.len()), "a sample is missing");
    Ok(batches)
}

/// How much of the packed budgets is real tokens.
fn fill(setup: &mut Setup) -> Result<String> {
    let mut figures = Vec::new();
    for (dataset, budget) in [
        (&WIKIPEDIA, 512),
        (&SQUAD, 384),
        (&OPENCHAT, 2048),
        (&OPENCHAT, 32_768),
    ] {
        let lens = setup.data.lens(dataset)?;
        let budgets = budget * packed_batches(&lens, budget)?.len();
        let percent = 100.0 * lens.iter().sum::<usize>() as f64 / budgets as f64;
        let label = setup.data.label(dataset);
        figures.push(format!("{label} at {budget}: {percent:.2}%"));
    }
    Ok(figures.join("; "))
}

/// How many packed batches hold both a short task and a long one, which are stored apart.
fn two_tasks() -> Result<String> {
    const EACH: usize = 18_000;
    let mut lens = vec![0u32; 2 * EACH];
    let (short, long) = lens.split_at_mut(EACH);
    Key::new(0).integers(40..=120).write(short)?;
    Key::new(1).integers(400..=1200).write(long)?;
    let lens: Vec<usize> = lens.into_iter().map(|len| len as usize).collect();

    let batches = packed_batches(&lens, 16_384)?;
    let mut mixed = 0;
    for batch in &batches {
        let short_samples = batch.iter().filter(|&&sample| sample < EACH).count();
        mixed += usize::from(0 < short_samples && short_samples < batch.len());
    }
    Ok(format!("{mixed} of {} batches hold both", batches.len()))
}

/// How many files the shards read in all, beyond reading each once.
fn files_read() -> Result<String> {
    const FILES: usize = 4000;
    const STEP_LEN: usize = 512;
    let mut sizes = vec![0u32; FILES];
    Key::new(0).integers(45..=3910).write(&mut sizes)?;
    let files = Files::new(&sizes, 256)?;

    let mut figures = Vec::new();
    for shards in [2, 3, 4, 5, 6, 8] {
        let builder =
            Sampler::over_files(Key::new(0), files.clone(), Sizing::fixed(STEP_LEN / shards));
        let mut reads = BTreeSet::new();
        for step in builder.shards(shards).build()?.epoch(0) {
            for shard in 0..shards {
                reads.extend(step.files(shard)?.into_iter().map(|id| (shard, id)));
            }
        }
        let extra = 100.0 * (reads.len() as f64 / FILES as f64 - 1.0);
        figures.push(format!("{shards} shards: {extra:.1}%"));
    }
    Ok(format!("extra reads on {}", figures.join(", ")))
}
