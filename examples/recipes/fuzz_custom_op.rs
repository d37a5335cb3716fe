//! Finds three planted bugs in a custom candle operation, replays each from its token, and passes
//! the mended operation.
//!
//! A custom operation reads a tensor's memory itself, so it has to honour the offset and the
//! strides. A test on fresh tensors never notices if it does not, since those start at offset 0
//! and are contiguous. The fuzzer draws the other layouts too.
//!
//! Run it with `cargo run --example fuzz_custom_op`.

use anyhow::{Context, Result, ensure};
use candle_core::{CpuStorage, CustomOp1, Layout, Shape, Tensor};
use tensor_fuzz::{Check, DType, Description, Fuzzer, Key, Report, TensorSpec};

const CASES: u64 = 100;

fn main() -> Result<()> {
    // One small matrix, in every kind of layout.
    let x = TensorSpec::new("x", ["m", "n"])
        .dtype(DType::F64)
        .values(-2.0..2.0)
        .awkward();
    let description = Description::new().sizes(["m", "n"], 1..=4).tensor(x);
    let fuzzer = Fuzzer::new(Key::new(42), description)?;

    find_and_replay(&fuzzer, Cube::IgnoresOffset)?;
    find_and_replay(&fuzzer, Cube::IgnoresStrides)?;
    find_and_replay(&fuzzer, Cube::WrongGradient)?;

    let check = fuzzer.check(CASES);
    judge(&check, Cube::Mended)?.assert_passed();

    // So far the operation has only agreed with itself. A reference shows that it really cubes.
    let report = check.against_ndarray(
        |inputs| inputs["x"].apply_op1(Cube::Mended),
        |arrays, _parameters| arrays[0].mapv(|value| value.powi(3)),
    )?;
    report.assert_passed();

    // The same in plain candle operations is a reference for the gradients too, and a sharper one
    // than finite differences.
    let report = check.gradients_against(
        |inputs| inputs["x"].apply_op1(Cube::Mended),
        |inputs| inputs["x"].sqr()? * &inputs["x"],
    )?;
    report.assert_passed();
    Ok(())
}

/// Two checks that need no reference.
fn judge(check: &Check, cube: Cube) -> Result<Report> {
    // A wrong read shows as a difference from the result on a contiguous copy.
    let report = check.layouts(|inputs| inputs["x"].apply_op1(cube))?;
    if !report.passed() {
        return Ok(report);
    }
    // A wrong gradient is wrong on the copy too, and shows only against finite differences.
    Ok(check.gradients(|inputs| inputs["x"].apply_op1(cube))?)
}

fn find_and_replay(fuzzer: &Fuzzer, faulty: Cube) -> Result<()> {
    let report = judge(&fuzzer.check(CASES), faulty)?;
    println!("{faulty:?}: {report}");

    // The report does not hold the first case that failed, but what that case shrinks to.
    let case = &report.failure().context("the bug was not found")?.case;
    let elements = case.tensor("x")?.layout().elem_count();
    ensure!(elements <= 2, "the case was not shrunk");

    // Keep the token in a test: it fails for as long as the bug is there.
    let token = case.token().context("no token")?;
    let replay = fuzzer.check_token(&token)?;
    let still_fails = !judge(&replay, faulty)?.passed();
    let mended_passes = judge(&replay, Cube::Mended)?.passed();
    ensure!(still_fails && mended_passes, "the token gave another case");
    Ok(())
}

/// `x³`, with one bug or none.
#[derive(Clone, Copy, Debug)]
enum Cube {
    /// Reads from the start of the memory, wherever the tensor starts.
    IgnoresOffset,
    /// Reads the memory as if the tensor were contiguous.
    IgnoresStrides,
    /// Takes the derivative to be `2x²`.
    WrongGradient,
    Mended,
}

impl CustomOp1 for Cube {
    fn name(&self) -> &'static str {
        "cube"
    }

    fn cpu_fwd(
        &self,
        storage: &CpuStorage,
        layout: &Layout,
    ) -> candle_core::Result<(CpuStorage, Shape)> {
        let shape = layout.shape();
        let offset = match self {
            Cube::IgnoresOffset => 0,
            _ => layout.start_offset(),
        };
        let contiguous = Layout::contiguous(shape);
        let strides = match self {
            Cube::IgnoresStrides => contiguous.stride(),
            _ => layout.stride(),
        };

        let memory = storage.as_slice::<f64>()?;
        let mut cubes = Vec::new();
        for index in 0..shape.elem_count() {
            let place = offset + distance_from_first(index, shape.dims(), strides);
            cubes.push(memory[place].powi(3));
        }
        Ok((CpuStorage::F64(cubes), shape.clone()))
    }

    fn bwd(
        &self,
        x: &Tensor,
        _cubes: &Tensor,
        upstream: &Tensor,
    ) -> candle_core::Result<Option<Tensor>> {
        let factor = match self {
            Cube::WrongGradient => 2.0,
            _ => 3.0,
        };
        let derivative = (x.sqr()? * factor)?;
        Ok(Some((derivative * upstream)?))
    }
}

/// How far in memory a tensor's element `index` is from its first. The last axis counts fastest.
fn distance_from_first(mut index: usize, sizes: &[usize], strides: &[usize]) -> usize {
    let mut distance = 0;
    for (size, stride) in sizes.iter().zip(strides).rev() {
        let coordinate = index % size;
        distance += coordinate * stride;
        index /= size;
    }
    distance
}
