//! Continues numpy's, torch's and `random`'s streams from state that Python saved, and checks the
//! draws against those that Python made next. `save.py` wrote the files.
//!
//! Each function here makes the same calls as its namesake there, in the same order. Reals are
//! compared as bits, because without its `float_roundtrip` feature `serde_json` may misread their
//! last digit.
//!
//! Run it with `cargo run --example python_streams`. It needs no Python.

use anyhow::{Context, Result, ensure};
use det_rng::compat::{numpy, python, torch};
use serde_json::{Value, json};

const NUMPY_STATE: &str = include_str!("numpy.json");
const LEGACY_STATE: &str = include_str!("legacy.json");
const TORCH_STATE: &[u8] = include_bytes!("torch.bin");
const RANDOM_STATE: &str = include_str!("random.json");
/// What Python drew after saving each state.
const NEXT_DRAWS: &str = include_str!("next.json");

/// The draws of each kind.
const COUNT: usize = 4;
/// The length of each list that is shuffled.
const DECK: u64 = 8;
const PROBABILITIES: [f64; 3] = [0.5, 0.3, 0.2];

fn main() -> Result<()> {
    let expected: Value = serde_json::from_str(NEXT_DRAWS)?;
    let torch_version = expected["torch_version"]
        .as_str()
        .context("no torch version")?;

    for (name, draws) in [
        ("numpy", continue_numpy()?),
        ("legacy", continue_legacy()?),
        ("torch", continue_torch(torch_version)?),
        ("random", continue_random()?),
    ] {
        println!("{name}: {draws}");
        ensure!(draws == expected[name], "Python drew {}", expected[name]);
    }
    Ok(())
}

/// Where Python asks for an array of [`COUNT`] values, Rust draws that many one by one.
fn array_of<T>(mut draw: impl FnMut() -> det_rng::Result<T>) -> det_rng::Result<Vec<T>> {
    (0..COUNT).map(|_| draw()).collect()
}

/// `np.random.default_rng`.
fn continue_numpy() -> Result<Value> {
    // Parse the state straight from its text, since a `Value` cannot hold its 128-bit numbers.
    let state = serde_json::from_str(NUMPY_STATE)?;
    let mut rng = numpy::Generator::from_state(&state)?;

    let integers = array_of(|| rng.integers(0..100))?;
    let reals = array_of(|| Ok(rng.random().to_bits()))?;
    let choices = rng.choice_with_p(&PROBABILITIES, COUNT)?;
    let deck = rng.permutation::<u32>(DECK)?;
    Ok(json!([integers, reals, choices, deck]))
}

/// `np.random.seed` and `np.random.RandomState`.
fn continue_legacy() -> Result<Value> {
    let state = serde_json::from_str(LEGACY_STATE)?;
    let mut rng = numpy::RandomState::from_state(&state)?;

    let integers = array_of(|| rng.randint(0..100))?;
    let reals = array_of(|| Ok(rng.random().to_bits()))?;
    let choices = rng.choice_with_p(&PROBABILITIES, COUNT)?;
    let deck = rng.permutation::<u32>(DECK)?;
    Ok(json!([integers, reals, choices, deck]))
}

/// torch's CPU generator.
fn continue_torch(version: &str) -> Result<Value> {
    // Releases draw differently, and the state does not say which one saved it. So keep the version
    // beside it.
    let rules = torch::Rules::for_version(version)?;
    let mut rng = torch::Generator::from_state(TORCH_STATE, rules)?;
    ensure!(
        rng.state() == TORCH_STATE,
        "the state should go back to Python unchanged"
    );

    let integers = array_of(|| rng.randint(0..100))?;
    // `torch.rand` draws `f32`, and `tolist` widens it.
    let reals = array_of(|| Ok(f64::from(rng.rand_f32()).to_bits()))?;
    let deck = rng.randperm::<u32>(DECK)?;
    Ok(json!([integers, reals, deck]))
}

/// The `random` module.
fn continue_random() -> Result<Value> {
    let state = serde_json::from_str(RANDOM_STATE)?;
    let mut rng = python::Random::from_state(&state)?;

    // Unlike numpy's and torch's, this module's `randint(1, 6)` includes the 6.
    let dice = array_of(|| rng.randrange(1..=6))?;
    let reals = array_of(|| Ok(rng.random().to_bits()))?;
    let mut deck: Vec<u64> = (0..DECK).collect();
    rng.shuffle(&mut deck);
    Ok(json!([dice, reals, deck]))
}
