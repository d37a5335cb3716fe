//! Continues numpy's, torch's and `random`'s streams from state that Python saved, and checks the draws against those
//! that Python made next. `save.py` wrote the files.
//!
//! Reals are compared as bits: without its `float_roundtrip` feature, `serde_json` may misread their last digit.

use anyhow::{Context, Result, ensure};
use det_rng::compat::{numpy, python, torch};
use serde_json::{Value, json};

const NUMPY: &str = include_str!("numpy.json");
const LEGACY: &str = include_str!("legacy.json");
const TORCH: &[u8] = include_bytes!("torch.bin");
const RANDOM: &str = include_str!("random.json");
const NEXT: &str = include_str!("next.json");

const P: [f64; 3] = [0.5, 0.3, 0.2];

/// An array of four in Python is four calls here.
fn four<T>(mut draw: impl FnMut() -> det_rng::Result<T>) -> det_rng::Result<Vec<T>> {
    (0..4).map(|_| draw()).collect()
}

/// `np.random.default_rng`. Parse the state straight from its text: a `Value` cannot hold its 128-bit numbers.
fn continue_numpy() -> Result<Value> {
    let mut rng = numpy::Generator::from_state(&serde_json::from_str(NUMPY)?)?;
    let (integers, reals) = (
        four(|| rng.integers(0..100))?,
        four(|| Ok(rng.random().to_bits()))?,
    );
    Ok(json!([
        integers,
        reals,
        rng.choice_with_p(&P, 4)?,
        rng.permutation::<u32>(8)?
    ]))
}

/// `np.random.seed` and `np.random.RandomState`.
fn continue_legacy() -> Result<Value> {
    let mut rng = numpy::RandomState::from_state(&serde_json::from_str(LEGACY)?)?;
    let (integers, reals) = (
        four(|| rng.randint(0..100))?,
        four(|| Ok(rng.random().to_bits()))?,
    );
    Ok(json!([
        integers,
        reals,
        rng.choice_with_p(&P, 4)?,
        rng.permutation::<u32>(8)?
    ]))
}

/// torch's CPU generator. The state does not say which release saved it, so keep the version beside it.
fn continue_torch(version: &str) -> Result<Value> {
    let mut rng = torch::Generator::from_state(TORCH, torch::Rules::for_version(version)?)?;
    ensure!(
        rng.state() == TORCH,
        "the state should go back to Python unchanged"
    );
    let (integers, reals) = (
        four(|| rng.randint(0..100))?,
        four(|| Ok(f64::from(rng.rand_f32()).to_bits()))?,
    );
    Ok(json!([integers, reals, rng.randperm::<u32>(8)?]))
}

/// The `random` module. Its `randint(1, 6)` includes the 6.
fn continue_random() -> Result<Value> {
    let mut rng = python::Random::from_state(&serde_json::from_str(RANDOM)?)?;
    let (dice, reals) = (
        four(|| rng.randrange(1..=6))?,
        four(|| Ok(rng.random().to_bits()))?,
    );
    let mut deck: Vec<u32> = (0..8).collect();
    rng.shuffle(&mut deck);
    Ok(json!([dice, reals, deck]))
}

fn main() -> Result<()> {
    let next: Value = serde_json::from_str(NEXT)?;
    let version = next["torch_version"].as_str().context("no torch version")?;
    for (name, draws) in [
        ("numpy", continue_numpy()?),
        ("legacy", continue_legacy()?),
        ("torch", continue_torch(version)?),
        ("random", continue_random()?),
    ] {
        println!("{name}: {draws}");
        ensure!(draws == next[name], "Python drew {}", next[name]);
    }
    Ok(())
}
