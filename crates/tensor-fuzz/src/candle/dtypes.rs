//! This crate's dtypes as candle's, and back.

use crate::{DType, Value};

impl From<DType> for candle_core::DType {
    fn from(dtype: DType) -> candle_core::DType {
        match dtype {
            DType::F16 => candle_core::DType::F16,
            DType::BF16 => candle_core::DType::BF16,
            DType::F32 => candle_core::DType::F32,
            DType::F64 => candle_core::DType::F64,
            DType::U8 => candle_core::DType::U8,
            DType::U32 => candle_core::DType::U32,
            DType::I16 => candle_core::DType::I16,
            DType::I32 => candle_core::DType::I32,
            DType::I64 => candle_core::DType::I64,
        }
    }
}

/// A type that cannot be fuzzed becomes text, which no dtype accepts.
impl From<candle_core::DType> for Value {
    fn from(dtype: candle_core::DType) -> Value {
        match dtype {
            candle_core::DType::F16 => Value::DType(DType::F16),
            candle_core::DType::BF16 => Value::DType(DType::BF16),
            candle_core::DType::F32 => Value::DType(DType::F32),
            candle_core::DType::F64 => Value::DType(DType::F64),
            candle_core::DType::U8 => Value::DType(DType::U8),
            candle_core::DType::U32 => Value::DType(DType::U32),
            candle_core::DType::I16 => Value::DType(DType::I16),
            candle_core::DType::I32 => Value::DType(DType::I32),
            candle_core::DType::I64 => Value::DType(DType::I64),
            _ => Value::Text(format!("{dtype:?}")),
        }
    }
}
