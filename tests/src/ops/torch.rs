//! torch's CPU generator.

use anyhow::{Result, anyhow, bail};
use det_rng::compat::torch::{Generator, Rules};
use serde_json::{Value, json};

use super::calls::{self, bounds, repeat};
use crate::input::{self, Fields};
use crate::output::{decimal, double, numbers, sha1, single};

/// The rules of the torch that a file was recorded from.
pub(super) fn rules(version: &Value) -> Result<Rules> {
    // Not passed on as a det-rng error: an unknown version is a malformed file.
    Rules::for_version(version.text_or("torch", "2.16")?).map_err(|error| anyhow!("{error}"))
}

pub(super) fn generator(input: &Value, version: &Value) -> Result<Value> {
    let rules = rules(version)?;
    let mut rng = match input.optional("state") {
        Some(state) => Generator::from_state(&input::bytes(state)?, rules)?,
        // torch wraps a negative seed, as the cast does.
        None => Generator::new(input.int::<i128>("seed")? as u64, rules),
    };
    let results = calls::run_all(input, |name, call| run_call(&mut rng, name, call))?;
    let state = rng.state();
    Ok(json!({ "results": results, "state": hex::encode(&state), "state_sha1": sha1(&state) }))
}

fn run_call(rng: &mut Generator, name: &str, call: &Value) -> Result<Vec<Value>> {
    match (name, call["dtype"].as_str()) {
        ("rand", Some("f16")) => repeat(call, || Ok(half(rng.rand_f16().to_bits()))),
        ("rand", Some("bf16")) => repeat(call, || Ok(half(rng.rand_bf16().to_bits()))),
        ("rand", Some("f32")) => repeat(call, || Ok(single(rng.rand_f32()))),
        ("rand", Some("f64")) => repeat(call, || Ok(double(rng.rand_f64()))),
        ("randint", _) => repeat(call, || Ok(decimal(rng.randint(bounds(call)?)?))),
        ("randperm", _) => Ok(numbers(rng.randperm(call.int("n")?)?)),
        ("random_i64", _) => repeat(call, || Ok(decimal(rng.random_i64()))),
        _ => bail!("the call {call} is unknown"),
    }
}

fn half(bits: u16) -> Value {
    format!("{bits:04x}").into()
}
