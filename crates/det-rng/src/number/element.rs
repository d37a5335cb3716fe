//! What a fill needs to know about each type that it can write.

use std::convert::identity;
use std::ops::RangeInclusive;

use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

use super::real::Real;
use crate::chacha::TILE_WORDS;

/// The operations behind the public [`Element`](super::Element).
pub trait Element: Copy + Default + Send + Sync {
    /// The type's name, for messages.
    const NAME: &'static str;
    /// The run of integers that the type holds exactly.
    const INTEGERS: RangeInclusive<i64>;
    /// The largest finite value; `None` for integer types, which cannot hold reals.
    const LARGEST: Option<f64>;

    /// The type that reals are computed in, before they are rounded to this one.
    type Real: Real;

    /// Rounds to the nearest value of a floating-point type, with ties to even.
    fn from_real(value: Self::Real) -> Self;

    /// Rounds the reals that `write` gives into `out`, which is no longer than a tile.
    fn write_reals(out: &mut [Self], write: impl FnOnce(&mut [Self::Real]));

    /// Converts a value within [`Element::INTEGERS`], exactly.
    fn from_integer(value: i64) -> Self;

    /// The least value of the type that is not below `bound`, which is within the type's range.
    fn round_up(bound: f64) -> f64;
}

// A fill of reals is refused for these types before it converts anything. They have the operations
// on reals only so that one kernel serves every type.
macro_rules! integer_elements {
    ($($type:ident)*) => {$(
        impl Element for $type {
            const NAME: &'static str = stringify!($type);
            const INTEGERS: RangeInclusive<i64> = $type::MIN as i64..=$type::MAX as i64;
            const LARGEST: Option<f64> = None;

            type Real = f32;

            #[inline(always)]
            fn from_real(value: f32) -> Self {
                value as $type
            }

            // With no call of `write`, its long loops are never compiled for this type.
            #[inline(always)]
            fn write_reals(_: &mut [Self], _write: impl FnOnce(&mut [f32])) {
                unreachable!("a fill of reals is refused for {}", Self::NAME);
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
integer_elements!(u8 u32 i16 i32 i64);

macro_rules! float_element {
    (
        $type:ident,
        real: $real:ty,
        largest: $largest:expr,
        from_real: $from_real:path,
        write_reals: $write_reals:path,
    ) => {
        impl Element for $type {
            const NAME: &'static str = stringify!($type);
            const INTEGERS: RangeInclusive<i64> = {
                // An `f16` has 11 digits, so it holds every integer up to 2,048, but not 2,049.
                let last = 1 << $type::MANTISSA_DIGITS;
                -last..=last
            };
            const LARGEST: Option<f64> = Some($largest);

            type Real = $real;

            #[inline(always)]
            fn from_real(value: $real) -> Self {
                $from_real(value)
            }

            #[inline(always)]
            fn write_reals(out: &mut [Self], write: impl FnOnce(&mut [$real])) {
                $write_reals(out, write);
            }

            #[inline(always)]
            fn from_integer(value: i64) -> Self {
                Self::from_real(value as $real)
            }

            fn round_up(bound: f64) -> f64 {
                // A 16-bit type is rounded twice here. The result may not be the very nearest, but
                // it is one of the two values around the bound, which is enough.
                let nearest = Self::from_real(bound as $real);
                if f64::from(nearest) >= bound {
                    return nearest.into();
                }

                // So the answer is the next value up. The bits after the sign count away from zero,
                // so for a negative value they go one lower. That value is below a bound of at most
                // 0, so it is not itself zero.
                let next_bits = if bound > 0.0 {
                    nearest.to_bits() + 1
                } else {
                    nearest.to_bits() - 1
                };
                $type::from_bits(next_bits).into()
            }
        }
    };
}

/// For a type that needs no rounding.
#[inline(always)]
fn write_in_place<R>(out: &mut [R], write: impl FnOnce(&mut [R])) {
    write(out);
}

/// `half` asks the processor for its instructions in every call, and has vectors only for slices.
#[inline(always)]
fn write_f16s(out: &mut [f16], write: impl FnOnce(&mut [f32])) {
    let reals = &mut [0.0; TILE_WORDS][..out.len()];
    write(reals);
    out.convert_from_f32_slice(reals);
}

/// This rounding is a few integer operations, so a plain loop vectorises.
#[inline(always)]
fn write_bf16s(out: &mut [bf16], write: impl FnOnce(&mut [f32])) {
    let reals = &mut [0.0; TILE_WORDS][..out.len()];
    write(reals);
    for (element, &real) in out.iter_mut().zip(&*reals) {
        *element = bf16::from_f32(real);
    }
}

// The 16-bit types round from `f32`: `half` rounds an `f64` once or twice, depending on the
// processor.
float_element! {
    f16,
    real: f32,
    largest: f16::MAX.to_f64_const(),
    from_real: f16::from_f32,
    write_reals: write_f16s,
}

float_element! {
    bf16,
    real: f32,
    largest: bf16::MAX.to_f64_const(),
    from_real: bf16::from_f32,
    write_reals: write_bf16s,
}

float_element! {
    f32,
    real: f32,
    largest: f32::MAX as f64,
    from_real: identity,
    write_reals: write_in_place,
}

float_element! {
    f64,
    real: f64,
    largest: f64::MAX,
    from_real: identity,
    write_reals: write_in_place,
}
