//! Reading the arguments of torch's `Fuzzer` as a description.

use anyhow::{Result, bail};
use serde_json::Value as Json;
use tensor_fuzz::{DType, Description, Parameter, Parameters, Size, TensorSpec, Value};

use crate::input::{self, Fields};

pub(super) fn read(input: &Json) -> Result<Description> {
    let mut description = Description::new();
    for entry in input.list("parameters")? {
        description = description.parameter(parameter(entry)?);
    }
    for entry in input.list("tensors")? {
        description = description.tensor(tensor(entry)?);
    }
    for entry in input.list_or_empty("constraints")? {
        description = constrain(description, entry)?;
    }
    Ok(description)
}

/// A JSON number, or an `f64`'s bits, bare or as `{"f64": bits}`.
pub(super) fn real(value: &Json) -> Result<f64> {
    match value.as_f64() {
        Some(real) => Ok(real),
        None => input::double(value.get("f64").unwrap_or(value)),
    }
}

pub(super) fn dtype(holder: &Json) -> Result<DType> {
    match holder.text("dtype")? {
        "f16" => Ok(DType::F16),
        "bf16" => Ok(DType::BF16),
        "f32" => Ok(DType::F32),
        "f64" => Ok(DType::F64),
        "u8" => Ok(DType::U8),
        "i16" => Ok(DType::I16),
        "i32" => Ok(DType::I32),
        "i64" => Ok(DType::I64),
        other => bail!("the dtype {other:?} is unknown"),
    }
}

fn value(value: &Json) -> Result<Value> {
    match value {
        Json::Bool(flag) => Ok(Value::Bool(*flag)),
        Json::String(text) => Ok(Value::Text(text.clone())),
        Json::Number(_) => Ok(Value::Int(input::integer(value)?)),
        _ if value.get("alias").is_some() => Ok(Value::alias(value.text("alias")?)),
        _ => Ok(Value::Real(real(value)?)),
    }
}

fn parameter(input: &Json) -> Result<Parameter> {
    let name = input.text("name")?;
    let parameter = match input.text("distribution")? {
        "uniform" => Parameter::uniform(name, bounds(input)?),
        "loguniform" => Parameter::log_uniform(name, bounds(input)?),
        "choice" => Parameter::weighted(name, input.each("choices", value_and_weight)?),
        other => bail!("the distribution {other:?} is unknown"),
    };
    Ok(parameter.strict(input.flag("strict")?))
}

fn bounds(input: &Json) -> Result<std::ops::RangeInclusive<Value>> {
    Ok(value(input.field("min")?)?..=value(input.field("max")?)?)
}

fn value_and_weight(pair: &Json) -> Result<(Value, f64)> {
    Ok((value(&pair[0])?, real(&pair[1])?))
}

fn size(size: &Json) -> Result<Size> {
    match size {
        Json::String(name) => Ok(Size::Named(name.clone())),
        number => Ok(Size::Fixed(input::integer(number)?)),
    }
}

fn tensor(input: &Json) -> Result<TensorSpec> {
    let fewest = input.int_or("min_elements", 0)?;
    let most = input.int_or("max_elements", u64::MAX)?;
    let mut tensor = TensorSpec::new(input.text("name")?, input.each("size", size)?)
        .dtype(dtype(input)?)
        .probability_unpermuted(real(input.field("probability_contiguous")?)?)
        .elements(fewest..=most)
        .max_bytes(input.int_or("max_allocation_bytes", u64::MAX)?);
    if input.optional("steps").is_some() {
        tensor = tensor.steps(input.each("steps", size)?);
    }
    if let Some(rank) = input.optional("dim_parameter") {
        tensor = tensor.rank(size(rank)?);
    }
    Ok(tensor)
}

/// A constraint is a Python lambda. The vectors use two, `a <= b` and `a % b == 0`.
fn constrain(description: Description, input: &Json) -> Result<Description> {
    let op = input.text("op")?;
    let a = value(input.field("a")?)?;
    let b = value(input.field("b")?)?;
    let holds = match op {
        "le" => is_at_most,
        "divisible" => is_divisible,
        _ => bail!("the constraint {op:?} is unknown"),
    };
    Ok(description.constraint(op, move |parameters| {
        let verdict = holds(look_up(&a, parameters)?, look_up(&b, parameters)?);
        Ok(verdict.ok_or("Python raises on these operands")?)
    }))
}

/// Text names a parameter, and anything else stands for itself.
fn look_up<'a>(operand: &'a Value, parameters: &'a Parameters) -> tensor_fuzz::Result<&'a Value> {
    match operand {
        Value::Text(name) => parameters.get(name),
        constant => Ok(constant),
    }
}

/// `None` where Python would raise.
fn is_at_most(a: &Value, b: &Value) -> Option<bool> {
    // Two integers are compared exactly, however large.
    if let (Value::Int(a), Value::Int(b)) = (a, b) {
        return Some(a <= b);
    }
    Some(as_float(a)? <= as_float(b)?)
}

/// `None` where Python would raise.
fn is_divisible(a: &Value, b: &Value) -> Option<bool> {
    if let (Value::Int(a), Value::Int(b)) = (a, b) {
        return Some(a.checked_rem(*b)? == 0);
    }
    let divisor = as_float(b)?;
    if divisor == 0.0 {
        return None;
    }
    Some(as_float(a)? % divisor == 0.0)
}

fn as_float(value: &Value) -> Option<f64> {
    match *value {
        Value::Int(integer) => Some(integer as f64),
        Value::Real(real) => Some(real),
        Value::Bool(flag) => Some(u8::from(flag).into()),
        _ => None,
    }
}
