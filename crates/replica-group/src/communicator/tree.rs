//! The one order in which shards are added.

use std::convert::Infallible;
use std::ops::Range;

/// Adds one value for each shard in a fixed pairwise tree, the same in every later release: neighbours first, then
/// neighbouring pairs, and so on, an odd one out waiting for the next level. `None` if there are no values.
///
/// Floating-point addition is not associative, so this order is what keeps a sum's bits from depending on which rank
/// holds which shard. [`Communicator::sum_shards`](crate::Communicator::sum_shards) follows it across processes. It
/// takes the values one at a time and holds only a logarithm of them.
///
/// ```
/// let sum = replica_group::tree_sum(["a", "b", "c", "d", "e", "f", "g"].map(String::from), |x, y| format!("({x} {y})"));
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

/// The sums of the whole subtrees in a run of shards, kept as a binary counter keeps its digits.
pub(crate) struct Tree<T, F> {
    subtrees: Vec<(Range<usize>, T)>,
    add: F,
}

impl<T, E, F: FnMut(T, T) -> Result<T, E>> Tree<T, F> {
    pub(crate) fn new(add: F) -> Self {
        Tree {
            subtrees: Vec::new(),
            add,
        }
    }

    /// Takes the sum of the next whole subtree.
    pub(crate) fn push(&mut self, mut shards: Range<usize>, mut sum: T) -> Result<(), E> {
        let is_left_sibling = |left: &Range<usize>, len: usize| {
            left.len() == len && left.start.is_multiple_of(2 * len)
        };
        while let Some((left, left_sum)) = self
            .subtrees
            .pop_if(|(left, _)| is_left_sibling(left, shards.len()))
        {
            (shards, sum) = (left.start..shards.end, (self.add)(left_sum, sum)?);
        }
        self.subtrees.push((shards, sum));
        Ok(())
    }

    /// The sums of the run's [`subtrees`].
    pub(crate) fn into_subtrees(self) -> Vec<T> {
        self.subtrees.into_iter().map(|(_, sum)| sum).collect()
    }

    /// The sum of a run that began at shard 0.
    pub(crate) fn finish(mut self) -> Result<Option<T>, E> {
        let Some((_, last)) = self.subtrees.pop() else {
            return Ok(None);
        };
        self.subtrees
            .into_iter()
            .rev()
            .try_fold(last, |right, (_, left)| (self.add)(left, right))
            .map(Some)
    }
}

/// The largest whole subtrees that make up a run of shards.
pub(crate) fn subtrees(mut shards: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    std::iter::from_fn(move || {
        let len = 1
            << shards
                .len()
                .checked_ilog2()?
                .min(shards.start.trailing_zeros());
        shards.start += len;
        Some(shards.start - len..shards.start)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::topology::grouping::shard_run;

    fn bracket(left: String, right: String) -> Result<String, Infallible> {
        Ok(format!("({left} {right})"))
    }

    #[test]
    fn any_number_of_ranks_builds_the_same_tree() {
        for shards in 1..40 {
            let mut level: Vec<String> = (0..shards).map(|shard| shard.to_string()).collect();
            while level.len() > 1 {
                level = level
                    .chunks(2)
                    .map(|pair| {
                        if let [a, b] = pair {
                            format!("({a} {b})")
                        } else {
                            pair[0].clone()
                        }
                    })
                    .collect();
            }
            for ranks in 1..=shards {
                let mut whole = Tree::new(bracket);
                for run in (0..ranks).map(|rank| shard_run(rank, ranks, shards).unwrap()) {
                    let mut own = Tree::new(bracket);
                    run.clone()
                        .for_each(|shard| own.push(shard..shard + 1, shard.to_string()).unwrap());
                    subtrees(run)
                        .zip(own.into_subtrees())
                        .for_each(|(shards, sum)| whole.push(shards, sum).unwrap());
                }
                assert_eq!(
                    whole.finish().unwrap().as_ref(),
                    level.first(),
                    "{shards} shards on {ranks} ranks"
                );
            }
        }
    }
}
