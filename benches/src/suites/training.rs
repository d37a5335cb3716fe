//! A training step of the Python package, beside DDP with accumulation.
//!
//! Both sides are in `peers/training_rank.py`, of which `peers/training.py` starts two ranks.

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::benchmark::{Benchmark, Setup};
use crate::timing::{Times, alternate};

pub(super) const BENCHMARKS: &[Benchmark] = &[Benchmark::InPython {
    name: "py_step",
    peer: "DDP with accumulation",
    target: 0.9,
    run: stepping,
}];

const ROUNDS: usize = 21;

/// Free: the rounds that are not timed. The first starts the ranks, and DDP lays out its buckets
/// anew in the second.
const WARM_UP_ROUNDS: usize = 2;

/// Free: how far the sides' losses may differ. A step lowers them by over ten times as much.
const TOLERANCE: f64 = 1e-4;

fn stepping(setup: &mut Setup) -> Result<Times> {
    for _ in 0..WARM_UP_ROUNDS {
        round(setup)?;
    }
    alternate(ROUNDS, || round(setup))
}

/// The sides train equal models on the same samples, so their losses have to stay together.
fn round(setup: &mut Setup) -> Result<Times> {
    let ours = take_step(setup, "ours")?;
    let peer = take_step(setup, "ddp")?;
    ensure!(
        (ours.loss - peer.loss).abs() < TOLERANCE,
        "our loss is {}, but the peer's is {}",
        ours.loss,
        peer.loss
    );
    Ok(Times::both(ours.seconds, peer.seconds))
}

struct Step {
    seconds: f64,
    loss: f64,
}

fn take_step(setup: &mut Setup, side: &str) -> Result<Step> {
    let request = json!({"module": "training", "job": "step", "side": side});
    let answer = setup.python.ask(&request)?;
    let answer = answer.context("Python is not running")?;
    Ok(Step {
        seconds: answer.seconds,
        loss: answer.result[0].as_f64().context("no loss")?,
    })
}
