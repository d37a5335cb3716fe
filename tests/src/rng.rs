//! det-rng's ops.

use std::ops::RangeInclusive;

use anyhow::{Result, bail};
use det_rng::compat::energon::{self, Arg, TieRule, Worker, WorkerRng};
use det_rng::compat::numpy::{Generator, GeneratorState, Pcg64State, RandomState, SeedSequence};
use det_rng::compat::torch::{self, Rules};
use det_rng::compat::{Int, python};
use serde_json::{Value, json};

use crate::json::{self, Fields, double, sha1, single};

fn big(value: &Value) -> Result<Int> {
    // Not a det-rng error: text that does not parse is a malformed case.
    value
        .as_str()
        .map_or(value.to_string(), String::from)
        .parse()
        .map_err(|error| anyhow::anyhow!("{error}"))
}

fn bigs(input: &Value, name: &str) -> Result<Vec<Int>> {
    input
        .optional(name)
        .map_or(Ok(&[][..]), |_| input.list(name))?
        .iter()
        .map(big)
        .collect()
}

/// The result of each call, a long one as its head and hash.
fn results(
    input: &Value,
    mut call: impl FnMut(&str, &Value) -> Result<Vec<Value>>,
) -> Result<Vec<Value>> {
    let shorten = |values: Vec<Value>| {
        let unquoted: Vec<String> = values
            .iter()
            .map(|value| value.as_str().map_or(value.to_string(), String::from))
            .collect();
        if values.len() > 16 {
            json!({ "head": values[..3], "sha1": sha1(unquoted.join(",").as_bytes()) })
        } else {
            json!(values)
        }
    };
    input
        .list("calls")?
        .iter()
        .map(|arguments| call(arguments.text("fn")?, arguments).map(shorten))
        .collect()
}

fn repeat(call: &Value, mut draw: impl FnMut() -> Result<Value>) -> Result<Vec<Value>> {
    (0..call.maybe_int::<usize>("size")?.unwrap_or(1))
        .map(|_| draw())
        .collect()
}

fn decimal(value: impl ToString) -> Value {
    json!(value.to_string())
}

fn numbers(values: Vec<usize>) -> Vec<Value> {
    values.into_iter().map(Value::from).collect()
}

fn shuffled(call: &Value, shuffle: impl FnOnce(&mut [usize])) -> Result<Vec<Value>> {
    let mut values: Vec<usize> = (0..call.int("n")?).collect();
    shuffle(&mut values);
    Ok(numbers(values))
}

/// `low..high`, where `high` may be 2^63.
fn bounds(call: &Value) -> Result<RangeInclusive<i64>> {
    Ok(call.int("low")?..=i64::try_from(call.int::<i128>("high")?.saturating_sub(1))?)
}

fn real(call: &Value, name: &str) -> Result<f64> {
    Ok(f64::from_bits(json::bits(call.field(name)?)?))
}

fn twister_words(state: &Value) -> Result<Vec<u32>> {
    Ok(json::bytes(state.field("key")?)?
        .as_chunks()
        .0
        .iter()
        .copied()
        .map(u32::from_le_bytes)
        .collect())
}

fn twister_state(key: &[u32], position: u32) -> Value {
    let bytes: Vec<u8> = key.iter().flat_map(|word| word.to_le_bytes()).collect();
    json!({ "key": json::hex(&bytes), "key_sha1": sha1(&bytes), "pos": position })
}

pub(crate) fn rules(version: &Value) -> Result<Rules> {
    let version = version.optional("torch").map_or(Ok("2.16"), json::text)?;
    Rules::for_version(version).map_err(|error| anyhow::anyhow!("{error}"))
}

/// The calls that numpy's two generators share, and then `$own`.
macro_rules! numpy_call {
    ($rng:ident, $integers:ident, $name:ident, $call:ident, $($own:tt)*) => {
        match $name {
            "random" => repeat($call, || Ok(double($rng.random()))),
            "integers" => repeat($call, || Ok(decimal($rng.$integers(bounds($call)?)?))),
            "uniform" => repeat($call, || Ok(double($rng.uniform(real($call, "low")?, real($call, "high")?)?))),
            "choice_p" => {
                let p: Vec<f64> = $call.list("p")?.iter().map(|bits| json::bits(bits).map(f64::from_bits)).collect::<Result<_>>()?;
                Ok(numbers($rng.choice_with_p(&p, $call.int("size")?)?))
            }
            "permutation" => Ok(numbers($rng.permutation($call.int("n")?)?)),
            "shuffle" => shuffled($call, |values| $rng.shuffle(values)),
            $($own)*
            _ => bail!("the call {:?} is unknown", $name),
        }
    };
}

pub(crate) fn seed_sequence(input: &Value) -> Result<Value> {
    input.field("entropy")?;
    let sequence =
        SeedSequence::new(bigs(input, "entropy")?)?.with_spawn_key(bigs(input, "spawn_key")?)?;
    let wide: Vec<Value> = sequence.generate_state_u64().take(2).map(decimal).collect();
    Ok(json!({ "u32": sequence.generate_state().take(5).collect::<Vec<_>>(), "u64": wide }))
}

pub(crate) fn generator(input: &Value) -> Result<Value> {
    let mut rng = match input.optional("state") {
        Some(saved) => Generator::from_state(&GeneratorState {
            bit_generator: "PCG64".into(),
            state: Pcg64State {
                state: saved.text("state")?.parse()?,
                inc: saved.text("inc")?.parse()?,
            },
            has_uint32: saved.int("has_uint32")?,
            uinteger: saved.int("uinteger")?,
        })?,
        None => Generator::new(
            SeedSequence::new([big(input.field("seed")?)?])?
                .with_spawn_key(bigs(input, "spawn_key")?)?,
        ),
    };
    let results = results(
        input,
        |name, call| numpy_call!(rng, integers, name, call, "random_f32" => repeat(call, || Ok(single(rng.random_f32()))),),
    )?;
    let GeneratorState {
        state,
        has_uint32,
        uinteger,
        ..
    } = rng.state();
    let state = json!({ "state": decimal(state.state), "inc": decimal(state.inc), "has_uint32": has_uint32, "uinteger": uinteger });
    Ok(json!({ "results": results, "state": state }))
}

pub(crate) fn random_state(input: &Value) -> Result<Value> {
    let mut rng = match (input.optional("state"), input.optional("seed_key")) {
        (Some(state), _) => RandomState::from_state(&(
            "MT19937".into(),
            twister_words(state)?,
            state.int("pos")?,
            0,
            0.0,
        ))?,
        (_, Some(words)) => RandomState::from_words(&json::integers(words)?)?,
        _ => RandomState::new(input.int("seed")?),
    };
    let results = results(input, |name, call| numpy_call!(rng, randint, name, call,))?;
    let (_, key, position, ..) = rng.state();
    Ok(json!({ "results": results, "state": twister_state(&key, position) }))
}

pub(crate) fn torch(input: &Value, version: &Value) -> Result<Value> {
    let mut rng = match input.optional("state") {
        Some(state) => torch::Generator::from_state(&json::bytes(state)?, rules(version)?)?,
        None => torch::Generator::new(input.int::<i128>("seed")? as u64, rules(version)?),
    };
    let half = |bits: u16| Ok(json!(format!("{bits:04x}")));
    let results = results(input, |name, call| match (name, call["dtype"].as_str()) {
        ("rand", Some("f16")) => repeat(call, || half(rng.rand_f16().to_bits())),
        ("rand", Some("bf16")) => repeat(call, || half(rng.rand_bf16().to_bits())),
        ("rand", Some("f32")) => repeat(call, || Ok(single(rng.rand_f32()))),
        ("rand", Some("f64")) => repeat(call, || Ok(double(rng.rand_f64()))),
        ("randint", _) => repeat(call, || Ok(decimal(rng.randint(bounds(call)?)?))),
        ("randperm", _) => Ok(numbers(rng.randperm(call.int("n")?)?)),
        ("random_i64", _) => repeat(call, || Ok(decimal(rng.random_i64()))),
        _ => bail!("the call {call} is unknown"),
    })?;
    Ok(
        json!({ "results": results, "state": json::hex(&rng.state()), "state_sha1": sha1(&rng.state()) }),
    )
}

pub(crate) fn python(input: &Value) -> Result<Value> {
    let mut rng = match input.optional("state") {
        Some(state) => python::Random::from_state(&(
            3,
            [twister_words(state)?, vec![state.int("pos")?]].concat(),
            None,
        ))?,
        None => python::Random::new(big(input.field("seed")?)?),
    };
    let results = results(input, |name, call| match name {
        "random" => repeat(call, || Ok(double(rng.random()))),
        "getrandbits" => repeat(call, || Ok(decimal(rng.getrandbits(call.int("k")?)?))),
        "randrange" => repeat(call, || {
            Ok(decimal(
                rng.randrange(call.int::<i128>("low")?..call.int("high")?)?,
            ))
        }),
        "uniform" => repeat(call, || {
            Ok(double(
                rng.uniform(real(call, "low")?, real(call, "high")?)?,
            ))
        }),
        "shuffle" => shuffled(call, |values| rng.shuffle(values)),
        _ => bail!("the call {name:?} is unknown"),
    })?;
    let words = rng.state().1;
    Ok(json!({ "results": results, "state": twister_state(&words[..624], words[624]) }))
}

pub(crate) fn energon(input: &Value, version: &Value) -> Result<Value> {
    let release = version
        .optional("energon")
        .map_or(Ok("7.4.1"), json::text)?;
    let release: Vec<u32> = release
        .split('.')
        .map(str::parse)
        .collect::<Result<_, _>>()?;
    let worker = Worker::new(
        input.int("rank")?,
        input.int("world_size")?,
        input.int("num_workers")?,
        input.int("worker")?,
    )?;
    let seed = worker.seed(big(input.field("seed_offset")?)?);
    let mut rng = WorkerRng::new(
        seed,
        rules(version)?,
        if release < vec![7, 4, 1] {
            TieRule::V7_4_0
        } else {
            TieRule::V7_4_1
        },
    );
    rng.restore_state(
        input
            .optional("state")
            .map(json::bytes)
            .transpose()?
            .as_deref(),
    )?;
    let results = results(input, |name, call| {
        let items = || Ok::<Vec<usize>, anyhow::Error>((0..call.int("n")?).collect());
        match name {
            "randbelow" => repeat(call, || Ok(decimal(rng.randbelow(call.int("n")?)?))),
            "choice_idx" => {
                let weight = |bits| Ok(f32::from_bits(json::bits(bits)?.try_into()?));
                let weights: Vec<f32> = call
                    .list("weights")?
                    .iter()
                    .map(weight)
                    .collect::<Result<_>>()?;
                repeat(call, || Ok(json!(rng.choice_idx(&weights)?)))
            }
            "shuffle" => Ok(numbers(rng.shuffle(&items()?)?)),
            "pop_all" => {
                let mut items = items()?;
                (0..items.len())
                    .map(|_| Ok(json!(rng.rand_pop(&mut items)?)))
                    .collect()
            }
            _ => bail!("the call {name:?} is unknown"),
        }
    })?;
    let state_sha1 = sha1(&rng.save_state());
    Ok(
        json!({ "global_worker_id": worker.global_worker_id(), "worker_seed": seed, "results": results, "state_sha1": state_sha1 }),
    )
}

fn arguments(holder: &Value, name: &str) -> Result<Vec<Arg>> {
    let argument = |value: &Value| {
        Ok(
            match value
                .as_object()
                .and_then(|fields| fields.keys().next())
                .map(String::as_str)
            {
                None if value.is_null() => Arg::None,
                None if value.is_boolean() => Arg::Bool(*value == true),
                Some("int") => Arg::Int(big(value.field("int")?)?),
                Some("float") => Arg::Float(real(value, "float")?),
                Some("str") => value.text("str")?.into(),
                Some("tuple") => Arg::Tuple(arguments(value, "tuple")?),
                Some("list") => Arg::List(arguments(value, "list")?),
                _ => bail!("{value} is not an argument"),
            },
        )
    };
    holder.list(name)?.iter().map(argument).collect()
}

pub(crate) fn seed_from_args(input: &Value) -> Result<Value> {
    let arguments = arguments(input, "args")?;
    Ok(
        json!({ "text": energon::seed_text(&arguments)?, "seed": energon::seed_from_args(&arguments)? }),
    )
}
