//! Near-optimal packing: solve in fractions, keep the whole packs, and solve again for the rest.
//!
//! Best fit never revises a choice, and can pay for that in every pack. But a dataset has few
//! different lengths, so the real question is how many packs to make of each *mix* of lengths. If
//! that number may be a fraction, it is a linear programme, whose size does not depend on how many
//! pieces there are. Its solution uses no more mixes than there are classes, so to round it loses
//! little.
//!
//! Each round goes like this:
//!
//! 1. [`grid`] measures the pieces that are left in a larger unit. It rounds their lengths up if
//!    the capacity or the number of lengths is still too large.
//! 2. [`programme`] solves for them in fractions, with a [`simplex`] and a [`knapsack`].
//! 3. [`partial`] settles the whole packs of each mix, and then one more pack of each mix whose
//!    fraction is at least a half.
//!
//! Before the first round, and after each of those two settlings, best fit completes the packing.
//! The best of these attempts is the result, so it never has more packs than best fit alone. The
//! rounds end early if it meets the lower bound.
//!
//! The work is bounded by a count and not by a clock, so the packs are the same on every machine.
//! They are not promised from one release to the next. That is why the numbers in these modules
//! are free, although a change to one of them moves packs.
//!
//! # Example
//!
//! Five pieces of length 4 and twelve of 3, under a capacity of 10. Best fit puts 4s together,
//! which wastes room, and needs 7 packs. The programme needs 5⅔: five of `[4, 3, 3]` and two
//! thirds of `[3, 3, 3]`. Rounding down settles the five, and best fit puts the last two 3s in a
//! sixth. That meets the lower bound of 6.

mod grid;
mod knapsack;
mod mix;
mod partial;
mod programme;
mod scored;
mod simplex;

use super::{Assignment, Class, Limits};
use grid::Grid;
use mix::Portion;
use partial::Partial;

/// Free: the most times that the programme is solved.
const ROUNDS: usize = 12;

/// Free: roughly the multiplications that all rounds together may take, a few seconds' worth.
const WORK: u64 = 20_000_000_000;

/// Free: a round keeps back one in this many of the units of work that are left. The later rounds
/// are smaller, but they settle the last few packs.
const RESERVE_RATIO: u64 = 4;

/// Free: a mix with at least this fraction of a pack left over is rounded up.
const ROUND_UP_FROM: f64 = 0.5;

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Outcome {
    pub(crate) packs: u64,
    /// The lower bound that was given, or the programme's if that is higher.
    pub(crate) lower_bound: u64,
}

/// Packs `classes`, which need at least `lower_bound` packs. `assign` hears the decisions in class
/// order.
pub(crate) fn pack(
    classes: &[Class],
    limits: Limits,
    mut lower_bound: u64,
    mut assign: impl FnMut(Assignment),
) -> Outcome {
    // With nothing settled, the first attempt is plain best fit.
    let mut partial = Partial::new(classes, limits);
    let mut best = Best::new(&partial);
    let mut work_left = WORK;

    for round in 0..ROUNDS {
        if best.packs <= lower_bound || work_left == 0 {
            break;
        }

        // There is no grid once every piece that takes room has been settled.
        let Some(grid) = Grid::over(&partial.classes_left(), limits) else {
            break;
        };

        let allowance = work_left - work_left / RESERVE_RATIO;
        let solution = programme::solve(&grid.classes, grid.limits, allowance);

        // What a round takes beyond its allowance is not charged, so the reserve stays whole.
        work_left -= solution.work.min(allowance);

        // Only this bound holds for the whole input. A later round sees only some of the pieces,
        // and a rounded grid sees longer ones.
        if round == 0 && grid.is_exact {
            lower_bound = lower_bound.max(solution.lower_bound);
        }

        // The next round goes on from `partial`, even if this one has not beaten the best.
        settle(solution.portions, &grid, &mut partial, &mut best);
    }

    // An attempt was only counted, so the winner is completed once more for its assignments.
    for assignment in best.partial.into_assignments() {
        assign(assignment);
    }
    Outcome {
        packs: best.packs,
        lower_bound,
    }
}

/// Turns a solution in fractions into whole packs of `partial`, and shows `best` each stage.
fn settle(mut portions: Vec<Portion>, grid: &Grid, partial: &mut Partial, best: &mut Best) {
    // First the whole packs of each mix, which the cast rounds down to. That is often enough.
    let settled_before = partial.settled_packs();
    for portion in &portions {
        partial.settle(&portion.mix, portion.packs as u64, grid);
    }
    best.consider(partial);

    // Then one more pack of each mix that is near enough to it. The largest fractions go first,
    // since the pieces may run out.
    portions.sort_by(|a, b| b.fraction().total_cmp(&a.fraction()));
    let mut rounded_up = portions.partition_point(|portion| portion.fraction() >= ROUND_UP_FROM);
    if partial.settled_packs() == settled_before {
        // A round that settled nothing would leave the next one the very same programme.
        rounded_up = rounded_up.max(1);
    }
    for portion in portions.iter().take(rounded_up) {
        partial.settle(&portion.mix, 1, grid);
    }
    best.consider(partial);
}

/// The partial packing that best fit has completed in the fewest packs so far.
struct Best {
    partial: Partial,
    packs: u64,
}

impl Best {
    fn new(partial: &Partial) -> Best {
        Best {
            partial: partial.clone(),
            packs: partial.packs_when_completed(),
        }
    }

    fn consider(&mut self, partial: &Partial) {
        let packs = partial.packs_when_completed();
        if packs < self.packs {
            self.partial = partial.clone();
            self.packs = packs;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::binpack::best_fit;
    use crate::binpack::fixtures::{assignment, classes, limits};

    #[test]
    fn the_worked_example() {
        let classes = classes(&[(4, 5), (3, 12)]);
        assert_eq!(best_fit::pack(&classes, limits(10), |_| {}), 7);

        let mut assignments = Vec::new();
        let outcome = pack(&classes, limits(10), 0, |made| assignments.push(made));
        assert_eq!(outcome.packs, 6);
        assert_eq!(outcome.lower_bound, 6);
        assert_eq!(
            assignments,
            [
                assignment(0, 0..5, 1),
                assignment(1, 0..5, 2),
                assignment(1, 5..6, 2),
            ]
        );
    }
}
