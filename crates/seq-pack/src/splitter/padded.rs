//! Micro-batches whose load is their number of items times their costliest. Runs of the sorted items are optimal.

use std::collections::BinaryHeap;

use crate::binpack::even::descending;

/// Cuts `order` into the longest runs whose load is within `capacity`, which no single cost exceeds.
fn runs<'a>(
    costs: &[u64],
    mut order: &'a [usize],
    capacity: u64,
    most: usize,
) -> impl Iterator<Item = &'a [usize]> {
    std::iter::from_fn(move || {
        let fitting = capacity
            .checked_div(costs[*order.first()?])
            .map_or(most, |items| most.min(items as usize));
        order.split_off(..fitting.min(order.len()))
    })
}

/// The fewest parts of at most `capacity` and `most` items each.
pub(super) fn fewest(costs: &[u64], capacity: u64, most: usize) -> Vec<Vec<usize>> {
    runs(costs, &descending(costs), capacity, most)
        .map(<[usize]>::to_vec)
        .collect()
}

/// `count` parts, none empty, whose heaviest is as light as can be. `count` is at least the fewest.
pub(super) fn even(costs: &[u64], capacity: u64, most: usize, count: usize) -> Vec<Vec<usize>> {
    let order = descending(costs);
    let (mut low, mut high) = (order.first().map_or(0, |&item| costs[item]), capacity);
    while low < high {
        let middle = low.midpoint(high);
        if runs(costs, &order, middle, most).count() <= count {
            high = middle
        } else {
            low = middle + 1
        }
    }
    // That may leave too few parts. Halve the heaviest that can be halved.
    let rank = |run: &[usize]| (run.len() > 1, costs[run[0]] * run.len() as u64);
    let mut parts: BinaryHeap<_> = runs(costs, &order, high, most)
        .map(|run| (rank(run), run))
        .collect();
    while parts.len() < count {
        let Some((_, run)) = parts.pop() else { break };
        let (first, second) = run.split_at(run.len() / 2);
        parts.extend([(rank(first), first), (rank(second), second)]);
    }
    parts.into_iter().map(|(_, run)| run.to_vec()).collect()
}
