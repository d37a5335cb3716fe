//! The sum over shards whose bits do not depend on the number of ranks.

use std::convert::Infallible;

use super::{Communicator, Element};
use crate::communicator::tree::{Tree, subtrees};
use crate::error::ensure;
use crate::topology::grouping::shard_run;
use crate::{Error, Result};

/// The elements that one rank finishes in a round: few enough to stay in cache, but fewer still among many ranks.
const SLICE: usize = 1 << 15;
const ROUND: usize = 1 << 24;

fn add_into<T: Element>(left: &mut [T], right: &[T]) {
    left.iter_mut()
        .zip(right)
        .for_each(|(left, &right)| *left = left.plus(right));
}

fn add_in_place<'a, T: Element>(
    left: &'a mut [T],
    right: &'a mut [T],
) -> Result<&'a mut [T], Infallible> {
    add_into(left, right);
    Ok(left)
}

impl Communicator {
    /// The element-wise sum of `value(shard)` over all of `shards` logical shards, in the [fixed
    /// tree](crate::tree_sum): the same bits on every rank, on any number of ranks, and alone.
    ///
    /// A rank calls `value` for [its own shards](Communicator::own_shards) only, and adds up the whole subtrees among
    /// them as it goes. Then each rank finishes the tree for one slice of the elements and shares the result. With `k`
    /// subtrees on a rank, which is 1 when each holds a power of two of shards and at most `2 * log2` of its shards
    /// otherwise, it sends `k + 1` values' worth and stores no more than that, however many ranks there are.
    ///
    /// # Errors
    /// On every rank, if `value` fails on one, the lengths or types differ, or there are more ranks than shards.
    pub fn sum_shards<T: Element, E: From<Error>>(
        &self,
        shards: usize,
        mut value: impl FnMut(usize) -> Result<Vec<T>, E>,
    ) -> Result<Vec<T>, E> {
        let own = self.own_subtrees(shards, &mut value, |mut left: Vec<T>, right| {
            ensure!(
                left.len() == right.len(),
                Mismatch,
                "one shard has {} values, and a later one {}",
                left.len(),
                right.len()
            );
            add_into(&mut left, &right);
            Ok(left)
        });
        self.sum_subtrees(shards, own, "")
    }

    /// The sums of this rank's whole subtrees. Alone, that is the whole sum.
    pub(crate) fn own_subtrees<V, E: From<Error>>(
        &self,
        shards: usize,
        mut value: impl FnMut(usize) -> Result<V, E>,
        add: impl FnMut(V, V) -> Result<V>,
    ) -> Result<Vec<V>, E> {
        let mut tree = Tree::new(add);
        for shard in self.own_shards(shards)? {
            tree.push(shard..shard + 1, value(shard)?)?;
        }
        Ok(if self.size == 1 {
            Vec::from_iter(tree.finish()?)
        } else {
            tree.into_subtrees()
        })
    }

    /// Finishes the tree over every rank's [subtrees](Communicator::own_subtrees), which have to be `what` on all.
    pub(crate) fn sum_subtrees<T: Element, E: From<Error>>(
        &self,
        shards: usize,
        own: Result<Vec<Vec<T>>, E>,
        what: &str,
    ) -> Result<Vec<T>, E> {
        let same_len = |own: Vec<Vec<T>>| {
            let lens: Vec<usize> = own.iter().map(Vec::len).collect();
            ensure!(
                lens.iter().all(|&len| len == lens[0]),
                Mismatch,
                "the shards have different numbers of values: {lens:?}"
            );
            Ok(own)
        };
        let own = own.and_then(|own| Ok(same_len(own)?));
        let mut own = self.begin_with(own, |own| {
            format!(
                "a sum over {shards} shards of {} {}{what}",
                own[0].len(),
                T::NAME
            )
        })?;
        let Some(link) = self.link.as_ref().filter(|_| self.size > 1) else {
            return Ok(own.swap_remove(0));
        };

        let held = (0..self.size).map(|rank| {
            Ok(Vec::from_iter(subtrees(shard_run(
                rank, self.size, shards,
            )?)))
        });
        let held = held.collect::<Result<Vec<_>>>()?;
        // Exchange `k` carries every rank's subtree `k`. A rank that has fewer sends its first again, unread.
        let mut incoming = vec![Vec::new(); held.iter().map(Vec::len).max().unwrap_or(0)];
        let (len, round, mut padded) = (
            own[0].len(),
            (ROUND / self.size).min(SLICE) * self.size,
            Vec::new(),
        );
        for start in (0..len).step_by(round) {
            let elements = start..len.min(start + round);
            let slice = elements.len().div_ceil(self.size);
            let is_even = slice * self.size == elements.len();
            for (k, incoming) in incoming.iter_mut().enumerate() {
                let outgoing = &own.get(k).unwrap_or(&own[0])[elements.clone()];
                if !is_even {
                    outgoing.clone_into(&mut padded);
                    padded.resize(slice * self.size, T::default());
                }
                incoming.resize(slice * self.size, T::default());
                link.all_to_all(if is_even { outgoing } else { &padded }, incoming);
            }

            let mut slices: Vec<_> = incoming
                .iter_mut()
                .map(|incoming| incoming.chunks_mut(slice))
                .collect();
            let mut tree = Tree::new(add_in_place);
            for subtrees in &held {
                let from_rank: Vec<&mut [T]> =
                    slices.iter_mut().filter_map(Iterator::next).collect();
                let Ok(()) = subtrees
                    .iter()
                    .zip(from_rank)
                    .try_for_each(|(shards, sum)| tree.push(shards.clone(), sum));
            }
            let Ok(sum) = tree.finish();
            let (sum, result) = (sum.unwrap_or_default(), &mut own[0][elements]);
            link.all_gather(sum, if is_even { &mut *result } else { &mut padded });
            if !is_even {
                result.copy_from_slice(&padded[..result.len()]);
            }
        }
        Ok(own.swap_remove(0))
    }
}
