//! MapAnything's batch sampler.

use anyhow::{Result, bail};
use det_rng::compat::torch::{Generator, Rules};
use dyn_sampler::Batch;
use dyn_sampler::compat::map_anything::{self, BatchSampler, SizeMap};
use serde_json::{Value, json};

use crate::input::{Fields, integer};
use crate::output::sha1;

fn sampler(input: &Value) -> Result<BatchSampler> {
    let map = size_map(input)?;
    let sampler = BatchSampler::new(
        input.int("dataset_len")?,
        &input.ints("pool_sizes")?,
        input.int("scaling_idx")?,
        map,
    )?;
    let sampler = sampler.world_size(input.int("world_size")?)?;
    Ok(sampler.drop_last(input.flag("drop_last")?))
}

fn size_map(input: &Value) -> Result<SizeMap> {
    match input.get("map") {
        None => bail!("`map` is missing"),
        // The API has no way to leave the map out, so the nearest thing stands in.
        Some(Value::Null) => Ok(SizeMap::Pairs(Vec::new())),
        Some(map) if map.get("table").is_some() => Ok(SizeMap::Table(map.ints("table")?)),
        Some(map) => Ok(SizeMap::Pairs(map.each("pairs", value_and_size)?)),
    }
}

fn value_and_size(pair: &Value) -> Result<(i64, i64)> {
    Ok((integer(&pair[0])?, integer(&pair[1])?))
}

pub(super) fn len(input: &Value) -> Result<Value> {
    Ok(json!({ "len": sampler(input)?.len() }))
}

pub(super) fn batches(input: &Value) -> Result<Value> {
    let sampler = sampler(input)?;
    let ranks: Vec<u64> = match input.optional("ranks") {
        Some(_) => input.ints("ranks")?,
        None => (0..input.int("world_size")?).collect(),
    };

    let mut results = Vec::new();
    for rank in ranks {
        let sampler = sampler.clone().rank(rank);
        let batches = match input.maybe_int("epoch")? {
            Some(epoch) => sampler.batches(epoch)?,
            None => sampler.batches_without_epoch(&mut Generator::new(0, Rules::V2_13))?,
        };
        results.push(json!({
            "rank": rank,
            "len": sampler.len(),
            "batches": Value::from_iter(batches.iter().map(describe)),
            "num_batches": batches.len(),
            "num_samples": batches.iter().map(Batch::len).sum::<usize>(),
            "sha1": digest(&batches),
        }));
    }
    Ok(json!({ "ranks": results }))
}

fn describe(batch: &Batch) -> Value {
    json!({ "ids": batch.indices(), "features": batch.features() })
}

/// The hash of each batch's size, features and samples, as 64-bit numbers.
fn digest(batches: &[Batch]) -> String {
    let mut bytes = Vec::new();
    for batch in batches {
        for number in [&[batch.len()], batch.features(), batch.indices()].concat() {
            bytes.extend((number as u64).to_le_bytes());
        }
    }
    sha1(&bytes)
}

pub(super) fn round_by(input: &Value) -> Result<Value> {
    let total = input.int("total")?;
    let multiple = input.int("multiple")?;
    let value = map_anything::round_by(total, multiple, input.flag("up")?)?;
    Ok(json!({ "value": value }))
}
