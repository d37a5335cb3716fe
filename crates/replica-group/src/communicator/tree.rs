//! The one order in which shards are added. Frozen: it decides the bits of every sum.
//!
//! Floating-point addition is not associative, so a sum is reproducible only if its brackets are
//! fixed. Here they depend on the number of shards alone. Neighbours are added first, then
//! neighbouring pairs, and so on, and an odd one out waits for the next level. For 7 shards:
//!
//! ```text
//!            0..7
//!         /        \
//!      0..4         4..7
//!     /    \       /    \
//!   0..2  2..4   4..6    \
//!   /  \  /  \   /  \     \
//!   0  1  2  3   4  5      6
//! ```
//!
//! A *whole subtree* is a run of shards whose length is a power of two and divides its start, such
//! as `3..4`, `4..6` or `0..4`. It is a node of the tree whatever the number of shards, so anyone
//! who holds its shards can add it up. That is why it is a tree and not a sum from left to right,
//! in which each rank would have to wait for the total of all those before it.
//!
//! [`Tree`] takes sums from left to right, and adds two as soon as they are the halves of a whole
//! subtree, as a binary counter carries. It so holds **the largest whole subtrees of what it has
//! taken**:
//!
//! | It takes | It then holds |
//! |---|---|
//! | 0 | `0..1` |
//! | 1 | `0..2` |
//! | 2 | `0..2`, `2..3` |
//! | 3 | `0..4` |
//! | 4, 5 and 6 | `0..4`, `4..6`, `6..7` |
//!
//! What is left at the end hangs off the tree's right edge, and is added from right to left.

use std::convert::Infallible;
use std::ops::Range;

/// Adds one value for each shard in a fixed pairwise tree, the same in every later release:
/// neighbours first, then neighbouring pairs, and so on, an odd one out waiting for the next level.
/// `None` if there are no values.
///
/// Floating-point addition is not associative, so this order is what keeps a sum's bits from
/// depending on which rank holds which shard.
/// [`Communicator::sum_shards`](crate::Communicator::sum_shards) follows it across ranks. This
/// function takes the `n` values one at a time, and holds about log₂ `n` partial sums at most.
///
/// ```
/// let shards = ["a", "b", "c", "d", "e", "f", "g"].map(String::from);
/// let sum = replica_group::tree_sum(shards, |left, right| format!("({left} {right})"));
/// assert_eq!(sum.unwrap(), "(((a b) (c d)) ((e f) g))");
/// ```
pub fn tree_sum<T>(
    values: impl IntoIterator<Item = T>,
    mut add: impl FnMut(T, T) -> T,
) -> Option<T> {
    let mut tree = Tree::new(|left, right| Ok::<T, Infallible>(add(left, right)));
    for (shard, value) in values.into_iter().enumerate() {
        let Ok(()) = tree.push(shard..shard + 1, value);
    }
    let Ok(sum) = tree.finish();
    sum
}

/// A sum under way over a run of shards, which may start anywhere.
pub(super) struct Tree<T, F> {
    /// From left to right. No two are the halves of one whole subtree.
    subtrees: Vec<Subtree<T>>,
    /// Adds a left and a right sum.
    add: F,
}

/// A whole subtree, and the sum of its shards.
struct Subtree<T> {
    shards: Range<usize>,
    sum: T,
}

impl<T, E, F: FnMut(T, T) -> Result<T, E>> Tree<T, F> {
    pub(super) fn new(add: F) -> Self {
        Tree {
            subtrees: Vec::new(),
            add,
        }
    }

    /// Takes the sum of a whole subtree, which starts where the one before it ended.
    pub(super) fn push(&mut self, shards: Range<usize>, sum: T) -> Result<(), E> {
        let mut right = Subtree { shards, sum };
        // The carry. The result may have its other half waiting too: with `0..2` and `2..3` held,
        // `3..4` makes `2..4`, and that makes `0..4`.
        while let Some(left) = self
            .subtrees
            .pop_if(|left| are_halves(&left.shards, &right.shards))
        {
            right = Subtree {
                shards: left.shards.start..right.shards.end,
                sum: (self.add)(left.sum, right.sum)?,
            };
        }
        self.subtrees.push(right);
        Ok(())
    }

    /// The sums of the run's [`whole_subtrees`], from left to right.
    pub(super) fn into_subtree_sums(self) -> Vec<T> {
        let subtrees = self.subtrees.into_iter();
        subtrees.map(|subtree| subtree.sum).collect()
    }

    /// The root's sum, if the run is all of the shards. `None` if there are none.
    pub(super) fn finish(mut self) -> Result<Option<T>, E> {
        let Some(last) = self.subtrees.pop() else {
            return Ok(None);
        };
        // From the right, since the short subtrees are the odd ones out. For 7 shards, `4..6` and
        // `6..7` make `4..7` before `0..4` joins them.
        let mut sum = last.sum;
        while let Some(left) = self.subtrees.pop() {
            sum = (self.add)(left.sum, sum)?;
        }
        Ok(Some(sum))
    }
}

/// Whether two neighbouring whole subtrees make up a larger one. Equal lengths are not enough:
/// `2..4` and `4..6` have different parents.
#[inline]
fn are_halves(left: &Range<usize>, right: &Range<usize>) -> bool {
    left.len() == right.len() && left.start.is_multiple_of(2 * left.len())
}

/// The largest whole subtrees that make up a run of shards, from left to right.
pub(super) fn whole_subtrees(shards: Range<usize>) -> Vec<Range<usize>> {
    let mut subtrees = Vec::new();
    let mut start = shards.start;
    while start < shards.end {
        // A subtree of height `h` has `2^h` shards. They must fit, and `2^h` must divide `start`.
        let tallest_that_fits = (shards.end - start).ilog2();
        // At 0 this is the width of a `usize`, so only the fit counts there.
        let tallest_that_starts_here = start.trailing_zeros();
        let len = 1 << tallest_that_fits.min(tallest_that_starts_here);

        subtrees.push(start..start + len);
        start += len;
    }
    subtrees
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::topology::shards_of_rank;

    fn bracket(left: String, right: String) -> Result<String, Infallible> {
        Ok(format!("({left} {right})"))
    }

    /// The sums that a tree holds once it has taken `shards`.
    fn held_after(shards: Range<usize>) -> Vec<String> {
        let mut tree = Tree::new(bracket);
        for shard in shards {
            let Ok(()) = tree.push(shard..shard + 1, shard.to_string());
        }
        tree.into_subtree_sums()
    }

    /// The tree as it is defined: one level after another.
    fn level_by_level(shards: usize) -> String {
        let mut level: Vec<String> = (0..shards).map(|shard| shard.to_string()).collect();
        while level.len() > 1 {
            let mut next_level = Vec::new();
            for pair in level.chunks(2) {
                next_level.push(match pair {
                    [left, right] => format!("({left} {right})"),
                    _ => pair[0].clone(),
                });
            }
            level = next_level;
        }
        level.remove(0)
    }

    #[test]
    fn the_worked_example() {
        assert_eq!(held_after(0..1), ["0"]);
        assert_eq!(held_after(0..2), ["(0 1)"]);
        assert_eq!(held_after(0..3), ["(0 1)", "2"]);
        assert_eq!(held_after(0..4), ["((0 1) (2 3))"]);
        assert_eq!(held_after(0..7), ["((0 1) (2 3))", "(4 5)", "6"]);
        assert_eq!(whole_subtrees(0..7), [0..4, 4..6, 6..7]);
        assert_eq!(level_by_level(7), "(((0 1) (2 3)) ((4 5) 6))");
    }

    #[test]
    fn any_number_of_ranks_builds_the_same_tree() {
        for shards in 1..40 {
            for ranks in 1..=shards {
                let mut tree = Tree::new(bracket);
                for rank in 0..ranks {
                    let run = shards_of_rank(rank, ranks, shards).unwrap();
                    let sums = held_after(run.clone());
                    for (subtree, sum) in whole_subtrees(run).into_iter().zip(sums) {
                        let Ok(()) = tree.push(subtree, sum);
                    }
                }

                let Ok(sum) = tree.finish();
                let expected = level_by_level(shards);
                assert_eq!(sum, Some(expected), "{shards} shards on {ranks} ranks");
            }
        }
    }
}
