//! dyn-sampler's rows.

use anyhow::{Context, Result, ensure};
use dyn_sampler::{Cursor, Key, Sampler, Sizing};
use serde_json::json;

use crate::data::log_normal;
use crate::harness::{Bench, Row, Times, alternate, is_permutation, time};

pub(crate) const ROWS: &[Row] = &[
    Row::timed("sampler_epoch", "torch's DistributedSampler", 50.0, epoch),
    Row::timed("sampler_resume", "ours at a million samples", 0.5, |_| {
        alternate(21, || {
            Ok((resume(1_000_000_000_000)?, Some(resume(1_000_000)?)))
        })
    }),
    Row::quality("quality_padding", padding),
];

fn epoch(bench: &mut Bench) -> Result<Times> {
    const LEN: usize = 10_000_000;
    let build = || {
        Sampler::builder(Key::new(0), LEN, Sizing::fixed(32))
            .shards(8)
            .build()
    };
    let batches = build()?
        .epoch(0)
        .into_iter()
        .flat_map(|step| (0..8).flat_map(move |shard| step.batch(shard)));
    ensure!(
        is_permutation(batches.flat_map(|batch| batch.indices().to_vec()), LEN),
        "a sample is missing or repeated"
    );
    let check = |count: Option<u64>| {
        ensure!(
            count == Some(LEN as u64 / 8),
            "shard 0 got {count:?} samples"
        );
        Ok(())
    };
    alternate(5, || {
        let (ours, count) = time(5, || {
            let size =
                |step: dyn_sampler::Step| Ok(std::hint::black_box(step.batch(0)?).len() as u64);
            build()?
                .epoch(0)
                .iter()
                .map(size)
                .sum::<dyn_sampler::Result<u64>>()
        });
        check(Some(count?))?;
        let request = json!({ "job": "sampler_epoch", "n": LEN, "batch": 32, "shards": 8 });
        Ok((ours, bench.python(request, |count| check(count.as_u64()))?))
    })
}

/// Builds the sampler, loads a cursor from the middle of an epoch, and takes the first batch.
fn resume(len: usize) -> Result<f64> {
    let build = || {
        Sampler::builder(Key::new(0), len, Sizing::by_feature(2..=24))
            .shards(64)
            .build()
    };
    let epoch = build()?.epoch(3);
    let step = |offset| epoch.get(offset).context("no such step");
    let saved = step(epoch.len() / 2)?.resume_at().to_bytes();
    let (seconds, batch) = time(2000, || {
        anyhow::Ok(
            build()?
                .steps(&Cursor::from_bytes(&saved)?)?
                .next()
                .context("no step")?
                .batch(63)?,
        )
    });
    ensure!(
        batch? == step(epoch.len() / 2 + 1)?.batch(63)?,
        "it resumed with another batch"
    );
    Ok(seconds)
}

fn padding(_: &mut Bench) -> Result<String> {
    let lens: Vec<u32> = log_normal(100_000, 5.5f64.exp(), 0.8, 8, 4096)?
        .into_iter()
        .map(|len| len as u32)
        .collect();
    let sizing = Sizing::padded_budget(&lens, 16_384);
    let epoch = Sampler::builder(Key::new(0), lens.len(), sizing)
        .shards(8)
        .build()?
        .epoch(0);
    let batches = epoch
        .iter()
        .flat_map(|step| (0..8).map(move |shard| step.batch(shard)))
        .collect::<Result<Vec<_>, _>>()?;
    ensure!(
        is_permutation(
            batches.iter().flat_map(|batch| batch.indices().to_vec()),
            lens.len()
        ),
        "a sample is missing"
    );
    let padded = |indices: &[usize]| {
        indices.len() as f64 * f64::from(indices.iter().map(|&i| lens[i]).max().unwrap_or(0))
    };
    let places: f64 = batches.iter().map(|batch| padded(batch.indices())).sum();
    let (tokens, budget) = (
        f64::from(lens.iter().sum::<u32>()),
        16_384.0 * batches.len() as f64,
    );
    Ok(format!(
        "{:.2}% padding; real tokens use {:.2}% of the budget",
        100.0 * (1.0 - tokens / places),
        100.0 * tokens / budget
    ))
}
