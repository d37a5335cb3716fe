//! Parts whose load is their number of items times the cost of their costliest.
//!
//! Unlike packed parts, these have an exact and quick answer. Only a part's costliest item decides
//! how many it can hold, so it may as well hold the items that are next in cost. Some best split
//! therefore cuts the sorted items into *runs*, and to make each run as long as fits gives the
//! fewest.
//!
//! To even out the loads, the capacity is lowered, by bisection, to the least at which the runs
//! are still few enough. No split into that many parts has a lighter heaviest part.
//!
//! # Example
//!
//! The costs are 8, 2, 2 and 2. Under a capacity of 16 the runs are `[8, 2]` and `[2, 2]`, with
//! loads of 16 and 4. Two runs are still enough under a capacity of 8: `[8]` and `[2, 2, 2]`, with
//! loads of 8 and 6.

use std::collections::BinaryHeap;

use crate::binpack::PartLimits;
use crate::binpack::even::descending;
use crate::memory::{self, NoRoom};

/// The fewest parts. No item may be over the capacity by itself.
pub(super) fn fewest(costs: &[u64], limits: PartLimits) -> Result<Vec<Vec<usize>>, NoRoom> {
    let order = descending(costs)?;
    to_lists(Runs::new(costs, &order, limits))
}

/// `count` parts, none of them empty, whose heaviest is as light as can be. `count` lies between
/// the fewest parts and the number of items.
pub(super) fn even(
    costs: &[u64],
    limits: PartLimits,
    count: usize,
) -> Result<Vec<Vec<usize>>, NoRoom> {
    let order = descending(costs)?;
    let tightest = tighten(costs, &order, limits, count);
    let mut parts = BinaryHeap::from(memory::with_capacity(count)?);
    parts.extend(Runs::new(costs, &order, tightest).map(|run| Part::new(run, costs)));

    // That may leave too few parts. Halve the heaviest that can be halved, which raises no load.
    while parts.len() < count
        && let Some(Part { items, .. }) = parts.pop()
    {
        // There are fewer parts than items, so some part has two or more, and the heap gives such a
        // part first. Neither half is empty.
        let (first_half, second_half) = items.split_at(items.len() / 2);
        parts.push(Part::new(first_half, costs));
        parts.push(Part::new(second_half, costs));
    }

    // These come in the heap's own order, which does not matter: a plan sorts its parts.
    to_lists(parts.into_iter().map(|part| part.items))
}

fn to_lists<'a>(runs: impl Iterator<Item = &'a [usize]>) -> Result<Vec<Vec<usize>>, NoRoom> {
    let mut lists = Vec::new();
    for run in runs {
        let list = memory::collect(run.iter().copied())?;
        memory::push(&mut lists, list)?;
    }
    Ok(lists)
}

/// `limits` with the least capacity under which the items make at most `count` runs.
fn tighten(costs: &[u64], order: &[usize], limits: PartLimits, count: usize) -> PartLimits {
    // No capacity below the costliest item can do, and the one in `best` always does. A greater
    // capacity never makes more runs, so bisection finds the least.
    let mut lowest = order.first().map_or(0, |&item| costs[item]);
    let mut best = limits;
    while lowest < best.capacity {
        let capacity = lowest.midpoint(best.capacity);
        let trial = PartLimits { capacity, ..limits };
        if Runs::new(costs, order, trial).count() <= count {
            best = trial;
        } else {
            lowest = capacity + 1;
        }
    }
    best
}

/// Cuts sorted items into runs, each as long as the limits allow.
struct Runs<'a> {
    costs: &'a [u64],
    /// The items that are in no run yet, the costliest first.
    rest: &'a [usize],
    limits: PartLimits,
}

impl<'a> Runs<'a> {
    fn new(costs: &'a [u64], order: &'a [usize], limits: PartLimits) -> Runs<'a> {
        Runs {
            costs,
            rest: order,
            limits,
        }
    }
}

impl<'a> Iterator for Runs<'a> {
    type Item = &'a [usize];

    fn next(&mut self) -> Option<&'a [usize]> {
        let costliest = self.costs[*self.rest.first()?];
        let mut size = self.limits.max_items.min(self.rest.len());

        // Any number of items that cost nothing fit the capacity.
        if let Some(fitting) = self.limits.capacity.checked_div(costliest) {
            // No item is over the capacity, so at least one fits and the runs always move on.
            size = size.min(fitting as usize);
        }
        self.rest.split_off(..size)
    }
}

/// A run that may be halved. The greatest is halved first, so the order of the fields is frozen.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Part<'a> {
    can_be_halved: bool,
    load: u64,
    /// The costliest first.
    items: &'a [usize],
}

impl<'a> Part<'a> {
    fn new(items: &'a [usize], costs: &[u64]) -> Part<'a> {
        Part {
            can_be_halved: items.len() > 1,
            load: costs[items[0]] * items.len() as u64,
            items,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const COSTS: [u64; 4] = [8, 2, 2, 2];
    const LIMITS: PartLimits = PartLimits {
        capacity: 16,
        max_items: 4,
    };

    fn even_in_order(count: usize) -> Vec<Vec<usize>> {
        let mut parts = even(&COSTS, LIMITS, count).unwrap();
        parts.sort();
        parts
    }

    #[test]
    fn the_worked_example() {
        assert_eq!(fewest(&COSTS, LIMITS).unwrap(), [[0, 1], [2, 3]]);
        assert_eq!(even_in_order(2), [vec![0], vec![1, 2, 3]]);
    }

    #[test]
    fn a_single_item_is_never_halved() {
        assert_eq!(even_in_order(3), [vec![0], vec![1], vec![2, 3]]);
    }
}
