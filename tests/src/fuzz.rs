//! tensor-fuzz's ops.

use anyhow::{Context, Result, bail};
use serde_json::{Map, Value as Json, json};
use tensor_fuzz::compat::torch::{self, Fuzzer};
use tensor_fuzz::{
    DType, Description, Layout, Parameter, Parameters, Size, Storage, TensorSpec, Value,
};

use crate::json::{self, Fields, double, sha1, single};

fn real(value: &Json) -> Result<f64> {
    value.as_f64().map_or_else(
        || json::bits(value.get("f64").unwrap_or(value)).map(f64::from_bits),
        Ok,
    )
}

fn value(value: &Json) -> Result<Value> {
    Ok(match value {
        Json::Bool(flag) => (*flag).into(),
        Json::String(text) => text.as_str().into(),
        Json::Number(_) => json::integer::<i64>(value)?.into(),
        _ if value.get("alias").is_some() => Value::alias(value.text("alias")?),
        _ => real(value)?.into(),
    })
}

fn dtype(holder: &Json) -> Result<DType> {
    let all = [
        DType::F16,
        DType::BF16,
        DType::F32,
        DType::F64,
        DType::U8,
        DType::I16,
        DType::I32,
        DType::I64,
    ];
    let name = holder.text("dtype")?;
    all.into_iter()
        .find(|dtype| format!("{dtype:?}").to_lowercase() == name)
        .with_context(|| format!("the dtype {name:?} is unknown"))
}

fn parameter(input: &Json) -> Result<Parameter> {
    let (name, bound) = (input.text("name")?, |name| value(input.field(name)?));
    let parameter = match input.text("distribution")? {
        "uniform" => Parameter::uniform(name, bound("min")?..=bound("max")?),
        "loguniform" => Parameter::log_uniform(name, bound("min")?..=bound("max")?),
        "choice" => Parameter::weighted(
            name,
            input
                .list("choices")?
                .iter()
                .map(|pair| Ok((value(&pair[0])?, real(&pair[1])?)))
                .collect::<Result<Vec<_>>>()?,
        ),
        other => bail!("the distribution {other:?} is unknown"),
    };
    Ok(parameter.strict(input.flag("strict")?))
}

fn tensor(input: &Json) -> Result<TensorSpec> {
    let size = |size: &Json| {
        size.as_str().map_or_else(
            || json::integer(size).map(Size::Fixed),
            |name| Ok(Size::Named(name.into())),
        )
    };
    let sizes = |name| {
        input
            .list(name)?
            .iter()
            .map(size)
            .collect::<Result<Vec<_>>>()
    };
    let mut tensor = TensorSpec::new(input.text("name")?, sizes("size")?)
        .dtype(dtype(input)?)
        .probability_unpermuted(real(input.field("probability_contiguous")?)?)
        .elements(
            input.maybe_int("min_elements")?.unwrap_or(0)
                ..=input.maybe_int("max_elements")?.unwrap_or(u64::MAX),
        )
        .max_bytes(input.maybe_int("max_allocation_bytes")?.unwrap_or(u64::MAX));
    if input.optional("steps").is_some() {
        tensor = tensor.steps(sizes("steps")?);
    }
    Ok(input
        .optional("dim_parameter")
        .map(size)
        .transpose()?
        .into_iter()
        .fold(tensor, TensorSpec::rank))
}

fn constrain(description: Description, input: &Json) -> Result<Description> {
    let (op, operands) = (
        input.text("op")?,
        [value(input.field("a")?)?, value(input.field("b")?)?],
    );
    let holds: fn(Value, Value) -> Option<bool> = match op {
        "le" => |a, b| {
            if let (Value::Int(a), Value::Int(b)) = (&a, &b) {
                Some(a <= b)
            } else {
                Some(number(a)? <= number(b)?)
            }
        },
        "divisible" => |a, b| match (a, b) {
            (Value::Int(a), Value::Int(b)) => Some(a.checked_rem(b)? == 0),
            (a, b) => Some(number(a)? % number(b).filter(|&b| b != 0.0)? == 0.0),
        },
        _ => bail!("the constraint {op:?} is unknown"),
    };
    Ok(description.constraint(op, move |parameters| {
        let operand = |operand: &Value| {
            if let Value::Text(name) = operand {
                parameters.get(name).cloned()
            } else {
                Ok(operand.clone())
            }
        };
        Ok(holds(operand(&operands[0])?, operand(&operands[1])?)
            .ok_or("Python raises on these operands")?)
    }))
}

fn number(value: Value) -> Option<f64> {
    match value {
        Value::Int(value) => Some(value as f64),
        Value::Real(value) => Some(value),
        Value::Bool(flag) => Some(u8::from(flag).into()),
        _ => None,
    }
}

fn describe_draw(parameters: &Parameters, tensors: Map<String, Json>) -> Json {
    let describe = |value: &Value| match value {
        Value::Int(value) => json!(value),
        Value::Real(value) => json!({ "f64": double(*value) }),
        Value::Bool(value) => json!(value),
        Value::Text(value) => json!(value),
        other => json!(other.to_string()),
    };
    json!({ "params": Map::from_iter(parameters.iter().map(|(name, value)| (name.into(), describe(value)))), "tensors": tensors })
}

fn describe_layout(layout: &Layout) -> Json {
    json!({
        "shape": layout.shape(), "strides": layout.strides(), "order": layout.order(), "steps": layout.steps(),
        "is_contiguous": layout.is_contiguous(), "numel": layout.elem_count(),
    })
}

/// The first four values, and the hash of all.
fn describe_values(values: &Storage) -> Result<(Json, Json)> {
    macro_rules! describe {
        ($values:ident, $head:expr) => {
            (
                Json::from_iter($values.iter().take(4).copied().map($head)),
                json!(sha1(&Vec::from_iter(
                    $values.iter().flat_map(|value| value.to_le_bytes())
                ))),
            )
        };
    }
    Ok(match values {
        Storage::F32(values) => describe!(values, single),
        Storage::F64(values) => describe!(values, double),
        Storage::U8(values) => describe!(values, Json::from),
        Storage::I32(values) => describe!(values, Json::from),
        Storage::I64(values) => describe!(values, Json::from),
        _ => bail!("the vectors have no form for {:?}", values.dtype()),
    })
}

fn describe_run(fuzzer: &Fuzzer, draws: Vec<Json>) -> Json {
    json!({ "draws": draws, "rejections": fuzzer.rejections(), "total_generated": fuzzer.total_generated(), "rejection_rate": double(fuzzer.rejection_rate()) })
}

pub(crate) fn take(input: &Json, version: &Json) -> Result<Json> {
    let mut description = Description::new();
    for entry in input.list("parameters")? {
        description = description.parameter(parameter(entry)?);
    }
    for entry in input.list("tensors")? {
        description = description.tensor(tensor(entry)?);
    }
    let constraints = input
        .optional("constraints")
        .map_or(Ok(&[][..]), |_| input.list("constraints"))?;
    let mut fuzzer = Fuzzer::new(
        input.int("seed")?,
        constraints.iter().try_fold(description, constrain)?,
    )?
    .rules(crate::rng::rules(version)?);
    let mut draws = Vec::new();
    for case in fuzzer.take(input.int("n")?)? {
        let mut tensors = Map::new();
        for (name, tensor) in case.names().iter().zip(case.tensors()) {
            let mut described = describe_layout(tensor.layout());
            (described["head"], described["sha1"]) = describe_values(&tensor.values()?)?;
            tensors.insert(name.clone(), described);
        }
        draws.push(describe_draw(case.parameters(), tensors));
    }
    Ok(describe_run(&fuzzer, draws))
}

pub(crate) fn preset(input: &Json) -> Result<Json> {
    let description = match input.text("preset")? {
        "unary" => Description::unary(dtype(input)?),
        "binary" => torch::binary(dtype(input)?),
        "spectral" => Description::spectral(
            dtype(input)?,
            input
                .optional("probability_regular")
                .map_or(Ok(1.0), real)?,
        ),
        other => bail!("the preset {other:?} is unknown"),
    };
    let mut fuzzer = Fuzzer::new(input.int("seed")?, description)?;
    let describe = |(parameters, layouts): &(Parameters, Vec<Layout>)| {
        describe_draw(
            parameters,
            ["x", "y"]
                .map(String::from)
                .into_iter()
                .zip(layouts.iter().map(describe_layout))
                .collect(),
        )
    };
    let draws = fuzzer
        .take_layouts(input.int("n")?)?
        .iter()
        .map(describe)
        .collect();
    Ok(describe_run(&fuzzer, draws))
}
