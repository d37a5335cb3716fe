//! dyn-sampler's ops.

use anyhow::{Result, bail};
use det_rng::compat::torch::{Generator, Rules};
use dyn_sampler::Batch;
use dyn_sampler::compat::map_anything::{self, BatchSampler, SizeMap};
use serde_json::{Value, json};

use crate::json::{Fields, integer, sha1};

fn sampler(input: &Value, rank: u64) -> Result<BatchSampler> {
    let map = match input.get("map") {
        // The API has no way to leave the map out, so the nearest thing stands in.
        Some(Value::Null) => SizeMap::Pairs(Vec::new()),
        Some(map) if map.get("table").is_some() => SizeMap::Table(map.ints("table")?),
        Some(map) => SizeMap::Pairs(
            map.list("pairs")?
                .iter()
                .map(|pair| Ok((integer(&pair[0])?, integer(&pair[1])?)))
                .collect::<Result<_>>()?,
        ),
        None => bail!("`map` is missing"),
    };
    let sampler = BatchSampler::new(
        input.int("dataset_len")?,
        &input.ints("pool_sizes")?,
        input.int("scaling_idx")?,
        map,
    )?;
    Ok(sampler
        .world_size(input.int("world_size")?)?
        .rank(rank)
        .drop_last(input.flag("drop_last")?))
}

pub(crate) fn len(input: &Value) -> Result<Value> {
    Ok(json!({ "len": sampler(input, 0)?.len() }))
}

pub(crate) fn batches(input: &Value) -> Result<Value> {
    let _checked_even_with_no_ranks = sampler(input, 0)?;
    let ranks = if input.optional("ranks").is_some() {
        input.ints("ranks")?
    } else {
        Vec::from_iter(0..input.int("world_size")?)
    };
    let run = |rank: u64| {
        let sampler = sampler(input, rank)?;
        let batches = match input.maybe_int("epoch")? {
            Some(epoch) => sampler.batches(epoch)?,
            None => sampler.batches_without_epoch(&mut Generator::new(0, Rules::V2_13))?,
        };
        let numbers = |batch: &Batch| [&[batch.len()], batch.features(), batch.indices()].concat();
        Ok(json!({
            "rank": rank,
            "len": sampler.len(),
            "batches": Value::from_iter(batches.iter().map(|batch| json!({ "ids": batch.indices(), "features": batch.features() }))),
            "num_batches": batches.len(),
            "num_samples": batches.iter().map(Batch::len).sum::<usize>(),
            "sha1": sha1(&Vec::from_iter(batches.iter().flat_map(numbers).flat_map(|number| (number as u64).to_le_bytes()))),
        }))
    };
    Ok(json!({ "ranks": ranks.into_iter().map(run).collect::<Result<Vec<_>>>()? }))
}

pub(crate) fn round_by(input: &Value) -> Result<Value> {
    Ok(
        json!({ "value": map_anything::round_by(input.int("total")?, input.int("multiple")?, input.flag("up")?)? }),
    )
}
