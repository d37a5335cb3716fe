//! Cases that can never change. `pinned.txt` has the start of each, and a hash of the whole.

use det_rng::frame::Format;
use tensor_fuzz::{
    Case, DType, Description, Fuzzer, Key, Parameter, Result, Special, TensorSpec, Value,
};
use test_support::pinned_line;

fn fuzzer() -> Result<Fuzzer> {
    let ids = TensorSpec::new("ids", ["b"]).indices("b").steps([2]);
    let x = TensorSpec::new("x", ["a", "b", "3"])
        .rank("rank")
        .dtype(Value::alias("dtype"))
        .awkward()
        .probability_broadcastable(0.1)
        .values(-5.0..5.0)
        .specials(0.1, Special::BASIC);
    let dtypes = [DType::F32, DType::BF16, DType::I64];
    let description = Description::new()
        .sizes(["a", "rank"], 0..=3)
        .parameter(Parameter::log_uniform("b", 1..=9).strict(true))
        .parameter(Parameter::log_uniform("rate", 1e-3..=1.0))
        .parameter(Parameter::choice("dtype", dtypes))
        .constraint("a fits", |p| Ok(p.int("a")? <= p.int("b")?))
        .tensor(ids)
        .tensor(x);
    Fuzzer::new(Key::new(42), description)
}

#[test]
fn every_native_case() -> Result<()> {
    let fuzzer = fuzzer()?;
    let cases: Vec<Case> = fuzzer.cases().take(300).collect::<Result<_>>()?;

    let mut lines = drawn_lines(&cases);
    lines += &shrunk_line(&fuzzer)?;
    lines += &lowered_line(&fuzzer, &cases);
    lines += &preset_lines()?;
    assert!(
        lines == include_str!("pinned.txt"),
        "the values are now:\n{lines}end"
    );
    Ok(())
}

fn drawn_lines(cases: &[Case]) -> String {
    let mut rates = Vec::new();
    let mut layouts = Vec::new();
    let mut storages = Vec::new();
    for case in cases {
        rates.push(case.parameters().real("rate").unwrap());
        for tensor in case.tensors() {
            let layout = tensor.layout();
            layouts.push((layout.shape(), layout.strides(), layout.offset()));
            storages.push(tensor.storage().to_f64());
        }
    }
    let lines = [
        pinned_line("parameters", rates),
        pinned_line("layouts", layouts),
        pinned_line("values", storages),
        pinned_line("tokens", cases.iter().flat_map(Case::token)),
    ];
    lines.concat()
}

/// What shrinking tries may improve, but what its tokens replay as may not.
fn shrunk_line(fuzzer: &Fuzzer) -> Result<String> {
    let mut storages = Vec::new();
    for token in include_str!("shrunk.v1.txt").lines() {
        storages.push(fuzzer.replay(token)?.tensor("x")?.storage().to_f64());
    }
    Ok(pinned_line("shrunk values", storages))
}

fn lowered_line(fuzzer: &Fuzzer, cases: &[Case]) -> String {
    let mut tensors = Vec::new();
    for token in cases.iter().flat_map(lowered_tokens) {
        // Some of them break the constraint.
        let Ok(case) = fuzzer.replay(&token) else {
            continue;
        };
        let x = case.tensor("x").unwrap();
        let shape = x.layout().shape().to_vec();
        let strides = x.layout().strides().to_vec();
        tensors.push((shape, strides, x.storage().to_f64()));
    }
    pinned_line("lowered", tensors)
}

/// The case's token with each of its numbers halved in turn, as shrinking may leave it.
fn lowered_tokens(case: &Case) -> Vec<String> {
    const FORMAT: Format = Format::new("case", 1);

    let bytes = hex::decode(case.token().unwrap()).unwrap();
    let (fingerprint, recipe): (u32, Vec<u64>) = FORMAT.read(&bytes).unwrap().body().unwrap();

    let mut tokens = Vec::new();
    for slot in 0..recipe.len() {
        let mut lowered = recipe.clone();
        lowered[slot] /= 2;
        tokens.push(hex::encode(FORMAT.write(&(fingerprint, lowered)).unwrap()));
    }
    tokens
}

fn preset_lines() -> Result<String> {
    let mut lines = String::new();
    for preset in [
        Description::unary(DType::F32),
        Description::binary(DType::F32),
        Description::spectral(DType::F32, 0.5),
    ] {
        let rate = Fuzzer::new(Key::new(42), preset)?.rejection_rate(200)?;
        lines += &pinned_line("a preset's rejections", [rate]);
    }
    Ok(lines)
}
