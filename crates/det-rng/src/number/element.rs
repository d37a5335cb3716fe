//! The types that a fill can write.

use half::{bf16, f16};

/// What a [`Fill`](crate::Fill) can write: `f16`, `bf16`, `f32`, `f64`, `u8`, `u32`, `i16`, `i32` and `i64`. Sealed.
pub trait Element: sealed::Element {}
impl<T: sealed::Element> Element for T {}

pub(super) mod sealed {
    use std::ops::RangeInclusive;

    pub trait Element: Copy + Default + Send + Sync {
        const NAME: &'static str;
        /// The run of integers that the type holds exactly.
        const INTEGERS: RangeInclusive<i64>;
        /// The largest finite value; `None` for integer types, which cannot hold reals.
        const LARGEST: Option<f64>;
        /// The type that reals are computed in.
        type Real: crate::Real;

        fn from_real(value: Self::Real) -> Self;
        fn from_integer(value: i64) -> Self;
        /// The least value of the type that is not below `bound`, which is within the type's range.
        fn round_up(bound: f64) -> f64;
    }
}

macro_rules! integers {
    ($($type:ident)*) => {$(
        impl sealed::Element for $type {
            const NAME: &'static str = stringify!($type);
            const INTEGERS: std::ops::RangeInclusive<i64> = $type::MIN as i64..=$type::MAX as i64;
            const LARGEST: Option<f64> = None;
            type Real = f32;

            #[inline(always)]
            fn from_real(value: f32) -> Self {
                value as $type
            }

            #[inline(always)]
            fn from_integer(value: i64) -> Self {
                value as $type
            }

            fn round_up(bound: f64) -> f64 {
                bound.ceil()
            }
        }
    )*};
}
integers!(u8 u32 i16 i32 i64);

macro_rules! floats {
    ($($type:ident: $real:ty, $largest:expr, $convert:expr;)*) => {$(
        impl sealed::Element for $type {
            const NAME: &'static str = stringify!($type);
            const INTEGERS: std::ops::RangeInclusive<i64> = -(1 << $type::MANTISSA_DIGITS)..=1 << $type::MANTISSA_DIGITS;
            const LARGEST: Option<f64> = Some($largest);
            type Real = $real;

            #[inline(always)]
            fn from_real(value: $real) -> Self {
                $convert(value)
            }

            #[inline(always)]
            fn from_integer(value: i64) -> Self {
                Self::from_real(value as $real)
            }

            fn round_up(bound: f64) -> f64 {
                let nearest = Self::from_real(bound as $real);
                if f64::from(nearest) >= bound {
                    return nearest.into();
                }
                $type::from_bits(if bound > 0.0 { nearest.to_bits() + 1 } else { nearest.to_bits() - 1 }).into()
            }
        }
    )*};
}
// The halves round from f32: `half` rounds an f64 once or twice depending on the processor.
floats! {
    f16: f32, f16::MAX.to_f64_const(), f16::from_f32;
    bf16: f32, bf16::MAX.to_f64_const(), bf16::from_f32;
    f32: f32, f32::MAX as f64, std::convert::identity;
    f64: f64, f64::MAX, std::convert::identity;
}
