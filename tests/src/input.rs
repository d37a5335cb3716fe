//! Reading a case's input.

use std::fmt;

use anyhow::{Context, Result, anyhow, bail};
use det_rng::compat::Int;
use serde_json::Value;

/// A number that the API's type cannot hold, such as a negative size. The call cannot even be
/// written, which counts as its being refused.
#[derive(Debug)]
pub(crate) struct OutOfRange(i128);

impl fmt::Display for OutOfRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} is out of range", self.0)
    }
}

impl std::error::Error for OutOfRange {}

/// A JSON number, or decimal text.
pub(crate) fn integer<T: TryFrom<i128>>(value: &Value) -> Result<T> {
    let wide = match value {
        Value::Number(number) => number.as_i128(),
        Value::String(digits) => digits.parse().ok(),
        _ => None,
    };
    let wide = wide.with_context(|| format!("{value} is not an integer"))?;
    T::try_from(wide).map_err(|_| OutOfRange(wide).into())
}

pub(crate) fn integers<T: TryFrom<i128>>(value: &Value) -> Result<Vec<T>> {
    let Value::Array(entries) = value else {
        bail!("{value} is not a list");
    };
    entries.iter().map(integer).collect()
}

/// A Python integer of any size.
pub(crate) fn big_integer(value: &Value) -> Result<Int> {
    // Not passed on as a det-rng error: text that does not parse is a malformed case.
    unquoted(value).parse().map_err(|error| anyhow!("{error}"))
}

/// Text as it is, and anything else as JSON.
pub(crate) fn unquoted(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

pub(crate) fn text(value: &Value) -> Result<&str> {
    let text = value.as_str();
    text.with_context(|| format!("{value} is not text"))
}

/// An `f64` from its bits in hexadecimal.
pub(crate) fn double(value: &Value) -> Result<f64> {
    Ok(f64::from_bits(u64::from_str_radix(text(value)?, 16)?))
}

/// An `f32` from its bits in hexadecimal.
pub(crate) fn single(value: &Value) -> Result<f32> {
    Ok(f32::from_bits(u32::from_str_radix(text(value)?, 16)?))
}

pub(crate) fn bytes(value: &Value) -> Result<Vec<u8>> {
    Ok(hex::decode(text(value)?)?)
}

/// The fields of a JSON object, with errors that name them. A null field counts as missing.
pub(crate) trait Fields {
    fn optional(&self, name: &str) -> Option<&Value>;

    fn field(&self, name: &str) -> Result<&Value> {
        let value = self.optional(name);
        value.with_context(|| format!("`{name}` is missing"))
    }

    fn int<T: TryFrom<i128>>(&self, name: &str) -> Result<T> {
        integer(self.field(name)?)
    }

    fn maybe_int<T: TryFrom<i128>>(&self, name: &str) -> Result<Option<T>> {
        self.optional(name).map(integer).transpose()
    }

    fn int_or<T: TryFrom<i128>>(&self, name: &str, default: T) -> Result<T> {
        Ok(self.maybe_int(name)?.unwrap_or(default))
    }

    fn ints<T: TryFrom<i128>>(&self, name: &str) -> Result<Vec<T>> {
        integers(self.field(name)?)
    }

    fn double(&self, name: &str) -> Result<f64> {
        double(self.field(name)?)
    }

    fn text(&self, name: &str) -> Result<&str> {
        text(self.field(name)?)
    }

    fn text_or<'a>(&'a self, name: &str, default: &'a str) -> Result<&'a str> {
        self.optional(name).map_or(Ok(default), text)
    }

    fn list(&self, name: &str) -> Result<&[Value]> {
        match self.field(name)? {
            Value::Array(entries) => Ok(entries),
            _ => bail!("`{name}` is not a list"),
        }
    }

    /// Each entry of a list, through `read`.
    fn each<'a, T>(&'a self, name: &str, read: fn(&'a Value) -> Result<T>) -> Result<Vec<T>> {
        self.list(name)?.iter().map(read).collect()
    }

    fn list_or_empty(&self, name: &str) -> Result<&[Value]> {
        match self.optional(name) {
            Some(_) => self.list(name),
            None => Ok(&[]),
        }
    }

    /// A boolean, 0 or 1; false if missing.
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
