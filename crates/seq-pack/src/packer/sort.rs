//! Counting a dataset's lengths, and sorting its rows by them.

use super::packing::Cut;
use super::{Packer, Summary};
use crate::binpack::best_fit::{Class, is_dense};
use crate::error::ensure;
use crate::memory::{check_room, reserve};
use crate::{Length, Result, length};

pub(super) const MAX_PIECES: u64 = u32::MAX as u64;

/// Which counter belongs to a length in units: the length itself, or its place in a sorted list when the capacity
/// dwarfs the input.
pub(super) enum Index {
    Dense,
    Sparse(Directory),
}

/// Rising lengths, and where those with the same high bits start, so that a search touches little memory.
pub(super) struct Directory {
    lens: Vec<u32>,
    shift: u32,
    starts: Vec<u32>,
}

impl Directory {
    fn new(lens: Vec<u32>) -> Directory {
        let longest = lens.last().copied().unwrap_or(0);
        let shift = (longest / (lens.len() as u32 / 4 + 1) + 1).ilog2();
        let mut starts = vec![0; (longest >> shift) as usize + 2];
        lens.iter()
            .for_each(|len| starts[(len >> shift) as usize + 1] += 1);
        accumulate(&mut starts);
        Directory {
            lens,
            shift,
            starts,
        }
    }

    #[inline]
    pub(super) fn place(&self, len: u32) -> usize {
        let [start, end] =
            [0, 1].map(|next| self.starts[(len >> self.shift) as usize + next] as usize);
        start + self.lens[start..end].partition_point(|&other| other < len)
    }
}

/// Replaces each count with the sum up to it.
pub(super) fn accumulate(counts: &mut [u32]) {
    counts.iter_mut().fold(0, |before, count| {
        *count += before;
        *count
    });
}

/// Checks that they fit, then takes zeroed memory from the allocator, which saves a pass over it.
pub(super) fn zeros(len: u64) -> Result<Vec<u32>> {
    check_room(len, 4)?;
    Ok(vec![0; len as usize])
}

impl Packer {
    /// A counting sort: the pieces' rows by falling length, and those that are cut, by their places in that order.
    ///
    /// Dealing straight into the packs saves this array but is twice as slow, since it chases three streams of memory
    /// for each length instead of one.
    pub(super) fn sort(
        &self,
        lens: &[impl Length],
        classes: &[Class],
        counter_of: impl Fn(u32) -> usize,
        summary: &Summary,
    ) -> Result<(Vec<u32>, Vec<Cut>)> {
        let mut next = vec![
            0;
            classes
                .first()
                .map_or(0, |longest| counter_of(longest.len) + 1)
        ];
        classes.iter().fold(0, |start, class| {
            next[counter_of(class.len)] = start;
            start + class.count as u32
        });
        let mut take = |len: usize| {
            let counter = &mut next[counter_of(self.units(len))];
            std::mem::replace(counter, *counter + 1)
        };
        let whole = summary.sequences - summary.cut - summary.truncated - summary.dropped;
        let (mut sorted, mut cuts, longest) = (
            zeros(summary.pieces)?,
            reserve(summary.pieces - whole)?,
            self.longest(),
        );
        for (row, len) in lens
            .iter()
            .enumerate()
            .map(|(row, len)| (row as u32, len.wrapped() as usize))
        {
            if len <= longest {
                sorted[take(len) as usize] = row;
                continue;
            }
            for part in self.pieces(self.kept(row.into(), len)?) {
                let slot = take(part.len());
                sorted[slot as usize] = row;
                cuts.push(Cut {
                    slot,
                    start: part.start as u32,
                    end: part.end as u32,
                });
            }
        }
        cuts.sort_unstable_by_key(|cut| cut.slot);
        Ok((sorted, cuts))
    }

    /// The histogram of the pieces, as classes.
    pub(super) fn classes(
        &self,
        lens: &[impl Length],
        capacity: u32,
        summary: &mut Summary,
    ) -> Result<(Vec<Class>, Index)> {
        let class = |len, count: u32| Class {
            len,
            count: count.into(),
        };
        if is_dense(capacity, lens.len() as u64) {
            let mut counts = vec![0u32; capacity as usize + 1];
            self.count(lens, summary, |len, count| {
                counts[len as usize] = counts[len as usize].wrapping_add(count)
            })?;
            let classes = (0..=capacity)
                .rev()
                .map(|len| class(len, counts[len as usize]))
                .filter(|class| class.count > 0);
            return Ok((classes.collect(), Index::Dense));
        }
        // Only full pieces come many at a time, so they are counted apart.
        let (mut shorter, mut full) = (reserve(lens.len() as u64)?, 0u32);
        self.count(lens, summary, |len, count| {
            if len == capacity {
                full = full.wrapping_add(count)
            } else {
                shorter.push(len)
            }
        })?;
        shorter.sort_unstable();
        let shorter = shorter
            .chunk_by(u32::eq)
            .rev()
            .map(|same| class(same[0], same.len() as u32));
        let classes: Vec<Class> = (full > 0)
            .then_some(class(capacity, full))
            .into_iter()
            .chain(shorter)
            .collect();
        let directory = Directory::new(classes.iter().rev().map(|class| class.len).collect());
        Ok((classes, Index::Sparse(directory)))
    }

    #[inline]
    fn count(
        &self,
        lens: &[impl Length],
        summary: &mut Summary,
        mut add: impl FnMut(u32, u32),
    ) -> Result<()> {
        let (longest, mut tokens) = (self.longest() as u64, 0);
        for (row, &len) in lens.iter().enumerate() {
            if len.wrapped() <= longest {
                tokens += len.wrapped();
                add(self.units(len.wrapped() as usize), 1);
            } else {
                let row = row as u64;
                summary.count(self, row, length::check(row, len)?, 1, |len, count| {
                    add(len, count as u32)
                })?;
            }
        }
        let fitting = lens.len() as u64 - summary.sequences;
        summary.sequences += fitting;
        summary.pieces += fitting;
        summary.tokens += tokens;
        ensure!(
            summary.pieces <= MAX_PIECES,
            TooLarge,
            "{} pieces are over the limit of {MAX_PIECES}",
            summary.pieces
        );
        Ok(())
    }
}
