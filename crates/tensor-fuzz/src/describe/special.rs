//! Values that break numerical code.

use det_rng::half::{bf16, f16};

use crate::DType;

/// A kind of value that breaks numerical code, for
/// [`TensorSpec::specials`](crate::TensorSpec::specials). Each but NaN comes with either sign.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Special {
    /// 0 and −0.
    Zero,
    /// The largest finite value, or an integer type's least or greatest.
    Huge,
    /// The smallest subnormal.
    Subnormal,
    /// Infinity.
    Infinite,
    /// NaN.
    Nan,
}

impl Special {
    /// These five. A kind that a later release adds will not join them, since that would change the
    /// cases.
    pub const BASIC: [Special; 5] = [
        Special::Zero,
        Special::Huge,
        Special::Subnormal,
        Special::Infinite,
        Special::Nan,
    ];

    /// The two values of this kind, or `None` if `dtype` has none.
    pub(crate) fn values(self, dtype: DType) -> Option<[f64; 2]> {
        let magnitude = match self {
            Special::Zero => 0.0,
            Special::Huge => largest(dtype),
            // An integer type has no subnormals, no infinity and no NaN.
            _ if !dtype.is_float() => return None,
            Special::Subnormal => smallest_subnormal(dtype),
            Special::Infinite => f64::INFINITY,
            // Twice, so that NaN is as likely as any other kind.
            Special::Nan => return Some([f64::NAN; 2]),
        };
        Some([magnitude, -magnitude])
    }
}

fn largest(dtype: DType) -> f64 {
    match dtype {
        DType::F16 => f16::MAX.into(),
        DType::BF16 => bf16::MAX.into(),
        DType::F32 => f32::MAX.into(),
        // An integer type saturates when this is narrowed to it.
        _ => f64::MAX,
    }
}

fn smallest_subnormal(dtype: DType) -> f64 {
    match dtype {
        DType::F16 => f16::from_bits(1).into(),
        DType::BF16 => bf16::from_bits(1).into(),
        DType::F32 => f32::from_bits(1).into(),
        _ => f64::from_bits(1),
    }
}
