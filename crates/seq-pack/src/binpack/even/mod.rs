//! Dealing items into a fixed number of parts with even loads.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::RangeInclusive;

/// The indices of `costs`, the costliest first and equal ones in order.
pub(crate) fn descending(costs: &[u64]) -> Vec<usize> {
    let mut order: Vec<(Reverse<u64>, usize)> =
        costs.iter().copied().map(Reverse).zip(0..).collect();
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
    /// By their number of items, made when first needed.
    offers: [OnceCell<Vec<Offer>>; 3],
}

/// Some items of a part: their cost, and their places there, rising.
type Offer = (u64, [Option<usize>; 2]);

/// A heavier part gives some items to a lighter one and takes others.
struct Trade {
    /// Half the fall in the sum of squared loads.
    gain: u128,
    heavy: usize,
    light: usize,
    give: Offer,
    take: Offer,
}

/// How many items are given and taken: moves and swaps first, and pairs when those are stuck.
const SIMPLE: &[(usize, usize)] = &[(1, 0), (1, 1)];
const PAIRED: &[(usize, usize)] = &[(2, 1), (1, 2), (2, 2)];
/// A part with more items than this has enough single ones to choose from.
const MAX_PAIRED_ITEMS: usize = 16;

/// Makes the best trade between the heaviest part, or the lightest, and any other, until none helps. Trading
/// only between those two stalls early. The heaviest load never rises, and the work is bounded by a count.
pub(crate) fn improve(
    costs: &[u64],
    parts: Vec<Vec<usize>>,
    sizes: RangeInclusive<usize>,
) -> Vec<Vec<usize>> {
    let part = |items: Vec<usize>| {
        let mut items: Vec<(u64, usize)> =
            items.into_iter().map(|item| (costs[item], item)).collect();
        items.sort_unstable();
        Part {
            load: items.iter().map(|(cost, _)| cost).sum(),
            items,
            offers: Default::default(),
        }
    };
    let mut parts: Vec<Part> = parts.into_iter().map(part).collect();
    parts.sort_by_key(|part| part.load);
    let mut work = (1 << 20) + 64 * costs.len() as u64;
    while work > 0 {
        // Pairs are slow to search, and not worth it for the last thousandth.
        let uneven = parts
            .first()
            .zip(parts.last())
            .is_some_and(|(light, heavy)| heavy.load - light.load > heavy.load / 1024);
        let mut best = |kinds| best_trade(&parts, kinds, &sizes, &mut work);
        let trade = best(SIMPLE).or_else(|| uneven.then(|| best(PAIRED))?);
        let Some(Trade {
            heavy,
            light,
            give,
            take,
            ..
        }) = trade
        else {
            break;
        };
        let (given, taken) = (parts[heavy].remove(give), parts[light].remove(take));
        parts[heavy].insert(taken);
        parts[light].insert(given);
        work = work.saturating_sub((heavy - light) as u64 / 4 + 1);
        // Both new loads lie between the old ones, so only that stretch is out of order.
        let (stretch, last) = (&mut parts[light..=heavy], heavy - light);
        let end = stretch[1..last].partition_point(|part| part.load < stretch[0].load);
        stretch[..=end].rotate_left(1);
        let start = stretch[..last].partition_point(|part| part.load <= stretch[last].load);
        stretch[start..].rotate_right(1);
    }
    parts
        .into_iter()
        .map(|part| part.items.into_iter().map(|(_, item)| item).collect())
        .collect()
}

impl Part {
    fn remove(&mut self, (cost, [first, second]): Offer) -> [Option<(u64, usize)>; 2] {
        (self.load, self.offers) = (self.load - cost, Default::default());
        [second, first].map(|place| Some(self.items.remove(place?)))
    }

    fn insert(&mut self, items: [Option<(u64, usize)>; 2]) {
        for item in items.into_iter().flatten() {
            self.load += item.0;
            self.items
                .insert(self.items.partition_point(|other| *other < item), item);
        }
    }

    /// The ways to pick `count` items, by rising cost.
    fn offers(&self, count: usize) -> &[Offer] {
        self.offers[count].get_or_init(|| {
            let singles = || {
                self.items
                    .iter()
                    .enumerate()
                    .map(|(place, &(cost, _))| (cost, [Some(place), None]))
            };
            let mut offers: Vec<Offer> = match count {
                0 => vec![(0, [None; 2])],
                1 => singles().collect(),
                _ if self.items.len() > MAX_PAIRED_ITEMS => Vec::new(),
                _ => {
                    let with_later = |(skip, (cost, [first, _])): (usize, Offer)| {
                        singles()
                            .skip(skip + 1)
                            .map(move |(other, [second, _])| (cost + other, [first, second]))
                    };
                    singles().enumerate().flat_map(with_later).collect()
                }
            };
            offers.sort_by_key(|&(cost, _)| cost);
            offers.dedup_by_key(|&mut (cost, _)| cost);
            offers
        })
    }
}

fn best_trade(
    parts: &[Part],
    kinds: &[(usize, usize)],
    sizes: &RangeInclusive<usize>,
    work: &mut u64,
) -> Option<Trade> {
    let last = parts.len().checked_sub(1)?;
    let mut best = Trade {
        gain: 0,
        heavy: 0,
        light: 0,
        give: Offer::default(),
        take: Offer::default(),
    };
    // From the widest gap inwards, so that the search ends once no gap left could beat the best.
    let mut search = |(heavy, light): (usize, usize)| {
        let gap = parts[heavy].load - parts[light].load;
        let gain_of = |shift: u64| u128::from(shift) * u128::from(gap - shift);
        if gain_of(gap / 2) <= best.gain {
            return false;
        }
        for &(gives, takes) in kinds {
            let allowed = |part: usize, more: usize, fewer| {
                sizes.contains(&(parts[part].items.len() + more).saturating_sub(fewer))
            };
            if allowed(heavy, takes, gives) && allowed(light, gives, takes) {
                let (gives, takes) = (parts[heavy].offers(gives), parts[light].offers(takes));
                *work = work.saturating_sub((gives.len() + takes.len()) as u64);
                let (shift, give, take) = best_shift(gives, takes, gap);
                if gain_of(shift) > best.gain {
                    best = Trade {
                        gain: gain_of(shift),
                        heavy,
                        light,
                        give: gives[give],
                        take: takes[take],
                    };
                }
            }
        }
        true
    };
    (0..last).map(|light| (last, light)).all(&mut search);
    (1..last).rev().map(|heavy| (heavy, 0)).all(&mut search);
    (best.gain > 0).then_some(best)
}

/// The offers whose difference is nearest to half of `gap`, with the lesser of that difference and the rest of the
/// gap, which is 0 if no trade helps.
fn best_shift(gives: &[Offer], takes: &[Offer], gap: u64) -> (u64, usize, usize) {
    let (mut best, mut give, mut take) = ((0, 0, 0), 0, 0);
    while give < gives.len() && take < takes.len() {
        let shift = gives[give].0.saturating_sub(takes[take].0);
        let useful = shift.min(gap.saturating_sub(shift));
        if useful > best.0 {
            best = (useful, give, take);
        }
        let too_far = shift > gap / 2;
        (give, take) = (give + usize::from(!too_far), take + usize::from(too_far));
    }
    best
}
