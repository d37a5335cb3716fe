//! A logarithm and a power that are the same on every platform, which the standard library's are
//! not.
//!
//! Each splits its argument into a power of two, which is exact, and a small rest, for which it
//! sums a series. Only the basic IEEE operations are used. Their order decides the last bit of a
//! log-uniform parameter, so it is frozen.

use std::f64::consts::LN_2;

const FRACTION_BITS: u32 = 52;
const EXPONENT_BIAS: i64 = 1023;

/// Frozen: the terms of each series, enough that the next would be lost in rounding.
const TERMS: i32 = 18;
/// Frozen: a subnormal is doubled this many times, which makes any of them normal.
const SUBNORMAL_DOUBLINGS: i64 = 60;

/// The logarithm to base 2 of a positive, finite number.
pub(super) fn log2(x: f64) -> f64 {
    // The bits of a subnormal have no leading 1, so the split below would misread them.
    if x < f64::MIN_POSITIVE {
        return log2(x * power_of_two(SUBNORMAL_DOUBLINGS)) - SUBNORMAL_DOUBLINGS as f64;
    }

    // x = mantissa * 2^exponent, with the mantissa in [1, 2).
    let exponent = (x.to_bits() >> FRACTION_BITS) as i64 - EXPONENT_BIAS;
    let fraction = x.to_bits() & ((1 << FRACTION_BITS) - 1);
    // The same fraction under the exponent of 1.0. For 12 that gives 1.5, with the exponent 3.
    let mantissa = f64::from_bits(1f64.to_bits() | fraction);

    // ln(mantissa) = 2 atanh(s) = s (2 + 2s²/3 + 2s⁴/5 + ..), which converges fast as s < 1/3.
    let s = (mantissa - 1.0) / (mantissa + 1.0);
    // Horner's rule in s², from the smallest term to the largest.
    let mut series = 0.0;
    for term in (0..TERMS).rev() {
        series = series * s * s + 2.0 / f64::from(2 * term + 1);
    }
    exponent as f64 + s * series / LN_2
}

/// 2 to the power of a number within ±2000.
pub(super) fn exp2(x: f64) -> f64 {
    // 2^x = 2^whole * e^rest, with the rest in [0, ln 2].
    let whole = x.floor() as i64;
    let rest = (x - x.floor()) * LN_2;

    // e^rest = 1 + rest (1 + rest/2 (1 + rest/3 (..))).
    let mut series = 1.0;
    for term in (1..=TERMS).rev() {
        series = 1.0 + series * rest / f64::from(term);
    }

    // In two halves, since 2^whole itself may not be a normal number.
    let half = whole / 2;
    series * power_of_two(half) * power_of_two(whole - half)
}

/// 2^exponent, where that is a normal number.
fn power_of_two(exponent: i64) -> f64 {
    // A power of two is its biased exponent, 1 to 2046, over a fraction of 0.
    f64::from_bits(((exponent + EXPONENT_BIAS) as u64) << FRACTION_BITS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_match_the_platforms() {
        for x in [
            5e-324, 1e-310, 1e-5, 0.3, 1.0, 1.999, 16.0, 12345.678, 1e300,
        ] {
            assert!((log2(x) - f64::log2(x)).abs() < 1e-12);
            assert!((exp2(x.log2()) / x - 1.0).abs() < 1e-12, "{x}");
        }
    }
}
