//! A model with one of candle-nn's fused operations, which pass no gradient back.

use std::collections::BTreeMap;

use anyhow::Result;
use candle_core::{DType, Device, Tensor, Var};
use candle_nn::{AdamW, Optimizer, ops};
use det_rng::Key;
use replica_group::{Communicator, Gradients};
use test_support::assert_refused;

use crate::contents;

const SHARDS: usize = 3;
const WIDTH: usize = 4;

type Variables = BTreeMap<String, Var>;
type Norm = fn(&Tensor, &Tensor, f32) -> candle_core::Result<Tensor>;

fn normal(label: &str, dims: &[usize]) -> Result<Tensor> {
    let fill = Key::new(0).child(label).normal(0.0, 1.0);
    Ok(fill.tensor(dims, DType::F32, &Device::Cpu)?)
}

fn variables() -> Result<Variables> {
    let mut variables = BTreeMap::new();
    for name in ["first", "last"] {
        let weights = normal(name, &[WIDTH, WIDTH])?;
        variables.insert(name.into(), Var::from_tensor(&weights)?);
    }
    variables.insert("norm".into(), Var::from_tensor(&normal("norm", &[WIDTH])?)?);
    Ok(variables)
}

/// The gradients of a linear layer, `norm` and another linear layer.
fn step(world: &Communicator, variables: &Variables, norm: Norm) -> Result<Gradients> {
    let inputs = normal("inputs", &[SHARDS, 2, WIDTH])?;
    world.sum_gradients(variables, SHARDS, |shard, gradients| {
        let hidden = inputs.get(shard)?.matmul(&variables["first"])?;
        let output = norm(&hidden, &variables["norm"], 1e-5)?.matmul(&variables["last"])?;
        Ok(gradients.backward(&output.sqr()?.sum_all()?)?)
    })
}

#[test]
fn every_rank_names_what_the_fused_rms_norm_cuts_off() -> Result<()> {
    for ranks in 1..=SHARDS {
        Communicator::run_on_threads(ranks, |world| {
            let variables = variables()?;
            step(world, &variables, ops::rms_norm_slow)?.check_none_missing()?;

            assert_refused(
                step(world, &variables, ops::rms_norm)?.check_none_missing(),
                "no gradient for 2 of the 3 variables: [\"first\", \"norm\"]",
            );
            anyhow::Ok(())
        })?;
    }
    Ok(())
}

#[test]
fn adamw_does_not_decay_what_is_left_out() -> Result<()> {
    let before = variables()?;
    let after = variables()?;
    let sum = step(&Communicator::alone(), &after, ops::rms_norm)?;
    let mut optimiser = AdamW::new_lr(after.values().cloned().collect(), 0.1)?;
    optimiser.step(&sum.to_grad_store_without_missing()?)?;

    assert_eq!(contents(&after["first"]), contents(&before["first"]));
    assert_eq!(contents(&after["norm"]), contents(&before["norm"]));
    assert_ne!(contents(&after["last"]), contents(&before["last"]));
    Ok(())
}
