//! What the generators' ops share. Each makes a generator, runs a list of calls on it, and reports
//! their results and its state.

use std::ops::RangeInclusive;

use anyhow::Result;
use serde_json::{Value, json};

use crate::input::{self, Fields};
use crate::output::{double, numbers, sha1};

/// A call with more results than this is recorded as its first three and a hash.
const LONGEST_IN_FULL: usize = 16;

/// The results of each of the input's `calls`. `run` gets a call's name, and the call.
pub(super) fn run_all(
    input: &Value,
    mut run: impl FnMut(&str, &Value) -> Result<Vec<Value>>,
) -> Result<Vec<Value>> {
    let mut results = Vec::new();
    for call in input.list("calls")? {
        let values = run(call.text("fn")?, call)?;
        results.push(shorten(values));
    }
    Ok(results)
}

fn shorten(values: Vec<Value>) -> Value {
    if values.len() <= LONGEST_IN_FULL {
        return values.into();
    }
    let texts: Vec<String> = values.iter().map(input::unquoted).collect();
    json!({ "head": values[..3], "sha1": sha1(texts.join(",").as_bytes()) })
}

/// As many draws as the call's `size` says, or one.
pub(super) fn repeat(call: &Value, mut draw: impl FnMut() -> Result<Value>) -> Result<Vec<Value>> {
    let size: usize = call.int_or("size", 1)?;
    (0..size).map(|_| draw()).collect()
}

/// Draws between the call's `low` and `high`.
pub(super) fn uniform(
    call: &Value,
    mut draw: impl FnMut(f64, f64) -> det_rng::Result<f64>,
) -> Result<Vec<Value>> {
    let low = call.double("low")?;
    let high = call.double("high")?;
    repeat(call, || Ok(double(draw(low, high)?)))
}

/// The numbers below the call's `n`.
pub(super) fn items(call: &Value) -> Result<Vec<usize>> {
    Ok((0..call.int("n")?).collect())
}

/// The call's [`items`], in the order that `shuffle` leaves them in.
pub(super) fn shuffled(call: &Value, shuffle: impl FnOnce(&mut [usize])) -> Result<Vec<Value>> {
    let mut items = items(call)?;
    shuffle(&mut items);
    Ok(numbers(items))
}

/// The call's `low..high`. It is made inclusive because `high` may be 2^63.
pub(super) fn bounds(call: &Value) -> Result<RangeInclusive<i64>> {
    let low = call.int("low")?;
    let high: i128 = call.int("high")?;
    Ok(low..=i64::try_from(high.saturating_sub(1))?)
}

/// The words of a recorded Mersenne Twister.
pub(super) fn twister_words(state: &Value) -> Result<Vec<u32>> {
    let bytes = input::bytes(state.field("key")?)?;
    let (words, _) = bytes.as_chunks();
    Ok(words.iter().copied().map(u32::from_le_bytes).collect())
}

/// A Mersenne Twister's state, both in full and as a hash.
pub(super) fn twister_state(words: &[u32], position: u32) -> Value {
    let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
    json!({ "key": hex::encode(&bytes), "key_sha1": sha1(&bytes), "pos": position })
}
