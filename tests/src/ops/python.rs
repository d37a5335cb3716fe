//! Python's `random.Random`.

use anyhow::{Result, bail};
use det_rng::compat::python::Random;
use serde_json::{Value, json};

use super::calls::{self, repeat, shuffled};
use crate::input::{Fields, big_integer};
use crate::output::{decimal, double};

/// The first entry of what `getstate` returns.
const STATE_VERSION: u32 = 3;

/// In Python's state, the position follows this many words.
const WORDS: usize = 624;

pub(super) fn random(input: &Value) -> Result<Value> {
    let mut rng = match input.optional("state") {
        Some(saved) => {
            let mut words = calls::twister_words(saved)?;
            words.push(saved.int("pos")?);
            Random::from_state(&(STATE_VERSION, words, None))?
        }
        None => Random::new(big_integer(input.field("seed")?)?),
    };
    let results = calls::run_all(input, |name, call| run_call(&mut rng, name, call))?;
    let (_version, words, _waiting_normal) = rng.state();
    let state = calls::twister_state(&words[..WORDS], words[WORDS]);
    Ok(json!({ "results": results, "state": state }))
}

fn run_call(rng: &mut Random, name: &str, call: &Value) -> Result<Vec<Value>> {
    match name {
        "random" => repeat(call, || Ok(double(rng.random()))),
        "getrandbits" => repeat(call, || Ok(decimal(rng.getrandbits(call.int("k")?)?))),
        "randrange" => {
            let range = call.int::<i128>("low")?..call.int("high")?;
            repeat(call, || Ok(decimal(rng.randrange(range.clone())?)))
        }
        "uniform" => calls::uniform(call, |low, high| rng.uniform(low, high)),
        "shuffle" => shuffled(call, |items| rng.shuffle(items)),
        _ => bail!("the call {name:?} is unknown"),
    }
}
