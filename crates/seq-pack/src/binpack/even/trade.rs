//! Evening out loads by trades between two parts at a time.
//!
//! In a trade, a heavier part gives a lighter one an item for nothing, or swaps one or two items
//! for one or two of the lighter one's.
//!
//! Say that their loads differ by `gap`, and that the trade moves a load of `shift` across. The sum
//! of all the squared loads then falls by `2 * shift * (gap - shift)`. So a trade helps if its
//! shift lies between 0 and the gap, and helps most if it is half the gap.
//!
//! Each round makes the most helpful gift or one-for-one swap between the heaviest or the lightest
//! part and any other. Only if none helps does it try pairs, and only while the loads differ by
//! more than about a thousandth. To trade only between the heaviest and the lightest would stall
//! early, and to try every pair of parts would take quadratic time. The rounds end when none of
//! these trades helps, or when a count of the work runs out. That is a count and not a clock, so
//! every machine stops at the same trade.
//!
//! Both new loads lie between the two old ones. So the heaviest load never rises, and parts that
//! were all within a budget stay within it.
//!
//! # Example
//!
//! The parts `[4, 5, 8]` and `[6, 7]` have loads of 17 and 13, so the gap is 4.
//!
//! | Give | Take | Shift | `shift * (gap - shift)` |
//! |---|---|---|---|
//! | 4 | nothing | 4 | 0, since the loads would only change sides |
//! | 8 | 7 | 1 | 3 |
//! | 8 | 6 | 2 | 4, the best |

use std::ops::RangeInclusive;

use super::part::{Offer, Part};
use super::piles::Piles;
use crate::memory::{self, NoRoom};

/// Frozen: the work that any input is allowed. To look at one offer is one unit of work.
const BASE_WORK: u64 = 1 << 20;

/// Frozen: the further work that is allowed for each item.
const WORK_PER_ITEM: u64 = 64;

/// Frozen: to sort this many parts again after a trade counts as one unit of work.
const PARTS_PER_UNIT_OF_WORK: u64 = 4;

/// Frozen: pairs are tried only while the widest gap is more than the heaviest load divided by
/// this. They are slow to search, and not worth it for the last thousandth.
const PAIRING_RATIO: u64 = 1024;

/// Free: a list of offers that is this many times as long as the other is bisected, and not walked.
const BISECTING_RATIO: usize = 32;

/// How many items the heavier part gives and takes in a trade.
#[derive(Clone, Copy)]
struct Terms {
    gives: usize,
    takes: usize,
}

/// Frozen: the terms that are tried first, which are a gift and a swap.
const SIMPLE_TERMS: &[Terms] = &[Terms { gives: 1, takes: 0 }, Terms { gives: 1, takes: 1 }];

/// Frozen: the terms that are tried when no simple trade helps.
const PAIRED_TERMS: &[Terms] = &[
    Terms { gives: 2, takes: 1 },
    Terms { gives: 1, takes: 2 },
    Terms { gives: 2, takes: 2 },
];

/// Evens out the loads of `parts`, each a list of indices in `costs`, and keeps the number of items
/// in each within `sizes`. The lightest part comes back first.
pub(crate) fn improve(
    costs: &[u64],
    mut parts: Vec<Vec<usize>>,
    sizes: RangeInclusive<usize>,
) -> Result<Vec<Vec<usize>>, NoRoom> {
    let mut market = Market {
        parts: memory::with_capacity(parts.len())?,
        sizes,
        piles: Piles::new(costs.len())?,
        work_left: BASE_WORK + WORK_PER_ITEM * costs.len() as u64,
    };
    for part in lightest_first(&parts, costs)? {
        let indices = std::mem::take(&mut parts[part]);
        market
            .parts
            .push(Part::new(indices, costs, &mut market.piles)?);
    }

    while let Some(trade) = market.next_trade()? {
        market.make(trade)?;
    }

    for (indices, part) in parts.iter_mut().zip(market.parts) {
        *indices = part.into_indices(&mut market.piles)?;
    }
    Ok(parts)
}

/// The indices of `parts` by their loads. Equal loads keep the caller's order, which decides ties
/// between trades, and is frozen.
fn lightest_first(
    parts: &[Vec<usize>],
    costs: &[u64],
) -> Result<impl Iterator<Item = usize> + use<>, NoRoom> {
    let mut order = memory::with_capacity(parts.len())?;
    for (index, part) in parts.iter().enumerate() {
        let load: u64 = part.iter().map(|&item| costs[item]).sum();
        order.push((load, index));
    }
    order.sort_unstable();
    Ok(order.into_iter().map(|(_, index)| index))
}

/// The parts that trade with each other.
struct Market {
    /// Always sorted by load, the lightest first.
    parts: Vec<Part>,
    /// How many items a part may hold.
    sizes: RangeInclusive<usize>,
    piles: Piles,
    work_left: u64,
}

struct Trade {
    /// The index of the heavier part.
    heavy: usize,
    /// The index of the lighter part.
    light: usize,
    /// What the heavier part gives.
    give: Offer,
    /// What it takes from the lighter.
    take: Offer,
}

/// The most helpful trade that a search has seen so far.
#[derive(Default)]
struct Best {
    trade: Option<Trade>,
    /// Its [`gain`], or 0 if there is none. A later trade has to beat this, so the first of equally
    /// helpful trades is made.
    gain: u128,
}

impl Market {
    /// The trade to make next, if one helps and there is work left to look for it.
    fn next_trade(&mut self) -> Result<Option<Trade>, NoRoom> {
        // The work is looked at only here, so a round that has begun is always finished.
        if self.work_left == 0 || self.parts.len() < 2 {
            return Ok(None);
        }
        if let Some(trade) = self.best_trade(SIMPLE_TERMS)? {
            return Ok(Some(trade));
        }

        // Single items are stuck. Pairs offer finer differences in cost, if those are still worth
        // having.
        let heaviest = self.parts.len() - 1;
        if self.gap(heaviest, 0) <= self.parts[heaviest].load() / PAIRING_RATIO {
            return Ok(None);
        }
        self.best_trade(PAIRED_TERMS)
    }

    /// The most helpful trade, on any of `terms`, that involves the heaviest or the lightest part.
    fn best_trade(&mut self, terms: &[Terms]) -> Result<Option<Trade>, NoRoom> {
        let lightest = 0;
        let heaviest = self.parts.len() - 1;
        let mut best = Best::default();

        // Each loop goes from its widest gap inwards, so it can stop at the first gap where even a
        // perfect trade would be no better than the best.
        for light in lightest..heaviest {
            if greatest_gain(self.gap(heaviest, light)) <= best.gain {
                break;
            }
            self.search_between(heaviest, light, terms, &mut best)?;
        }

        // The heaviest is left out here, since the loop above began with that pair.
        for heavy in (lightest + 1..heaviest).rev() {
            if greatest_gain(self.gap(heavy, lightest)) <= best.gain {
                break;
            }
            self.search_between(heavy, lightest, terms, &mut best)?;
        }
        Ok(best.trade)
    }

    /// Updates `best` with the trades between two parts.
    #[inline]
    fn search_between(
        &mut self,
        heavy: usize,
        light: usize,
        terms: &[Terms],
        best: &mut Best,
    ) -> Result<(), NoRoom> {
        let gap = self.gap(heavy, light);
        for &Terms { gives, takes } in terms {
            if !self.may_trade(heavy, gives, takes) || !self.may_trade(light, takes, gives) {
                continue;
            }

            if gives == 2 {
                self.parts[heavy].list_pairs(&self.piles)?;
            }
            if takes == 2 {
                self.parts[light].list_pairs(&self.piles)?;
            }
            let to_give = self.parts[heavy].offers(gives);
            let to_take = self.parts[light].offers(takes);
            let work = (to_give.len() + to_take.len()) as u64;
            self.work_left = self.work_left.saturating_sub(work);

            let closest = closest_to_half(to_give, to_take, gap);
            let gain = gain(closest.shift, gap);

            // If no exchange helps, the gain is 0 and beats nothing. So the indices are read only
            // when they mean something, even if a list is empty.
            if gain > best.gain {
                best.gain = gain;
                best.trade = Some(Trade {
                    heavy,
                    light,
                    give: Offer {
                        items: gives,
                        cost: to_give[closest.give],
                    },
                    take: Offer {
                        items: takes,
                        cost: to_take[closest.take],
                    },
                });
            }
        }
        Ok(())
    }

    /// Whether `part` has an allowed size once it has lost `loses` items and gained `gains`.
    fn may_trade(&self, part: usize, loses: usize, gains: usize) -> bool {
        // A part may hold fewer than `loses` items. It then has no such offer, so no trade follows.
        let size = (self.parts[part].size() + gains).saturating_sub(loses);
        self.sizes.contains(&size)
    }

    fn gap(&self, heavy: usize, light: usize) -> u64 {
        self.parts[heavy].load() - self.parts[light].load()
    }

    fn make(&mut self, trade: Trade) -> Result<(), NoRoom> {
        let Trade { heavy, light, .. } = trade;

        // Both come out before any go in, or an item that has just come could go straight back.
        let given = self.parts[heavy].remove(trade.give, &mut self.piles);
        let taken = self.parts[light].remove(trade.take, &mut self.piles);
        self.parts[heavy].insert(taken, &mut self.piles)?;
        self.parts[light].insert(given, &mut self.piles)?;

        // Both new loads lie between the old ones, so only this stretch can be out of order.
        restore_order(&mut self.parts[light..=heavy]);

        // Every trade uses up at least one unit of work, so the rounds have to end.
        let work = (heavy - light) as u64 / PARTS_PER_UNIT_OF_WORK + 1;
        self.work_left = self.work_left.saturating_sub(work);
        Ok(())
    }
}

/// Half the fall in the sum of squared loads, when `shift` crosses a `gap` that is no smaller.
fn gain(shift: u64, gap: u64) -> u128 {
    u128::from(shift) * u128::from(gap - shift)
}

/// The most that any trade across `gap` could gain.
fn greatest_gain(gap: u64) -> u128 {
    gain(gap / 2, gap)
}

/// Two offers, by their indices, and how much it helps to exchange them.
#[derive(Debug, Default, PartialEq, Eq)]
struct Pairing {
    give: usize,
    take: usize,
    /// The shift or the rest of the gap, whichever is less, since the two gain the same. It is 0
    /// if no exchange helps, and the indices then mean nothing.
    shift: u64,
}

/// The offers, one from each rising list, whose difference in cost is closest to half of `gap`.
fn closest_to_half(to_give: &[u64], to_take: &[u64], gap: u64) -> Pairing {
    // One round can set a part of many costs against each of many small parts. To walk along its
    // list every time would take quadratic time.
    let shorter = to_give.len().min(to_take.len());
    let longer = to_give.len().max(to_take.len());
    if longer / BISECTING_RATIO > shorter {
        walk::<true>(to_give, to_take, gap)
    } else {
        walk::<false>(to_give, to_take, gap)
    }
}

/// Finds [`closest_to_half`], which takes only one walk along both lists.
///
/// If a shift is too large, every costlier offer to give would be further off, so the offer to take
/// is done with. If not, the same holds the other way round. For as long as one list moves on, each
/// step is closer than the last, so a walk that `LEAPS` to the end of that run finds the same.
fn walk<const LEAPS: bool>(to_give: &[u64], to_take: &[u64], gap: u64) -> Pairing {
    let mut closest = Pairing::default();
    let mut give = 0;
    let mut take = 0;
    while give < to_give.len() && take < to_take.len() {
        if LEAPS {
            if is_too_large(to_give[give], to_take[take], gap) {
                let later = &to_take[take + 1..];
                take += later.partition_point(|&taken| is_too_large(to_give[give], taken, gap));
            } else {
                let later = &to_give[give + 1..];
                give += later.partition_point(|&given| !is_too_large(given, to_take[take], gap));
            }
        }

        // A trade that would load the heavier part further counts as shifting nothing. So does one
        // that overshoots the whole gap.
        let difference = to_give[give].saturating_sub(to_take[take]);

        // Across a gap of 10, a difference of 7 leaves the loads 4 apart, just as one of 3 does.
        let shift = difference.min(gap.saturating_sub(difference));
        if shift > closest.shift {
            closest = Pairing { give, take, shift };
        }

        // Which list moves on is hard to predict, so it is added in and not branched on.
        let too_large = is_too_large(to_give[give], to_take[take], gap);
        take += usize::from(too_large);
        give += usize::from(!too_large);
    }
    closest
}

/// Whether to exchange offers of these costs shifts more than half of `gap`.
#[inline]
fn is_too_large(given: u64, taken: u64, gap: u64) -> bool {
    given.saturating_sub(taken) > gap / 2
}

/// Sorts two or more parts by load, where all but the first and the last are in order already.
///
/// Each of those two moves inwards no further than it must, which decides the order of equal loads.
fn restore_order(parts: &mut [Part]) {
    let last = parts.len() - 1;

    // The first part moves up past the lighter ones. The last is left out of the search, since it
    // may be out of order itself.
    let first_load = parts[0].load();
    let lighter = parts[1..last].partition_point(|part| part.load() < first_load);
    parts[..=lighter].rotate_left(1);

    // All before the last part are in order now, and it moves down past the heavier ones.
    let last_load = parts[last].load();
    let no_heavier = parts[..last].partition_point(|part| part.load() <= last_load);
    parts[no_heavier..].rotate_right(1);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_worked_example() {
        assert_eq!([4, 1, 2].map(|shift| gain(shift, 4)), [0, 3, 4]);

        let costs = [4, 5, 8, 6, 7];
        let parts = improve(&costs, vec![vec![0, 1, 2], vec![3, 4]], 1..=5).unwrap();
        assert_eq!(parts, [vec![4, 2], vec![0, 1, 3]]);
    }

    #[test]
    fn leaping_finds_what_walking_does() {
        let long: Vec<u64> = (0..200).map(|step| step * 3 + step % 2).collect();
        for short in [&[0][..], &[301], &[5, 6, 250, 599, 900]] {
            for gap in 0..700 {
                let given = walk::<false>(&long, short, gap);
                assert_eq!(walk::<true>(&long, short, gap), given);
                let taken = walk::<false>(short, &long, gap);
                assert_eq!(walk::<true>(short, &long, gap), taken);
            }
        }
    }

    #[test]
    fn pairs_are_traded_when_single_items_are_stuck() {
        // No gift or swap helps across this gap of 2. Two 3s for a 5 shift exactly 1.
        let costs = [3, 3, 5, 5, 3, 5, 6];
        let parts = improve(&costs, vec![vec![0, 1, 2, 3], vec![4, 5, 6]], 1..=7).unwrap();
        assert_eq!(parts, [vec![0, 1, 4, 6], vec![2, 3, 5]]);
    }
}
