//! From the caller's weights or repeats to whole numbers, the same on every platform.
//!
//! Weights are only ever multiplied by a power of two, which is exact, so that their sum has 62
//! bits. Whole weights such as 1 and 49 therefore keep their ratio exactly. Any other is off by
//! under 2^-62 of the sum, which comes to one sample in 2^62 positions. All of it is frozen.
//!
//! For example, 0.75 and 0.25 become 3 × 2^59 and 2^59, whose lowest terms are 3 and 1.

use super::sources::Sources;
use crate::Result;
use crate::error::ensure;

/// Frozen: the bits of the weights' sum. Rounding adds too little to reach a fork's limit of 2^63.
const SUM_BITS: u32 = 62;

/// Frozen: the bits of the largest weight in a first, finer scaling. The sum of 2^24 such weights
/// fits a `u128`.
const FINE_BITS: i32 = 96;

/// Each source's weight, in proportion to `shares`.
pub(super) fn of_shares(sources: &Sources, shares: &[f64]) -> Result<Vec<u64>> {
    let mut largest = 0.0;
    for (source, &share) in shares.iter().enumerate() {
        let name = sources.name(source);
        ensure!(
            share.is_finite() && share >= 0.0,
            InvalidInput,
            "the source {name:?} has the weight {share}, but it must be finite and not negative"
        );
        ensure!(
            share == 0.0 || sources.dataset(source).len > 0,
            InvalidInput,
            "the source {name:?} has the weight {share}, but no samples"
        );
        largest = share.max(largest);
    }
    ensure!(largest > 0.0, InvalidInput, "every source has the weight 0");
    Ok(to_integers(shares, largest))
}

/// Scales finite shares, of which the `largest` is positive, to whole numbers.
fn to_integers(shares: &[f64], largest: f64) -> Vec<u64> {
    let scale = FINE_BITS - Binary::of(largest).bits();
    let mut sum = 0;
    for &share in shares {
        sum += Binary::of(share).scaled(scale);
    }

    let dropped_bits = u128::BITS - sum.leading_zeros() - SUM_BITS;
    let half = 1 << (dropped_bits - 1);
    let mut weights = Vec::with_capacity(shares.len());
    for &share in shares {
        let rounded = (Binary::of(share).scaled(scale) + half) >> dropped_bits;
        // However small a weight is, it is not nothing.
        weights.push((rounded as u64).max(u64::from(share > 0.0)));
    }
    weights
}

/// Each source's number of samples in an epoch, which serves as its weight.
pub(super) fn of_repeats(sources: &Sources, repeats: &[f64]) -> Result<Vec<u64>> {
    let mut counts = Vec::with_capacity(repeats.len());
    let mut sum: u128 = 0;
    for (source, &times) in repeats.iter().enumerate() {
        let name = sources.name(source);
        let len = sources.dataset(source).len;
        ensure!(
            times.is_finite() && times >= 0.0,
            InvalidInput,
            "the source {name:?} has {times} repeats, but they must be finite and not negative"
        );

        // Whole repeats are counted in integers, which stay exact for any length.
        let whole = (times.trunc() as u128).saturating_mul(u128::from(len));
        let part = (times.fract() * len as f64).round() as u128;
        let at_least = u128::from(times > 0.0 && len > 0);
        let count = whole.saturating_add(part).max(at_least);

        sum = sum.saturating_add(count);
        ensure!(
            sum <= 1 << SUM_BITS,
            TooLarge,
            "{times} repeats of the source {name:?} take an epoch over the limit of 2^62 samples"
        );
        counts.push(count as u64);
    }
    ensure!(
        sum > 0,
        InvalidInput,
        "every source is empty or has 0 repeats"
    );
    Ok(counts)
}

/// Divides the weights by their greatest common divisor, so that 2 and 2 are the same as 1 and 1.
pub(super) fn to_lowest_terms(weights: &mut [u64]) {
    let mut divisor = 0;
    for &weight in weights.iter() {
        // Euclid's algorithm.
        let mut other = weight;
        while divisor > 0 {
            let remainder = other % divisor;
            other = divisor;
            divisor = remainder;
        }
        divisor = other;
    }
    for weight in weights {
        *weight /= divisor;
    }
}

/// A finite number that is not negative, as exactly `mantissa × 2^exponent`.
#[derive(Clone, Copy)]
struct Binary {
    mantissa: u64,
    exponent: i32,
}

impl Binary {
    fn of(number: f64) -> Binary {
        const FRACTION_BITS: u32 = f64::MANTISSA_DIGITS - 1;
        const LEAST_EXPONENT: i32 = -1074;

        // The absolute value takes the sign off −0.
        let bits = number.abs().to_bits();
        let fraction = bits & ((1 << FRACTION_BITS) - 1);
        match (bits >> FRACTION_BITS) as i32 {
            // Zero and the subnormal numbers have no leading 1.
            0 => Binary {
                mantissa: fraction,
                exponent: LEAST_EXPONENT,
            },
            biased => Binary {
                mantissa: fraction | (1 << FRACTION_BITS),
                exponent: LEAST_EXPONENT + biased - 1,
            },
        }
    }

    /// The number is under 2 to this power, and at least half of that.
    fn bits(self) -> i32 {
        (u64::BITS - self.mantissa.leading_zeros()) as i32 + self.exponent
    }

    /// The whole part of the number times `2^scale`, which has to fit.
    fn scaled(self, scale: i32) -> u128 {
        let shift = self.exponent + scale;
        let mantissa = u128::from(self.mantissa);
        if shift >= 0 {
            mantissa << shift
        } else {
            mantissa.unbounded_shr(shift.unsigned_abs())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lowest_terms(shares: &[f64]) -> Vec<u64> {
        let largest = shares.iter().copied().fold(0.0, f64::max);
        let mut weights = to_integers(shares, largest);
        to_lowest_terms(&mut weights);
        weights
    }

    #[test]
    fn the_worked_example() {
        assert_eq!(to_integers(&[0.75, 0.25], 0.75), [3 << 59, 1 << 59]);
        assert_eq!(lowest_terms(&[0.75, 0.25]), [3, 1]);
    }

    #[test]
    fn ratios_survive_any_scale() {
        assert_eq!(lowest_terms(&[1.0, -0.0, 49.0]), [1, 0, 49]);
        assert_eq!(lowest_terms(&[f64::MAX, f64::MAX]), [1, 1]);
        assert_eq!(lowest_terms(&[5e-324, 0.0, 15e-324]), [1, 0, 3]);
        assert_eq!(lowest_terms(&[1.0, 5e-324]), [1 << 61, 1]);
    }
}
