//! Each `op` of the vectors, as calls to the crates. There is a module for each Python original.

mod areal;
mod calls;
mod energon;
mod fuzzer;
mod groups;
mod map_anything;
mod numpy;
mod python;
mod torch;

use anyhow::{Result, bail};
use serde_json::Value;

/// What `op` gives for `input`. `version` names the releases that the file was recorded from.
pub(crate) fn run(op: &str, input: &Value, version: &Value) -> Result<Value> {
    match op {
        "np_seed_sequence" => numpy::seed_sequence(input),
        "np_generator" => numpy::generator(input),
        "np_random_state" => numpy::random_state(input),
        "torch" => torch::generator(input, version),
        "py_random" => python::random(input),
        "energon" => energon::worker_rng(input, version),
        "seed_from_args" => energon::seed_from_args(input),

        "batches" | "digest" => map_anything::batches(input),
        "len" => map_anything::len(input),
        "round_by" => map_anything::round_by(input),

        "ffd" | "kk" | "balanced_greedy" => areal::allocate(op, input),
        "split" => areal::split(input),
        "synced" => areal::split_synced(input),
        "align" | "pad_to_length" => areal::pad(op, input),
        "pad_mb_list" => areal::pad_list(input),

        "strided" => groups::strided(input),
        "from_assignment" => groups::from_assignment(input),
        "transpose" => groups::transpose(input),
        "const_refinement" => groups::refinement(input),
        "popxl_refinement" => groups::popxl_refinement(input),
        "megatron" => groups::megatron(input),
        "mesh" => groups::mesh(input),

        "take" => fuzzer::take(input, version),
        "preset" => fuzzer::preset(input),

        _ => bail!("the op {op:?} is unknown"),
    }
}
