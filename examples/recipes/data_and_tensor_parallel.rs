//! Data and tensor parallelism together, on a mesh of 8 ranks: dp 4 × tp 2.
//!
//! The model is `dropout(tanh(x · up)) · down`. The ranks of a tensor-parallel (tp) group see the
//! same batch, and each holds some of the hidden units. The ranks of a data-parallel (dp) group
//! hold the same hidden units, and each sees some of the shards:
//!
//! ```text
//!                  shards 0, 1   shards 2, 3   shards 4, 5   shards 6, 7
//! units 0 to 7       rank 0        rank 2        rank 4        rank 6      <- a dp group
//! units 8 to 15      rank 1        rank 3        rank 5        rank 7
//!                      ^ a tp group
//! ```
//!
//! The weights have the same bits for every dp at one tp, and match the unsplit model's up to
//! rounding. The program checks both.
//!
//! `cargo run --example data_and_tensor_parallel` runs the ranks on threads. Built with
//! `--features mpi`, it also runs as processes under `mpirun -n 8`.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use candle_core::{DType::F32, Device::Cpu, Tensor, Var};
use candle_nn::{Optimizer, SGD, loss::mse};
use det_rng::{Fill, Key};
use replica_group::{Communicator, Mesh};

/// The ranks to start, if no launcher has started any.
const RANKS: usize = 8;
const SHARDS: usize = 8;
const STEPS: usize = 10;
/// The samples in each shard's batch.
const BATCH: usize = 4;
/// The size of an input, and of an output.
const WIDTH: usize = 6;
/// The hidden units of the whole model.
const HIDDEN: usize = 16;
const DROPOUT: f64 = 0.1;
const LEARNING_RATE: f64 = 0.05;

fn main() -> Result<()> {
    Communicator::run(|world| {
        if world.world_size() > 1 {
            return train_and_compare(world);
        }
        Communicator::run_on_threads(RANKS, train_and_compare)?;
        Ok(())
    })
}

/// What every rank does, whether it is a thread or a process.
fn train_and_compare(world: &Communicator) -> Result<()> {
    let ranks = world.world_size();
    let tp_size = if ranks.is_multiple_of(2) { 2 } else { 1 };
    // The size that is left open takes the rest of the ranks.
    let mesh = Mesh::for_world(ranks, [("dp", None), ("tp", Some(tp_size))])?;
    let dp = world.split(&mesh.along(["dp"])?)?;
    let tp = world.split(&mesh.along(["tp"])?)?;

    let key = Key::new(42);
    let weights = train_split(key, &dp, &tp)?;
    let bytes = weights.to_bytes()?;
    world.agree("the weights", &bytes)?;

    // With no dp, each tp group computes all the shards itself.
    let without_dp = train_split(key, &Communicator::alone(), &tp)?;
    ensure!(
        bytes == without_dp.to_bytes()?,
        "{mesh} and dp 1 give different bits"
    );

    // tp cuts the sum over the hidden units in two, so it does change the rounding.
    if world.rank() == 0 {
        let gap = weights.largest_gap(&train_unsplit(key)?)?;
        println!("{mesh}: the weights are at most {gap:.1e} from the unsplit model's");
        ensure!(gap < 1e-5, "the split model strayed from the unsplit one");
    }
    Ok(())
}

/// Trains this rank's share of the hidden units, and returns the weights of the whole model.
fn train_split(key: Key, dp: &Communicator, tp: &Communicator) -> Result<Weights> {
    ensure!(
        HIDDEN.is_multiple_of(tp.world_size()),
        "tp {} does not divide {HIDDEN} hidden units",
        tp.world_size()
    );
    let units = HIDDEN / tp.world_size();
    let mine = tp.rank() * units..(tp.rank() + 1) * units;

    // A slice has the values that the whole tensor has there, without drawing the rest. So the
    // model starts the same however it is split.
    let up = initial(key, "up").tensor_slice((WIDTH, HIDDEN), 1, mine.clone(), F32, &Cpu)?;
    let down = initial(key, "down").tensor_slice((HIDDEN, WIDTH), 0, mine.clone(), F32, &Cpu)?;
    let up = Var::from_tensor(&up)?; // [WIDTH, units]
    let down = Var::from_tensor(&down)?; // [units, WIDTH]
    let variables = BTreeMap::from([("up".into(), up.clone()), ("down".into(), down.clone())]);
    let mut optimiser = SGD::new(vec![up.clone(), down.clone()], LEARNING_RATE)?;

    for step in 0..STEPS {
        let sum = dp.sum_gradients(&variables, SHARDS, |shard, gradients| {
            let batch = Batch::draw(key, step, shard)?;
            let whole = (BATCH, HIDDEN);
            let mask = batch
                .dropout
                .tensor_slice(whole, 1, mine.clone(), F32, &Cpu)?;

            // Between these two calls each rank works alone. Leaving adds up the ranks' outputs,
            // and on the way back, entering adds up their gradients of the input.
            let input = tp.enter_parallel(&batch.input)?;
            let my_output = forward(&input, &up, &down, &mask)?;
            let output = tp.leave_parallel(&my_output)?;

            // The shards' losses are added, so each is divided by their number.
            let loss = (mse(&output, &batch.target)? / SHARDS as f64)?;
            gradients.backward(&loss)?;
            anyhow::Ok(())
        })?;
        tp.agree("the loss", sum.loss().to_le_bytes())?;

        // Some of candle's operations silently pass no gradient back. This model uses all its
        // variables in every step, so one without a gradient would be a fault. A model that leaves
        // some unused would drop the check, and the optimiser would then skip them.
        sum.check_none_missing()?;
        optimiser.step(&sum.to_grad_store_without_missing()?)?;
    }

    // A gather joins on the first axis, so `up` travels transposed.
    Ok(Weights {
        up: tp.all_gather_tensor(&up.detach().t()?)?.t()?,
        down: tp.all_gather_tensor(&down.detach())?,
    })
}

/// The same training in plain candle, with no communicator.
fn train_unsplit(key: Key) -> Result<Weights> {
    let up = Var::from_tensor(&initial(key, "up").tensor((WIDTH, HIDDEN), F32, &Cpu)?)?;
    let down = Var::from_tensor(&initial(key, "down").tensor((HIDDEN, WIDTH), F32, &Cpu)?)?;
    let mut optimiser = SGD::new(vec![up.clone(), down.clone()], LEARNING_RATE)?;

    for step in 0..STEPS {
        let mut losses = Vec::new();
        for shard in 0..SHARDS {
            let batch = Batch::draw(key, step, shard)?;
            let mask = batch.dropout.tensor((BATCH, HIDDEN), F32, &Cpu)?;
            let output = forward(&batch.input, &up, &down, &mask)?;
            losses.push(mse(&output, &batch.target)?);
        }
        optimiser.backward_step(&Tensor::stack(&losses, 0)?.mean_all()?)?;
    }

    Ok(Weights {
        up: up.into_inner(),
        down: down.into_inner(),
    })
}

/// The model, for all the hidden units or for some. The outputs of the shares add up to the whole.
fn forward(input: &Tensor, up: &Tensor, down: &Tensor, mask: &Tensor) -> Result<Tensor> {
    let hidden = (input.matmul(up)?.tanh()? * mask)?; // [BATCH, units]
    Ok(hidden.matmul(down)?) // [BATCH, WIDTH]
}

/// The first values of the variable `name`. Nothing is drawn until a tensor is asked for.
fn initial(key: Key, name: &str) -> Fill {
    key.child("init").child(name).normal(0.0, 0.3)
}

/// What one shard trains on. It depends on the step and the shard, and never on the rank.
struct Batch {
    /// `[BATCH, WIDTH]`.
    input: Tensor,
    /// `[BATCH, WIDTH]`: the sine of the input.
    target: Tensor,
    /// The mask of the hidden units, from which each rank draws only its own.
    dropout: Fill,
}

impl Batch {
    fn draw(key: Key, step: usize, shard: usize) -> Result<Batch> {
        let key = key.child("step").child(step).child(shard);
        let normal = key.child("x").normal(0.0, 1.0);
        let input = normal.tensor((BATCH, WIDTH), F32, &Cpu)?;
        Ok(Batch {
            target: input.sin()?,
            input,
            dropout: key.child("mask").dropout(DROPOUT),
        })
    }
}

/// The weights of the whole model.
struct Weights {
    /// `[WIDTH, HIDDEN]`.
    up: Tensor,
    /// `[HIDDEN, WIDTH]`.
    down: Tensor,
}

impl Weights {
    fn values(&self) -> Result<Vec<f32>> {
        let both = [self.up.flatten_all()?, self.down.flatten_all()?];
        Ok(Tensor::cat(&both, 0)?.to_vec1()?)
    }

    fn to_bytes(&self) -> Result<Vec<u8>> {
        let values = self.values()?;
        Ok(values.into_iter().flat_map(f32::to_le_bytes).collect())
    }

    fn largest_gap(&self, other: &Weights) -> Result<f32> {
        let pairs = self.values()?.into_iter().zip(other.values()?);
        let gaps = pairs.map(|(ours, theirs)| (ours - theirs).abs());
        // `f32::max` would pass over a NaN, and so hide it.
        Ok(gaps.max_by(f32::total_cmp).unwrap_or(f32::NAN))
    }
}
