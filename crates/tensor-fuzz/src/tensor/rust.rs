//! Tensors as Rust source, to paste into a test.
//!
//! Every path is written in full, so the source compiles with no `use` line.

use std::collections::BTreeSet;
use std::fmt::Debug;

use super::{DType, Layout, Storage, with_values};

const KEYWORDS: &str = "abstract as async await become box break const continue crate do dyn else \
    enum extern false final fn for gen if impl in let loop macro match mod move mut override priv \
    pub ref return self static struct super trait true try type typeof unsafe unsized use virtual \
    where while yield";

/// A different variable for each of these `names`, which differ from each other.
pub(crate) fn variable_names(names: &[String]) -> Vec<String> {
    // A name that Rust allows stays with its own tensor, even if an earlier one would turn into it.
    let mut taken = BTreeSet::from_iter(names.iter().cloned());
    let mut variables = Vec::new();
    for name in names {
        let closest = variable_name(name);
        let mut variable = closest.clone();
        let mut number = 1;
        while variable != *name && taken.contains(&variable) {
            number += 1;
            variable = format!("{closest}_{number}");
        }
        taken.insert(variable.clone());
        variables.push(variable);
    }
    variables
}

/// A name for a variable that is as close to the tensor's `name` as Rust allows.
fn variable_name(name: &str) -> String {
    let name = name.replace(|character: char| !character.is_ascii_alphanumeric(), "_");
    // A digit cannot start a name, a lone `_` binds nothing, and a capital may name a constant or a
    // variant, such as `None`.
    let starts_well = name.starts_with(|first: char| first.is_ascii_lowercase());
    let is_keyword = KEYWORDS.split(' ').any(|keyword| keyword == name);
    if starts_well && !is_keyword {
        name
    } else {
        format!("tensor_{name}")
    }
}

/// An expression for the tensor with this storage and layout.
pub(super) fn tensor_expression(storage: &Storage, layout: &Layout) -> String {
    let element_type = element_type(storage.dtype());
    let elements = element_expressions(storage).join(", ");
    let storage = format!("Vec::<{element_type}>::from([{elements}])");

    let shape = layout.shape();
    let strides = layout.strides();
    let offset = layout.offset();
    let layout = format!("tensor_fuzz::Layout::new(&{shape:?}, &{strides:?}, {offset})?");

    format!("tensor_fuzz::TensorData::new({storage}, {layout})?")
}

fn element_type(dtype: DType) -> &'static str {
    match dtype {
        DType::F16 => "tensor_fuzz::half::f16",
        DType::BF16 => "tensor_fuzz::half::bf16",
        DType::F32 => "f32",
        DType::F64 => "f64",
        DType::U8 => "u8",
        DType::U32 => "u32",
        DType::I16 => "i16",
        DType::I32 => "i32",
        DType::I64 => "i64",
    }
}

fn element_expressions(storage: &Storage) -> Vec<String> {
    let dtype = storage.dtype();
    let element_type = element_type(dtype);
    if !matches!(dtype, DType::F16 | DType::BF16) {
        return with_values!(storage, values => {
            values.iter().map(|value| literal(value, element_type)).collect()
        });
    }

    // The 16-bit floats have no literals, but `f32` holds each of them exactly.
    let mut expressions = Vec::new();
    for value in storage.to_f64() {
        let literal = literal(value as f32, "f32");
        expressions.push(format!("{element_type}::from_f32({literal})"));
    }
    expressions
}

/// A number of a primitive type, as Rust reads it.
fn literal(value: impl Debug, primitive: &str) -> String {
    // `Debug` prints digits that read back exactly, and keeps the point in `1.0`.
    match format!("{value:?}").as_str() {
        "NaN" => format!("{primitive}::NAN"),
        "inf" => format!("{primitive}::INFINITY"),
        "-inf" => format!("{primitive}::NEG_INFINITY"),
        digits => digits.into(),
    }
}

#[cfg(test)]
mod tests {
    use crate::{Description, Fuzzer, Key, Result, TensorSpec};

    #[test]
    fn no_binding_hides_another() -> Result<()> {
        let mut description = Description::new();
        for name in ["a.b", "a b", "a_b", "a_b_2", "fn", "tensor_fn", "c.d"] {
            description = description.tensor(TensorSpec::new(name, [1]));
        }
        let source = Fuzzer::new(Key::new(0), description)?.case(0)?.to_rust();

        let bound = Vec::from_iter(source.lines().filter_map(|line| line.split(' ').nth(1)));
        let expected = "a_b_3 a_b_4 a_b a_b_2 tensor_fn_2 tensor_fn c_d";
        assert_eq!(bound.join(" "), expected);
        Ok(())
    }
}
