//! Cases that can never change. `pinned.txt` has the start of each, and a hash of the whole.

use tensor_fuzz::{
    Case, DType, Description, Fuzzer, Key, Parameter, Result, Special, TensorSpec, Value,
};
use test_support::pinned_line;

fn fuzzer() -> Result<Fuzzer> {
    let x = TensorSpec::new("x", ["a", "b", "3"])
        .rank("rank")
        .dtype(Value::alias("dtype"))
        .awkward()
        .probability_broadcastable(0.1);
    let description = Description::new()
        .sizes(["a", "rank"], 0..=3)
        .parameter(Parameter::log_uniform("b", 1..=9).strict(true))
        .parameter(Parameter::log_uniform("rate", 1e-3..=1.0))
        .parameter(Parameter::choice(
            "dtype",
            [DType::F32, DType::BF16, DType::I64],
        ))
        .constraint("a fits", |p| Ok(p.int("a")? <= p.int("b")?));
    let ids = TensorSpec::new("ids", ["b"]).indices("b").steps([2]);
    Fuzzer::new(
        Key::new(42),
        description
            .tensor(ids)
            .tensor(x.values(-5.0..5.0).specials(0.1, Special::BASIC)),
    )
}

/// The case's token with each of its numbers halved in turn, as shrinking may leave it.
fn lowered_tokens(case: &Case) -> Vec<String> {
    let (format, token) = (
        det_rng::frame::Format::new("case", 1),
        case.token().unwrap(),
    );
    let bytes = Vec::from_iter(
        (0..token.len())
            .step_by(2)
            .map(|at| u8::from_str_radix(&token[at..at + 2], 16).unwrap()),
    );
    let (fingerprint, recipe): (u32, Vec<u64>) = format.read(&bytes).unwrap().body().unwrap();
    let lowered = |slot: usize| {
        let mut recipe = recipe.clone();
        recipe[slot] /= 2;
        format
            .write(&(fingerprint, recipe))
            .unwrap()
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect()
    };
    (0..recipe.len()).map(lowered).collect()
}

#[test]
fn every_native_case() -> Result<()> {
    let (fuzzer, mut lines) = (fuzzer()?, String::new());
    let cases = fuzzer.cases().take(300).collect::<Result<Vec<_>>>()?;
    let tensors = || cases.iter().flat_map(|case| case.tensors());
    lines += &pinned_line(
        "parameters",
        cases
            .iter()
            .map(|case| case.parameters().real("rate").unwrap()),
    );
    lines += &pinned_line(
        "layouts",
        tensors().map(|x| {
            (
                x.layout().shape(),
                x.layout().strides(),
                x.layout().offset(),
            )
        }),
    );
    lines += &pinned_line("values", tensors().map(|x| x.storage().to_f64()));
    lines += &pinned_line("tokens", cases.iter().flat_map(|case| case.token()));
    // What shrinking tries may improve, but what its tokens replay as may not.
    let shrunk = include_str!("shrunk.v1.txt")
        .lines()
        .map(|token| fuzzer.replay(token))
        .collect::<Result<Vec<_>>>()?;
    lines += &pinned_line(
        "shrunk values",
        shrunk
            .iter()
            .map(|case| case.tensors()[1].storage().to_f64()),
    );
    let lowered = Vec::from_iter(
        cases
            .iter()
            .flat_map(lowered_tokens)
            .flat_map(|token| fuzzer.replay(&token)),
    );
    let xs = lowered.iter().map(|case| &case.tensors()[1]);
    lines += &pinned_line(
        "lowered",
        xs.map(|x| {
            (
                x.layout().shape(),
                x.layout().strides(),
                x.storage().to_f64(),
            )
        }),
    );
    for description in [
        Description::unary(DType::F32),
        Description::binary(DType::F32),
        Description::spectral(DType::F32, 0.5),
    ] {
        lines += &pinned_line(
            "a preset's rejections",
            [Fuzzer::new(Key::new(42), description)?.rejection_rate(200)?],
        );
    }
    assert!(
        lines == include_str!("pinned.txt"),
        "the values are now:\n{lines}end"
    );
    Ok(())
}
