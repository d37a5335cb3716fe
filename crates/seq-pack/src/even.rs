//! Dealing items into a fixed number of parts with even loads.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::RangeInclusive;

/// The indices of `costs`, the costliest first and equal ones in order.
pub(crate) fn descending(costs: &[u64]) -> Vec<usize> {
    let mut order: Vec<(Reverse<u64>, usize)> = costs.iter().copied().map(Reverse).zip(0..).collect();
    order.sort_unstable();
    order.into_iter().map(|(_, item)| item).collect()
}

/// Deals the costliest item first, each onto the lightest part, then improves on that. Every part gets a number of
/// items in `sizes`, which must be possible.
pub(crate) fn deal(costs: &[u64], count: usize, sizes: RangeInclusive<usize>) -> Vec<Vec<usize>> {
    let mut parts = vec![Vec::new(); count];
    let mut lightest: BinaryHeap<_> = (0..count).map(|part| Reverse((0, 0, part))).collect();
    // The items beyond those that bring every part up to its least size.
    let mut spare = costs.len() - count * sizes.start();
    for item in descending(costs) {
        while let Some(mut top) = lightest.peek_mut() {
            let Reverse((load, size, part)) = *top;
            let needed = size < *sizes.start();
            if needed || (spare > 0 && size < *sizes.end()) {
                spare -= usize::from(!needed);
                parts[part].push(item);
                *top = Reverse((load + costs[item], size + 1, part));
                break;
            }
            std::collections::binary_heap::PeekMut::pop(top);
        }
    }
    improve(costs, parts, sizes)
}

struct Part {
    load: u64,
    /// Each item's cost and index, rising.
    items: Vec<(u64, usize)>,
}

/// Gives the item at `give` from a heavier part to a lighter one, perhaps for the item at `take`.
#[derive(Clone, Copy)]
struct Trade {
    /// Half the fall in the sum of squared loads.
    gain: u128,
    heavy: usize,
    light: usize,
    give: usize,
    take: Option<usize>,
}

/// Makes the best swap or move between the heaviest part, or the lightest, and any other, until none helps. Trading
/// only between those two stalls early. The heaviest load never rises, and the work is bounded by a count.
pub(crate) fn improve(costs: &[u64], parts: Vec<Vec<usize>>, sizes: RangeInclusive<usize>) -> Vec<Vec<usize>> {
    let part = |items: Vec<usize>| {
        let mut items: Vec<(u64, usize)> = items.into_iter().map(|item| (costs[item], item)).collect();
        items.sort_unstable();
        Part { load: items.iter().map(|(cost, _)| cost).sum(), items }
    };
    let mut parts: Vec<Part> = parts.into_iter().map(part).collect();
    parts.sort_by_key(|part| part.load);
    let mut work = (1 << 20) + 64 * costs.len() as u64;
    while work > 0 {
        let Some(Trade { heavy, light, give, take, .. }) = best_trade(&parts, &sizes, &mut work) else { break };
        let given = parts[heavy].remove(give);
        if let Some(take) = take {
            let taken = parts[light].remove(take);
            parts[heavy].insert(taken);
        }
        parts[light].insert(given);
        work = work.saturating_sub((heavy - light) as u64 / 4 + 1);
        // Both new loads lie between the old ones, so only that stretch is out of order.
        let (stretch, last) = (&mut parts[light..=heavy], heavy - light);
        let end = stretch[1..last].partition_point(|part| part.load < stretch[0].load);
        stretch[..=end].rotate_left(1);
        let start = stretch[..last].partition_point(|part| part.load <= stretch[last].load);
        stretch[start..].rotate_right(1);
    }
    parts.into_iter().map(|part| part.items.into_iter().map(|(_, item)| item).collect()).collect()
}

impl Part {
    fn remove(&mut self, at: usize) -> (u64, usize) {
        self.load -= self.items[at].0;
        self.items.remove(at)
    }

    fn insert(&mut self, item: (u64, usize)) {
        self.load += item.0;
        self.items.insert(self.items.partition_point(|other| *other < item), item);
    }
}

fn best_trade(parts: &[Part], sizes: &RangeInclusive<usize>, work: &mut u64) -> Option<Trade> {
    let last = parts.len().checked_sub(1)?;
    let mut best = Trade { gain: 0, heavy: 0, light: 0, give: 0, take: None };
    // From the widest gap inwards, so that the search ends once no gap left could beat the best.
    let mut search = |(heavy, light): (usize, usize)| {
        let gap = parts[heavy].load - parts[light].load;
        let promising = u128::from(gap / 2) * u128::from(gap - gap / 2) > best.gain;
        if promising {
            let (gives, takes) = (&parts[heavy].items, &parts[light].items);
            *work = work.saturating_sub((gives.len() + takes.len()) as u64);
            let may_move = gives.len() > *sizes.start() && takes.len() < *sizes.end();
            let (shift, give, take) = best_shift(gives, takes, gap, may_move);
            let gain = u128::from(shift) * u128::from(gap - shift);
            if gain > best.gain {
                best = Trade { gain, heavy, light, give, take };
            }
        }
        promising
    };
    (0..last).map(|light| (last, light)).all(&mut search);
    (1..last).rev().map(|heavy| (heavy, 0)).all(&mut search);
    (best.gain > 0).then_some(best)
}

/// The trade that shifts nearest to half of `gap`, as the lesser of its shift and the rest of the gap; 0 if none helps.
fn best_shift(gives: &[(u64, usize)], takes: &[(u64, usize)], gap: u64, may_move: bool) -> (u64, usize, Option<usize>) {
    let mut best = (0, 0, None);
    let mut consider = |shift: u64, give, take| {
        let useful = shift.min(gap.saturating_sub(shift));
        if useful > best.0 {
            best = (useful, give, take);
        }
    };
    if may_move {
        let above = gives.partition_point(|&(cost, _)| cost <= gap / 2);
        (above.saturating_sub(1)..gives.len().min(above + 1)).for_each(|give| consider(gives[give].0, give, None));
    }
    let (mut give, mut take) = (0, 0);
    while give < gives.len() && take < takes.len() {
        let shift = gives[give].0.saturating_sub(takes[take].0);
        consider(shift, give, Some(take));
        let too_far = shift > gap / 2;
        (give, take) = (give + usize::from(!too_far), take + usize::from(too_far));
    }
    best
}
