//! Writing results in the forms that the vectors have them in.

use serde_json::Value;
use sha1::{Digest, Sha1};

pub(crate) fn sha1(bytes: &[u8]) -> String {
    hex::encode(Sha1::digest(bytes))
}

/// An `f64` as its bits, so that the comparison is exact.
pub(crate) fn double(value: f64) -> Value {
    format!("{:016x}", value.to_bits()).into()
}

/// An `f32` as its bits.
pub(crate) fn single(value: f32) -> Value {
    format!("{:08x}", value.to_bits()).into()
}

/// An integer as text, since a JSON number may not hold it.
pub(crate) fn decimal(value: impl ToString) -> Value {
    value.to_string().into()
}

pub(crate) fn numbers(values: Vec<usize>) -> Vec<Value> {
    values.into_iter().map(Value::from).collect()
}
