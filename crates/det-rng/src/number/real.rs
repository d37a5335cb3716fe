//! Uniform, exponential and normal reals from random words.
//!
//! The invariant is that every machine computes the same bits. The platform's logarithm, sine and
//! cosine differ between machines, so these are series in the operations that IEEE 754 defines
//! exactly: `+`, `-`, `*`, `/` and the square root. A fused multiply-add would round differently,
//! and Rust never makes one unasked. Every operation here is frozen, and so is their order.
//!
//! Normals come in pairs, by Box and Muller's method. If `e` is exponential and an angle is
//! uniform, then the point at that angle and at the radius `√(2e)` has two independent normal
//! coordinates. Unlike a ziggurat, this takes a fixed number of words and needs no branch. So a
//! fill knows which words belong to an element, and loops over these functions vectorise.
//!
//! # The logarithm
//!
//! An exponential is `-ln u`, for a uniform `u`. A series converges quickly only near 1, so the
//! float's own exponent is taken out first: `u = m / 2^h`, with `m` between `1/√2` and `√2`.
//!
//! ```text
//! -ln u = h ln 2 - ln m
//!  ln m = 2s + 2s³/3 + 2s⁵/5 + ...    where s = (m - 1) / (m + 1)
//! ```
//!
//! As `|s|` is below 0.172, each term is under 3% of the one before.
//!
//! # The circle
//!
//! The Taylor series of the sine and the cosine converge quickly near 0, so the angle is drawn
//! within ±45°. That is the right-hand quarter of the circle. One more random bit negates the
//! cosine, for the left-hand quarter. Another swaps the coordinates, for the top and the bottom.
//!
//! # An example
//!
//! In `f32`, the word `0x6000_0000` stands for `u = 3/8`. That is `m = 3/4` halved once, so
//! `s = -1/7`, the exponential is `0.6931 + 0.2877 = 0.9808`, and the radius is 1.4006. The word
//! `0x4000_0001` stands for an angle of 22.5°, with the cosine negated and no swap. The two
//! normals are `-1.4006 cos 22.5° = -1.2940` and `1.4006 sin 22.5° = 0.5360`.

use std::ops::{Add, Mul, Sub};

use crate::chacha::join;

/// The operations behind the public [`Real`](super::Real).
pub trait Real:
    Copy
    + Default
    + PartialOrd
    + Send
    + Sync
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
{
    /// The words that one value takes. Each function below reads that many from the front of a
    /// slice.
    const WORDS: usize;

    /// The gap between the values of [`Real::unit`].
    const SPACING: Self;

    /// The nearest value of this type.
    fn round_from(value: f64) -> Self;

    /// The same value as an `f64`.
    fn widen(self) -> f64;

    /// How many times [`Real::SPACING`] the uniform value is: a whole number, held exactly.
    fn multiple(words: &[u32]) -> Self;

    /// Uniform in `[0, 1)`.
    #[inline(always)]
    fn unit(words: &[u32]) -> Self {
        Self::multiple(words) * Self::SPACING
    }

    /// The first step to an exponential: `h ln 2` and `s`, as the top of this file names them.
    fn reduce(words: &[u32]) -> [Self; 2];

    /// The second step.
    fn exponential_from(reduced: [Self; 2]) -> Self;

    /// The two normals whose radius comes from `exponential`.
    fn normal_pair_from(exponential: Self, angle_words: &[u32]) -> [Self; 2];

    /// Exponential with mean 1.
    #[inline(always)]
    fn exponential(words: &[u32]) -> Self {
        Self::exponential_from(Self::reduce(words))
    }

    /// Two independent standard normals.
    #[inline(always)]
    fn normal_pair(radius_words: &[u32], angle_words: &[u32]) -> [Self; 2] {
        Self::normal_pair_from(Self::exponential(radius_words), angle_words)
    }
}

/// Frozen: the terms of the logarithm's series in `f32`.
const LOGARITHM_TERMS_F32: usize = 5;
/// Frozen: the terms of the logarithm's series in `f64`.
const LOGARITHM_TERMS_F64: usize = 11;
/// Frozen: the terms of the sine's series, and of the cosine's, in `f32`.
const CIRCLE_TERMS_F32: usize = 5;
/// Frozen: the terms of the sine's series, and of the cosine's, in `f64`.
const CIRCLE_TERMS_F64: usize = 9;

/// `2, 2/3, 2/5, ...`: the coefficients of `ln(m) / s`, as a polynomial in `s²`.
const fn logarithm_series<const N: usize>() -> [f64; N] {
    let mut coefficients = [0.0; N];
    let mut k = 0;
    while k < N {
        coefficients[k] = 2.0 / (2 * k + 1) as f64;
        k += 1;
    }
    coefficients
}

/// `1, -1/3!, 1/5!, ...`: the coefficients of `sin(x) / x`, as a polynomial in `x²`.
const fn sine_series<const N: usize>() -> [f64; N] {
    alternating_factorials(1)
}

/// `1, -1/2!, 1/4!, ...`: the coefficients of `cos(x)`, as a polynomial in `x²`.
const fn cosine_series<const N: usize>() -> [f64; N] {
    alternating_factorials(0)
}

/// `(-1)^k / (first + 2k)!` for each `k` from 0, where `first` is 0 or 1.
const fn alternating_factorials<const N: usize>(first: usize) -> [f64; N] {
    let mut coefficients = [1.0; N];
    let mut k = 1;
    while k < N {
        // From (n - 2)! to n! there are two more factors: 5! is 3! × 4 × 5.
        let n = first + 2 * k;
        coefficients[k] = -coefficients[k - 1] / (n * (n - 1)) as f64;
        k += 1;
    }
    coefficients
}

/// The polynomial with these coefficients, lowest power first, at `x`. It uses Horner's scheme.
#[inline(always)]
fn polynomial<R: Real, const N: usize>(x: R, coefficients: &[f64; N]) -> R {
    let mut sum = R::round_from(coefficients[N - 1]);
    for k in (0..N - 1).rev() {
        sum = sum * x + R::round_from(coefficients[k]);
    }
    sum
}

#[inline(always)]
fn first_u32(words: &[u32]) -> u32 {
    words[0]
}

#[inline(always)]
fn first_u64(words: &[u32]) -> u64 {
    join(words[0], words[1])
}

// Integers become floats by way of the signed type, even where they cannot be negative. Before
// AVX-512, x86 has no instruction that converts an unsigned one.
macro_rules! real {
    (
        $float:ident,
        unsigned: $unsigned:ident,
        signed: $signed:ident,
        read_bits: $read_bits:ident,
        logarithm_terms: $logarithm_terms:ident,
        circle_terms: $circle_terms:ident,
    ) => {
        impl Real for $float {
            const WORDS: usize = size_of::<$float>() / size_of::<u32>();
            // `EPSILON` is the gap above 1, and the gap below 1 is half of it: 2^-24 in `f32`.
            const SPACING: Self = $float::EPSILON / 2.0;

            #[inline(always)]
            fn round_from(value: f64) -> Self {
                value as $float
            }

            #[inline(always)]
            fn widen(self) -> f64 {
                self.into()
            }

            #[inline(always)]
            fn multiple(words: &[u32]) -> Self {
                // Only as many bits as the float holds exactly, so that nothing rounds up to 1.
                const UNUSED_BITS: u32 = $unsigned::BITS - $float::MANTISSA_DIGITS;

                ($read_bits(words) >> UNUSED_BITS) as $signed as $float
            }

            #[inline(always)]
            fn reduce(words: &[u32]) -> [Self; 2] {
                use std::$float::consts::{FRAC_1_SQRT_2, LN_2};
                const FRACTION_BITS: u32 = $float::MANTISSA_DIGITS - 1;
                const SCALE_BITS: i32 = $unsigned::BITS as i32 - 1;

                // u = numerator / 2^SCALE_BITS. An odd numerator is never zero, and it has more
                // bits than `unit` keeps, so the tail goes further.
                let numerator = ($read_bits(words) >> 1) | 1;
                let float_bits = (numerator as $signed as $float).to_bits();

                // numerator = mantissa * 2^exponent. A positive float's bits grow with its value,
                // and doubling it adds one above the fraction's bits. So this counts the whole
                // doublings from 1/√2, and then undoes them.
                let exponent = (float_bits - FRAC_1_SQRT_2.to_bits()) >> FRACTION_BITS;
                let mantissa = $float::from_bits(float_bits - (exponent << FRACTION_BITS));
                // u = mantissa / 2^halvings. The numerator rounds to at most 2^SCALE_BITS, so this
                // is not negative.
                let halvings = (SCALE_BITS - exponent as i32) as $float;

                let s = (mantissa - 1.0) / (mantissa + 1.0);
                [halvings * LN_2, s]
            }

            #[inline(always)]
            fn exponential_from([ln_halvings, s]: [Self; 2]) -> Self {
                const SERIES: [f64; $logarithm_terms] = logarithm_series();

                let ln_mantissa = s * polynomial(s * s, &SERIES);
                ln_halvings - ln_mantissa
            }

            #[inline(always)]
            fn normal_pair_from(exponential: Self, angle_words: &[u32]) -> [Self; 2] {
                use std::$float::consts::FRAC_PI_4;
                const SINE: [f64; $circle_terms] = sine_series();
                const COSINE: [f64; $circle_terms] = cosine_series();
                const NEGATE_BIT: $unsigned = 0b01;
                const SWAP_BIT: $unsigned = 0b10;
                // The signed type's whole range spans ±45°.
                const RADIANS_PER_UNIT: $float = FRAC_PI_4 / -($signed::MIN as $float);

                let radius = (2.0 * exponential).sqrt();

                // The two lowest bits choose the quarter, so the angle must not depend on them.
                // Fixing them at binary 10 leaves the angles symmetric about zero.
                let bits = $read_bits(angle_words);
                let units = ((bits & !0b11) | 0b10) as $signed;
                let angle = units as $float * RADIANS_PER_UNIT;
                // The sine's series has only odd powers and the cosine's only even ones, so both
                // are polynomials in the square.
                let sine = angle * polynomial(angle * angle, &SINE);
                let cosine = polynomial(angle * angle, &COSINE);

                // Moved up to the float's sign, the bit negates without a branch.
                let sign = (bits & NEGATE_BIT) << ($unsigned::BITS - 1);
                let cosine = $float::from_bits(cosine.to_bits() ^ sign);
                // A swap mirrors the point in the diagonal, which takes the right and left quarters
                // to the top and bottom.
                let [x, y] = if bits & SWAP_BIT == 0 {
                    [cosine, sine]
                } else {
                    [sine, cosine]
                };
                [radius * x, radius * y]
            }
        }
    };
}

real! {
    f32,
    unsigned: u32,
    signed: i32,
    read_bits: first_u32,
    logarithm_terms: LOGARITHM_TERMS_F32,
    circle_terms: CIRCLE_TERMS_F32,
}

real! {
    f64,
    unsigned: u64,
    signed: i64,
    read_bits: first_u64,
    logarithm_terms: LOGARITHM_TERMS_F64,
    circle_terms: CIRCLE_TERMS_F64,
}

#[cfg(test)]
mod tests {
    use std::f64::consts::FRAC_PI_4;

    use rand_core::Rng;

    use super::*;
    use crate::Key;

    #[test]
    fn worked_example() {
        assert!((f32::exponential(&[0x6000_0000]) - 0.9808).abs() < 5e-5);

        let [first, second] = f32::normal_pair(&[0x6000_0000], &[0x4000_0001]);
        assert!((first + 1.2940).abs() < 5e-5);
        assert!((second - 0.5360).abs() < 5e-5);
    }

    /// The same construction in the platform's own `f64` functions, from numbers of `width` bits.
    fn platform_pair(radius_bits: u64, angle_bits: i64, width: i32) -> [f64; 2] {
        let half_range = 2f64.powi(width - 1);
        let uniform = ((radius_bits >> 1) | 1) as f64 / half_range;
        let radius = (-2.0 * uniform.ln()).sqrt();

        let angle = ((angle_bits & !1) | 2) as f64 / half_range * FRAC_PI_4;
        let (sine, mut cosine) = angle.sin_cos();
        if angle_bits & 1 == 1 {
            cosine = -cosine;
        }
        if angle_bits & 2 == 0 {
            [radius * cosine, radius * sine]
        } else {
            [radius * sine, radius * cosine]
        }
    }

    #[test]
    fn series_match_the_platforms_functions() {
        let mut stream = Key::new(1).stream();
        for shift in (0..32).cycle().take(100_000) {
            // Shifts reach the tails. They also keep clear of radius 0, where rounding the input
            // dominates.
            let radius = [(); 2].map(|()| stream.next_u32() >> 1 >> shift);
            let angle = [(); 2].map(|()| stream.next_u32());

            let single = f32::normal_pair(&radius, &angle);
            let expected_single = platform_pair(radius[0].into(), (angle[0] as i32).into(), 32);
            let double = f64::normal_pair(&radius, &angle);
            let expected_double = platform_pair(first_u64(&radius), first_u64(&angle) as i64, 64);
            for i in 0..2 {
                assert!((f64::from(single[i]) - expected_single[i]).abs() < 2e-6);
                assert!((double[i] - expected_double[i]).abs() < 1e-14);
            }
        }
    }

    #[test]
    fn extreme_words_stay_finite_and_in_range() {
        assert_eq!(f32::unit(&[0]), 0.0);
        assert_eq!(f32::unit(&[u32::MAX]), 1f32.next_down());
        assert_eq!(f64::unit(&[u32::MAX; 2]), 1f64.next_down());

        for word in [0, 1, u32::MAX - 200, u32::MAX] {
            for normal in f32::normal_pair(&[word], &[word]) {
                assert!(normal.abs() < 6.6);
            }
            for normal in f64::normal_pair(&[word; 2], &[word; 2]) {
                assert!(normal.abs() < 9.4);
            }
        }
    }
}
