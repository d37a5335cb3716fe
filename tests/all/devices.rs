//! All the GPU tests: each crate's tensors against those on the CPU, and the trainer. Without the `cuda` feature they
//! are ignored; `--ignored` then rehearses them with the CPU on both sides.

use anyhow::Result;
use candle_core::{DType, Device};
use clap::Parser;
use det_rng::{Key, Variables, candle_nn};
use dyn_sampler::{Sampler, Sizing};
use replica_group::Communicator;

use crate::contents;
use crate::fuzzed::{DIFFERENTIABLE, ON_REALS, OTHERS, assert_all_agree, check};

fn device() -> Device {
    if cfg!(feature = "cuda") {
        Device::new_cuda(0).expect("these tests need a GPU")
    } else {
        Device::Cpu
    }
}

#[test]
#[cfg_attr(not(feature = "cuda"), ignore = "needs a GPU")]
fn draws_variables_and_indices_are_the_same() -> Result<()> {
    let made_on = |device: &Device| {
        let variables = Variables::new(Key::new(0));
        let mut tensors = vec![
            candle_nn::linear(5, 3, variables.builder(DType::F32, device))?
                .weight()
                .clone(),
        ];
        for dtype in [DType::F16, DType::BF16, DType::F32, DType::F64] {
            tensors.push(Key::new(1).normal(0.0, 1.0).tensor_slice(
                (9, 300),
                1,
                7..200,
                dtype,
                device,
            )?);
        }
        for step in Sampler::builder(Key::new(2), 9, Sizing::fixed(4))
            .build()?
            .epoch(0)
        {
            tensors.push(step.batch(0)?.index_tensor(device)?);
        }
        assert!(
            tensors
                .iter()
                .all(|tensor| tensor.device().same_device(device))
        );
        anyhow::Ok(Vec::from_iter(tensors.iter().map(contents)))
    };
    assert_eq!(made_on(&device())?, made_on(&Device::Cpu)?);
    Ok(())
}

#[test]
#[cfg_attr(not(feature = "cuda"), ignore = "needs a GPU")]
fn every_tensor_function_is_the_same() {
    let (device, exact) = (
        device(),
        check(&[tensor_fuzz::DType::F32, tensor_fuzz::DType::I64], 1, 30),
    );
    assert_all_agree(&[DIFFERENTIABLE, OTHERS].concat(), |function| {
        exact.against_device(&device, function)
    });
    assert_all_agree(ON_REALS, |function| {
        check(&[tensor_fuzz::DType::F32], 1, 30).against_device(&device, function)
    });
}

#[test]
#[cfg_attr(not(feature = "cuda"), ignore = "needs a GPU")]
fn the_trainer_learns_as_on_the_cpu() -> Result<()> {
    let loss_and_entropy = |device| {
        let (options, mut report) = (
            train::Options::parse_from(["", "--steps", "40", "--device", device]),
            Vec::new(),
        );
        train::run(&options, &Communicator::alone(), &mut report)?;
        let mut figures = str::from_utf8(&report)?
            .split_whitespace()
            .filter_map(|word| word.parse::<f64>().ok());
        anyhow::Ok(
            figures
                .next()
                .zip(figures.next())
                .expect("the report starts with both"),
        )
    };
    let (loss, entropy) = loss_and_entropy(if device().is_cuda() { "cuda" } else { "cpu" })?;
    assert!(
        loss < entropy - 0.2 && (loss - loss_and_entropy("cpu")?.0).abs() < 0.05,
        "{loss} against {entropy}"
    );
    Ok(())
}
