//! Uniform and normal reals from raw words.
//!
//! The logarithm, sine and cosine are series in plain IEEE operations. The platform's own differ between machines,
//! and so would a fused multiply-add. There are no branches, so loops over these functions vectorise.

/// `f32` and `f64`. Sealed.
pub trait Real: sealed::Real + crate::Element {}
impl Real for f32 {}
impl Real for f64 {}

pub(crate) mod sealed {
    use std::ops::{Add, Mul, Sub};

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
        /// The words that one value takes.
        const WORDS: usize;
        fn round_from(value: f64) -> Self;
        fn widen(self) -> f64;
        /// Uniform in `[0, 1)`, from `WORDS` words.
        fn unit(words: &[u32]) -> Self;
        /// Exponential with mean 1, from `WORDS` words.
        fn exponential(words: &[u32]) -> Self;
        /// Two independent standard normals by Box and Muller's method, from `WORDS` words of each kind.
        fn normal_pair(radius: &[u32], angle: &[u32]) -> [Self; 2];
    }
}

/// `(-1)^k / (first + 2k)!` for `k` from 0: the series of the sine (over x) and the cosine in x².
const fn trigonometric_series<const N: usize>(first: usize) -> [f64; N] {
    let mut terms = [1.0; N];
    let mut k = 1;
    while k < N {
        let n = first + 2 * k;
        terms[k] = -terms[k - 1] / (n * (n - 1)) as f64;
        k += 1;
    }
    terms
}

/// `2 / (2k + 1)`: the series of `ln((1 + s) / (1 - s)) / s` in s².
const fn logarithm_series<const N: usize>() -> [f64; N] {
    let mut terms = [0.0; N];
    let mut k = 0;
    while k < N {
        terms[k] = 2.0 / (2 * k + 1) as f64;
        k += 1;
    }
    terms
}

#[inline(always)]
fn polynomial<T: Real, const N: usize>(x: T, terms: &[f64; N]) -> T {
    let mut sum = T::round_from(terms[N - 1]);
    for k in (0..N - 1).rev() {
        sum = sum * x + T::round_from(terms[k]);
    }
    sum
}

macro_rules! real {
    ($float:ident, $bits:ty, $signed:ty, $join:expr, logarithm: $logarithm:literal, circle: $circle:literal) => {
        impl sealed::Real for $float {
            const WORDS: usize = size_of::<$float>() / 4;

            #[inline(always)]
            fn round_from(value: f64) -> Self {
                value as $float
            }

            #[inline(always)]
            fn widen(self) -> f64 {
                self.into()
            }

            #[inline(always)]
            fn unit(words: &[u32]) -> Self {
                let bits: $bits = $join(words);
                (bits >> (<$bits>::BITS - $float::MANTISSA_DIGITS)) as $signed as $float
                    * ($float::EPSILON / 2.0)
            }

            #[inline(always)]
            fn exponential(words: &[u32]) -> Self {
                const FRACTION: u32 = $float::MANTISSA_DIGITS - 1;
                // An odd number of all the bits but one: never zero, and the tail goes further than `unit` would.
                let bits: $bits = $join(words);
                let x = (bits >> 1 | 1) as $signed as $float;
                // x = mantissa * 2^exponent, with the mantissa between 1/√2 and √2.
                let exponent =
                    (x.to_bits() - std::$float::consts::FRAC_1_SQRT_2.to_bits()) >> FRACTION;
                let mantissa = $float::from_bits(x.to_bits() - (exponent << FRACTION));
                let s = (mantissa - 1.0) / (mantissa + 1.0);
                let halvings = (<$bits>::BITS as i32 - 1 - exponent as i32) as $float;
                halvings * std::$float::consts::LN_2
                    - s * polynomial(s * s, &const { logarithm_series::<$logarithm>() })
            }

            #[inline(always)]
            fn normal_pair(radius: &[u32], angle: &[u32]) -> [Self; 2] {
                let radius = (2.0 * Self::exponential(radius)).sqrt();
                // The high bits give an angle within ±45°. The lowest two mirror it into one of the four quarters.
                let bits: $bits = $join(angle);
                let angle = (bits >> 1 << 1 | 2) as $signed as $float
                    * (std::$float::consts::FRAC_PI_4 / -(<$signed>::MIN as $float));
                let sine = angle
                    * polynomial(angle * angle, &const { trigonometric_series::<$circle>(1) });
                let cosine =
                    polynomial(angle * angle, &const { trigonometric_series::<$circle>(0) });
                let cosine = $float::from_bits(cosine.to_bits() ^ bits << (<$bits>::BITS - 1));
                let (x, y) = if bits & 2 == 0 {
                    (cosine, sine)
                } else {
                    (sine, cosine)
                };
                [radius * x, radius * y]
            }
        }
    };
}
real!(f32, u32, i32, |words: &[u32]| words[0], logarithm: 5, circle: 5);
real!(f64, u64, i64, |words: &[u32]| crate::chacha::join(words[0], words[1]), logarithm: 11, circle: 9);

#[cfg(test)]
mod tests {
    use rand_core::Rng;

    use super::sealed::Real;
    use crate::{Key, chacha::join};

    /// The same construction in the platform's own `f64` functions.
    fn reference(radius_bits: u64, angle_bits: i64, width: i32) -> [f64; 2] {
        let half_range = 2f64.powi(width - 1);
        let radius = (-2.0 * ((radius_bits >> 1 | 1) as f64 / half_range).ln()).sqrt();
        let (sine, cosine) =
            ((angle_bits & !1 | 2) as f64 / half_range * std::f64::consts::FRAC_PI_4).sin_cos();
        let cosine = if angle_bits & 1 == 1 { -cosine } else { cosine };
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
            // Shifts reach the tails. They also keep clear of radius 0, where rounding the input dominates.
            let w = [
                stream.next_u32() >> 1 >> shift,
                stream.next_u32() >> 1 >> shift,
                stream.next_u32(),
                stream.next_u32(),
            ];
            let single = f32::normal_pair(&w, &w[2..]);
            let double = f64::normal_pair(&w, &w[2..]);
            for i in 0..2 {
                assert!(
                    (f64::from(single[i]) - reference(w[0].into(), (w[2] as i32).into(), 32)[i])
                        .abs()
                        < 2e-6
                );
                assert!(
                    (double[i] - reference(join(w[0], w[1]), join(w[2], w[3]) as i64, 64)[i]).abs()
                        < 1e-14
                );
            }
        }
    }

    #[test]
    fn extreme_words_stay_finite_and_in_range() {
        assert_eq!(
            (f32::unit(&[0]), f32::unit(&[u32::MAX])),
            (0.0, 1f32.next_down())
        );
        assert_eq!(f64::unit(&[u32::MAX; 2]), 1f64.next_down());
        for word in [0, 1, u32::MAX - 200, u32::MAX] {
            assert!(
                f32::normal_pair(&[word], &[word])
                    .iter()
                    .all(|z| z.abs() < 6.6)
            );
            assert!(
                f64::normal_pair(&[word; 2], &[word; 2])
                    .iter()
                    .all(|z| z.abs() < 9.4)
            );
        }
    }
}
