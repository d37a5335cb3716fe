use tensor_fuzz::{
    DType, Description, ErrorKind, Fuzzer, Key, Parameter, Parameters, Result, TensorSpec, Value,
};
use test_support::assert_refused;

use crate::fuzzer;

fn drawn(description: Description, count: usize) -> Vec<Parameters> {
    fuzzer(description)
        .cases()
        .take(count)
        .map(|case| case.unwrap().parameters().clone())
        .collect()
}

#[track_caller]
fn assert_share(drawn: &[Parameters], expected: f64, holds: impl Fn(&Parameters) -> Result<bool>) {
    let share = drawn
        .iter()
        .filter(|parameters| holds(parameters).unwrap())
        .count() as f64
        / drawn.len() as f64;
    assert!(
        (share - expected).abs() <= 4.0 * (expected * (1.0 - expected) / drawn.len() as f64).sqrt(),
        "{share} for {expected}"
    );
}

#[test]
fn parameters_follow_their_distributions() {
    let description = Description::new()
        .parameter(Parameter::weighted(
            "far",
            [
                (Value::alias("near"), 3.0),
                (Value::Int(-1), 1.0),
                (Value::Int(-2), 0.0),
            ],
        ))
        .parameter(Parameter::choice("near", [Value::alias("die")]))
        .parameter(Parameter::uniform("die", 1..=6))
        .parameter(Parameter::uniform("real", -1.0..=3.0))
        .parameter(Parameter::log_uniform("size", 1..=4))
        .parameter(Parameter::log_uniform("rate", 1e-5..=1e-1))
        .parameter(Parameter::choice("flag", [true, false]))
        .derived("double", |p| Ok(2 * p.int("far")?));
    let drawn = drawn(description, 10_000);
    assert_share(&drawn, 0.75, |p| Ok(p.int("far")? == p.int("die")?));
    assert_share(&drawn, 0.25, |p| Ok(p.int("double")? == -2));
    assert_share(&drawn, 1.0 / 6.0, |p| Ok(p.int("die")? == 6));
    assert_share(&drawn, 0.25, |p| Ok(p.real("real")? < 0.0));
    assert_share(
        &drawn,
        1.25f64.ln() / 5f64.ln(),
        |p| Ok(p.int("size")? == 4),
    );
    assert_share(&drawn, 0.25, |p| Ok(p.real("rate")? < 1e-4));
    assert_share(&drawn, 0.5, |p| p.flag("flag"));
}

#[test]
fn a_strict_parameter_is_not_skewed_and_an_unlucky_one_is_not_fatal() -> Result<()> {
    let describe = |strict| {
        let description = Description::new()
            .parameter(Parameter::uniform("most", 0..=2).strict(strict))
            .sizes(["n"], 1..=2);
        description.constraint("n fits", |p| Ok(p.int("n")? <= p.int("most")?))
    };
    assert_share(
        &drawn(describe(true), 600),
        0.5,
        |p| Ok(p.int("most")? == 1),
    );
    assert_share(&drawn(describe(false), 600), 1.0 / 3.0, |p| {
        Ok(p.int("most")? == 1)
    });
    assert!((fuzzer(describe(false)).rejection_rate(5000)? - 0.5).abs() < 0.02);
    Ok(())
}

#[test]
fn mistakes_are_errors_when_it_is_built() {
    let check =
        |description, expected| assert_refused(Fuzzer::new(Key::new(0), description), expected);
    let with = |parameter| {
        Description::new()
            .sizes(["n"], 0..=300)
            .parameter(parameter)
    };
    let tensor = |tensor| {
        with(Parameter::weighted(
            "rare",
            [(Value::Int(1), 1.0), (Value::Real(2.5), 1e-12)],
        ))
        .tensor(tensor)
    };
    let x = || TensorSpec::new("x", ["n"]);
    check(
        with(Parameter::uniform("n", 0..=1)),
        "\"n\" is declared twice",
    );
    check(with(Parameter::uniform("7", 0..=1)), "read as a number");
    check(
        with(Parameter::uniform("a", std::ops::RangeInclusive::new(2, 1))),
        "the parameter \"a\": the range from 2 to 1 is empty",
    );
    check(
        with(Parameter::uniform("a", 0.0..=f64::NAN)),
        "not a finite range",
    );
    check(with(Parameter::log_uniform("a", 0..=1)), "positive");
    check(
        with(Parameter::weighted("a", [(1, -1.0)])),
        "weight 0 is -1",
    );
    check(
        with(Parameter::choice("a", [Value::alias("b")])),
        "no drawn parameter \"b\"",
    );
    check(
        with(Parameter::choice("a", [Value::alias("b")]))
            .parameter(Parameter::choice("b", [1.into(), Value::alias("a")])),
        "cycle",
    );
    check(
        tensor(x()).constraint("typo", |p| Ok(p.int("m")? > 0)),
        "the constraint \"typo\": there is no parameter \"m\"",
    );
    check(tensor(TensorSpec::new("n", ["n"])), "declared twice");
    check(
        tensor(TensorSpec::new("x", ["m"])),
        "the tensor \"x\": there is no drawn parameter \"m\"",
    );
    check(tensor(TensorSpec::new("x", ["rare"])), "can be 2.5");
    check(
        tensor(x().steps(["n"])),
        "can be 0, which is not an integer of at least 1",
    );
    check(tensor(x().rank("n")), "300 axes");
    check(tensor(x().dtype(Value::alias("n"))), "not a dtype");
    check(tensor(x().probability_offset(2.0)), "probability 2");
    check(tensor(x().elements(..0)), "is empty");
    check(
        tensor(x().values(-5.0..-1.0).dtype(DType::U8)),
        "empty range",
    );
    check(
        tensor(x().values(0.0..1e9).dtype(DType::F16)),
        "too wide for f16",
    );
    check(
        tensor(x().indices("n").dtype(DType::U8)),
        "u8 holds the integers 0..=255",
    );
}

#[test]
fn what_cannot_be_met_is_counted_and_nothing_is_allocated() {
    let huge = TensorSpec::new("x", [usize::MAX, usize::MAX, 1 << 40]).steps([usize::MAX]);
    let error = fuzzer(
        Description::new()
            .sizes(["n"], 0..=1)
            .constraint("odd", |p| Ok(p.int("n")? == 1))
            .tensor(huge),
    )
    .case(5)
    .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsatisfiable);
    let message = error.to_string();
    assert!(
        message.contains("by the constraint \"odd\"")
            && message.contains("by the byte limit of the tensor \"x\""),
        "{message}"
    );
    let of_len = |len: usize| {
        fuzzer(Description::new().tensor(TensorSpec::new("x", [len]))).rejection_rate(1)
    };
    assert!(
        of_len(1 << 28).is_ok() && of_len((1 << 28) + 1).is_err(),
        "the default limit is 1 GiB"
    );
}

#[test]
fn the_presets_keep_their_limits() -> Result<()> {
    let small = |description: Description| {
        description.constraint("small", |p| {
            let rank = p.size("dim").or_else(|_| p.size("ndim"))?;
            Ok((0..rank)
                .map(|axis| p.real(&format!("k{axis}")))
                .product::<Result<f64>>()?
                < 1e5)
        })
    };
    for description in [
        Description::unary(DType::F32),
        Description::binary(DType::U8),
        Description::spectral(DType::F64, 1.0),
    ] {
        assert!((0.1..1.0).contains(&fuzzer(description.clone()).rejection_rate(50)?));
        let case = fuzzer(small(description)).case(0)?;
        let shapes: Vec<&[usize]> = case
            .tensors()
            .iter()
            .map(|tensor| tensor.layout().shape())
            .collect();
        assert!(shapes[0].iter().product::<usize>() >= 4096);
        assert!(
            shapes[shapes.len() - 1]
                .iter()
                .zip(shapes[0])
                .all(|(y, x)| y == x || *y == 1)
        );
    }
    Ok(())
}
