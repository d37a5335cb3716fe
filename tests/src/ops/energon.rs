//! Megatron Energon's `WorkerRng` and seeds.

use anyhow::{Result, bail};
use det_rng::compat::energon::{self, Arg, TieRule, Worker, WorkerRng};
use serde_json::{Value, json};

use super::calls::{self, repeat};
use super::torch;
use crate::input::{self, Fields, big_integer};
use crate::output::{decimal, numbers, sha1};

pub(super) fn worker_rng(input: &Value, version: &Value) -> Result<Value> {
    let ties = tie_rule(version)?;
    let worker = Worker::new(
        input.int("rank")?,
        input.int("world_size")?,
        input.int("num_workers")?,
        input.int("worker")?,
    )?;
    let seed = worker.seed(big_integer(input.field("seed_offset")?)?);
    let mut rng = WorkerRng::new(seed, torch::rules(version)?, ties);
    let saved = input.optional("state").map(input::bytes).transpose()?;
    rng.restore_state(saved.as_deref())?;

    let results = calls::run_all(input, |name, call| run_call(&mut rng, name, call))?;
    Ok(json!({
        "global_worker_id": worker.global_worker_id(),
        "worker_seed": seed,
        "results": results,
        "state_sha1": sha1(&rng.save_state()),
    }))
}

fn tie_rule(version: &Value) -> Result<TieRule> {
    let mut release = Vec::new();
    for number in version.text_or("energon", "7.4.1")?.split('.') {
        release.push(number.parse::<u32>()?);
    }
    if release < vec![7, 4, 1] {
        Ok(TieRule::V7_4_0)
    } else {
        Ok(TieRule::V7_4_1)
    }
}

fn run_call(rng: &mut WorkerRng, name: &str, call: &Value) -> Result<Vec<Value>> {
    match name {
        "randbelow" => repeat(call, || Ok(decimal(rng.randbelow(call.int("n")?)?))),
        "choice_idx" => {
            let weights = call.each("weights", input::single)?;
            repeat(call, || Ok(rng.choice_idx(&weights)?.into()))
        }
        "shuffle" => Ok(numbers(rng.shuffle(&calls::items(call)?)?)),
        "pop_all" => {
            let mut items = calls::items(call)?;
            let mut popped = Vec::new();
            for _ in 0..items.len() {
                popped.push(rng.rand_pop(&mut items)?);
            }
            Ok(numbers(popped))
        }
        _ => bail!("the call {name:?} is unknown"),
    }
}

pub(super) fn seed_from_args(input: &Value) -> Result<Value> {
    let arguments = input.each("args", argument)?;
    Ok(json!({
        "text": energon::seed_text(&arguments)?,
        "seed": energon::seed_from_args(&arguments)?,
    }))
}

/// A Python value: null, a boolean, or an object whose one field names its type.
fn argument(value: &Value) -> Result<Arg> {
    let python_type = match value {
        Value::Null => return Ok(Arg::None),
        Value::Bool(flag) => return Ok(Arg::Bool(*flag)),
        Value::Object(fields) => fields.keys().next().map(String::as_str),
        _ => None,
    };
    match python_type {
        Some("int") => Ok(Arg::Int(big_integer(value.field("int")?)?)),
        Some("float") => Ok(Arg::Float(value.double("float")?)),
        Some("str") => Ok(value.text("str")?.into()),
        Some("tuple") => Ok(Arg::Tuple(value.each("tuple", argument)?)),
        Some("list") => Ok(Arg::List(value.each("list", argument)?)),
        _ => bail!("{value} is not an argument"),
    }
}
