//! One part while loads are evened out, and what it can offer in a trade.

use std::cell::OnceCell;

/// Frozen: the most items on one side of a trade.
const MAX_OFFERED: usize = 2;

/// Frozen: a part with more items than this offers no pairs. It has enough single items to choose
/// from, and the number of its pairs grows as the square.
const MAX_PAIRED_ITEMS: usize = 16;

/// Items are ordered by cost, and then by index.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Item {
    cost: u64,
    /// Its index in the caller's list of costs.
    index: usize,
}

/// Up to [`MAX_OFFERED`] items that a part could give up. It holds only until that part changes.
#[derive(Clone, Copy)]
pub(super) struct Offer {
    /// What the items cost together.
    pub(super) cost: u64,
    /// Their indices in the part's own list, rising.
    picks: [Option<usize>; MAX_OFFERED],
}

impl Offer {
    /// What a part gives in return for a gift.
    const NOTHING: Offer = Offer {
        cost: 0,
        picks: [None; MAX_OFFERED],
    };
}

/// The items of an [`Offer`], on their way from one part to another.
pub(super) type Goods = [Option<Item>; MAX_OFFERED];

pub(super) struct Part {
    load: u64,
    /// In rising order.
    items: Vec<Item>,
    /// The offers of no item, of one and of two. Each list is made when it is first needed, and
    /// kept until the part changes, since a trade changes only two of the parts.
    offers: [OnceCell<Vec<Offer>>; MAX_OFFERED + 1],
}

impl Part {
    /// A part that holds the items with these indices in `costs`.
    pub(super) fn new(indices: Vec<usize>, costs: &[u64]) -> Part {
        let mut items = Vec::with_capacity(indices.len());
        for index in indices {
            let cost = costs[index];
            items.push(Item { cost, index });
        }
        items.sort_unstable();

        Part {
            load: items.iter().map(|item| item.cost).sum(),
            items,
            offers: Default::default(),
        }
    }

    #[inline]
    pub(super) fn load(&self) -> u64 {
        self.load
    }

    /// The number of its items.
    #[inline]
    pub(super) fn size(&self) -> usize {
        self.items.len()
    }

    /// The indices of its items, the cheapest first.
    pub(super) fn into_indices(self) -> Vec<usize> {
        self.items.into_iter().map(|item| item.index).collect()
    }

    /// One offer of `count` items for each cost that they can have together, the cheapest first.
    #[inline]
    pub(super) fn offers(&self, count: usize) -> &[Offer] {
        self.offers[count].get_or_init(|| self.list_offers(count))
    }

    /// Takes the items of `offer` out.
    pub(super) fn remove(&mut self, offer: Offer) -> Goods {
        self.load -= offer.cost;
        self.offers = Default::default();

        // The later one goes first, so that the earlier one's index still holds.
        let [earlier, later] = offer.picks;
        let later = later.map(|pick| self.items.remove(pick));
        let earlier = earlier.map(|pick| self.items.remove(pick));
        [earlier, later]
    }

    /// Puts another part's items in.
    pub(super) fn insert(&mut self, goods: Goods) {
        self.offers = Default::default();
        for item in goods.into_iter().flatten() {
            self.load += item.cost;
            let index = self.items.partition_point(|other| *other < item);
            self.items.insert(index, item);
        }
    }

    fn list_offers(&self, count: usize) -> Vec<Offer> {
        let mut offers = match count {
            0 => vec![Offer::NOTHING],
            1 => self.singles(),
            _ => self.pairs(),
        };
        // Offers of one cost have one effect on the loads. The sort is stable, so the one that
        // stays is the one with the earliest items.
        offers.sort_by_key(|offer| offer.cost);
        offers.dedup_by_key(|offer| offer.cost);
        offers
    }

    fn singles(&self) -> Vec<Offer> {
        let mut offers = Vec::with_capacity(self.size());
        for (pick, item) in self.items.iter().enumerate() {
            offers.push(Offer {
                cost: item.cost,
                picks: [Some(pick), None],
            });
        }
        offers
    }

    fn pairs(&self) -> Vec<Offer> {
        let size = self.size();
        if size > MAX_PAIRED_ITEMS {
            return Vec::new();
        }

        let mut offers = Vec::with_capacity(size * size.saturating_sub(1) / 2);
        for earlier in 0..size {
            for later in earlier + 1..size {
                offers.push(Offer {
                    cost: self.items[earlier].cost + self.items[later].cost,
                    picks: [Some(earlier), Some(later)],
                });
            }
        }
        offers
    }
}
