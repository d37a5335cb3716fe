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

use super::slots::Slots;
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
        while room > 0 && limits.has_room_after(cut.numbers.len() - batch_start) {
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
///
/// The whole chunk is sorted by length once. Waiting is then one bit at a sample's *slot* in that
/// list, and the longest waiting sample that fits is the last bit before some slot.
struct Queue<'a> {
    lens: &'a [u32],
    /// For each sample, its length above its inverted number, sorted. Of equally long samples the
    /// oldest is then the last.
    sorted: Vec<u64>,
    /// Each sample's slot in that list.
    slots: Vec<u32>,
    /// Each different length, rising, with its first slot. Searching these stays in the cache.
    first_slots: Vec<(u32, u32)>,
    waiting: Slots,
    /// The first sample that has not been taken.
    oldest: usize,
    /// The first sample that has not started to wait.
    arrived: usize,
}

impl Queue<'_> {
    fn new(lens: &[u32]) -> Queue<'_> {
        let mut sorted = Vec::with_capacity(lens.len());
        for (number, &len) in lens.iter().enumerate() {
            sorted.push((u64::from(len) << u32::BITS) | u64::from(!(number as u32)));
        }
        sorted.sort_unstable();
        let mut slots = vec![0; lens.len()];
        let mut first_slots = Vec::new();
        let mut previous_len = 0;
        for (slot, &word) in sorted.iter().enumerate() {
            slots[!(word as u32) as usize] = slot as u32;
            let len = (word >> u32::BITS) as u32;
            if len != previous_len {
                first_slots.push((len, slot as u32));
                previous_len = len;
            }
        }

        let arrived = lens.len().min(WAITING);
        let mut waiting = Slots::new(lens.len());
        for &slot in &slots[..arrived] {
            waiting.insert(slot);
        }
        Queue {
            lens,
            sorted,
            slots,
            first_slots,
            waiting,
            oldest: 0,
            arrived,
        }
    }

    fn len(&self, number: u32) -> u64 {
        u64::from(self.lens[number as usize])
    }

    fn oldest(&self) -> Option<u32> {
        (self.oldest < self.lens.len()).then_some(self.oldest as u32)
    }

    fn longest_within(&self, room: u64) -> Option<u32> {
        let too_long = self
            .first_slots
            .partition_point(|&(len, _)| u64::from(len) <= room);
        let fitting = match self.first_slots.get(too_long) {
            Some(&(_, slot)) => slot as usize,
            None => self.sorted.len(),
        };
        let slot = self.waiting.last_before(fitting)?;
        Some(!(self.sorted[slot] as u32))
    }

    /// Takes a waiting sample, lets the next one wait, and gives the length of the first.
    fn take(&mut self, number: u32) -> u64 {
        self.waiting.remove(self.slots[number as usize]);
        if let Some(&slot) = self.slots.get(self.arrived) {
            self.waiting.insert(slot);
            self.arrived += 1;
        }
        while self.oldest < self.arrived && !self.waiting.contains(self.slots[self.oldest]) {
            self.oldest += 1;
        }
        self.len(number)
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
