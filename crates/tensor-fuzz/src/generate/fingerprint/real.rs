//! The text of a real number in a fingerprint.
//!
//! It is the text that `{:?}` gives in Rust 1.95. Rust promises neither that notation nor those
//! digits, so both are worked out here. All that this takes from Rust is that `parse` gives the
//! nearest `f64`, which is documented.
//!
//! - The digits are the fewest that read back as the same number. Of two such, they are the nearer,
//!   and in a tie the larger in magnitude.
//! - Zero, and magnitudes from 1e-4 up to but not including 1e16, are written out, with a digit on
//!   each side of the point: `0.0001`, `-0.0`, `12.5`, `1000.0`.
//! - Others have an exponent, and a point only if there are several digits: `1e16`, `2.5e-7`.
//! - The rest are `inf`, `-inf` and `NaN`.
//!
//! The method is the plainest that is exact, since it runs only when a fuzzer is built. A binary
//! fraction has a finite decimal expansion. That is cut after one digit, two and so on, until the
//! number just below the cut or just above it reads back.
//!
//! # Example
//!
//! The `f64` nearest to 0.15 is 0.1499999999999999944…. Cut after one digit, it lies between 0.1
//! and 0.2, and neither reads back. Cut after two, it lies between 0.14 and 0.15, and 0.15 does.

use std::ops::Range;

/// Frozen: the magnitudes that are written with no exponent.
const WRITTEN_OUT: Range<f64> = 1e-4..1e16;

const FRACTION_BITS: u32 = 52;
/// The least `f64` above 0 is 2 to this power.
const MIN_BINARY_EXPONENT: i32 = -1074;

/// Free: the powers of 2 or 5 that are multiplied in at once. Ten times 5^24 still fits a `u64`.
const POWERS_AT_ONCE: u32 = 24;

pub(super) fn text(real: f64) -> String {
    if real.is_nan() {
        return "NaN".into();
    }
    let sign = if real.is_sign_negative() { "-" } else { "" };
    let magnitude = real.abs();

    let unsigned = if magnitude == 0.0 {
        "0.0".into()
    } else if magnitude.is_infinite() {
        "inf".into()
    } else if WRITTEN_OUT.contains(&magnitude) {
        shortest(magnitude).written_out()
    } else {
        shortest(magnitude).with_exponent()
    };
    format!("{sign}{unsigned}")
}

/// The number `significand * 10^exponent`, with no zero at the end of the significand.
struct Decimal {
    significand: u64,
    exponent: i32,
}

impl Decimal {
    fn new(mut significand: u64, mut exponent: i32) -> Decimal {
        while significand > 0 && significand.is_multiple_of(10) {
            significand /= 10;
            exponent += 1;
        }
        Decimal {
            significand,
            exponent,
        }
    }

    fn reads_back_as(&self, real: f64) -> bool {
        format!("{}e{}", self.significand, self.exponent).parse() == Ok(real)
    }

    /// Such as `1200.0`, `1.2` or `0.012`.
    fn written_out(&self) -> String {
        let digits = self.significand.to_string();
        if self.exponent >= 0 {
            let zeros = "0".repeat(self.exponent as usize);
            return format!("{digits}{zeros}.0");
        }

        let decimals = self.exponent.unsigned_abs() as usize;
        // With the exponent -1, the digits 12 give `1.2`. With -3, they give `0.012`.
        if digits.len() > decimals {
            let (whole, fraction) = digits.split_at(digits.len() - decimals);
            format!("{whole}.{fraction}")
        } else {
            let zeros = "0".repeat(decimals - digits.len());
            format!("0.{zeros}{digits}")
        }
    }

    /// Such as `1e20` or `1.2e-7`.
    fn with_exponent(&self) -> String {
        let digits = self.significand.to_string();
        let (first, others) = digits.split_at(1);
        let point = if others.is_empty() { "" } else { "." };
        // The point moves left past the other digits: 12 × 10^-8 is 1.2e-7.
        let exponent = self.exponent + others.len() as i32;
        format!("{first}{point}{others}e{exponent}")
    }
}

/// The shortest decimal that reads back as a positive, finite number.
fn shortest(real: f64) -> Decimal {
    let Expansion {
        mut digits,
        exponent,
    } = Expansion::of(real);

    // Seventeen digits tell any two `f64` apart, so this ends before `leading` can overflow.
    let mut leading = 0;
    while let Some(digit) = digits.pop() {
        leading = 10 * leading + u64::from(digit);
        // `leading` holds the digits before the cut, and `digits` still holds those after it.
        let cut_exponent = exponent + digits.len() as i32;
        let below = Decimal::new(leading, cut_exponent);
        let above = Decimal::new(leading + 1, cut_exponent);

        // The further one may read back where the nearer does not: at a power of two, the gap to
        // the next `f64` up is twice the gap to the next one down.
        let rounds_up = digits.last().is_some_and(|&next| next >= 5);
        let nearer_first = if rounds_up {
            [above, below]
        } else {
            [below, above]
        };
        for candidate in nearer_first {
            if candidate.reads_back_as(real) {
                return candidate;
            }
        }
    }
    unreachable!("with all its digits, a number reads back as itself")
}

/// A number in decimal, exactly: `digits * 10^exponent`.
struct Expansion {
    /// The least significant first.
    digits: Vec<u8>,
    exponent: i32,
}

impl Expansion {
    /// Of a positive, finite number.
    fn of(real: f64) -> Expansion {
        // real = mantissa * 2^binary_exponent. A subnormal lacks the leading 1, and has the
        // exponent of the least normal number.
        let exponent_field = (real.to_bits() >> FRACTION_BITS) as i32;
        let mut mantissa = real.to_bits() & ((1 << FRACTION_BITS) - 1);
        let mut binary_exponent = MIN_BINARY_EXPONENT;
        if exponent_field > 0 {
            mantissa += 1 << FRACTION_BITS;
            binary_exponent += exponent_field - 1;
        }

        // To halve is to multiply by 5 and move the point, so no division is needed.
        let base: u64 = if binary_exponent < 0 { 5 } else { 2 };
        let mut expansion = Expansion {
            digits: vec![1],
            exponent: binary_exponent.min(0),
        };
        expansion.multiply(mantissa);

        let mut powers_left = binary_exponent.unsigned_abs();
        while powers_left > 0 {
            let powers = powers_left.min(POWERS_AT_ONCE);
            expansion.multiply(base.pow(powers));
            powers_left -= powers;
        }
        expansion
    }

    /// Long multiplication. Ten times `factor` has to fit a `u64`.
    fn multiply(&mut self, factor: u64) {
        let mut carry = 0;
        for digit in &mut self.digits {
            // The carry stays below `factor`, so this stays below ten times `factor`.
            let product = u64::from(*digit) * factor + carry;
            *digit = (product % 10) as u8;
            carry = product / 10;
        }
        while carry > 0 {
            self.digits.push((carry % 10) as u8);
            carry /= 10;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Asserts that each text is that of the number which it reads as.
    #[track_caller]
    fn assert_texts(texts: &[&str]) {
        for &expected in texts {
            assert_eq!(text(expected.parse().unwrap()), expected);
        }
    }

    #[test]
    fn the_worked_example() {
        let digits = Expansion::of(0.15).digits;
        let digits = String::from_iter(digits.iter().rev().map(u8::to_string));
        assert!(digits.starts_with("1499999999999999944"), "{digits}");
        assert_eq!(text(0.15), "0.15");
    }

    #[test]
    fn the_notation_follows_the_magnitude() {
        assert_texts(&["0.0", "-0.0", "inf", "-inf", "NaN"]);
        assert_texts(&["1.0", "12.5", "-1000.0", "0.012", "0.30000000000000004"]);
        assert_texts(&["2.5e-7", "1e-5", "9.999999999999999e-5", "0.0001"]);
        assert_texts(&["1000000000000000.0", "9999999999999998.0", "1e16", "1e23"]);
        assert_texts(&["5e-324", "1e-323", "2.2250738585072014e-308"]);
        assert_eq!(text(f64::MAX), "1.7976931348623157e308");
        assert_eq!(text(-f64::NAN), "NaN");
    }

    #[test]
    fn a_tie_goes_away_from_zero() {
        // This is 1125899906842624.25, and both .2 and .3 read back as it.
        let tie = (1u64 << 50) as f64 + 0.25;
        assert_eq!(text(tie), "1125899906842624.3");
        assert_eq!(text(-tie), "-1125899906842624.3");
    }

    #[test]
    fn the_further_digits_serve_where_the_nearer_do_not_read_back() {
        // 2^-44 is 5.6843418860808014869…e-14.
        assert_eq!(text(1.0 / (1u64 << 44) as f64), "5.684341886080802e-14");
    }
}
