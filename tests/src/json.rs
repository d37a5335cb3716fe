//! Reading a case's input, and comparing its expectation.

use std::fmt;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use sha1::{Digest, Sha1};

/// A number that the API's type cannot hold, such as a negative size, so the call cannot even be written.
#[derive(Debug)]
pub(crate) struct OutOfRange(pub(crate) i128);

impl fmt::Display for OutOfRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} is out of range", self.0)
    }
}

impl std::error::Error for OutOfRange {}

/// A JSON number, or decimal text.
pub(crate) fn integer<T: TryFrom<i128>>(value: &Value) -> Result<T> {
    let wide = value
        .as_number()
        .and_then(|number| number.as_i128())
        .or_else(|| value.as_str()?.parse().ok());
    let wide = wide.with_context(|| format!("{value} is not an integer"))?;
    T::try_from(wide).map_err(|_| OutOfRange(wide).into())
}

pub(crate) fn integers<T: TryFrom<i128>>(value: &Value) -> Result<Vec<T>> {
    value
        .as_array()
        .with_context(|| format!("{value} is not a list"))?
        .iter()
        .map(integer)
        .collect()
}

pub(crate) fn text(value: &Value) -> Result<&str> {
    value
        .as_str()
        .with_context(|| format!("{value} is not text"))
}

pub(crate) fn bits(value: &Value) -> Result<u64> {
    Ok(u64::from_str_radix(text(value)?, 16)?)
}

pub(crate) fn bytes(value: &Value) -> Result<Vec<u8>> {
    text(value)?
        .as_bytes()
        .chunks(2)
        .map(|pair| Ok(u8::from_str_radix(str::from_utf8(pair)?, 16)?))
        .collect()
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

pub(crate) fn sha1(bytes: &[u8]) -> String {
    hex(&Sha1::digest(bytes))
}

pub(crate) fn double(value: f64) -> Value {
    json!(format!("{:016x}", value.to_bits()))
}

pub(crate) fn single(value: f32) -> Value {
    json!(format!("{:08x}", value.to_bits()))
}

pub(crate) trait Fields {
    /// A field that is present and not null.
    fn optional(&self, name: &str) -> Option<&Value>;

    fn field(&self, name: &str) -> Result<&Value> {
        self.optional(name)
            .with_context(|| format!("`{name}` is missing"))
    }

    fn int<T: TryFrom<i128>>(&self, name: &str) -> Result<T> {
        integer(self.field(name)?)
    }

    fn maybe_int<T: TryFrom<i128>>(&self, name: &str) -> Result<Option<T>> {
        self.optional(name).map(integer).transpose()
    }

    fn ints<T: TryFrom<i128>>(&self, name: &str) -> Result<Vec<T>> {
        integers(self.field(name)?)
    }

    fn text(&self, name: &str) -> Result<&str> {
        text(self.field(name)?)
    }

    fn list(&self, name: &str) -> Result<&[Value]> {
        Ok(self
            .field(name)?
            .as_array()
            .with_context(|| format!("`{name}` is not a list"))?)
    }

    /// A boolean, 0 or 1; false if absent.
    fn flag(&self, name: &str) -> Result<bool> {
        match self.optional(name) {
            None => Ok(false),
            Some(Value::Bool(flag)) => Ok(*flag),
            Some(value) if *value == 0 || *value == 1 => Ok(*value == 1),
            Some(value) => bail!("`{name}` is {value}, which is not a flag"),
        }
    }
}

impl Fields for Value {
    fn optional(&self, name: &str) -> Option<&Value> {
        self.get(name).filter(|value| !value.is_null())
    }
}

/// Every leaf of `expected` has to be in `actual`, which may have more fields, such as a state beside its hash.
pub(crate) fn compare(expected: &Value, actual: &Value, path: &str) -> Result<()> {
    match (expected, actual) {
        (Value::Object(expected), Value::Object(actual)) => {
            expected.iter().try_for_each(|(name, expected)| {
                compare(
                    expected,
                    actual
                        .get(name)
                        .with_context(|| format!("{path}.{name} was not produced"))?,
                    &format!("{path}.{name}"),
                )
            })
        }
        (Value::Array(expected), Value::Array(actual)) => {
            ensure!(
                expected.len() == actual.len(),
                "{path} has {} entries, not {}",
                actual.len(),
                expected.len()
            );
            (0..expected.len())
                .try_for_each(|i| compare(&expected[i], &actual[i], &format!("{path}[{i}]")))
        }
        _ if expected == actual => Ok(()),
        _ => bail!(
            "{path} is {:.200}, not {:.200}",
            actual.to_string(),
            expected.to_string()
        ),
    }
}
