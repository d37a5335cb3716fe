//! Planted bugs, each to be found and shrunk to a few elements.

use tensor_fuzz::candle_core::{self, CpuStorage, CustomOp1, Device, Shape, Tensor};
use tensor_fuzz::{
    Check, DType, Description, Fuzzer, Report, Result, Special, TensorData, TensorSpec, Verdict,
};
use test_support::assert_refused;

use crate::fuzzer;

#[derive(Clone, Copy, PartialEq)]
enum Square {
    Right,
    IgnoresOffset,
    IgnoresStrides,
    WrongGradient,
}

impl CustomOp1 for Square {
    fn name(&self) -> &'static str {
        "square"
    }

    fn cpu_fwd(
        &self,
        storage: &CpuStorage,
        layout: &candle_core::Layout,
    ) -> candle_core::Result<(CpuStorage, Shape)> {
        let row_major = candle_core::Layout::contiguous(layout.shape());
        let strides = if *self == Square::IgnoresStrides {
            row_major.stride()
        } else {
            layout.stride()
        };
        let read = tensor_fuzz::Layout::new(
            layout.dims(),
            strides,
            if *self == Square::IgnoresOffset {
                0
            } else {
                layout.start_offset()
            },
        )?;
        let stored = storage.as_slice::<f64>()?;
        Ok((
            CpuStorage::F64(
                read.places()
                    .map(|place| stored[place % stored.len()].powi(2))
                    .collect(),
            ),
            layout.shape().clone(),
        ))
    }

    fn bwd(
        &self,
        x: &Tensor,
        _: &Tensor,
        gradient: &Tensor,
    ) -> candle_core::Result<Option<Tensor>> {
        Ok(Some(
            ((x * gradient)?
                * if *self == Square::WrongGradient {
                    2.01
                } else {
                    2.0
                })?,
        ))
    }
}

fn cubes(tensor: impl Fn(TensorSpec) -> TensorSpec) -> Fuzzer {
    let x = TensorSpec::new("x", ["a", "b", "c"])
        .dtype(DType::F64)
        .values(-3.0..3.0)
        .awkward();
    fuzzer(
        Description::new()
            .sizes(["a", "b", "c"], 1..=9)
            .tensor(tensor(x)),
    )
}

fn check() -> Check {
    cubes(|x| x).check(60)
}

#[track_caller]
fn shrunk(report: Result<Report>, verdict: Verdict, elements: usize, detail: &str) -> TensorData {
    let report = report.unwrap();
    let failure = report.failure().expect("the bug should be found");
    let x = &failure.case.tensors()[0];
    assert!(
        report.verdict() == verdict
            && x.layout().elem_count() <= elements
            && failure.detail.contains(detail),
        "{report}"
    );
    x.clone()
}

#[test]
fn right_code_passes_every_check() -> Result<()> {
    check()
        .layouts(|t| t[0].apply_op1(Square::Right))?
        .assert_passed();
    check()
        .gradients(|t| t[0].apply_op1(Square::Right))?
        .assert_passed();
    check()
        .against_device(&Device::Cpu, |t| t[0].apply_op1(Square::Right))?
        .assert_passed();
    cubes(|x| x.dtype(DType::F32).probability_overlap(0.0))
        .check(60)
        .gradients(|t| t[0].relu()?.sum(1)?.tanh())?
        .assert_passed();
    cubes(|x| x.specials(0.3, Special::BASIC))
        .check(60)
        .layouts(|t| t[0].sqrt())?
        .assert_passed();
    Ok(())
}

#[test]
fn an_ignored_offset() -> Result<()> {
    let report = check().layouts(|t| t[0].apply_op1(Square::IgnoresOffset))?;
    let case = &report.failure().unwrap().case;
    assert_eq!(&cubes(|x| x).replay(&case.token().unwrap())?, case);
    assert!(
        report.to_string().contains(&case.token().unwrap())
            && report.to_string().contains(&case.to_rust())
    );
    let x = shrunk(
        Ok(report),
        Verdict::Disagreed,
        1,
        "element [0, 0, 0] is 60481729, but a contiguous copy gives 1",
    );
    assert_eq!(x.layout().offset(), 1);
    Ok(())
}

#[test]
fn ignored_strides() {
    assert_eq!(
        shrunk(
            check().layouts(|t| t[0].apply_op1(Square::IgnoresStrides)),
            Verdict::Disagreed,
            4,
            "contiguous copy"
        )
        .layout()
        .offset(),
        0
    );
}

#[test]
fn a_wrong_or_missing_gradient() {
    shrunk(
        check().gradients(|t| t[0].apply_op1(Square::WrongGradient)),
        Verdict::Disagreed,
        1,
        "the gradient of x[0, 0, 0]",
    );
    shrunk(
        check().gradients(|t| t[0].apply_op1_no_bwd(&Square::Right)),
        Verdict::Disagreed,
        1,
        "is missing",
    );
    shrunk(
        cubes(|x| x.dtype(DType::F32))
            .check(20)
            .gradients(|t| t[0].detach() * 1e-4),
        Verdict::Disagreed,
        1,
        "is missing",
    );
}

#[test]
fn small_gradients_are_judged_at_their_own_scale() -> Result<()> {
    let x = TensorSpec::new("x", [16, 16]).dtype(tensor_fuzz::candle_core::DType::F32);
    let means = fuzzer(Description::new().tensor(x)).check(5);
    let wrong_sign = means.gradients(|t| (t[0].detach() * 2.0)?.sub(&t[0])?.mean_all())?;
    assert_eq!(wrong_sign.count(Verdict::Disagreed), 5);
    means.gradients(|t| t[0].sqr()?.mean_all())?.assert_passed();

    // Rounding is all that there is to the slopes of a constant.
    for dtype in [DType::F32, DType::F64] {
        let check = cubes(|x| x.dtype(dtype)).check(100);
        check
            .gradients(|t| {
                t[0].exp()?
                    .broadcast_div(&t[0].exp()?.sum_keepdim(2)?)?
                    .sum(2)
            })?
            .assert_passed();
        check
            .gradients(|t| t[0].broadcast_sub(&t[0].mean_keepdim(2)?)?.sum(2))?
            .assert_passed();
        let zeros = cubes(|x| x.dtype(dtype).specials(1.0, [Special::Zero])).check(5);
        zeros.gradients(|t| t[0].sqr()? * &t[0])?.assert_passed();
        zeros.gradients(|t| t[0].abs()? * &t[0])?.assert_passed();
        check
            .gradients(|t| (&t[0] * 1e-3)?.tanh()?.mean_all())?
            .assert_passed();
    }
    Ok(())
}

#[test]
fn a_refusal_fails_unless_it_is_allowed_and_a_token_is_checked_again() -> Result<()> {
    let picky = |t: &tensor_fuzz::Inputs<'_>| {
        if t.size("a")? < 4 {
            Ok(t[0].clone())
        } else {
            t[0].sum(7)
        }
    };
    check().allow_refusals(true).layouts(picky)?.assert_passed();
    let report = check().layouts(picky)?;
    let failure = report.failure().expect("a refusal is a failure");
    assert!(
        !report.passed() && failure.verdict == Verdict::Refused && report.first_refusal().is_some()
    );
    assert_eq!(failure.case.tensors()[0].layout().shape(), [4, 1, 1]);

    let token = failure.case.token().unwrap();
    let again = cubes(|x| x).check_token(&token)?;
    assert!(!again.layouts(picky)?.passed() && again.layouts(|t| t[0].sqr())?.passed());
    for edited in [
        cubes(|x| x.dtype(DType::F32)),
        cubes(|x| x.values(0.0..1.0)),
        cubes(|x| x.steps([2])),
    ] {
        assert_refused(edited.replay(&token), "another description");
    }
    Ok(())
}

#[test]
fn a_panic_a_changing_result_and_a_wrong_reference() {
    let panics = |t: &tensor_fuzz::Inputs<'_>| {
        Ok(if t.size("b")? < 3 {
            t[0].clone()
        } else {
            t["y"].clone()
        })
    };
    shrunk(
        check().layouts(panics),
        Verdict::Panicked,
        3,
        "no tensor \"y\"",
    );
    let mut calls = 0.0;
    let drifts = |t: &tensor_fuzz::Inputs<'_>| {
        calls += 1.0;
        &t[0] + calls
    };
    shrunk(
        check().against_device(&Device::Cpu, drifts),
        Verdict::Disagreed,
        1,
        "but Cpu gives",
    );
    #[cfg(feature = "ndarray")]
    shrunk(
        check().against_ndarray(|t| t[0].abs(), |x, _| x[0].clone()),
        Verdict::Disagreed,
        1,
        "but the reference gives -",
    );
}

#[test]
fn a_check_that_compared_nothing_has_not_passed() -> Result<()> {
    let report = check().allow_refusals(true).layouts(|t| t[0].sum(7))?;
    assert!(
        !report.passed()
            && report
                .to_string()
                .starts_with("of 60 cases, 60 refused\nthe first refusal: sum"),
        "{report}"
    );
    assert_refused(
        cubes(|x| x).check(0).layouts(|t| Ok(t[0].clone())),
        "0 cases",
    );
    assert_refused(
        check().tolerance(f64::NAN).layouts(|t| Ok(t[0].clone())),
        "NaN",
    );
    Ok(())
}

/// The included file is compiled and run, and is just what `to_rust` writes.
#[test]
fn the_reports_rust_rebuilds_the_tensors() -> Result<()> {
    let odd = |name, dtype| {
        TensorSpec::new(name, [2, 3])
            .dtype(dtype)
            .specials(0.7, Special::BASIC)
            .awkward()
    };
    let description = Description::new()
        .tensor(odd("x", DType::F32))
        .tensor(odd("type", DType::BF16))
        .tensor(odd("the ids", DType::I64));
    let case = fuzzer(description).case(3)?;
    let source = format!("{{\n{}[x, tensor_type, the_ids]\n}}\n", case.to_rust());
    assert_eq!(include_str!("rebuilt.rs.in"), source);
    let rebuilt: [Tensor; 3] = include!("rebuilt.rs.in");
    let describe = |tensor: &Tensor| {
        format!(
            "{:?} {:?} {:?}",
            tensor.layout(),
            tensor.dtype(),
            tensor.storage_and_layout().0
        )
    };
    assert!(
        rebuilt
            .iter()
            .map(describe)
            .eq(case.into_candle(&Device::Cpu)?.iter().map(describe))
    );
    Ok(())
}
