//! numpy's `SeedSequence`, `Generator` and `RandomState`.

use anyhow::{Result, bail};
use det_rng::compat::Int;
use det_rng::compat::numpy::{Generator, GeneratorState, Pcg64State, RandomState, SeedSequence};
use serde_json::{Value, json};

use super::calls::{self, bounds, repeat, shuffled};
use crate::input::{self, Fields, big_integer};
use crate::output::{decimal, double, numbers, single};

fn spawn_key(input: &Value) -> Result<Vec<Int>> {
    let entries = input.list_or_empty("spawn_key")?;
    entries.iter().map(big_integer).collect()
}

pub(super) fn seed_sequence(input: &Value) -> Result<Value> {
    let entropy = input.each("entropy", big_integer)?;
    let sequence = SeedSequence::new(entropy)?.with_spawn_key(spawn_key(input)?)?;
    let narrow: Vec<u32> = sequence.generate_state().take(5).collect();
    let wide: Vec<Value> = sequence.generate_state_u64().take(2).map(decimal).collect();
    Ok(json!({ "u32": narrow, "u64": wide }))
}

pub(super) fn generator(input: &Value) -> Result<Value> {
    let mut rng = new_generator(input)?;
    let results = calls::run_all(input, |name, call| call_generator(&mut rng, name, call))?;
    let end = rng.state();
    Ok(json!({
        "results": results,
        "state": {
            "state": decimal(end.state.state),
            "inc": decimal(end.state.inc),
            "has_uint32": end.has_uint32,
            "uinteger": end.uinteger,
        },
    }))
}

fn new_generator(input: &Value) -> Result<Generator> {
    let Some(saved) = input.optional("state") else {
        let seed = big_integer(input.field("seed")?)?;
        let sequence = SeedSequence::new([seed])?.with_spawn_key(spawn_key(input)?)?;
        return Ok(Generator::new(sequence));
    };
    let state = GeneratorState {
        bit_generator: "PCG64".into(),
        state: Pcg64State {
            state: saved.text("state")?.parse()?,
            inc: saved.text("inc")?.parse()?,
        },
        has_uint32: saved.int("has_uint32")?,
        uinteger: saved.int("uinteger")?,
    };
    Ok(Generator::from_state(&state)?)
}

fn call_generator(rng: &mut Generator, name: &str, call: &Value) -> Result<Vec<Value>> {
    match name {
        "random" => repeat(call, || Ok(double(rng.random()))),
        "random_f32" => repeat(call, || Ok(single(rng.random_f32()))),
        "integers" => repeat(call, || Ok(decimal(rng.integers(bounds(call)?)?))),
        "uniform" => calls::uniform(call, |low, high| rng.uniform(low, high)),
        "choice_p" => choices(call, |chances, size| rng.choice_with_p(chances, size)),
        "permutation" => Ok(numbers(rng.permutation(call.int("n")?)?)),
        "shuffle" => shuffled(call, |items| rng.shuffle(items)),
        _ => bail!("the call {name:?} is unknown"),
    }
}

pub(super) fn random_state(input: &Value) -> Result<Value> {
    let mut rng = new_random_state(input)?;
    let results = calls::run_all(input, |name, call| call_random_state(&mut rng, name, call))?;
    let (_name, words, position, ..) = rng.state();
    Ok(json!({ "results": results, "state": calls::twister_state(&words, position) }))
}

fn new_random_state(input: &Value) -> Result<RandomState> {
    if let Some(saved) = input.optional("state") {
        let words = calls::twister_words(saved)?;
        // The last two say that no normal value is waiting.
        let state = ("MT19937".into(), words, saved.int("pos")?, 0, 0.0);
        return Ok(RandomState::from_state(&state)?);
    }
    if let Some(words) = input.optional("seed_key") {
        return Ok(RandomState::from_words(&input::integers(words)?)?);
    }
    Ok(RandomState::new(input.int("seed")?))
}

fn call_random_state(rng: &mut RandomState, name: &str, call: &Value) -> Result<Vec<Value>> {
    match name {
        "random" => repeat(call, || Ok(double(rng.random()))),
        "integers" => repeat(call, || Ok(decimal(rng.randint(bounds(call)?)?))),
        "uniform" => calls::uniform(call, |low, high| rng.uniform(low, high)),
        "choice_p" => choices(call, |chances, size| rng.choice_with_p(chances, size)),
        "permutation" => Ok(numbers(rng.permutation(call.int("n")?)?)),
        "shuffle" => shuffled(call, |items| rng.shuffle(items)),
        _ => bail!("the call {name:?} is unknown"),
    }
}

fn choices(
    call: &Value,
    choose: impl FnOnce(&[f64], usize) -> det_rng::Result<Vec<usize>>,
) -> Result<Vec<Value>> {
    let chances = call.each("p", input::double)?;
    Ok(numbers(choose(&chances, call.int("size")?)?))
}
