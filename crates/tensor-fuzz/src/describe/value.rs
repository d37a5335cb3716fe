//! The values that parameters take.

use std::fmt;
use std::sync::Arc;

use crate::error::invalid;
use crate::{DType, Error, Result};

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

    pub(crate) fn number(&self) -> Option<f64> {
        match *self {
            Value::Int(value) => Some(value as f64),
            Value::Real(value) => Some(value),
            _ => None,
        }
    }
}

macro_rules! conversions {
    ($($variant:ident: $($type:ty),*;)*) => {$($(
        impl From<$type> for Value {
            fn from(value: $type) -> Value {
                Value::$variant(value.into())
            }
        }
    )*)*};
}
conversions! {
    Int: i32, u32, i64;
    Real: f64;
    Bool: bool;
    Text: &str, String;
    DType: DType;
}

/// One over `i64::MAX` becomes a real number, which no size accepts.
impl From<usize> for Value {
    fn from(value: usize) -> Value {
        i64::try_from(value).map_or(Value::Real(value as f64), Value::Int)
    }
}

/// A type that cannot be fuzzed becomes text, which no dtype accepts.
#[cfg(feature = "candle")]
impl From<candle_core::DType> for Value {
    fn from(dtype: candle_core::DType) -> Value {
        let own = DType::ALL.iter().find(|&&own| dtype == own.into());
        own.map_or_else(
            || Value::Text(format!("{dtype:?}")),
            |&own| Value::DType(own),
        )
    }
}

// A token's fingerprint is made from this text.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Value::Int(value) => write!(f, "{value}"),
            Value::Real(value) => write!(f, "{value:?}"),
            Value::Bool(value) => write!(f, "{value}"),
            Value::Text(value) => write!(f, "{value:?}"),
            Value::DType(value) => write!(f, "{value:?}"),
            Value::Alias(name) => f.write_str(name),
        }
    }
}

/// The parameters of one case, with aliases replaced.
#[derive(Clone, PartialEq)]
pub struct Parameters {
    pub(crate) names: Arc<[String]>,
    /// Derived parameters are last, so this is shorter than `names` while they are computed.
    pub(crate) values: Vec<Value>,
}

impl Parameters {
    /// Replaces each alias among `picks` with the value at the end of its chain.
    pub(crate) fn resolve(names: Arc<[String]>, picks: Vec<Value>) -> Result<Parameters> {
        let mut parameters = Parameters {
            names,
            values: picks,
        };
        for index in 0..parameters.values.len() {
            for hops in 0.. {
                let Value::Alias(target) = &parameters.values[index] else {
                    break;
                };
                let cycle = || {
                    invalid(format!(
                        "the aliases from {:?} form a cycle",
                        parameters.names[index]
                    ))
                };
                parameters.values[index] = if hops < parameters.values.len() {
                    parameters.get(target)?.clone()
                } else {
                    return Err(cycle());
                };
            }
        }
        Ok(parameters)
    }

    /// Each name and value: the drawn ones in the order of their declaration, then the derived ones.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Value)> {
        self.names.iter().map(String::as_str).zip(&self.values)
    }

    /// A value of any type.
    ///
    /// # Errors
    /// If there is no parameter of that name.
    pub fn get(&self, name: &str) -> Result<&Value> {
        let names = &self.names[..self.values.len()];
        let index = names.iter().rposition(|other| other == name);
        index
            .map(|index| &self.values[index])
            .ok_or_else(|| invalid(format!("there is no parameter {name:?} among {names:?}")))
    }

    /// An integer.
    ///
    /// # Errors
    /// If there is no such parameter or it has another type, as for each of these.
    pub fn int(&self, name: &str) -> Result<i64> {
        self.typed(name, "an integer", |value| {
            if let Value::Int(value) = value {
                Some(*value)
            } else {
                None
            }
        })
    }

    /// An integer that is not negative, to use as a size, an axis or an index.
    ///
    /// # Errors
    /// As [`Parameters::int`].
    pub fn size(&self, name: &str) -> Result<usize> {
        self.typed(name, "a size", |value| {
            if let Value::Int(value) = value {
                usize::try_from(*value).ok()
            } else {
                None
            }
        })
    }

    /// A real number, or an integer as one.
    ///
    /// # Errors
    /// As [`Parameters::int`].
    pub fn real(&self, name: &str) -> Result<f64> {
        self.typed(name, "a number", Value::number)
    }

    /// A flag.
    ///
    /// # Errors
    /// As [`Parameters::int`].
    pub fn flag(&self, name: &str) -> Result<bool> {
        self.typed(name, "a flag", |value| {
            if let Value::Bool(value) = value {
                Some(*value)
            } else {
                None
            }
        })
    }

    pub(crate) fn typed<T>(
        &self,
        name: &str,
        what: &str,
        read: impl Fn(&Value) -> Option<T>,
    ) -> Result<T, Error> {
        let value = self.get(name)?;
        read(value).ok_or_else(|| {
            invalid(format!(
                "the parameter {name:?} is {value}, which is not {what}"
            ))
        })
    }
}

/// Such as `n = 3, scale = 0.5`.
impl fmt::Display for Parameters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            &self
                .iter()
                .map(|(name, value)| format!("{name} = {value}"))
                .collect::<Vec<_>>()
                .join(", "),
        )
    }
}

impl fmt::Debug for Parameters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Parameters({self})")
    }
}
