//! torch's benchmark `Fuzzer`.

mod description;

use anyhow::{Result, bail};
use serde_json::{Map, Value as Json, json};
use tensor_fuzz::compat::torch::{self, Fuzzer};
use tensor_fuzz::{Description, Layout, Parameters, Storage, Value};

use crate::input::Fields;
use crate::output::{double, sha1, single};

/// Draws from a description that the input spells out, values included.
pub(super) fn take(input: &Json, version: &Json) -> Result<Json> {
    let description = description::read(input)?;
    let rules = super::torch::rules(version)?;
    let mut fuzzer = Fuzzer::new(input.int("seed")?, description)?.rules(rules);

    let mut draws = Vec::new();
    for case in fuzzer.take(input.int("n")?)? {
        let mut tensors = Map::new();
        for (name, tensor) in case.names().iter().zip(case.tensors()) {
            let mut described = describe_layout(tensor.layout());
            add_values(&mut described, &tensor.values()?)?;
            tensors.insert(name.clone(), described);
        }
        draws.push(describe_draw(case.parameters(), tensors));
    }
    Ok(describe_run(&fuzzer, draws))
}

/// Draws from one of torch's ready-made fuzzers. Their tensors are large, so only layouts count.
pub(super) fn preset(input: &Json) -> Result<Json> {
    let dtype = description::dtype(input)?;
    let description = match input.text("preset")? {
        "unary" => Description::unary(dtype),
        "binary" => torch::binary(dtype),
        "spectral" => match input.optional("probability_regular") {
            Some(probability) => Description::spectral(dtype, description::real(probability)?),
            None => Description::spectral(dtype, 1.0),
        },
        other => bail!("the preset {other:?} is unknown"),
    };
    let mut fuzzer = Fuzzer::new(input.int("seed")?, description)?;

    let mut draws = Vec::new();
    for (parameters, layouts) in fuzzer.take_layouts(input.int("n")?)? {
        let mut tensors = Map::new();
        for (name, layout) in ["x", "y"].into_iter().zip(&layouts) {
            tensors.insert(name.into(), describe_layout(layout));
        }
        draws.push(describe_draw(&parameters, tensors));
    }
    Ok(describe_run(&fuzzer, draws))
}

fn describe_run(fuzzer: &Fuzzer, draws: Vec<Json>) -> Json {
    json!({
        "draws": draws,
        "rejections": fuzzer.rejections(),
        "total_generated": fuzzer.total_generated(),
        "rejection_rate": double(fuzzer.rejection_rate()),
    })
}

fn describe_draw(parameters: &Parameters, tensors: Map<String, Json>) -> Json {
    let mut described = Map::new();
    for (name, value) in parameters.iter() {
        let value = match value {
            Value::Int(integer) => json!(integer),
            Value::Real(real) => json!({ "f64": double(*real) }),
            Value::Bool(flag) => json!(flag),
            Value::Text(text) => json!(text),
            other => json!(other.to_string()),
        };
        described.insert(name.into(), value);
    }
    json!({ "params": described, "tensors": tensors })
}

fn describe_layout(layout: &Layout) -> Json {
    json!({
        "shape": layout.shape(),
        "strides": layout.strides(),
        "order": layout.order(),
        "steps": layout.steps(),
        "is_contiguous": layout.is_contiguous(),
        "numel": layout.elem_count(),
    })
}

/// Adds the first four values, and the hash of all, to a described tensor.
fn add_values(tensor: &mut Json, values: &Storage) -> Result<()> {
    match values {
        Storage::F32(values) => add_typed(tensor, values, single, f32::to_le_bytes),
        Storage::F64(values) => add_typed(tensor, values, double, f64::to_le_bytes),
        Storage::U8(values) => add_typed(tensor, values, Json::from, u8::to_le_bytes),
        Storage::I32(values) => add_typed(tensor, values, Json::from, i32::to_le_bytes),
        Storage::I64(values) => add_typed(tensor, values, Json::from, i64::to_le_bytes),
        _ => bail!("the vectors have no form for {:?}", values.dtype()),
    }
    Ok(())
}

fn add_typed<T: Copy, const BYTES: usize>(
    tensor: &mut Json,
    values: &[T],
    to_json: fn(T) -> Json,
    to_bytes: fn(T) -> [u8; BYTES],
) {
    let bytes: Vec<u8> = values.iter().copied().flat_map(to_bytes).collect();
    tensor["head"] = values.iter().copied().take(4).map(to_json).collect();
    tensor["sha1"] = sha1(&bytes).into();
}
