//! A standard normal within bounds, by rejection (Robert, "Simulation of truncated normal variables", 1995).

use crate::number::real::sealed::Real;

/// A draw between `low` and `high`. The proposal suits the interval, so that about half of all attempts succeed or
/// more, however narrow it is or however far out. `next_words` gives fresh words for each attempt.
pub(super) fn draw(low: f64, high: f64, mut next_words: impl FnMut() -> [u32; 16]) -> f64 {
    let (sign, low, high) = if high <= 0.0 {
        (-1.0, -high, -low)
    } else {
        (1.0, low, high)
    };
    let width = high - low;
    loop {
        let words = next_words();
        let allowance = 2.0 * f64::exponential(&words[4..]);
        let (value, accepted) = if low < 0.0 && width >= 2.5 {
            let z = f64::normal_pair(&words, &words[2..])[0];
            (z, low <= z && z <= high)
        } else if low < 0.0 {
            let z = low + width * f64::unit(&words);
            (z, z * z <= allowance)
        } else if width * (high + low) <= 2.0 {
            // In a tail, work with the distance from `low`, which keeps its precision.
            let distance = width * f64::unit(&words);
            (
                low + distance,
                distance * (distance + 2.0 * low) <= allowance,
            )
        } else {
            let mean = 2.0 / (low + (low * low + 4.0).sqrt());
            let distance = mean * f64::exponential(&words);
            (
                low + distance,
                distance <= width && (distance - mean) * (distance - mean) <= allowance,
            )
        };
        if accepted {
            return sign * value;
        }
    }
}
