//! Packed batches that are full, and still a fair draw from the order.
//!
//! The next samples of the chunk are *waiting*. A batch first takes them in order, until one does
//! not fit. It is then topped up, again and again, with the longest waiting sample that fits, and
//! of equally long ones the oldest. A new sample starts to wait for each that is taken.
//!
//! Sorting by length would fill the batches as well, but each would hold one kind of sample. Here
//! most of a batch is just what the order gave. The oldest waiting sample opens every batch, so
//! none is put off for long. All of this is frozen.
//!
//! # Example
//!
//! The budget is 10, and the lengths are:
//!
//! ```text
//! number    0  1  2  3  4  5
//! length    4  3  6  1  2  4
//! ```
//!
//! The first batch takes 0 and 1. Number 2 does not fit the 3 tokens that are left, so 4 and then 3
//! top it up. The second batch takes 2 and 5.

use super::{Cut, Limits};

/// Frozen: how many samples wait. More would fill small budgets slightly better, and would let a
/// sample come further ahead of its turn.
const WAITING: usize = 1024;

/// Cuts samples of these lengths, none of which is 0, into batches.
pub(super) fn cut(lens: &[u32], limits: Limits) -> Cut {
    let mut cut = Cut::with_capacity(lens.len());
    let mut queue = Queue::new(lens);

    while let Some(first) = queue.oldest() {
        let batch_start = cut.numbers.len();
        // The first is taken whatever its length, so that even forged limits come to an end.
        let mut room = limits.tokens.saturating_sub(queue.take(first));
        cut.numbers.push(first);

        let mut is_topping_up = false;
        while limits.has_room_after(cut.numbers.len() - batch_start) {
            let next_in_order = queue.oldest().filter(|&number| queue.len(number) <= room);
            is_topping_up |= next_in_order.is_none();
            let next = if is_topping_up {
                queue.longest_within(room)
            } else {
                next_in_order
            };
            let Some(number) = next else {
                break;
            };
            room -= queue.take(number);
            cut.numbers.push(number);
        }
        cut.close_batch();
    }
    cut
}

/// The samples that are in no batch yet.
struct Queue<'a> {
    lens: &'a [u32],
    is_taken: Vec<bool>,
    /// The first sample that has not been taken.
    oldest: usize,
    /// The first sample that has not started to wait.
    arrived: usize,
    /// A [word](Queue::word) for each waiting sample, sorted.
    waiting: Vec<u64>,
}

impl Queue<'_> {
    fn new(lens: &[u32]) -> Queue<'_> {
        let arrived = lens.len().min(WAITING);
        let mut queue = Queue {
            lens,
            is_taken: vec![false; lens.len()],
            oldest: 0,
            arrived,
            waiting: Vec::new(),
        };
        queue.waiting = (0..arrived).map(|at| queue.word(at as u32)).collect();
        queue.waiting.sort_unstable();
        queue
    }

    fn len(&self, number: u32) -> u64 {
        u64::from(self.lens[number as usize])
    }

    /// The length above the inverted number. Of all words up to some length, the largest is then
    /// that of the longest and oldest sample.
    fn word(&self, number: u32) -> u64 {
        (self.len(number) << u32::BITS) | u64::from(!number)
    }

    fn oldest(&self) -> Option<u32> {
        (self.oldest < self.lens.len()).then_some(self.oldest as u32)
    }

    fn longest_within(&self, room: u64) -> Option<u32> {
        let fitting = self
            .waiting
            .partition_point(|&word| word >> u32::BITS <= room);
        let word = self.waiting[..fitting].last()?;
        Some(!(*word as u32))
    }

    /// Takes a waiting sample, lets the next one wait, and gives the length of the first.
    fn take(&mut self, number: u32) -> u64 {
        let taken = self.rank_of(number);
        if self.arrived < self.lens.len() {
            self.replace(taken, self.arrived as u32);
            self.arrived += 1;
        } else {
            self.waiting.remove(taken);
        }

        self.is_taken[number as usize] = true;
        while self.is_taken.get(self.oldest) == Some(&true) {
            self.oldest += 1;
        }
        self.len(number)
    }

    /// How many of the waiting words are below a sample's.
    fn rank_of(&self, number: u32) -> usize {
        let word = self.word(number);
        self.waiting.partition_point(|&other| other < word)
    }

    /// Drops the word at one rank and adds a sample's, moving only those between the two.
    fn replace(&mut self, dropped: usize, number: u32) {
        let mut added = self.rank_of(number);
        if added > dropped {
            self.waiting.copy_within(dropped + 1..added, dropped);
            added -= 1;
        } else {
            self.waiting.copy_within(added..dropped, added + 1);
        }
        self.waiting[added] = self.word(number);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sizes::Counting;

    #[test]
    fn the_worked_example() {
        let limits = Limits {
            counting: Counting::Packed,
            tokens: 10,
            max_samples: None,
        };
        let batches = cut(&[4, 3, 6, 1, 2, 4], limits).batches();
        assert_eq!(batches, [vec![0, 1, 4, 3], vec![2, 5]]);
    }
}
