//! numpy's `choice` with probabilities, which `Generator` and `RandomState` share.
//!
//! The running sums of the probabilities divide `[0, 1)` into one interval for each index, and a
//! binary search finds the one that a draw lies in. A draw that equals a sum belongs to the later
//! interval, so an index whose probability is zero is never chosen.
//!
//! For example, `[0.25, 0, 0.75]` has the sums `[0.25, 0.25, 1]`. The draw 0.1 chooses index 0, and
//! 0.25 chooses index 2.

use crate::error::ensure;
use crate::memory::reserve;
use crate::{Result, check};

/// `choice(len(p), size, p=p)`. Each choice calls `random` once, for a real in `[0, 1)`.
pub(super) fn with_p(
    p: &[f64],
    size: usize,
    mut random: impl FnMut() -> f64,
) -> Result<Vec<usize>> {
    let sums = running_sums(p)?;
    let mut choices = reserve(size as u64)?;
    for _ in 0..size {
        let draw = random();
        // The last sum is 1 and the draw is below it, so this is always an index of `p`.
        choices.push(sums.partition_point(|&sum| sum <= draw));
    }
    Ok(choices)
}

/// The running sums of `p`, scaled so that the last is exactly 1 and no draw lies beyond it.
fn running_sums(p: &[f64]) -> Result<Vec<f64>> {
    check::weights(p.iter().copied())?;

    let mut sums = p.to_vec();
    for index in 1..sums.len() {
        sums[index] += sums[index - 1];
    }

    // The check above has refused an empty list.
    let total = sums[sums.len() - 1];
    // numpy's own tolerance, about 1.5e-8.
    let tolerance = f64::EPSILON.sqrt();
    ensure!(
        (total - 1.0).abs() <= tolerance,
        InvalidInput,
        "the probabilities sum to {total}, not to 1"
    );
    for sum in &mut sums {
        *sum /= total;
    }
    Ok(sums)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn worked_example() {
        let mut draws = [0.1, 0.25].into_iter();
        let choices = with_p(&[0.25, 0.0, 0.75], 2, || draws.next().unwrap());
        assert_eq!(choices, Ok(vec![0, 2]));
    }
}
