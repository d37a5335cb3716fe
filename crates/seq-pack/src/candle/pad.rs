//! The value that fills a field's padding.

use candle_core::DType;

use crate::error::ensure;
use crate::{Error, ErrorKind, Result};

/// A value for padding, from any integer or float: `0`, `-100`, `f32::NEG_INFINITY`. It is an error, never a wrapped
/// value, if the tensor's dtype cannot hold it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Pad {
    pub(super) real: f64,
    /// The exact value, if it is whole. An `i64` can have more digits than `real`.
    pub(super) whole: Option<i64>,
}

macro_rules! from_integers {
    ($($type:ty)*) => {$(
        impl From<$type> for Pad {
            fn from(value: $type) -> Pad {
                Pad { real: value as f64, whole: (value as i128).try_into().ok() }
            }
        }
    )*};
}
from_integers!(u8 u16 u32 u64 usize i8 i16 i32 i64 isize);

impl From<f64> for Pad {
    fn from(real: f64) -> Pad {
        let is_whole = real.fract() == 0.0 && (i64::MIN as f64..-(i64::MIN as f64)).contains(&real);
        Pad {
            real,
            whole: is_whole.then_some(real as i64),
        }
    }
}

impl From<f32> for Pad {
    fn from(real: f32) -> Pad {
        f64::from(real).into()
    }
}

impl Pad {
    pub(super) const ZERO: Pad = Pad {
        real: 0.0,
        whole: Some(0),
    };

    pub(super) fn check(self, dtype: DType) -> Result<Pad> {
        let whole = |least: i64, most: i64| {
            self.whole
                .is_some_and(|value| (least..=most).contains(&value))
        };
        let real = |most: f64| !self.real.is_finite() || self.real.abs() <= most;
        let fits = match dtype {
            DType::U8 => whole(0, u8::MAX.into()),
            DType::U32 => whole(0, u32::MAX.into()),
            DType::I16 => whole(i16::MIN.into(), i16::MAX.into()),
            DType::I32 => whole(i32::MIN.into(), i32::MAX.into()),
            DType::I64 => self.whole.is_some(),
            DType::F8E4M3 => real(448.0) && !self.real.is_infinite(),
            DType::F16 => real(det_rng::half::f16::MAX.into()),
            DType::BF16 => real(det_rng::half::bf16::MAX.into()),
            DType::F32 => real(f32::MAX.into()),
            DType::F64 => true,
            _ => {
                return Err(Error::new(
                    ErrorKind::InvalidInput,
                    format!("candle only stores {dtype:?}, and cannot index it"),
                ));
            }
        };
        ensure!(
            fits,
            InvalidInput,
            "{dtype:?} cannot hold the pad value {}",
            self.real
        );
        Ok(self)
    }

    /// Equality, with NaN equal to itself.
    pub(super) fn same_as(self, other: Pad) -> bool {
        self == other || (self.real.is_nan() && other.real.is_nan())
    }
}
