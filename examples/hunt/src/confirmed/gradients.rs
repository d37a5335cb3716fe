//! The lost and the wrong gradients.
//!
//! The hunt rests on finite differences, which a kink can mislead. So each fault also has a minimal
//! test with none of the fuzzer in it, on a function so simple that its gradient can be read off.

use candle_core::{Device, Module, Result, Shape, Tensor, Var};
use candle_nn::{LayerNorm, RmsNorm, ops, rotary_emb};
use tensor_fuzz::Verdict;

use super::operation_named;
use crate::operations::Usage;

/// Free: enough cases for each of these faults to come up.
const CASES: u64 = 40;

/// The operations that give their input no gradient at all.
const LOST: [&str; 8] = [
    "rope",
    "rope_i",
    "rope_thd",
    "rms_norm",
    "RmsNorm",
    "layer_norm",
    "LayerNorm",
    "softmax_last_dim",
];

/// The report's account of the fault, or `None` if the hunt finds none.
fn hunt(name: &str, usage: Usage) -> Result<Option<String>> {
    let report = operation_named(name).examine_gradients(usage, 1, CASES)?;
    let failure = report.failure();
    let disagreement = failure.filter(|failure| failure.verdict == Verdict::Disagreed);
    Ok(disagreement.map(|failure| failure.detail.clone()))
}

#[test]
fn the_hunt_finds_a_lost_gradient_missing_alone_and_wrong_when_reused() -> Result<()> {
    for name in LOST {
        let alone = hunt(name, Usage::Alone)?.expect(name);
        assert!(alone.contains("is missing"), "{name}: {alone}");
        let reused = hunt(name, Usage::Reused)?.expect(name);
        assert!(!reused.contains("is missing"), "{name}: {reused}");
    }
    Ok(())
}

#[test]
fn the_hunt_finds_the_wrong_gradients() -> Result<()> {
    for name in [
        "max_all",
        "unfold",
        "scatter",
        "scatter_add",
        "conv1d",
        "avg_pool2d",
        "max_pool2d",
        "zero_set",
        "slice_set",
    ] {
        assert!(hunt(name, Usage::Alone)?.is_some(), "{name}");
    }
    for name in ["upsample_nearest1d", "upsample_nearest2d"] {
        assert_eq!(hunt(name, Usage::Alone)?, None);
        assert!(hunt(name, Usage::Reused)?.is_some(), "{name}");
    }
    Ok(())
}

fn tensor(values: &[f32], shape: impl Into<Shape>) -> Result<Tensor> {
    Tensor::from_slice(values, shape.into(), &Device::Cpu)
}

/// candle's gradient at `x` of the function's result, summed under the weights 1, 2, 3 and so on.
/// It is empty if it is missing.
fn gradient(x: &Tensor, function: impl Fn(&Tensor) -> Result<Tensor>) -> Result<Vec<f32>> {
    let x = Var::from_tensor(x)?;
    let result = function(&x)?.flatten_all()?;
    let weights = Tensor::arange(1.0, result.elem_count() as f32 + 1.0, &Device::Cpu)?;
    match (result * weights)?.sum_all()?.backward()?.get(&x) {
        Some(gradient) => gradient.flatten_all()?.to_vec1(),
        None => Ok(Vec::new()),
    }
}

/// Asserts that a function which depends on `x` gives it no gradient, and that `x + function(x)`
/// has the gradient of `x` alone.
fn assert_lost(function: impl Fn(&Tensor) -> Result<Tensor>) -> Result<()> {
    let x = tensor(&[1.0, 2.0], (1, 1, 1, 2))?;
    let here: Vec<f32> = function(&x)?.flatten_all()?.to_vec1()?;
    let elsewhere: Vec<f32> = function(&x.neg()?)?.flatten_all()?.to_vec1()?;
    assert_ne!(here, elsewhere);

    assert!(gradient(&x, &function)?.is_empty());
    assert_eq!(gradient(&x, |x| x + function(x)?)?, [1.0, 2.0]);
    Ok(())
}

#[test]
fn fused_operations_give_no_gradient() -> Result<()> {
    // A rotation by no angle, so the gradient should be 1, 2 alone and 2, 4 with `x` added.
    let cos = tensor(&[1.0], (1, 1))?;
    let sin = tensor(&[0.0], (1, 1))?;
    for rope in [rotary_emb::rope, rotary_emb::rope_i, rotary_emb::rope_thd] {
        assert_lost(|x| rope(x, &cos, &sin))?;
    }

    let ones = tensor(&[1.0, 1.0], 2)?;
    assert_lost(|x| ops::rms_norm(x, &ones, 0.1))?;
    assert_lost(|x| RmsNorm::new(ones.clone(), 0.1).forward(x))?;
    assert_lost(|x| ops::layer_norm(x, &ones, &ones, 0.1))?;
    assert_lost(|x| LayerNorm::new(ones.clone(), ones.clone(), 0.1).forward(x))?;
    assert_lost(ops::softmax_last_dim)
}

#[test]
fn conv1d_mixes_up_the_signals_of_a_batch() -> Result<()> {
    // Each input is copied to two outputs, so its gradient should be 1 + 2, and 3 + 4.
    let ones = tensor(&[1.0, 1.0], (2, 1, 1))?;
    assert_eq!(
        gradient(&ones, |x| x.conv1d(&ones, 0, 1, 1, 1))?,
        [3.0, 5.0]
    );
    Ok(())
}

#[test]
fn max_pooling_divides_by_the_size_of_its_window() -> Result<()> {
    // The result is the last element, so the gradient should be 0, 0, 0, 1.
    let x = tensor(&[1.0, 2.0, 3.0, 4.0], (1, 1, 2, 2))?;
    assert_eq!(gradient(&x, |x| x.max_pool2d(2))?, [0.0, 0.0, 0.0, 0.25]);
    Ok(())
}

#[test]
fn average_pooling_gives_a_gradient_to_what_no_window_covers() -> Result<()> {
    // The result is the mean of the first two, so the gradient should be 0.5, 0.5, 0.
    let x = tensor(&[1.0, 2.0, 3.0], (1, 1, 1, 3))?;
    assert_eq!(gradient(&x, |x| x.avg_pool2d((1, 2)))?, [0.5, 0.5, 0.5]);
    Ok(())
}

#[test]
fn nearest_upsampling_overwrites_the_gradient_of_another_use() -> Result<()> {
    // Each function is 2x, so its gradient should be 2.
    let signal = tensor(&[1.0], (1, 1, 1))?;
    assert_eq!(gradient(&signal, |x| x + x.upsample_nearest1d(1)?)?, [1.0]);
    let image = tensor(&[1.0], (1, 1, 1, 1))?;
    assert_eq!(
        gradient(&image, |x| x + x.upsample_nearest2d(1, 1)?)?,
        [1.0]
    );
    Ok(())
}

#[test]
fn scatter_and_scatter_add_have_each_others_gradient() -> Result<()> {
    let one = tensor(&[1.0], 1)?;
    let ids = Tensor::new(&[0u32], &Device::Cpu)?;
    // The first result is the constant 1, and the second is x + 1: they should give 0 and 1.
    assert_eq!(gradient(&one, |x| x.scatter(&ids, &one, 0))?, [1.0]);
    assert_eq!(gradient(&one, |x| x.scatter_add(&ids, &one, 0))?, [0.0]);
    Ok(())
}

#[test]
fn unfold_passes_its_gradient_back_unmoved() -> Result<()> {
    // One window of both rows is the transpose, so the gradient should be 1, 3, 2, 4.
    let x = tensor(&[1.0, 2.0, 3.0, 4.0], (2, 2))?;
    let windows: Vec<f32> = x.unfold(0, 2, 1)?.flatten_all()?.to_vec1()?;
    assert_eq!(windows, [1.0, 3.0, 2.0, 4.0]);
    assert_eq!(gradient(&x, |x| x.unfold(0, 2, 1))?, [1.0, 2.0, 3.0, 4.0]);
    Ok(())
}

#[test]
fn a_change_in_place_is_unknown_to_the_backward_pass() -> Result<()> {
    // The result is the constant 0, so the gradient should be 0.
    let one = tensor(&[1.0], 1)?;
    let zeroed = gradient(&one, |x| {
        let copy = x.copy()?;
        copy.zero_set()?;
        Ok(copy)
    })?;
    assert_eq!(zeroed, [1.0]);

    // The result is x, so the gradient should be 1.
    let written = gradient(&one, |x| {
        let buffer = x.zeros_like()?;
        buffer.slice_set(x, 0, 0)?;
        Ok(buffer)
    })?;
    assert!(written.is_empty());
    Ok(())
}

#[test]
fn each_of_tied_extremes_gets_the_whole_gradient() -> Result<()> {
    // The extreme of three copies of x is x. It has no kink, and its gradient should be 1.
    let x = tensor(&[1.0], 1)?;
    assert_eq!(gradient(&x, |x| x.repeat(3)?.max(0))?, [3.0]);
    assert_eq!(gradient(&x, |x| x.repeat(3)?.min(0))?, [3.0]);
    Ok(())
}
