//! Piles of items, from which the item with the lowest index is always taken first.
//!
//! A part keeps its items of one cost in a pile. A trade can bring an item of any index, so a pile
//! has to be a heap. There can be as many piles as items, and so they have no memory of their own:
//! each is a *skew heap*, a tree whose links lie in one table with an entry for each item.
//!
//! The invariant is that an item's index is lower than those of its two children. Two heaps merge
//! along their right edges, and each item on the way has its children swapped. That keeps the right
//! edges short, so that a merge takes logarithmic time on average over any run of them.
//!
//! # Example
//!
//! Item 4 is put on the pile of 2 and 7, which is a merge with a pile of one. The 2 stays on top,
//! and has the 4 and the 7 as its children. To take the 2 merges those, which leaves the 4 on top.

use crate::memory::{self, NoRoom};

/// Stands for no item.
const NONE: usize = usize::MAX;

/// A pile that is not empty, known by its top item.
#[derive(Debug, Clone, Copy)]
pub(super) struct Pile {
    pub(super) top: usize,
}

#[derive(Clone, Copy)]
struct Children {
    left: usize,
    right: usize,
}

const NO_CHILDREN: Children = Children {
    left: NONE,
    right: NONE,
};

/// The links of all the piles.
pub(super) struct Piles {
    children: Vec<Children>,
}

impl Piles {
    /// Each of `items` items starts as a pile of its own.
    pub(super) fn new(items: usize) -> Result<Piles, NoRoom> {
        let children = memory::filled(NO_CHILDREN, items)?;
        Ok(Piles { children })
    }

    /// Whether `pile` has more than one item.
    pub(super) fn has_several(&self, pile: Pile) -> bool {
        // A merge always gives an item a left child first.
        self.children[pile.top].left != NONE
    }

    /// Puts `item`, which is in no other pile, on `pile`.
    pub(super) fn put(&mut self, pile: &mut Pile, item: usize) {
        pile.top = self.merge(pile.top, item);
    }

    /// Takes the top item off `pile`, and returns what is left.
    pub(super) fn take_top(&mut self, pile: Pile) -> Option<Pile> {
        let Children { left, right } = std::mem::replace(&mut self.children[pile.top], NO_CHILDREN);
        if left == NONE {
            return None;
        }
        let top = self.merge(left, right);
        Some(Pile { top })
    }

    /// Merges the heaps with these tops, of which one may be [`NONE`], and returns the new top.
    fn merge(&mut self, one: usize, other: usize) -> usize {
        // `NONE` is above every index, so a heap that has run out is always the higher.
        let top = one.min(other);
        let mut parent = top;
        let mut higher = one.max(other);
        while higher != NONE {
            let Children { left, right } = self.children[parent];
            let child = right.min(higher);
            self.children[parent] = Children {
                left: child,
                right: left,
            };
            parent = child;
            higher = right.max(higher);
        }
        top
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_worked_example() {
        let mut piles = Piles::new(8).unwrap();
        let mut pile = Pile { top: 7 };
        piles.put(&mut pile, 2);
        piles.put(&mut pile, 4);
        assert_eq!(pile.top, 2);

        let pile = piles.take_top(pile).unwrap();
        assert_eq!(pile.top, 4);
        assert!(piles.has_several(pile));

        let pile = piles.take_top(pile).unwrap();
        assert_eq!(pile.top, 7);
        assert!(piles.take_top(pile).is_none());
    }
}
