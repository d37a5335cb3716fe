//! Micro-batches whose load is the sum of their items' costs.

use crate::binpack::best_fit::{self, Class, Limits, Placement};
use crate::binpack::bound;
use crate::binpack::even;

/// Up to this many items, an exhaustive search of at most `SEARCH_STEPS` steps backs up the heuristics.
const SEARCH_ITEMS: usize = 64;
const SEARCH_STEPS: u32 = 100_000;

/// The fewest parts found of at most `capacity` and `most` items each. It stops looking once `enough` suffice.
pub(super) fn fewest(costs: &[u64], capacity: u64, most: usize, enough: usize) -> Vec<Vec<usize>> {
    let order = even::descending(costs);
    let class = |items: &[usize]| Class {
        len: costs[items[0]] as u32,
        count: items.len() as u64,
    };
    let classes: Vec<Class> = order
        .chunk_by(|&a, &b| costs[a] == costs[b])
        .map(class)
        .collect();
    let limits = Limits {
        capacity: capacity as u32,
        max_sequences: most as u64,
    };

    let (mut best, mut items) = (Vec::<Vec<usize>>::new(), order.iter());
    best_fit::pack(
        &classes,
        limits,
        &[],
        0,
        |Placement { packs, copies, .. }| {
            best.resize(best.len().max(packs.end as usize), Vec::new());
            packs.for_each(|pack| best[pack as usize].extend(items.by_ref().take(copies as usize)));
        },
    );

    // Best fit is often a part or two over. Halve the interval down to the bound, or to what is needed anyway.
    let mut least = (bound::lower(&classes, limits) as usize).max(enough);
    while least < best.len() {
        let count = least.midpoint(best.len());
        let dealt =
            Some(even::deal(costs, count, 1..=most)).filter(|parts| fits(costs, parts, capacity));
        match dealt.or_else(|| Search::run(costs, &order, capacity, most, count)) {
            Some(parts) => best = parts,
            None => least = count + 1,
        }
    }
    best
}

/// `count` parts with even loads, none empty, given `fewest`, which is no more parts than that.
pub(super) fn even(
    costs: &[u64],
    capacity: u64,
    most: usize,
    mut fewest: Vec<Vec<usize>>,
    count: usize,
) -> Vec<Vec<usize>> {
    let dealt = even::deal(costs, count, 1..=most);
    if fits(costs, &dealt, capacity) {
        return dealt;
    }
    // Too tight for that. Start from what is known to fit, since improving it never raises the heaviest load.
    let mut donor = 0;
    while fewest.len() < count {
        match fewest[donor].len() {
            1 => donor += 1,
            len => {
                let last = fewest[donor].split_off(len - 1);
                fewest.push(last);
            }
        }
    }
    even::improve(costs, fewest, 1..=most)
}

fn fits(costs: &[u64], parts: &[Vec<usize>], capacity: u64) -> bool {
    parts
        .iter()
        .all(|part| part.iter().map(|&item| costs[item]).sum::<u64>() <= capacity)
}

/// A depth-first search that puts each item, the costliest first, in each part that is not like an earlier one.
struct Search<'a> {
    costs: &'a [u64],
    most: usize,
    smallest: u64,
    rooms: Vec<u64>,
    parts: Vec<Vec<usize>>,
    steps: u32,
}

impl Search<'_> {
    fn run(
        costs: &[u64],
        order: &[usize],
        capacity: u64,
        most: usize,
        count: usize,
    ) -> Option<Vec<Vec<usize>>> {
        let smallest = costs[*order.last().filter(|_| order.len() <= SEARCH_ITEMS)?];
        let slack = (count as u64 * capacity).checked_sub(costs.iter().sum())?;
        let (rooms, parts) = (vec![capacity; count], vec![Vec::new(); count]);
        let mut search = Search {
            costs,
            most,
            smallest,
            rooms,
            parts,
            steps: SEARCH_STEPS,
        };
        search.place(order, slack).then(|| {
            search
                .parts
                .into_iter()
                .filter(|part| !part.is_empty())
                .collect()
        })
    }

    /// `slack` is the room that may still be wasted.
    fn place(&mut self, items: &[usize], slack: u64) -> bool {
        let Some((&item, rest)) = items.split_first() else {
            return true;
        };
        for part in 0..self.parts.len() {
            let (room, size) = (self.rooms[part], self.parts[part].len());
            let Some(left) = room
                .checked_sub(self.costs[item])
                .filter(|_| size < self.most && self.steps > 0)
            else {
                continue;
            };
            let wasted = if left < self.smallest || size + 1 == self.most {
                left
            } else {
                0
            };
            let alike = |other: usize| {
                self.rooms[other] == room
                    && (self.parts[other].len() == size || self.most >= self.costs.len())
            };
            if wasted > slack || (0..part).any(alike) {
                continue;
            }
            self.steps -= 1;
            self.rooms[part] = left;
            self.parts[part].push(item);
            if self.place(rest, slack - wasted) {
                return true;
            }
            self.parts[part].pop();
            self.rooms[part] = room;
        }
        false
    }
}
