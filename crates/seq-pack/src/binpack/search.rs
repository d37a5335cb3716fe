//! A bounded search for a way to fit a few items into a given number of parts.
//!
//! Best fit and an even sharing can both miss a fit that leaves next to no room to spare, and in a
//! small batch one more part is a large share of the work. This depth-first search tries each item,
//! the costliest first, in each part in turn, and goes back when it is stuck. Two tests cut it
//! short, and neither can lose a solution:
//!
//! - The *slack* is the capacity of all the parts, less the cost of all the items. A part that can
//!   take no further item wastes the room that it has left. The waste can never exceed the slack.
//! - Parts that can take just the same are alike, so an item is tried only in the first of them.
//!
//! It can still take exponential time, so it gives up after a fixed number of moves. That is a
//! count and not a clock, so every rank gives up on the same batches.
//!
//! # Example
//!
//! The costs 6, 5, 5, 5, 3, 3 and 3 are to go into two parts of 15, so there is no slack. The 6
//! goes into the first part, and is not tried in the second, which is alike. A 5 joins it, and the
//! other two 5s go into the second. The rooms are now 4 and 5, and a 3 would leave waste in either.
//! So the search goes back, and finds the same with each other 5 beside the 6. At last all the 5s
//! share the second part, and the 3s fill the first.

use super::PartLimits;
use crate::memory::{self, NoRoom};

/// Frozen: a batch with more items than this is not searched.
const MAX_ITEMS: usize = 64;

/// Frozen: how many times one search may put an item into a part.
const MAX_MOVES: u32 = 100_000;

/// The items in at most `count` parts, none of them empty, if the search finds a way. `order` lists
/// the items, the costliest first.
pub(super) fn fit(
    costs: &[u64],
    order: &[usize],
    limits: PartLimits,
    count: usize,
) -> Result<Option<Vec<Vec<usize>>>, NoRoom> {
    if order.is_empty() || order.len() > MAX_ITEMS {
        return Ok(None);
    }
    let cheapest = costs[order[order.len() - 1]];
    let total_cost = costs.iter().sum();

    // If the items cost more than all the parts hold, there is nothing to search for.
    let Some(slack) = (count as u64 * limits.capacity).checked_sub(total_cost) else {
        return Ok(None);
    };

    let mut parts = memory::with_capacity(count)?;
    for _ in 0..count {
        parts.push(memory::with_capacity(order.len())?);
    }
    let mut search = Search {
        costs,
        cheapest,
        max_items: limits.max_items,
        parts,
        rooms: memory::filled(limits.capacity, count)?,
        moves_left: MAX_MOVES,
    };
    if !search.fit_all(order, slack) {
        return Ok(None);
    }

    let mut parts = search.parts;
    parts.retain(|part| !part.is_empty());
    Ok(Some(parts))
}

struct Search<'a> {
    costs: &'a [u64],
    /// The least of the costs. A part with less room than this can take no further item.
    cheapest: u64,
    max_items: usize,
    /// The items in each part so far.
    parts: Vec<Vec<usize>>,
    /// What is left of each part's capacity.
    rooms: Vec<u64>,
    moves_left: u32,
}

impl Search<'_> {
    /// Tries to add all of `items` to the parts, wasting no more room than `slack`. If it cannot,
    /// it leaves the parts as they were.
    fn fit_all(&mut self, items: &[usize], slack: u64) -> bool {
        let Some((&item, later_items)) = items.split_first() else {
            return true;
        };
        let cost = self.costs[item];

        for part in 0..self.parts.len() {
            // Once the moves are gone, every level of the search gives up here in turn.
            if self.moves_left == 0 {
                return false;
            }
            let Some(waste) = self.waste_if_added(cost, part) else {
                continue;
            };
            if waste > slack || self.is_like_an_earlier_part(part) {
                continue;
            }

            self.moves_left -= 1;
            self.rooms[part] -= cost;
            self.parts[part].push(item);
            if self.fit_all(later_items, slack - waste) {
                return true;
            }
            self.parts[part].pop();
            self.rooms[part] += cost;
        }
        false
    }

    /// The room that is wasted if `part` takes an item of this cost, or `None` if it cannot.
    fn waste_if_added(&self, cost: u64, part: usize) -> Option<u64> {
        let room_left = self.rooms[part].checked_sub(cost)?;
        let size = self.parts[part].len() + 1;
        if size > self.max_items {
            return None;
        }

        // A finished part takes nothing further, so its room is counted as waste only once. The
        // room of any other may yet be used.
        let is_finished = room_left < self.cheapest || size == self.max_items;
        Some(if is_finished { room_left } else { 0 })
    }

    fn is_like_an_earlier_part(&self, part: usize) -> bool {
        let room = self.rooms[part];
        let size = self.parts[part].len();

        // Sizes make a difference only where the limit on items can bind.
        let sizes_matter = self.max_items < self.costs.len();
        (0..part).any(|earlier| {
            self.rooms[earlier] == room && (!sizes_matter || self.parts[earlier].len() == size)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Searches for two parts of 15, among costs that are falling already.
    fn fit_in_two(costs: &[u64], max_items: usize) -> Option<Vec<Vec<usize>>> {
        let order: Vec<usize> = (0..costs.len()).collect();
        let limits = PartLimits {
            capacity: 15,
            max_items,
        };
        fit(costs, &order, limits, 2).unwrap()
    }

    #[test]
    fn the_worked_example() {
        let parts = fit_in_two(&[6, 5, 5, 5, 3, 3, 3], 7).unwrap();
        assert_eq!(parts, [vec![0, 4, 5, 6], vec![1, 2, 3]]);
    }

    #[test]
    fn a_total_that_fits_is_not_enough() {
        assert_eq!(fit_in_two(&[10, 10, 10], 3), None);
        assert_eq!(fit_in_two(&[15, 5, 5, 5], 2), None);
    }
}
