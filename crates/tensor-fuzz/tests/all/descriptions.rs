//! How parameters are drawn, and which descriptions are refused.

use std::ops::RangeInclusive;

use tensor_fuzz::{
    DType, Description, ErrorKind, Fuzzer, Key, Parameter, Parameters, Result, TensorSpec, Value,
};
use test_support::assert_refused;

use crate::fuzzer;

/// The parameters of the first `count` cases.
fn drawn(description: Description, count: usize) -> Vec<Parameters> {
    fuzzer(description)
        .cases()
        .take(count)
        .map(|case| case.unwrap().parameters().clone())
        .collect()
}

/// Asserts that `holds` is true of the `expected` share, to within four standard errors.
#[track_caller]
fn assert_share(drawn: &[Parameters], expected: f64, holds: impl Fn(&Parameters) -> Result<bool>) {
    let total = drawn.len() as f64;
    let matching = drawn.iter().filter(|parameters| holds(parameters).unwrap());
    let share = matching.count() as f64 / total;
    let standard_error = (expected * (1.0 - expected) / total).sqrt();
    assert!(
        (share - expected).abs() <= 4.0 * standard_error,
        "{share} for {expected}"
    );
}

#[test]
fn parameters_follow_their_distributions() {
    let far_choices = [
        (Value::alias("near"), 3.0),
        (Value::Int(-1), 1.0),
        (Value::Int(-2), 0.0),
    ];
    let description = Description::new()
        .parameter(Parameter::weighted("far", far_choices))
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
    assert_share(&drawn, 0.25, |p| Ok(p.real("rate")? < 1e-4));
    assert_share(&drawn, 0.5, |p| p.flag("flag"));

    // The top size has the stretch from 4 to 5, out of that from 1 to 5.
    let top_share = 1.25f64.ln() / 5f64.ln();
    assert_share(&drawn, top_share, |p| Ok(p.int("size")? == 4));
}

/// No `n` fits a `most` of 0, half of them fit 1, and all fit 2.
fn n_up_to_most(strict: bool) -> Description {
    Description::new()
        .parameter(Parameter::uniform("most", 0..=2).strict(strict))
        .sizes(["n"], 1..=2)
        .constraint("n fits", |p| Ok(p.int("n")? <= p.int("most")?))
}

#[test]
fn a_strict_parameter_is_not_skewed_and_an_unlucky_one_is_not_fatal() -> Result<()> {
    let strict = drawn(n_up_to_most(true), 600);
    assert_share(&strict, 0.5, |p| Ok(p.int("most")? == 1));

    let skewed = drawn(n_up_to_most(false), 600);
    assert_share(&skewed, 1.0 / 3.0, |p| Ok(p.int("most")? == 1));

    let rejection_rate = fuzzer(n_up_to_most(false)).rejection_rate(5000)?;
    assert!((rejection_rate - 0.5).abs() < 0.02);
    Ok(())
}

#[track_caller]
fn assert_mistake(description: Description, expected: &str) {
    assert_refused(Fuzzer::new(Key::new(0), description), expected);
}

/// A size `n`, and then `parameter`.
fn with_parameter(parameter: Parameter) -> Description {
    Description::new()
        .sizes(["n"], 0..=300)
        .parameter(parameter)
}

/// A size `n`, a parameter `rare` that is almost never a real, and `tensor`.
fn with_tensor(tensor: TensorSpec) -> Description {
    let choices = [(Value::Int(1), 1.0), (Value::Real(2.5), 1e-12)];
    with_parameter(Parameter::weighted("rare", choices)).tensor(tensor)
}

#[test]
fn mistakes_in_parameters_are_errors_when_it_is_built() {
    let to_b = Parameter::choice("a", [Value::alias("b")]);
    let mistakes = [
        (Parameter::uniform("n", 0..=1), "\"n\" is declared twice"),
        (Parameter::uniform("7", 0..=1), "read as a number"),
        (
            Parameter::uniform("a", RangeInclusive::new(2, 1)),
            "the parameter \"a\": the range from 2 to 1 is empty",
        ),
        (
            Parameter::uniform("a", 0.0..=f64::NAN),
            "not a finite range",
        ),
        (Parameter::log_uniform("a", 0..=1), "positive"),
        (Parameter::weighted("a", [(1, -1.0)]), "weight 0 is -1"),
        (to_b.clone(), "no drawn parameter \"b\""),
    ];
    for (parameter, expected) in mistakes {
        assert_mistake(with_parameter(parameter), expected);
    }

    let back_to_a = Parameter::choice("b", [1.into(), Value::alias("a")]);
    assert_mistake(with_parameter(to_b).parameter(back_to_a), "cycle");

    let sound = with_tensor(TensorSpec::new("x", ["n"]));
    assert_mistake(
        sound.constraint("typo", |p| Ok(p.int("m")? > 0)),
        "the constraint \"typo\": there is no parameter \"m\"",
    );
}

#[test]
fn mistakes_in_tensors_are_errors_when_it_is_built() {
    let x = || TensorSpec::new("x", ["n"]);
    let mistakes = [
        (TensorSpec::new("n", ["n"]), "declared twice"),
        (
            TensorSpec::new("x", ["m"]),
            "the tensor \"x\": there is no drawn parameter \"m\"",
        ),
        (TensorSpec::new("x", ["rare"]), "can be 2.5"),
        (
            x().steps(["n"]),
            "can be 0, which is not an integer of at least 1",
        ),
        (x().rank("n"), "300 axes"),
        (x().dtype(Value::alias("n")), "not a dtype"),
        (x().probability_offset(2.0), "probability 2"),
        (x().elements(..0), "is empty"),
        (x().values(-5.0..-1.0).dtype(DType::U8), "empty range"),
        (x().values(0.0..1e9).dtype(DType::F16), "too wide for f16"),
        (
            x().indices("n").dtype(DType::U8),
            "u8 holds the integers 0..=255",
        ),
    ];
    for (tensor, expected) in mistakes {
        assert_mistake(with_tensor(tensor), expected);
    }
}

#[test]
fn what_cannot_be_met_is_counted_and_nothing_is_allocated() {
    let huge = TensorSpec::new("x", [usize::MAX, usize::MAX, 1 << 40]).steps([usize::MAX]);
    let description = Description::new()
        .sizes(["n"], 0..=1)
        .constraint("odd", |p| Ok(p.int("n")? == 1))
        .tensor(huge);

    let error = fuzzer(description).case(5).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsatisfiable);
    let message = error.to_string();
    for cause in [
        "the constraint \"odd\"",
        "the byte limit of the tensor \"x\"",
    ] {
        assert!(message.contains(&format!("by {cause}")), "{message}");
    }
}

#[test]
fn the_default_limit_is_one_gibibyte() {
    let of_len = |len: usize| fuzzer(Description::new().tensor(TensorSpec::new("x", [len])));
    assert!(of_len(1 << 28).rejection_rate(1).is_ok());
    assert!(of_len((1 << 28) + 1).rejection_rate(1).is_err());
}

/// A preset, held to tensors that are quick to fill.
fn small(preset: Description) -> Description {
    preset.constraint("small", |parameters| {
        let rank = parameters.size("dim").or(parameters.size("ndim"))?;
        let mut elements = 1.0;
        for axis in 0..rank {
            elements *= parameters.real(&format!("k{axis}"))?;
        }
        Ok(elements < 1e5)
    })
}

#[test]
fn the_presets_keep_their_limits() -> Result<()> {
    for preset in [
        Description::unary(DType::F32),
        Description::binary(DType::U8),
        Description::spectral(DType::F64, 1.0),
    ] {
        assert!((0.1..1.0).contains(&fuzzer(preset.clone()).rejection_rate(50)?));

        let case = fuzzer(small(preset)).case(0)?;
        let x = case.tensor("x")?.layout();
        assert!(x.elem_count() >= 4096);
        if let Ok(y) = case.tensor("y") {
            for (&y_size, &x_size) in y.layout().shape().iter().zip(x.shape()) {
                assert!(y_size == x_size || y_size == 1, "{case}");
            }
        }
    }
    Ok(())
}
