//! A logarithm and a power that are the same on every platform, which the standard library's are not.

use std::f64::consts::LN_2;

/// Of a positive, finite number.
pub(crate) fn log2(x: f64) -> f64 {
    if x < f64::MIN_POSITIVE {
        return log2(x * (1u64 << 60) as f64) - 60.0;
    }
    let mantissa = f64::from_bits(x.to_bits() & ((1 << 52) - 1) | 1f64.to_bits());
    let s = (mantissa - 1.0) / (mantissa + 1.0);
    let series = (0..18)
        .rev()
        .fold(0.0, |sum, k| sum * s * s + 2.0 / f64::from(2 * k + 1));
    f64::from((x.to_bits() >> 52) as i32 - 1023) + s * series / LN_2
}

/// Of a number within ±2000.
pub(crate) fn exp2(x: f64) -> f64 {
    let (whole, rest) = (x.floor() as i64, (x - x.floor()) * LN_2);
    let power = |exponent: i64| f64::from_bits(((exponent + 1023) as u64) << 52);
    (1..19)
        .rev()
        .fold(1.0, |sum, k| 1.0 + sum * rest / f64::from(k))
        * power(whole / 2)
        * power(whole - whole / 2)
}

#[cfg(test)]
mod tests {
    #[test]
    fn both_match_the_platforms() {
        for x in [
            5e-324, 1e-310, 1e-5, 0.3, 1.0, 1.999, 16.0, 12345.678, 1e300,
        ] {
            assert!((super::log2(x) - f64::log2(x)).abs() < 1e-12);
            assert!((super::exp2(x.log2()) / x - 1.0).abs() < 1e-12, "{x}");
        }
    }
}
