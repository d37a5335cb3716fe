//! Finds three planted bugs in a custom candle operation, replays each from its token, and passes the mended operation.

use anyhow::{Context, Result, ensure};
use candle_core::{CpuStorage, CustomOp1, Layout, Shape, Tensor};
use tensor_fuzz::{Check, DType, Description, Fuzzer, Key, Report, TensorSpec};

/// `x³`, with one bug or none.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Cube {
    IgnoresOffset,
    IgnoresStrides,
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
        let values = storage.as_slice::<f64>()?;
        let offset = if *self == Cube::IgnoresOffset {
            0
        } else {
            layout.start_offset()
        };
        let row_major = Layout::contiguous(layout.shape()).stride().to_vec();
        let strides = if *self == Cube::IgnoresStrides {
            &row_major
        } else {
            layout.stride()
        };
        let cubes = (0..layout.shape().elem_count()).map(|element| {
            let axes = layout.dims().iter().zip(&row_major).zip(strides);
            let place: usize = axes
                .map(|((size, run), stride)| element / run % size * stride)
                .sum();
            values[offset + place].powi(3)
        });
        Ok((CpuStorage::F64(cubes.collect()), layout.shape().clone()))
    }

    fn bwd(
        &self,
        x: &Tensor,
        _cubes: &Tensor,
        upstream: &Tensor,
    ) -> candle_core::Result<Option<Tensor>> {
        let factor = if *self == Cube::WrongGradient {
            2.0
        } else {
            3.0
        };
        Ok(Some(((x.sqr()? * factor)? * upstream)?))
    }
}

fn judge(check: &Check, cube: Cube) -> Result<Report> {
    // A wrong read shows as a difference from the result on a contiguous copy, and a wrong gradient only against
    // finite differences.
    let layouts = check.layouts(|t| t["x"].apply_op1(cube))?;
    Ok(if layouts.passed() {
        check.gradients(|t| t["x"].apply_op1(cube))?
    } else {
        layouts
    })
}

fn main() -> Result<()> {
    let x = TensorSpec::new("x", ["m", "n"])
        .dtype(DType::F64)
        .values(-2.0..2.0)
        .awkward();
    let fuzzer = Fuzzer::new(
        Key::new(42),
        Description::new().sizes(["m", "n"], 1..=4).tensor(x),
    )?;
    let check = fuzzer.check(100);

    for cube in [
        Cube::IgnoresOffset,
        Cube::IgnoresStrides,
        Cube::WrongGradient,
    ] {
        let report = judge(&check, cube)?;
        println!("{cube:?}: {report}");
        let case = &report.failure().context("the bug was not found")?.case;
        ensure!(
            case.tensor("x")?.layout().elem_count() <= 2,
            "the case was not shrunk"
        );

        // Keep the token in a test: it fails for as long as the bug is there.
        let again = fuzzer.check_token(&case.token().context("no token")?)?;
        ensure!(
            !judge(&again, cube)?.passed() && judge(&again, Cube::Mended)?.passed(),
            "the token gave another case"
        );
    }

    judge(&check, Cube::Mended)?.assert_passed();
    check
        .against_ndarray(
            |t| t["x"].apply_op1(Cube::Mended),
            |x, _| x[0].mapv(|value| value.powi(3)),
        )?
        .assert_passed();
    Ok(())
}
