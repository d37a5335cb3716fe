//! Choosing by a real number, in the same way on every machine.

use std::cmp::Ordering;

/// An entry of some list, with the number that it is chosen by.
///
/// Both orders break ties by the index. So no two entries are equal, and not even an unstable sort
/// has a choice to make.
#[derive(Debug, Clone, Copy)]
pub(super) struct Scored {
    pub(super) score: f64,
    pub(super) index: usize,
}

impl Scored {
    /// The lowest score first, and then the lowest index.
    pub(super) fn lowest_first(&self, other: &Scored) -> Ordering {
        let by_score = self.score.total_cmp(&other.score);
        by_score.then(self.index.cmp(&other.index))
    }

    /// The highest score first, and then the lowest index.
    pub(super) fn highest_first(&self, other: &Scored) -> Ordering {
        let by_score = other.score.total_cmp(&self.score);
        by_score.then(self.index.cmp(&other.index))
    }
}
