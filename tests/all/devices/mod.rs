//! All the GPU tests: each crate's tensors against those on the CPU, and the trainer.
//!
//! Without the `cuda` feature they are ignored; `--ignored` then rehearses them with the CPU on
//! both sides. So does `SAMESTEP_REHEARSAL=1` with that feature.

mod fills;
mod packed;
#[cfg(any(feature = "cuda", target_os = "linux"))]
mod peak;
mod ranks;
mod timings;

use anyhow::{Result, bail};
use candle_core::{DType, Device, Tensor};
use clap::Parser;
use det_rng::{Key, Variables, candle_nn};
use dyn_sampler::{Sampler, Sizing};
use replica_group::Communicator;
use tensor_fuzz::DType::{F32, I64};

use crate::contents;
use crate::functions::{
    DIFFERENTIABLE, ON_REALS, OTHERS, assert_agrees, assert_all_agree, check, tensor_parallel,
};

fn device() -> Device {
    let is_rehearsal = std::env::var("SAMESTEP_REHEARSAL").is_ok_and(|value| !value.is_empty());
    if cfg!(feature = "cuda") && !is_rehearsal {
        Device::new_cuda(0).expect("these tests need a GPU")
    } else {
        Device::Cpu
    }
}

/// A variable, a slice of a fill in each dtype, and an epoch's indices.
fn drawn_tensors(device: &Device) -> Result<Vec<Tensor>> {
    let variables = Variables::new(Key::new(0));
    let layer = candle_nn::linear(5, 3, variables.builder(DType::F32, device))?;
    let mut tensors = vec![layer.weight().clone()];

    let normal = Key::new(1).normal(0.0, 1.0);
    for dtype in [DType::F16, DType::BF16, DType::F32, DType::F64] {
        tensors.push(normal.tensor_slice((9, 300), 1, 7..200, dtype, device)?);
    }

    // The last step has one sample, so one of its two batches is empty.
    let builder = Sampler::builder(Key::new(2), 9, Sizing::fixed(4));
    for step in builder.shards(2).build()?.epoch(0) {
        tensors.push(step.batch(0)?.index_tensor(device)?);
        tensors.push(step.batch(1)?.index_tensor(device)?);
    }
    Ok(tensors)
}

#[test]
#[cfg_attr(not(feature = "cuda"), ignore = "needs a GPU")]
fn draws_variables_and_indices_are_the_same() -> Result<()> {
    let device = device();
    let on_cpu = drawn_tensors(&Device::Cpu)?;
    for (tensor, expected) in drawn_tensors(&device)?.iter().zip(&on_cpu) {
        assert!(tensor.device().same_device(&device));
        assert_eq!(
            contents(&tensor.to_device(&Device::Cpu)?),
            contents(expected)
        );
    }
    Ok(())
}

#[test]
#[cfg_attr(not(feature = "cuda"), ignore = "needs a GPU")]
fn every_tensor_function_is_the_same() {
    let device = device();
    let any_dtype = check(&[F32, I64], 1, 30);
    assert_all_agree(DIFFERENTIABLE, |call| {
        any_dtype.against_device(&device, call)
    });
    assert_all_agree(OTHERS, |call| any_dtype.against_device(&device, call));

    let reals = check(&[F32], 1, 30);
    assert_all_agree(ON_REALS, |call| reals.against_device(&device, call));
}

#[test]
#[cfg_attr(not(feature = "cuda"), ignore = "needs a GPU")]
fn a_tensor_parallel_block_is_the_same() -> Result<()> {
    Communicator::run_on_threads(2, |ranks| {
        let reals = check(&[F32], 1, 30);
        let report = reals.against_device(&device(), |inputs| tensor_parallel(ranks, inputs))?;
        assert_agrees("tensor_parallel", &report);
        anyhow::Ok(())
    })?;
    Ok(())
}

/// The first two figures of the trainer's report.
struct Learnt {
    loss: f64,
    unigram_entropy: f64,
}

fn train_on(device: &str) -> Result<Learnt> {
    let options = train::Options::parse_from(["train", "--steps", "40", "--device", device]);
    let mut report = Vec::new();
    train::run(&options, &Communicator::alone(), &mut report)?;

    let report = String::from_utf8(report)?;
    let words = report.split_whitespace();
    let figures: Vec<f64> = words.filter_map(|word| word.parse().ok()).collect();
    let [loss, unigram_entropy, ..] = figures[..] else {
        bail!("the report does not start with two figures: {report}");
    };
    Ok(Learnt {
        loss,
        unigram_entropy,
    })
}

#[test]
#[cfg_attr(not(feature = "cuda"), ignore = "needs a GPU")]
fn the_trainer_learns_as_on_the_cpu() -> Result<()> {
    let learnt = train_on(if device().is_cuda() { "cuda" } else { "cpu" })?;
    let loss = learnt.loss;
    assert!(loss < learnt.unigram_entropy - 0.2, "{loss} is too high");

    let on_cpu = train_on("cpu")?.loss;
    assert!((loss - on_cpu).abs() < 0.05, "{loss} against {on_cpu}");
    Ok(())
}
