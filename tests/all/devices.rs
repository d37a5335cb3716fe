//! Each crate's tensors on a GPU against those on the CPU. Without the `cuda` feature both sides are the CPU, which
//! keeps these tests compiling and shows that nothing depends on a previous call.

use anyhow::Result;
use candle_core::{DType, Device};
use det_rng::{Key, Variables, candle_nn};
use dyn_sampler::{Sampler, Sizing};

use crate::contents;
use crate::fuzzed::{ATTENTION, DIFFERENTIABLE, OTHERS, assert_all_agree, check};

fn device() -> Device {
    if cfg!(feature = "cuda") { Device::new_cuda(0).expect("these tests need a GPU") } else { Device::Cpu }
}

#[test]
fn draws_variables_and_indices_are_the_same() -> Result<()> {
    let made_on = |device: &Device| {
        let variables = Variables::new(Key::new(0));
        let mut tensors = vec![candle_nn::linear(5, 3, variables.builder(DType::F32, device))?.weight().clone()];
        for dtype in [DType::F16, DType::BF16, DType::F32, DType::F64] {
            tensors.push(Key::new(1).normal(0.0, 1.0).tensor_slice((9, 300), 1, 7..200, dtype, device)?);
        }
        for step in Sampler::builder(Key::new(2), 9, Sizing::fixed(4)).build()?.epoch(0) {
            tensors.push(step.batch(0)?.index_tensor(device)?);
        }
        assert!(tensors.iter().all(|tensor| tensor.device().same_device(device)));
        anyhow::Ok(Vec::from_iter(tensors.iter().map(contents)))
    };
    assert_eq!(made_on(&device())?, made_on(&Device::Cpu)?);
    Ok(())
}

#[test]
fn every_tensor_function_is_the_same() {
    let (device, exact) = (device(), check(&[tensor_fuzz::DType::F32, tensor_fuzz::DType::I64], 1, 30));
    assert_all_agree(&[DIFFERENTIABLE, OTHERS].concat(), |function| exact.devices(&device, function));
    assert_all_agree(ATTENTION, |function| check(&[tensor_fuzz::DType::F32], 1, 30).devices(&device, function));
}
