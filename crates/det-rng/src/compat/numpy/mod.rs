//! numpy's `SeedSequence`, `default_rng` and `RandomState`.
//!
//! ```
//! use det_rng::compat::numpy;
//!
//! let mut rng = numpy::default_rng(42)?;
//! assert_eq!(rng.random(), 0.7739560485559633);
//! # Ok::<(), det_rng::Error>(())
//! ```

mod generator;
mod random_state;
mod seed_sequence;

pub use generator::{Generator, GeneratorState, Pcg64State, default_rng};
pub use random_state::{RandomState, RandomStateTuple};
pub use seed_sequence::SeedSequence;

use crate::error::ensure;
use crate::memory::reserve;
use crate::{Result, weights};

/// `choice(len(p), size, p=p)`: how many running sums, scaled to end at 1, lie at or below each draw.
fn choice(p: &[f64], size: usize, mut random: impl FnMut() -> f64) -> Result<Vec<usize>> {
    weights::check(p.iter().copied())?;
    let mut sums = p.to_vec();
    (1..p.len()).for_each(|i| sums[i] += sums[i - 1]);
    let total = sums[p.len() - 1];
    let near_one = (total - 1.0).abs() <= f64::EPSILON.sqrt();
    ensure!(
        near_one,
        InvalidInput,
        "the probabilities sum to {total}, not to 1"
    );
    sums.iter_mut().for_each(|sum| *sum /= total);
    let mut choices = reserve(size as u64)?;
    choices.extend(
        (0..size)
            .map(|_| random())
            .map(|u| sums.partition_point(|&sum| sum <= u)),
    );
    Ok(choices)
}

/// `uniform(low, high)`, which CPython computes in the same way.
pub(super) fn uniform(low: f64, high: f64, random: impl FnOnce() -> f64) -> Result<f64> {
    ensure!(
        (high - low).is_finite(),
        InvalidInput,
        "the range {low}..{high} has no finite width"
    );
    Ok(low + (high - low) * random())
}
