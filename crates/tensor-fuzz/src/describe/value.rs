//! The values that parameters take.

use std::fmt;

use crate::DType;

/// A parameter's value. It converts from integers, floats, `bool`, text and [`DType`].
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// An integer.
    Int(i64),
    /// A real number.
    Real(f64),
    /// A flag.
    Bool(bool),
    /// Text.
    Text(String),
    /// An element type, for [`TensorSpec::dtype`](crate::TensorSpec::dtype).
    DType(DType),
    /// Whatever the parameter of this name is. A case never holds one.
    Alias(String),
}

impl Value {
    /// A choice that stands for another parameter, declared before or after.
    pub fn alias(name: &str) -> Value {
        Value::Alias(name.into())
    }

    /// A real number, or an integer as one.
    pub(crate) fn number(&self) -> Option<f64> {
        match *self {
            Value::Int(integer) => Some(integer as f64),
            Value::Real(real) => Some(real),
            _ => None,
        }
    }
}

impl From<i32> for Value {
    fn from(value: i32) -> Value {
        Value::Int(value.into())
    }
}

impl From<u32> for Value {
    fn from(value: u32) -> Value {
        Value::Int(value.into())
    }
}

impl From<i64> for Value {
    fn from(value: i64) -> Value {
        Value::Int(value)
    }
}

/// One over `i64::MAX` becomes a real number, which no size accepts.
impl From<usize> for Value {
    fn from(value: usize) -> Value {
        match i64::try_from(value) {
            Ok(integer) => Value::Int(integer),
            Err(_) => Value::Real(value as f64),
        }
    }
}

impl From<f64> for Value {
    fn from(value: f64) -> Value {
        Value::Real(value)
    }
}

impl From<bool> for Value {
    fn from(value: bool) -> Value {
        Value::Bool(value)
    }
}

impl From<&str> for Value {
    fn from(value: &str) -> Value {
        Value::Text(value.into())
    }
}

impl From<String> for Value {
    fn from(value: String) -> Value {
        Value::Text(value)
    }
}

impl From<DType> for Value {
    fn from(value: DType) -> Value {
        Value::DType(value)
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // `Debug` keeps a real's point and quotes a text, so 1, 1.0 and "1" each look different.
        match self {
            Value::Int(integer) => write!(f, "{integer}"),
            Value::Real(real) => write!(f, "{real:?}"),
            Value::Bool(flag) => write!(f, "{flag}"),
            Value::Text(text) => write!(f, "{text:?}"),
            Value::DType(dtype) => write!(f, "{dtype:?}"),
            Value::Alias(name) => f.write_str(name),
        }
    }
}
