//! A standard normal within bounds, by rejection (Robert, "Simulation of truncated normal
//! variables", 1995).
//!
//! Drawing normals until one falls inside would almost never end for a narrow interval, or for one
//! far out. So each attempt takes a candidate from a [`Proposal`] that suits the interval, and
//! accepts it with a chance that turns the proposal's density into the normal's. The invariant is
//! that about half of all attempts succeed or more, whatever the interval.
//!
//! That chance always has the form `exp(-excess / 2)`. An exponential draw exceeds `t` with the
//! chance `exp(-t)`, so an attempt compares the excess with twice such a draw, its *allowance*, and
//! no `exp` is needed.
//!
//! For example, only 1 normal in 2,600 falls in `3..3.1`. The proposal there is uniform, and the
//! density at `z` is `exp(-(z² - 9) / 2)` of that at 3. So the candidate 3.05 has the excess
//! 0.3025. It is accepted by an allowance of 0.31 and not by one of 0.30, and so 86% of the time.

use super::retries::Retries;
use crate::chacha::Block;
use crate::number::real::Real;

/// From this width on, an interval around zero takes normal candidates and not uniform ones. The
/// two succeed equally often at √(2π), which is 2.507.
///
/// Frozen.
const WIDE_INTERVAL: f64 = 2.5;

/// Up to this excess at its far end, an interval in a tail takes uniform candidates and not
/// exponential ones. The density then falls by no more than a factor of e across it.
///
/// Frozen.
const FLAT_TAIL_EXCESS: f64 = 2.0;

/// Where the candidates for an interval come from.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Proposal {
    /// Plain normals, for a wide interval around zero.
    Normal,
    /// Uniform, for a narrow interval around zero. The density is highest at zero.
    UniformAroundZero,
    /// Uniform, for a narrow interval in the tail. The density is highest at its low end.
    UniformInTail,
    /// The low end plus an exponential with this mean, for any other interval in the tail.
    ExponentialInTail { mean: f64 },
}

/// Bounds in standard deviations, of which `high` is positive.
#[derive(Clone, Copy)]
struct Interval {
    low: f64,
    high: f64,
}

/// A standard normal in `low..=high`, from as many of an element's `retries` as it takes.
#[inline]
pub(super) fn draw(low: f64, high: f64, retries: Retries<'_>) -> f64 {
    // The normal is symmetric, so an interval in the lower tail is drawn as its mirror image.
    if high <= 0.0 {
        let mirrored = Interval {
            low: -high,
            high: -low,
        };
        return -mirrored.draw(retries);
    }
    Interval { low, high }.draw(retries)
}

impl Interval {
    #[inline]
    fn draw(self, mut retries: Retries<'_>) -> f64 {
        let proposal = self.proposal();
        loop {
            let block = retries.next_block();
            if let Some(z) = self.attempt(proposal, &block) {
                return z;
            }
        }
    }

    #[inline]
    fn proposal(self) -> Proposal {
        let Interval { low, high } = self;
        let width = high - low;

        // `high` is positive, so an interval with a negative `low` lies around zero.
        if low < 0.0 && width >= WIDE_INTERVAL {
            Proposal::Normal
        } else if low < 0.0 {
            Proposal::UniformAroundZero
        } else if width * (high + low) <= FLAT_TAIL_EXCESS {
            // That product is high² - low², the excess at the far end.
            Proposal::UniformInTail
        } else {
            // Robert's best choice for a tail that has no upper bound. It is 1 for a tail from 0,
            // and tends to 1 / low far out.
            let mean = 2.0 / (low + (low * low + 4.0).sqrt());
            Proposal::ExponentialInTail { mean }
        }
    }

    /// The candidate that the first four words of `block` give, if it is accepted.
    #[inline]
    fn attempt(self, proposal: Proposal, block: &Block) -> Option<f64> {
        let Interval { low, high } = self;
        let width = high - low;

        match proposal {
            Proposal::Normal => {
                // The proposal is the normal itself, so any candidate inside is accepted, with no
                // allowance.
                let [z, _] = f64::normal_pair(block, &block[2..]);
                let inside = low <= z && z <= high;
                inside.then_some(z)
            }
            Proposal::UniformAroundZero => {
                // The density at `z` is exp(-z² / 2) of its peak at zero.
                let z = low + width * f64::unit(block);
                let excess = z * z;
                (excess <= allowance(block)).then_some(z)
            }
            Proposal::UniformInTail => {
                // The excess is z² - low². Far out that difference would cancel, so it is written
                // in the distance from `low`.
                let distance = width * f64::unit(block);
                let excess = distance * (distance + 2.0 * low);
                (excess <= allowance(block)).then_some(low + distance)
            }
            Proposal::ExponentialInTail { mean } => {
                // The normal's density is largest against the proposal's at the distance `mean`.
                let distance = mean * f64::exponential(block);
                let excess = (distance - mean) * (distance - mean);
                // The proposal has no upper bound, so a candidate may lie beyond `high`.
                let inside = distance <= width;
                (inside && excess <= allowance(block)).then_some(low + distance)
            }
        }
    }
}

/// The most excess that an attempt may have, from words 4 and 5 of its block.
#[inline]
fn allowance(block: &Block) -> f64 {
    2.0 * f64::exponential(&block[4..])
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A block whose candidate lies halfway along a uniform proposal, with about this allowance.
    fn halfway_with(allowance: f64) -> Block {
        let mut block = Block::default();
        block[1] = 1 << 31;
        block[5] = ((-allowance / 2.0).exp() * f64::from(u32::MAX)) as u32;
        block
    }

    #[test]
    fn worked_example() {
        let interval = Interval {
            low: 3.0,
            high: 3.1,
        };
        let proposal = interval.proposal();
        assert_eq!(proposal, Proposal::UniformInTail);

        assert_eq!(interval.attempt(proposal, &halfway_with(0.31)), Some(3.05));
        assert_eq!(interval.attempt(proposal, &halfway_with(0.30)), None);
    }
}
