//! Evening out: sharing items among a fixed number of parts, so that their loads are nearly equal.
//!
//! An *item* is an index into a list of costs, and a part's *load* is the sum of its items' costs.
//! To find the most even loads is NP-hard, so this takes two cheap stages:
//!
//! 1. Share greedily: the costliest item first, each onto the lightest part. The cheap items come
//!    last, and fill in the differences that the costly ones leave.
//! 2. [Trade](trade) items between parts, for as long as that brings their loads closer.
//!
//! Both stages keep the number of items in every part within the range of `sizes` that the caller
//! gives. Both are frozen, down to the way that they break ties, since the splitter and the
//! balancer promise the same plan in every release.
//!
//! # Example
//!
//! Costs of 8, 7, 6, 5 and 4, in two parts:
//!
//! | After | One part | The other | Loads |
//! |---|---|---|---|
//! | sharing 8 and 7 | 8 | 7 | 8 and 7 |
//! | sharing 6 and 5 | 8, 5 | 7, 6 | 13 and 13 |
//! | sharing 4 | 8, 5, 4 | 7, 6 | 17 and 13 |
//! | trading 8 for 6 | 6, 5, 4 | 8, 7 | 15 and 15 |

mod memo;
mod pairing;
mod part;
mod piles;
#[cfg(test)]
mod plain;
mod ranking;
mod trade;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::ops::RangeInclusive;

use crate::memory::{self, NoRoom};

pub(crate) use ranking::{Ranking, descending};
pub(crate) use trade::improve;

/// Shares the items among `count` parts with even loads.
///
/// Every part gets a number of items in `sizes`, which must be possible. The sum of the costs must
/// fit in 64 bits.
pub(crate) fn share(
    ranking: &Ranking,
    count: usize,
    sizes: RangeInclusive<usize>,
) -> Result<Vec<Vec<usize>>, NoRoom> {
    let shared = share_greedily(&ranking.costs, count, &sizes)?;
    let mut parts = improve(&ranking.costs, shared, sizes)?;

    // So far each item has gone by its rank.
    for item in parts.iter_mut().flatten() {
        *item = ranking.items[*item];
    }
    Ok(parts)
}

/// A part that may take the next item. The least takes it, so the order of the fields matters.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Candidate {
    load: u64,
    size: usize,
    part: usize,
}

/// The first stage, for `costs` that fall.
fn share_greedily(
    costs: &[u64],
    count: usize,
    sizes: &RangeInclusive<usize>,
) -> Result<Vec<Vec<usize>>, NoRoom> {
    let mut parts = memory::filled(Vec::new(), count)?;
    let mut lightest_first = BinaryHeap::from(memory::with_capacity(count)?);
    for part in 0..count {
        lightest_first.push(Reverse(Candidate {
            load: 0,
            size: 0,
            part,
        }));
    }

    // The items beyond those that bring every part up to its least size. Once these are gone, only
    // the parts that are still short may take any, however heavy they are.
    let mut spare_items = costs.len() - count * sizes.start();

    for (item, cost) in costs.iter().enumerate() {
        // The sizes are possible, so some part takes the item before the heap runs empty.
        while let Some(mut top) = lightest_first.peek_mut() {
            let Reverse(lightest) = &mut *top;
            if lightest.size >= *sizes.start() {
                if spare_items == 0 || lightest.size >= *sizes.end() {
                    // What stops it now would stop it for every later item too.
                    PeekMut::pop(top);
                    continue;
                }
                spare_items -= 1;
            }

            // The part sinks to where its new load belongs in the heap when `top` is dropped.
            memory::push(&mut parts[lightest.part], item)?;
            lightest.load += cost;
            lightest.size += 1;
            break;
        }
    }
    Ok(parts)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_worked_example() {
        let costs = [8, 7, 6, 5, 4];
        let shared = share_greedily(&costs, 2, &(1..=5)).unwrap();
        assert_eq!(shared, [vec![0, 3, 4], vec![1, 2]]);
        assert_eq!(
            share(&Ranking::new(&costs).unwrap(), 2, 1..=5).unwrap(),
            [vec![1, 0], vec![4, 3, 2]]
        );
    }

    #[test]
    fn a_heavy_part_still_gets_its_least_size() {
        let shared = share_greedily(&[9, 1, 1, 1], 2, &(2..=3)).unwrap();
        assert_eq!(shared, [[0, 3], [1, 2]]);
    }
}
