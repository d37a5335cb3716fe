//! The two floats that the kernels compute in, and an exponential that vectorises.
//!
//! The standard library's `exp` is a call, which keeps a loop scalar. Ours splits `x` into
//! `n * ln 2 + r`, with `n` whole and `r` at most `ln 2 / 2` in size. Then `exp(x)` is `2^n` times
//! `exp(r)`: the first is written straight into a float's exponent, and the second is a short
//! Taylor series. For `x = -1`, `n` is -1 and `r` is -0.307, and `0.736 / 2` is 0.368.

use num_traits::{Float, NumAssign};
use pulp::Simd;
use pulp::bytemuck::Pod;

/// `f32` or `f64`.
pub(crate) trait Real: Float + NumAssign + Pod + Send + Sync {
    /// As many of these as one of `S`'s vectors holds.
    type Vector<S: Simd>: Pod;

    /// A vector with `self` in every lane.
    fn splat<S: Simd>(self, simd: S) -> Self::Vector<S>;

    /// `a * b + c` in each lane, rounded once.
    fn mul_add_lanes<S: Simd>(
        simd: S,
        a: Self::Vector<S>,
        b: Self::Vector<S>,
        c: Self::Vector<S>,
    ) -> Self::Vector<S>;

    /// `exp(self)`, where `self` is at most 0 or is NaN.
    fn exp_of_negative(self) -> Self;
}

/// Free: below this the exponential is taken as 0. It would soon be subnormal, which is slow.
const LEAST_ARGUMENT: f32 = -87.0;

/// Frozen: 1.5 * 2^23. Adding it rounds a float to a whole number, and leaves that in the low bits.
const ROUNDER: f32 = 12_582_912.0;

/// Frozen: what the nearest `f32` to `ln 2` lacks.
const LN_2_REST: f32 = (std::f64::consts::LN_2 - std::f32::consts::LN_2 as f64) as f32;

/// Free: the series' coefficients `1 / k!`, the highest first. The next term is under 1e-8.
const SERIES: [f32; 8] = [
    1.0 / 5040.0,
    1.0 / 720.0,
    1.0 / 120.0,
    1.0 / 24.0,
    1.0 / 6.0,
    1.0 / 2.0,
    1.0,
    1.0,
];

impl Real for f32 {
    type Vector<S: Simd> = S::f32s;

    #[inline(always)]
    fn splat<S: Simd>(self, simd: S) -> S::f32s {
        simd.splat_f32s(self)
    }

    #[inline(always)]
    fn mul_add_lanes<S: Simd>(simd: S, a: S::f32s, b: S::f32s, c: S::f32s) -> S::f32s {
        simd.mul_add_f32s(a, b, c)
    }

    #[inline(always)]
    fn exp_of_negative(self) -> f32 {
        let rounded = self.mul_add(std::f32::consts::LOG2_E, ROUNDER);
        let whole = rounded - ROUNDER;
        let rest = whole.mul_add(-std::f32::consts::LN_2, self);
        let rest = whole.mul_add(-LN_2_REST, rest);

        let mut series = SERIES[0];
        for &coefficient in &SERIES[1..] {
            series = series.mul_add(rest, coefficient);
        }

        // The shift moves the whole number into the exponent, and drops the rounder's own bits.
        let exponent = rounded.to_bits() << (f32::MANTISSA_DIGITS - 1);
        let power = f32::from_bits(exponent.wrapping_add(1f32.to_bits()));
        // NaN fails this test, and has made the series NaN too.
        if self < LEAST_ARGUMENT {
            0.0
        } else {
            series * power
        }
    }
}

impl Real for f64 {
    type Vector<S: Simd> = S::f64s;

    #[inline(always)]
    fn splat<S: Simd>(self, simd: S) -> S::f64s {
        simd.splat_f64s(self)
    }

    #[inline(always)]
    fn mul_add_lanes<S: Simd>(simd: S, a: S::f64s, b: S::f64s, c: S::f64s) -> S::f64s {
        simd.mul_add_f64s(a, b, c)
    }

    /// `f64` is for checking results, where every digit counts for more than speed.
    #[inline(always)]
    fn exp_of_negative(self) -> f64 {
        self.exp()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_exponential_is_right_to_the_last_bit_but_one() {
        for step in 0..870_000 {
            let argument = step as f32 * -1e-4;
            let expected = f64::from(argument).exp();
            let error = (f64::from(argument.exp_of_negative()) - expected).abs();
            assert!(error <= expected * f64::from(f32::EPSILON), "{argument}");
        }
    }

    #[test]
    fn the_exponential_holds_at_its_edges() {
        assert_eq!(0f32.exp_of_negative(), 1.0);
        for argument in [-87.1, -1e9, f32::MIN, f32::NEG_INFINITY] {
            assert_eq!(argument.exp_of_negative(), 0.0);
        }
        assert!(f32::NAN.exp_of_negative().is_nan());
    }
}
