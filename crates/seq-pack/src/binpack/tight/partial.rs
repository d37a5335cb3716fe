//! Rounding: from the programme's mixes to packs of real pieces.
//!
//! A mix cannot be copied into packs as it stands. One class of a grid may stand for several real
//! lengths, and a solution that is rounded up asks for more pieces than there are. So a mix is read
//! as a list of upper limits: for each piece that it names, the pack gets the longest piece left
//! that is no longer, or nothing if there is none.
//!
//! The invariant is that each piece is either in exactly one settled pack or still left, and that
//! no pack breaks a limit. It rests on integers alone, so rounding errors in the programme can cost
//! packs, but can never make a packing wrong.
//!
//! # Example
//!
//! Two pieces of length 4 and eight of 3 are left, and four packs of `[4, 3, 3]` are asked for. The
//! first two packs are just that. In the third, a 3 stands in for the 4. Only one 3 is left for the
//! fourth.

use std::collections::BTreeMap;

use super::grid::Grid;
use super::mix::Mix;
use crate::binpack::best_fit::{self, Bundle};
use crate::binpack::{Assignment, Class, Limits};

/// A packing under way: some packs that are settled, and the pieces that are in none of them.
#[derive(Clone)]
pub(super) struct Partial {
    limits: Limits,
    /// By real length. A length with no pieces left has no entry.
    left: BTreeMap<u32, Stock>,
    /// What the settled packs hold.
    assignments: Vec<Assignment>,
    /// The settled packs in order, with what they can still take.
    settled: Vec<Bundle>,
}

/// The pieces of one length that are left.
#[derive(Clone, Copy)]
struct Stock {
    /// The index of their class among the caller's.
    class: usize,
    count: u64,
}

/// What one pack holds: for each real length, a number of pieces, which is never 0.
type Contents = BTreeMap<u32, u64>;

impl Partial {
    /// A packing in which nothing is settled.
    pub(super) fn new(classes: &[Class], limits: Limits) -> Partial {
        let mut left = BTreeMap::new();
        for (class, &Class { len, count }) in classes.iter().enumerate() {
            left.insert(len, Stock { class, count });
        }
        Partial {
            limits,
            left,
            assignments: Vec::new(),
            settled: Vec::new(),
        }
    }

    pub(super) fn settled_packs(&self) -> u64 {
        self.settled.last().map_or(0, |bundle| bundle.packs.end)
    }

    /// The pieces that are in no pack yet.
    pub(super) fn classes_left(&self) -> Vec<Class> {
        let mut classes = Vec::with_capacity(self.left.len());
        for (&len, &Stock { count, .. }) in self.left.iter().rev() {
            classes.push(Class { len, count });
        }
        classes
    }

    /// Settles `count` packs of `mix`, whose classes are those of `grid`, or fewer if the pieces
    /// run out.
    pub(super) fn settle(&mut self, mix: &Mix, mut count: u64, grid: &Grid) {
        while count > 0 {
            let contents = self.choose_pieces(mix, grid);

            // No piece that is left is short enough for any ingredient.
            if contents.is_empty() {
                return;
            }

            // The same choice serves until one of its lengths runs short, so billions of packs take
            // only a few turns of this loop. It was made from what is left, so it serves at least
            // once.
            let mut alike = count;
            for (len, copies) in &contents {
                alike = alike.min(self.left[len].count / copies);
            }
            self.add_packs(&contents, alike);
            count -= alike;
        }
    }

    /// The number of packs in all, if best fit packs what is left.
    pub(super) fn packs_when_completed(&self) -> u64 {
        best_fit::pack_after(&self.settled, &self.classes_left(), self.limits, |_| {})
    }

    /// Lets best fit pack what is left, and returns the whole packing's decisions in class order.
    pub(super) fn into_assignments(mut self) -> Vec<Assignment> {
        let left = self.classes_left();
        best_fit::pack_after(&self.settled, &left, self.limits, |mut assignment| {
            // Best fit numbers only the classes that are left.
            let len = left[assignment.class].len;
            assignment.class = self.left[&len].class;
            self.assignments.push(assignment);
        });

        // Settling went pack by pack, but the packer deals its rows class by class.
        self.assignments.sort_by_key(|assignment| assignment.class);
        self.assignments
    }

    /// The real pieces that the next pack of `mix` would hold.
    fn choose_pieces(&self, mix: &Mix, grid: &Grid) -> Contents {
        let mut contents = Contents::new();
        for ingredient in mix {
            let longest = grid.real_lens[ingredient.class];
            let mut wanted = u64::from(ingredient.copies);

            // A shorter piece fits wherever a longer one would, so go down until there are enough.
            for (&len, stock) in self.left.range(..=longest).rev() {
                // An earlier ingredient may have fallen back on this length already.
                let chosen = contents.entry(len).or_insert(0);
                let more = wanted.min(stock.count - *chosen);
                *chosen += more;
                wanted -= more;
                if wanted == 0 {
                    break;
                }
            }
        }
        contents
    }

    /// Settles `count` packs that each hold `contents`. There must be enough pieces left.
    fn add_packs(&mut self, contents: &Contents, count: u64) {
        let first = self.settled_packs();
        let mut bundle = Bundle {
            packs: first..first + count,
            room: self.limits.capacity,
            vacancies: self.limits.max_sequences,
        };

        for (&len, &copies) in contents {
            let mut stock = self.left[&len];
            stock.count -= count * copies;
            if stock.count == 0 {
                self.left.remove(&len);
            } else {
                self.left.insert(len, stock);
            }

            // The mix keeps both limits, and the contents have no more pieces and no longer ones.
            // So neither of these can go below zero.
            bundle.room -= len * copies as u32;
            bundle.vacancies -= copies;
            self.assignments.push(Assignment {
                class: stock.class,
                packs: bundle.packs.clone(),
                copies,
            });
        }
        self.settled.push(bundle);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::binpack::fixtures::{assignment, classes, limits};
    use crate::binpack::tight::mix::mix_of;

    #[test]
    fn the_worked_example() {
        let classes = classes(&[(4, 2), (3, 8)]);
        let grid = Grid::over(&classes, limits(10)).unwrap();
        let mut partial = Partial::new(&classes, limits(10));
        partial.settle(&mix_of(vec![0, 1, 1]), 4, &grid);

        assert!(partial.classes_left().is_empty());
        assert_eq!(
            partial.into_assignments(),
            [
                assignment(0, 0..2, 1),
                assignment(1, 0..2, 2),
                assignment(1, 2..3, 3),
                assignment(1, 3..4, 1),
            ]
        );
    }
}
