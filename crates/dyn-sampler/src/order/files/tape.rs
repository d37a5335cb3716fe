//! A shuffle that keeps few files open, and opens each of them once.
//!
//! # Method
//!
//! The files are laid end to end in a keyed order, as one *tape*. The tape is cut into stretches,
//! and each has a read *head* that goes through it file by file. Within a file the samples are
//! shuffled. The heads take turns: a position goes down a balanced tree of [forks](Fork), and the
//! leaf that it reaches is its head. A stretch is exactly as long as the number of turns that its
//! head gets, so every sample comes once.
//!
//! The heads work in pairs. The two start back to back and move apart, so each ends face to face
//! with a head of the next pair:
//!
//! ```text
//! files   | A     | B   | C       | D   | E     |
//! heads   <---- 0 1 ------->  <------ 2 3 ----->
//! ```
//!
//! A file that two stretches share is then read by both heads at once, either first or last. That
//! gives the invariant: whenever a file has been begun and not finished, some head is in it. So no
//! more files are in use than there are heads.
//!
//! Heads of one speed would finish equal files all at the same time, and the next ones would be
//! needed in a burst. So where there are many heads, a pair shares its turns unevenly.
//!
//! A step is dealt sorted by head. Each stretch of the tape has the same share of every step, so
//! a shard keeps the same heads from step to step, whatever the number of shards.
//!
//! The only table holds where each file starts on the tape. Everything here is frozen.
//!
//! # Example
//!
//! Four files of three samples lie on the tape in their own order, unshuffled within, with two
//! heads. Head 0 has samples 0 to 5, and takes their files from the right. Head 1 has the rest.
//!
//! ```text
//! head      0 1 0 1 0 1 0 1 0  1 0  1
//! sample    3 6 4 7 5 8 0 9 1 10 2 11
//! ```
//!
//! The first four positions, sorted by head, are `3 4 6 7`. Two shards get one file each.

use std::fmt;
use std::ops::Range;

use det_rng::{Key, Permutation};

use super::Files;
use crate::order::fork::{Branch, Fork, MAX_TICKETS, Tickets};
use crate::order::shuffle::Shuffle;

/// Frozen: the number of heads from which a pair shares its turns unevenly. Fewer make no burst to
/// speak of, and even turns let each of as many shards have a head to itself.
const MIN_UNEVEN_HEADS: u64 = 32;

/// Frozen: an uneven pair's turns are counted in thirds of this fineness. Each head has one third,
/// and the pair's number says how they share the last.
const THIRD: u64 = 1 << 16;

/// Frozen: [`THIRD`] over the golden ratio. Its multiples spread evenly over any run of pairs, so
/// the heads of one shard differ in speed too.
const GOLDEN_STEP: u64 = 40_503;

/// One pass over some files.
pub(crate) struct Tape {
    files: Files,
    heads: u64,
    key: Key,
    /// The file at each slot along the tape.
    layout: Permutation,
    /// Where the file of each slot starts on the tape, and then the tape's length.
    starts: Vec<u64>,
}

/// Neighbouring heads and their part of the tape: a node of the tree, which is never stored.
struct Stretch {
    heads: Range<u64>,
    points: Range<u64>,
}

impl Stretch {
    fn is_one_head(&self) -> bool {
        self.heads.end - self.heads.start == 1
    }

    /// Whether its one head goes towards the start of the tape.
    fn runs_backwards(&self) -> bool {
        self.heads.start.is_multiple_of(2)
    }
}

/// What one head reads of one file, which it does from front to back in either direction.
struct Visit {
    slot: usize,
    points: Range<u64>,
    /// The head's turns before it comes to this file.
    first_turn: u64,
}

impl Tape {
    pub(super) fn new(files: Files, heads: u64, key: Key) -> Tape {
        let layout = Permutation::new(key.child("files"), files.count() as u64)
            .expect("the files are in memory, so they are under the limit");

        let mut starts = Vec::with_capacity(files.count() + 1);
        let mut len = 0;
        starts.push(len);
        for file in &layout {
            len += files.size(file as usize);
            starts.push(len);
        }

        Tape {
            files,
            heads,
            key,
            layout,
            starts,
        }
    }

    pub(super) fn key(&self) -> Key {
        self.key
    }

    pub(crate) fn len(&self) -> u64 {
        self.files.samples() as u64
    }

    /// Appends the samples at `positions` to `samples`, in the order of their positions.
    pub(crate) fn append(&self, positions: Range<u64>, samples: &mut Vec<usize>) {
        let mut first = positions.start;
        while first < positions.end {
            let count = (positions.end - first).min(MAX_TICKETS);
            let start = samples.len();
            samples.resize(start + count as usize, 0);

            let mut tickets = Tickets::new(count);
            self.scatter(
                &self.whole(),
                tickets.arriving(first),
                &mut samples[start..],
            );
            first += count;
        }
    }

    /// Sorts the samples at the positions `step` by head, and appends the part `share` of that
    /// list, counted from 0, to `samples`. It computes no other part.
    pub(crate) fn append_share(
        &self,
        step: Range<u64>,
        share: Range<u64>,
        samples: &mut Vec<usize>,
    ) {
        self.gather(&self.whole(), step, share, samples);
    }

    /// The position of a sample that exists.
    pub(crate) fn position_of(&self, sample: u64) -> u64 {
        let file = self.files.file_of(sample);
        let slot = self.layout.position_of(file as u64);
        let start = self.starts[slot.expect("the file exists") as usize];
        let index_in_file = sample - self.files.starts[file];
        let point = start + self.shuffle_of(file).position_of(index_in_file);
        self.turn_of(&self.whole(), point)
    }

    fn whole(&self) -> Stretch {
        Stretch {
            heads: 0..self.heads,
            points: 0..self.len(),
        }
    }

    /// The fork of a stretch that has several heads, and the stretches on its two sides.
    fn split(&self, stretch: &Stretch) -> (Fork, [Stretch; 2]) {
        let Stretch { heads, points } = stretch;
        let count = heads.end - heads.start;

        // About half of the heads go left, in whole pairs until only one pair remains.
        let left_heads = if count == 2 { 1 } else { count.div_ceil(4) * 2 };
        let fork = if count == 2 && self.heads >= MIN_UNEVEN_HEADS {
            let pair = heads.start / 2;
            Fork::new(THIRD + pair * GOLDEN_STEP % THIRD, 3 * THIRD)
        } else {
            Fork::new(left_heads, count)
        };

        let middle_head = heads.start + left_heads;
        let middle_point = points.start + fork.sent_left(points.end - points.start);
        let left = Stretch {
            heads: heads.start..middle_head,
            points: points.start..middle_point,
        };
        let right = Stretch {
            heads: middle_head..heads.end,
            points: middle_point..points.end,
        };
        (fork, [left, right])
    }

    /// Writes the sample of each of a stretch's arrivals to `samples`, at its ticket.
    fn scatter(&self, stretch: &Stretch, arrivals: Branch<'_>, samples: &mut [usize]) {
        if arrivals.tickets.is_empty() {
            return;
        }
        if stretch.is_one_head() {
            let turns = arrivals.first..arrivals.first + arrivals.tickets.len() as u64;
            let mut next = 0;
            self.read(stretch, turns, |sample| {
                samples[usize::from(arrivals.tickets[next])] = sample;
                next += 1;
            });
            return;
        }

        let (fork, [left, right]) = self.split(stretch);
        let [to_left, to_right] = fork.route(arrivals);
        self.scatter(&left, to_left, samples);
        self.scatter(&right, to_right, samples);
    }

    /// [`Tape::append_share`] within one stretch, whose arrivals in the step are `turns`.
    fn gather(
        &self,
        stretch: &Stretch,
        turns: Range<u64>,
        share: Range<u64>,
        samples: &mut Vec<usize>,
    ) {
        if share.is_empty() {
            return;
        }
        if stretch.is_one_head() {
            let wanted = turns.start + share.start..turns.start + share.end;
            self.read(stretch, wanted, |sample| samples.push(sample));
            return;
        }

        let (fork, [left, right]) = self.split(stretch);
        let left_turns = fork.sent_left(turns.start)..fork.sent_left(turns.end);
        let right_turns = turns.start - left_turns.start..turns.end - left_turns.end;

        // The left side's samples come first in the sorted list.
        let lefts = left_turns.end - left_turns.start;
        let left_share = share.start.min(lefts)..share.end.min(lefts);
        let right_share = share.start.saturating_sub(lefts)..share.end.saturating_sub(lefts);
        self.gather(&left, left_turns, left_share, samples);
        self.gather(&right, right_turns, right_share, samples);
    }

    /// Which of a stretch's arrivals reads a point of it.
    fn turn_of(&self, stretch: &Stretch, point: u64) -> u64 {
        if stretch.is_one_head() {
            let visit = self.visit_at(stretch, point);
            return visit.first_turn + (point - visit.points.start);
        }

        let (fork, [left, right]) = self.split(stretch);
        let turn = if point < left.points.end {
            fork.arrival_of_left(self.turn_of(&left, point))
        } else {
            fork.mirrored().arrival_of_left(self.turn_of(&right, point))
        };
        turn.expect("every point is read within the tape's length")
    }

    /// Gives `emit` the samples of some of one head's turns.
    fn read(&self, head: &Stretch, turns: Range<u64>, mut emit: impl FnMut(usize)) {
        let mut turn = turns.start;
        while turn < turns.end {
            let point = if head.runs_backwards() {
                head.points.end - 1 - turn
            } else {
                head.points.start + turn
            };
            let visit = self.visit_at(head, point);

            let next_point = visit.points.start + (turn - visit.first_turn);
            let count = (visit.points.end - next_point).min(turns.end - turn);
            let first = next_point - self.starts[visit.slot];

            let file = self.layout.get(visit.slot as u64).expect("the slot exists") as usize;
            let file_start = self.files.starts[file];
            let shuffle = self.shuffle_of(file);
            shuffle.visit(first..first + count, |index| {
                emit((file_start + index) as usize);
            });
            turn += count;
        }
    }

    /// One head's visit to the file that lies at a point of its stretch.
    fn visit_at(&self, head: &Stretch, point: u64) -> Visit {
        let slot = self.starts.partition_point(|&start| start <= point) - 1;
        let start = self.starts[slot].max(head.points.start);
        let end = self.starts[slot + 1].min(head.points.end);
        let first_turn = if head.runs_backwards() {
            head.points.end - end
        } else {
            start - head.points.start
        };
        Visit {
            slot,
            points: start..end,
            first_turn,
        }
    }

    /// The order of the samples within a file.
    fn shuffle_of(&self, file: usize) -> Shuffle {
        let key = self.files.shuffle_within.then(|| self.key.child(file));
        Shuffle::new(key, self.files.size(file))
    }
}

impl fmt::Debug for Tape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tape")
            .field("files", &self.files)
            .field("heads", &self.heads)
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_worked_example() {
        let files = Files::new(&[3; 4], 2).unwrap().shuffle_within(false);
        let tape = (0..)
            .map(|seed| Tape::new(files.clone(), 2, Key::new(seed)))
            .find(|tape| tape.layout.iter().eq(0..4))
            .unwrap();

        let mut order = Vec::new();
        tape.append(0..12, &mut order);
        assert_eq!(order, [3, 6, 4, 7, 5, 8, 0, 9, 1, 10, 2, 11]);

        let mut sorted = Vec::new();
        tape.append_share(0..4, 0..4, &mut sorted);
        assert_eq!(sorted, [3, 4, 6, 7]);
    }
}
