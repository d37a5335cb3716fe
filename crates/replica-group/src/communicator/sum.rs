//! The sum over shards whose bits do not depend on the number of ranks.
//!
//! Each shard has a vector of values, and each element of the result is the sum of that element
//! over all the shards, in the [fixed tree](super::tree). It has four stages. Take 8 shards on 3
//! ranks:
//!
//! ```text
//!                       0..8
//!                 /              \
//!            0..4                  4..8
//!           /    \               /      \
//!      [0..2]    [2..4]       4..6       [6..8]      [ ] marks the largest whole
//!       /  \      /  \       /    \       /  \       subtrees that a rank holds
//!      0    1    2    3    [4]    [5]    6    7
//!     +------+  +-------------+  +-------------+
//!      rank 0       rank 1           rank 2
//! ```
//!
//! 1. **Each rank adds its own whole subtrees**, as it computes their shards. Rank 1 adds shards 2
//!    and 3. It must not add shard 4 to them, since the tree pairs that with shard 5.
//! 2. **The ranks trade slices.** The elements are cut into one slice for each rank, and each rank
//!    is sent its slice of every subtree's sum. An all-to-all carries one vector from each rank, so
//!    it takes as many as the most subtrees on one rank, here two. The table names each sum by its
//!    shards. A rank that has run out sends *filler*, which is ignored.
//!
//!    | All-to-all | From rank 0 | From rank 1 | From rank 2 |
//!    |---|---|---|---|
//!    | first | `0..2` | `2..4` | `5..6` |
//!    | second | filler | `4..5` | `6..8` |
//!
//! 3. **Each rank finishes the tree for its slice**, from those five sums.
//! 4. **An all-gather** puts the finished slices together on every rank.
//!
//! Every addition, in stage 1 or in stage 3, joins two siblings of the one tree, and the transport
//! only ever copies. **The number of ranks decides who does an addition, and never what is added.**
//! So the bits are the same on any number of ranks, and on any transport.
//!
//! An ordinary all-reduce would add in an order that depends on the ranks. Gathering every subtree
//! on every rank would keep the order, but each rank would receive more as the job grew. With
//! slices it receives one vector's worth in each all-to-all and one in the all-gather, however many
//! ranks there are.
//!
//! Stages 2 to 4 go through the elements in *rounds*, so that their buffers stay small.

use std::convert::Infallible;
use std::ops::Range;

use super::agreement::prepare_and_begin;
use super::member::Member;
use super::tree::{Tree, whole_subtrees};
use crate::element::reduce_into;
use crate::error::ensure;
use crate::topology::shards_of_rank;
use crate::transport::Link;
use crate::{Element, Error, Reduce, Result};

/// The most elements that one rank finishes in a round. Free: few enough to stay in cache.
const MAX_SLICE_LEN: usize = 1 << 15;

/// The most elements in a round, over all ranks. Free: it bounds the buffers among many ranks. It
/// is no less than [`MAX_RANKS`](crate::MAX_RANKS), so that no slice is empty.
const MAX_ROUND_LEN: usize = 1 << 24;

/// The element-wise sum of `value(shard)` over all the shards.
pub(crate) fn sum_shards<T: Element, E: From<Error>>(
    member: &Member,
    shards: usize,
    value: impl FnMut(usize) -> Result<Vec<T>, E>,
) -> Result<Vec<T>, E> {
    let mut buckets = sum_subtrees::<T, E>(member, shards, "", || {
        let sums = add_own_subtrees(member, shards, value, add_vectors)?;
        Ok(vec![of_one_length(sums)?])
    })?;
    Ok(buckets.swap_remove(0))
}

fn add_vectors<T: Element>(mut left: Vec<T>, right: Vec<T>) -> Result<Vec<T>> {
    ensure!(
        left.len() == right.len(),
        Mismatch,
        "one shard has {} values, and a later one {}",
        left.len(),
        right.len()
    );
    reduce_into(&mut left, &right, Reduce::Sum);
    Ok(left)
}

/// Stage 1: the sums of this rank's whole subtrees, of which there is at least one. If there are no
/// other ranks it goes on to the root, and returns that one sum.
///
/// It is generic over the values so that tensors can be added on their own device.
pub(crate) fn add_own_subtrees<V, E: From<Error>>(
    member: &Member,
    shards: usize,
    mut value: impl FnMut(usize) -> Result<V, E>,
    add: impl FnMut(V, V) -> Result<V>,
) -> Result<Vec<V>, E> {
    let mut tree = Tree::new(add);
    for shard in member.own_shards(shards)? {
        tree.push(shard..shard + 1, value(shard)?)?;
    }

    if member.size == 1 {
        let root = tree.finish()?;
        return Ok(Vec::from_iter(root));
    }
    Ok(tree.into_subtree_sums())
}

/// A run of the elements that is kept in vectors of its own: one for each of this rank's whole
/// subtrees, of which there is at least one. All have the same length.
pub(crate) type Bucket<T> = Vec<Vec<T>>;

/// The elements in a round. A shorter bucket makes shorter messages.
#[cfg(feature = "candle")]
pub(crate) fn round_len(ranks: usize) -> usize {
    max_slice_len(ranks) * ranks
}

fn max_slice_len(ranks: usize) -> usize {
    (MAX_ROUND_LEN / ranks).min(MAX_SLICE_LEN)
}

/// The whole sum of each bucket, where `own_sums` does [stage 1](add_own_subtrees). `detail` is
/// appended to the [description that the ranks compare](super::agreement), for anything else that
/// they must agree on, such as what decides where the buckets end.
pub(crate) fn sum_subtrees<T: Element, E: From<Error>>(
    member: &Member,
    shards: usize,
    detail: &str,
    own_sums: impl FnOnce() -> Result<Vec<Bucket<T>>, E>,
) -> Result<Vec<Vec<T>>, E> {
    let mut buckets = prepare_and_begin(member, own_sums, |buckets| {
        let len: usize = buckets.iter().map(|sums| sums[0].len()).sum();
        format!("a sum over {shards} shards of {len} {}{detail}", T::NAME)
    })?;

    // For a rank with no others, stage 1 has reached the root already.
    if let Some(link) = &member.link
        && member.size > 1
    {
        let mut exchange = Exchange::new(link, shards)?;
        for sums in &mut buckets {
            exchange.run(sums, max_slice_len(member.size))?;
        }
    }
    // The first sum of each is now the root's, and any others are spent.
    let roots = buckets.into_iter().map(|mut sums| sums.swap_remove(0));
    Ok(roots.collect())
}

/// Checks that this rank's sums have one length. Stage 1 has compared only the vectors that it
/// added together.
fn of_one_length<T>(sums: Vec<Vec<T>>) -> Result<Vec<Vec<T>>> {
    let lens: Vec<usize> = sums.iter().map(Vec::len).collect();
    ensure!(
        lens.iter().all(|&len| len == lens[0]),
        Mismatch,
        "the shards have different numbers of values: {lens:?}"
    );
    Ok(sums)
}

/// Stages 2 to 4, with the buffers that they use again in each round.
struct Exchange<'a, T> {
    link: &'a Link,
    ranks: usize,
    /// Each rank's whole subtrees. They follow from the counts alone, so they are never sent.
    subtrees: Vec<Vec<Range<usize>>>,
    /// One for each all-to-all. Inbox `k` has this rank's slice of subtree `k` of every rank, in
    /// the order of the ranks.
    inboxes: Vec<Vec<T>>,
    /// The transport needs equal slices. A last round that the ranks do not divide goes through
    /// here, with zeros at the end.
    padded: Vec<T>,
}

impl<'a, T: Element> Exchange<'a, T> {
    fn new(link: &'a Link, shards: usize) -> Result<Self> {
        let ranks = link.size();
        let mut subtrees = Vec::with_capacity(ranks);
        for rank in 0..ranks {
            subtrees.push(whole_subtrees(shards_of_rank(rank, ranks, shards)?));
        }

        // Every rank works out the same number, so all make equally many all-to-alls.
        let most_subtrees = subtrees.iter().map(Vec::len).max().unwrap_or(0);
        Ok(Exchange {
            link,
            ranks,
            subtrees,
            inboxes: vec![Vec::new(); most_subtrees],
            padded: Vec::new(),
        })
    }

    /// Turns the first of `own_sums` into the whole sum, at most `max_slice_len` elements for each
    /// rank at a time.
    fn run(&mut self, own_sums: &mut [Vec<T>], max_slice_len: usize) -> Result<()> {
        let len = own_sums[0].len();
        let round_len = max_slice_len * self.ranks;

        for start in (0..len).step_by(round_len) {
            let round = start..len.min(start + round_len);
            // Only the last round can have shorter slices. With 7 elements left on 3 ranks, each
            // slice has 3, and the last two elements of the third are padding.
            let slice_len = round.len().div_ceil(self.ranks);

            self.trade_slices(own_sums, round.clone(), slice_len)?;
            let finished = finish_slice(&self.subtrees, &mut self.inboxes, slice_len);

            // These elements have been sent, so the result can overwrite them.
            let result = &mut own_sums[0][round];
            if result.len() == slice_len * self.ranks {
                self.link.all_gather(finished, result)?;
            } else {
                // `trade_slices` has just padded this round, so `padded` has the right length.
                self.link.all_gather(finished, &mut self.padded)?;
                result.copy_from_slice(&self.padded[..result.len()]);
            }
        }
        Ok(())
    }

    /// Stage 2: fills the inboxes for the elements in `round`.
    fn trade_slices(
        &mut self,
        own_sums: &[Vec<T>],
        round: Range<usize>,
        slice_len: usize,
    ) -> Result<()> {
        let padded_len = slice_len * self.ranks;
        for (index, inbox) in self.inboxes.iter_mut().enumerate() {
            // Every rank has to take part. One with fewer subtrees sends its first as filler.
            let sum = own_sums.get(index).unwrap_or(&own_sums[0]);

            let mut outgoing = &sum[round.clone()];
            if outgoing.len() < padded_len {
                outgoing.clone_into(&mut self.padded);
                self.padded.resize(padded_len, T::default());
                outgoing = &self.padded;
            }

            // The all-to-all overwrites the whole inbox, so nothing of the round before is left.
            inbox.resize(padded_len, T::default());
            self.link.all_to_all(outgoing, inbox)?;
        }
        Ok(())
    }
}

/// Stage 3: adds up this rank's slice of all the `subtrees`, inside the inboxes.
fn finish_slice<'a, T: Element>(
    subtrees: &[Vec<Range<usize>>],
    inboxes: &'a mut [Vec<T>],
    slice_len: usize,
) -> &'a [T] {
    // Each gives one rank's slice after another.
    let mut readers: Vec<_> = inboxes
        .iter_mut()
        .map(|inbox| inbox.chunks_mut(slice_len))
        .collect();

    // Rank by rank, and then inbox by inbox, is from left to right in the tree.
    let mut tree = Tree::new(add_slices);
    for subtrees_of_rank in subtrees {
        for (index, reader) in readers.iter_mut().enumerate() {
            let slice = reader.next().expect("an inbox has a slice from each rank");
            // Past the rank's last subtree, the slice is filler.
            if let Some(shards) = subtrees_of_rank.get(index) {
                let Ok(()) = tree.push(shards.clone(), slice);
            }
        }
    }

    let Ok(root) = tree.finish();
    root.expect("every rank has a subtree")
}

/// Adds into `left`, so that finishing the tree copies nothing.
fn add_slices<'a, T: Element>(
    left: &'a mut [T],
    right: &'a mut [T],
) -> Result<&'a mut [T], Infallible> {
    reduce_into(left, right, Reduce::Sum);
    Ok(left)
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::transport::run_on_threads;
    use crate::watchdog::Limits;

    /// The tree from the top down: the left child takes the largest power of two that it can.
    fn plain_sum(shards: &[Vec<f32>], element: usize) -> f32 {
        if let [only] = shards {
            return only[element];
        }
        let (left, right) = shards.split_at(shards.len().next_power_of_two() / 2);
        plain_sum(left, element) + plain_sum(right, element)
    }

    /// Each rank's sum, in rounds so short that a few elements make several.
    fn sum_on_ranks(shards: &[Vec<f32>], ranks: usize, slice_len: usize) -> Result<Vec<Vec<f32>>> {
        run_on_threads(ranks, Limits::DEFAULT, |link| {
            let member = Member::over(link.clone());
            let value = |shard: usize| Ok::<_, Error>(shards[shard].clone());
            let mut sums = add_own_subtrees(&member, shards.len(), value, add_vectors)?;
            if ranks > 1 {
                Exchange::new(&link, shards.len())?.run(&mut sums, slice_len)?;
            }
            Ok(sums.swap_remove(0))
        })
    }

    /// Shards of one length, whose values differ enough in size for the order of addition to show.
    fn any_shards() -> impl Strategy<Value = Vec<Vec<f32>>> {
        let value = (-1f32..1.0, 0..12).prop_map(|(unit, shift)| unit * (1 << shift) as f32);
        (0..60usize).prop_flat_map(move |len| vec(vec(value.clone(), len), 1..20))
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, ..test_support::seeded() })]

        #[test]
        fn every_number_of_ranks_gives_the_plain_tree(
            shards in any_shards(),
            slice_len in 1..6usize,
        ) {
            let expected: Vec<u32> = (0..shards[0].len())
                .map(|element| plain_sum(&shards, element).to_bits())
                .collect();

            for ranks in 1..=shards.len() {
                for sum in sum_on_ranks(&shards, ranks, slice_len)? {
                    let bits: Vec<u32> = sum.into_iter().map(f32::to_bits).collect();
                    prop_assert_eq!(&bits, &expected, "on {} ranks", ranks);
                }
            }
        }
    }

    #[test]
    fn the_worked_example() -> Result<()> {
        run_on_threads(3, Limits::DEFAULT, |link| {
            let exchange = Exchange::<f32>::new(&link, 8)?;
            assert_eq!(exchange.subtrees[0], std::slice::from_ref(&(0..2)));
            assert_eq!(exchange.subtrees[1], [2..4, 4..5]);
            assert_eq!(exchange.subtrees[2], [5..6, 6..8]);
            assert_eq!(exchange.inboxes.len(), 2);
            Ok::<_, Error>(())
        })?;
        Ok(())
    }
}
