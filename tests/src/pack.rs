//! seq-pack's ops.

use anyhow::Result;
use seq_pack::Plan;
use seq_pack::compat::areal::{self, MicroBatchSpec, PaddedBatch, Padding};
use serde_json::{Value, json};

use crate::json::{self, Fields};

pub(crate) fn allocate(op: &str, input: &Value) -> Result<Value> {
    let lens = input.ints("lens")?;
    let (least, divisor) = (
        input.maybe_int("min_groups")?.unwrap_or(1),
        input.maybe_int("divisor")?.unwrap_or(1),
    );
    let groups = match op {
        "ffd" => areal::ffd(&lens, input.int("capacity")?, least, divisor)?,
        "kk" => areal::kk(
            &lens,
            input.int("capacity")?,
            least,
            divisor,
            input.flag("equal_size")?,
        )?,
        _ => areal::balanced_greedy(&lens, input.int("k")?)?,
    };
    Ok(json!({ "groups": groups }))
}

fn spec(input: &Value) -> Result<MicroBatchSpec> {
    let or_one = |name| input.maybe_int(name).map(|value| value.unwrap_or(1));
    let spec = MicroBatchSpec::default()
        .n_mbs(or_one("n_mbs")?)
        .granularity(or_one("granularity")?)
        .n_mbs_divisor(or_one("n_mbs_divisor")?);
    let spec = spec.packing_algorithm(
        input
            .optional("packing_algorithm")
            .map_or(Ok("ffd"), json::text)?
            .parse()?,
    );
    Ok(input
        .maybe_int("max_tokens_per_mb")?
        .into_iter()
        .fold(spec, MicroBatchSpec::max_tokens_per_mb))
}

fn describe(plan: &Plan) -> Value {
    json!({
        "groups": Vec::from_iter(plan.iter()),
        "group_lens": Vec::from_iter(plan.tokens()),
        "forward_indices": plan.forward_order(),
        "backward_indices": plan.backward_order(),
    })
}

pub(crate) fn split(input: &Value) -> Result<Value> {
    Ok(describe(&spec(input)?.split(&input.ints::<i64>("lens")?)?))
}

pub(crate) fn synced(input: &Value) -> Result<Value> {
    let ranks: Vec<Vec<i64>> = input
        .list("rank_lens")?
        .iter()
        .map(json::integers)
        .collect::<Result<_>>()?;
    Ok(
        json!({ "rank_groups": Value::from_iter(spec(input)?.split_synced(&ranks)?.iter().map(|plan| describe(plan)["groups"].take())) }),
    )
}

pub(crate) fn pad(op: &str, input: &Value) -> Result<Value> {
    let (lens, align) = (input.ints::<i64>("lens")?, input.maybe_int("align")?);
    let batch = if op == "align" {
        PaddedBatch::align(&lens, input.int("align")?)?
    } else {
        PaddedBatch::pad(&lens, input.int("pad_to_length")?, align)?
    };
    let ids: Vec<i64> = (1..=batch.layout().tokens() as i64).collect();
    Ok(json!({
        "cu_seqlens": batch.cu_seqlens(),
        "max_seqlen": batch.max_seqlen(),
        "input_ids": batch.layout().pack_values(&ids, input.maybe_int("pad_value")?.unwrap_or(0))?,
        "position_ids": batch.position_ids()?,
        "pad_length": batch.padding_length(),
        "old_cu_seqlens": batch.layout().cu_seqlens(),
        "aligned_length": align.map(|_| batch.aligned_length()),
    }))
}

pub(crate) fn pad_list(input: &Value) -> Result<Value> {
    let padding = Padding::default().to_maximum(input.flag("pad_to_maximum")?);
    let padding = input
        .maybe_int("batch_align")?
        .into_iter()
        .fold(padding, Padding::batch_align);
    let padding = input
        .maybe_int("align")?
        .into_iter()
        .fold(padding, Padding::seq_align);
    let batches = spec(input)?.pad(&spec(input)?.split(&input.ints::<i64>("lens")?)?, &padding)?;
    Ok(json!({
        "cu_seqlens": Vec::from_iter(batches.iter().map(PaddedBatch::cu_seqlens)),
        "max_seqlens": Vec::from_iter(batches.iter().map(PaddedBatch::max_seqlen)),
        "padding_lengths": Vec::from_iter(batches.iter().map(PaddedBatch::padding_length)),
        "padded_to_lengths": Vec::from_iter(batches.iter().map(PaddedBatch::padded_to_length)),
    }))
}
