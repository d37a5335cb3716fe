//! AReaL's micro-batches and padding.

use anyhow::Result;
use seq_pack::Plan;
use seq_pack::compat::areal::{self, MicroBatchSpec, PaddedBatch, Padding};
use serde_json::{Value, json};

use crate::input::{self, Fields};

pub(super) fn allocate(op: &str, input: &Value) -> Result<Value> {
    let lens = input.ints("lens")?;
    let min_groups = input.int_or("min_groups", 1)?;
    let divisor = input.int_or("divisor", 1)?;
    let groups = match op {
        "ffd" => areal::ffd(&lens, input.int("capacity")?, min_groups, divisor)?,
        "kk" => {
            let capacity = input.int("capacity")?;
            let equal_size = input.flag("equal_size")?;
            areal::kk(&lens, capacity, min_groups, divisor, equal_size)?
        }
        _ => areal::balanced_greedy(&lens, input.int("k")?)?,
    };
    Ok(json!({ "groups": groups }))
}

fn spec(input: &Value) -> Result<MicroBatchSpec> {
    let mut spec = MicroBatchSpec::default()
        .n_mbs(input.int_or("n_mbs", 1)?)
        .granularity(input.int_or("granularity", 1)?)
        .n_mbs_divisor(input.int_or("n_mbs_divisor", 1)?)
        .packing_algorithm(input.text_or("packing_algorithm", "ffd")?.parse()?);
    if let Some(budget) = input.maybe_int("max_tokens_per_mb")? {
        spec = spec.max_tokens_per_mb(budget);
    }
    Ok(spec)
}

/// Signed, so that it is the crate that refuses a negative length.
fn lens(input: &Value) -> Result<Vec<i64>> {
    input.ints("lens")
}

fn groups(plan: &Plan) -> Vec<&[usize]> {
    plan.iter().collect()
}

pub(super) fn split(input: &Value) -> Result<Value> {
    let plan = spec(input)?.split(&lens(input)?)?;
    Ok(json!({
        "groups": groups(&plan),
        "group_lens": Vec::from_iter(plan.tokens()),
        "forward_indices": plan.forward_order(),
        "backward_indices": plan.backward_order(),
    }))
}

pub(super) fn split_synced(input: &Value) -> Result<Value> {
    let rank_lens = input.each("rank_lens", input::integers::<i64>)?;
    let plans = spec(input)?.split_synced(&rank_lens)?;
    Ok(json!({ "rank_groups": Vec::from_iter(plans.iter().map(groups)) }))
}

pub(super) fn pad(op: &str, input: &Value) -> Result<Value> {
    let lens = lens(input)?;
    let align = input.maybe_int("align")?;
    let batch = match op {
        "align" => PaddedBatch::align(&lens, input.int("align")?)?,
        _ => PaddedBatch::pad(&lens, input.int("pad_to_length")?, align)?,
    };

    // The recorded tokens count from 1, so that each shows where it went.
    let layout = batch.layout();
    let tokens: Vec<i64> = (1..=layout.tokens() as i64).collect();
    Ok(json!({
        "cu_seqlens": batch.cu_seqlens(),
        "max_seqlen": batch.max_seqlen(),
        "input_ids": layout.pack_values(&tokens, input.int_or("pad_value", 0)?)?,
        "position_ids": batch.position_ids()?,
        "pad_length": batch.padding_length(),
        "old_cu_seqlens": layout.cu_seqlens(),
        "aligned_length": align.map(|_| batch.aligned_length()),
    }))
}

pub(super) fn pad_list(input: &Value) -> Result<Value> {
    let mut padding = Padding::default().to_maximum(input.flag("pad_to_maximum")?);
    if let Some(multiple) = input.maybe_int("batch_align")? {
        padding = padding.batch_align(multiple);
    }
    if let Some(align) = input.maybe_int("align")? {
        padding = padding.seq_align(align);
    }

    let spec = spec(input)?;
    let plan = spec.split(&lens(input)?)?;
    let batches = spec.pad(&plan, &padding)?;
    Ok(json!({
        "cu_seqlens": Vec::from_iter(batches.iter().map(PaddedBatch::cu_seqlens)),
        "max_seqlens": Vec::from_iter(batches.iter().map(PaddedBatch::max_seqlen)),
        "padding_lengths": Vec::from_iter(batches.iter().map(PaddedBatch::padding_length)),
        "padded_to_lengths": Vec::from_iter(batches.iter().map(PaddedBatch::padded_to_length)),
    }))
}
