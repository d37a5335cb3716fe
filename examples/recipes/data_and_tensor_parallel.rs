//! Data and tensor parallelism together: a column-parallel layer and then a row-parallel one, over 8 logical shards.
//!
//! Run it alone, or with `mpirun -n 8` for dp 4 × tp 2. The weights have
//! the same bits for every dp at one tp, and match the unsplit model up to rounding.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use candle_core::{DType::F32, Device::Cpu, Tensor, Var};
use candle_nn::{Optimizer, SGD, loss::mse};
use det_rng::Key;
use replica_group::{Communicator, Mesh};

const SHARDS: usize = 8;
const STEPS: usize = 10;
const ROWS: usize = 4; // in each shard
const WIDTH: usize = 6;
const HIDDEN: usize = 16;
const DROPOUT: f64 = 0.1;
const RATE: f64 = 0.05;

/// A shard's inputs and targets. They depend on the step and the shard, never on the rank.
fn batch(key: Key) -> Result<(Tensor, Tensor)> {
    let x = key
        .child("x")
        .normal(0.0, 1.0)
        .tensor((ROWS, WIDTH), F32, &Cpu)?;
    Ok((x.clone(), x.sin()?))
}

/// Trains this rank's part of the hidden units, and returns all the weights.
fn train_split(key: Key, dp: &Communicator, tp: &Communicator) -> Result<Vec<f32>> {
    ensure!(
        HIDDEN.is_multiple_of(tp.world_size()),
        "tp {} does not divide {HIDDEN} hidden units",
        tp.world_size()
    );
    let units = HIDDEN / tp.world_size();
    let mine = tp.rank() * units..(tp.rank() + 1) * units;
    let init = |name| key.child("init").child(name).normal(0.0, 0.3);
    let up =
        Var::from_tensor(&init("up").tensor_slice((WIDTH, HIDDEN), 1, mine.clone(), F32, &Cpu)?)?;
    let down = Var::from_tensor(&init("down").tensor_slice(
        (HIDDEN, WIDTH),
        0,
        mine.clone(),
        F32,
        &Cpu,
    )?)?;
    let variables = BTreeMap::from([
        ("up".to_string(), up.clone()),
        ("down".to_string(), down.clone()),
    ]);
    let mut optimiser = SGD::new(vec![up.clone(), down.clone()], RATE)?;

    for step in 0..STEPS {
        let sum = dp.sum_gradients(&variables, SHARDS, |shard, gradients| {
            let key = key.child("step").child(step).child(shard);
            let (x, target) = batch(key)?;
            let mask = key.child("mask").dropout(DROPOUT).tensor_slice(
                (ROWS, HIDDEN),
                1,
                mine.clone(),
                F32,
                &Cpu,
            )?;
            let y = tp.leave_parallel(
                &(tp.enter_parallel(&x)?.matmul(&up)?.tanh()? * mask)?.matmul(&down)?,
            )?;
            anyhow::Ok(gradients.backward(&(mse(&y, &target)? / SHARDS as f64)?)?)
        })?;
        tp.agree("the loss", sum.loss().to_le_bytes())?;
        optimiser.step(&sum.to_grad_store()?)?;
    }
    // A gather joins on the first axis, so the columns of `up` travel as rows.
    flatten(
        &tp.all_gather_tensor(&up.detach().t()?)?.t()?,
        &tp.all_gather_tensor(&down.detach())?,
    )
}

/// The same training in plain candle, with no communicator.
fn train_unsplit(key: Key) -> Result<Vec<f32>> {
    let init = |name| key.child("init").child(name).normal(0.0, 0.3);
    let up = Var::from_tensor(&init("up").tensor((WIDTH, HIDDEN), F32, &Cpu)?)?;
    let down = Var::from_tensor(&init("down").tensor((HIDDEN, WIDTH), F32, &Cpu)?)?;
    let mut optimiser = SGD::new(vec![up.clone(), down.clone()], RATE)?;

    for step in 0..STEPS {
        let mut losses = Vec::new();
        for shard in 0..SHARDS {
            let key = key.child("step").child(step).child(shard);
            let (x, target) = batch(key)?;
            let mask = key
                .child("mask")
                .dropout(DROPOUT)
                .tensor((ROWS, HIDDEN), F32, &Cpu)?;
            losses.push(mse(
                &(x.matmul(&up)?.tanh()? * mask)?.matmul(&down)?,
                &target,
            )?);
        }
        optimiser.backward_step(&Tensor::stack(&losses, 0)?.mean_all()?)?;
    }
    flatten(&up, &down)
}

fn flatten(up: &Tensor, down: &Tensor) -> Result<Vec<f32>> {
    Ok(Tensor::cat(&[up.flatten_all()?, down.flatten_all()?], 0)?.to_vec1()?)
}

fn bytes(weights: &[f32]) -> Vec<u8> {
    weights
        .iter()
        .flat_map(|weight| weight.to_le_bytes())
        .collect()
}

fn main() -> Result<()> {
    Communicator::run(|world| {
        let tp_size = if world.world_size().is_multiple_of(2) {
            2
        } else {
            1
        };
        let mesh = Mesh::for_world(world.world_size(), [("dp", None), ("tp", Some(tp_size))])?;
        let (dp, tp) = (
            world.split(&mesh.along(["dp"])?)?,
            world.split(&mesh.along(["tp"])?)?,
        );
        let key = Key::new(42);

        let weights = train_split(key, &dp, &tp)?;
        world.agree("the weights", bytes(&weights))?;
        let without_dp = train_split(key, &Communicator::alone(), &tp)?;
        ensure!(
            bytes(&weights) == bytes(&without_dp),
            "{mesh} and dp 1 give different bits"
        );

        if world.rank() == 0 {
            let gaps: Vec<f32> = weights
                .iter()
                .zip(train_unsplit(key)?)
                .map(|(a, b)| (a - b).abs())
                .collect();
            let gap = gaps.into_iter().max_by(f32::total_cmp).unwrap_or(f32::NAN);
            println!("{mesh}: the weights are at most {gap:.1e} from the unsplit model's");
            ensure!(gap < 1e-5, "the split model strayed from the unsplit one");
        }
        Ok(())
    })
}
