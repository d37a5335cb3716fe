//! From lengths to packs of row numbers: count the lengths, pack the counts, then deal the sorted rows out.

use std::ops::Range;

use det_rng::Permutation;

use super::best_fit::{Class, Placement, is_dense};
use super::packing::Cut;
use super::{Packer, Packing, Summary};
use crate::error::{check_room, ensure, reserve};
use crate::{Length, Result, length};

const MAX_PIECES: u64 = u32::MAX as u64;

/// A counter for each length in units: an array by length, or a sorted list when the capacity dwarfs the input.
struct Counters {
    /// Falling, in the sparse form.
    lens: Option<Vec<u32>>,
    counts: Vec<u32>,
}

impl Counters {
    #[inline(always)]
    fn at(&mut self, len: u32) -> &mut u32 {
        let index = self.lens.as_ref().map_or(len as usize, |lens| lens.partition_point(|&other| other > len));
        &mut self.counts[index]
    }

    #[inline(always)]
    fn take(&mut self, len: u32) -> u32 {
        let counter = self.at(len);
        std::mem::replace(counter, *counter + 1)
    }
}

/// The placements in order, in at most one word for each piece: a pack's number, or `RUN` and three words for more.
struct Log(Vec<u32>);

impl Log {
    const RUN: u32 = u32::MAX;

    fn new(pieces: u64) -> Result<Log> {
        reserve(pieces).map(Log)
    }

    #[inline]
    fn push(&mut self, Placement { packs, copies, .. }: Placement) {
        match (packs.end - packs.start) * copies {
            1 => self.0.push(packs.start as u32),
            2 | 3 => self.0.extend(packs.flat_map(|pack| std::iter::repeat_n(pack as u32, copies as usize))),
            _ => self.0.extend([Log::RUN, packs.start as u32, packs.end as u32, copies as u32]),
        }
    }

    #[inline]
    fn replay(&self, mut place: impl FnMut(Range<usize>, u32)) {
        let mut words = &self.0[..];
        loop {
            let (packs, copies, rest) = match *words {
                [Log::RUN, start, end, copies, ref rest @ ..] => (start..end, copies, rest),
                [pack, ref rest @ ..] => (pack..pack + 1, 1, rest),
                [] => return,
            };
            place(packs.start as usize..packs.end as usize, copies);
            words = rest;
        }
    }
}

/// Checks that they fit, then takes zeroed memory from the allocator, which saves a pass over it.
fn zeros(len: u64) -> Result<Vec<u32>> {
    check_room(len, 4)?;
    Ok(vec![0; len as usize])
}

impl Packer {
    /// Packs sequences of these lengths. A length of 0 is legal.
    ///
    /// # Errors
    /// If a setting or length is out of range, a sequence is over the capacity under
    /// [`Oversize::Error`](crate::Oversize), or there are more than 2^32 − 1 sequences and pieces.
    pub fn pack(&self, lens: &[impl Length]) -> Result<Packing> {
        let limits = self.limits()?;
        ensure!(
            lens.len() as u64 <= MAX_PIECES,
            TooLarge,
            "{} sequences are over the limit of {MAX_PIECES}",
            lens.len()
        );
        let mut summary = Summary::new(self.capacity);
        let (classes, counters) = self.classes(lens, limits.capacity, &mut summary)?;
        let (sorted, mut cuts) = self.sort(lens, &classes, counters, &summary)?;
        let mut log = Log::new(summary.pieces)?;
        self.solve(&classes, limits, &mut summary, |placement| log.push(placement));

        let (mut rows, mut offsets) = (zeros(summary.pieces)?, zeros(summary.packs + 2)?);
        log.replay(|packs, copies| offsets[2..][packs].iter_mut().for_each(|size| *size += copies));
        // Entry `pack + 1` now becomes where that pack starts. Dealing moves it on to where the next one starts.
        offsets.iter_mut().fold(0, |before, offset| {
            *offset += before;
            *offset
        });
        let (mut dealt, mut undealt_cuts) = (0, cuts.iter_mut().peekable());
        log.replay(|packs, copies| {
            let (ends, first) = (&mut offsets[1..][packs], dealt);
            dealt += ends.len() * copies as usize;
            while let Some(cut) = undealt_cuts.next_if(|cut| (cut.slot as usize) < dealt) {
                let index = cut.slot - first as u32;
                cut.slot = ends[(index / copies) as usize] + index % copies;
            }
            for (end, pieces) in ends.iter_mut().zip(sorted[first..].chunks_exact(copies as usize)) {
                match *pieces {
                    [row] => rows[*end as usize] = row,
                    _ => rows[*end as usize..][..pieces.len()].copy_from_slice(pieces),
                }
                *end += copies;
            }
        });
        offsets.pop();
        cuts.sort_unstable_by_key(|cut| cut.slot);
        let order = self.shuffle.map(|key| Permutation::new(key, summary.packs)).transpose()?;
        Ok(Packing { rows, offsets, cuts, order, summary })
    }

    /// A counting sort: the pieces' rows by falling length, and those that are cut, by their places in that order.
    ///
    /// Dealing straight into the packs saves this array but is twice as slow, since it chases three streams of memory
    /// for each length instead of one.
    fn sort(
        &self,
        lens: &[impl Length],
        classes: &[Class],
        mut next: Counters,
        summary: &Summary,
    ) -> Result<(Vec<u32>, Vec<Cut>)> {
        classes.iter().fold(0, |start, class| start + std::mem::replace(next.at(class.len), start));
        let whole = summary.sequences - summary.cut - summary.truncated - summary.dropped;
        let (mut sorted, mut cuts, longest) =
            (zeros(summary.pieces)?, reserve(summary.pieces - whole)?, self.longest());
        for (row, len) in lens.iter().enumerate().map(|(row, len)| (row as u32, len.wrapped() as usize)) {
            if len <= longest {
                sorted[next.take(self.units(len)) as usize] = row;
                continue;
            }
            for part in self.pieces(self.kept(row.into(), len)?) {
                let slot = next.take(self.units(part.len()));
                sorted[slot as usize] = row;
                cuts.push(Cut { slot, start: part.start as u32, end: part.end as u32 });
            }
        }
        cuts.sort_unstable_by_key(|cut| cut.slot);
        Ok((sorted, cuts))
    }

    /// The histogram of the pieces, as classes and as counters.
    fn classes(&self, lens: &[impl Length], capacity: u32, summary: &mut Summary) -> Result<(Vec<Class>, Counters)> {
        let class = |len, count: u32| Class { len, count: count.into() };
        if is_dense(capacity, lens.len() as u64) {
            let mut counts = vec![0u32; capacity as usize + 1];
            self.count(lens, summary, |len, count| counts[len as usize] = counts[len as usize].wrapping_add(count))?;
            let classes =
                (0..=capacity).rev().map(|len| class(len, counts[len as usize])).filter(|class| class.count > 0);
            return Ok((classes.collect(), Counters { lens: None, counts }));
        }
        // Only full pieces come many at a time, so they are counted apart.
        let (mut shorter, mut full) = (reserve(lens.len() as u64)?, 0u32);
        self.count(
            lens,
            summary,
            |len, count| if len == capacity { full = full.wrapping_add(count) } else { shorter.push(len) },
        )?;
        shorter.sort_unstable();
        let shorter = shorter.chunk_by(u32::eq).rev().map(|same| class(same[0], same.len() as u32));
        let classes: Vec<Class> = (full > 0).then_some(class(capacity, full)).into_iter().chain(shorter).collect();
        let (lens, counts) = classes.iter().map(|class| (class.len, class.count as u32)).unzip();
        Ok((classes, Counters { lens: Some(lens), counts }))
    }

    #[inline]
    fn count(&self, lens: &[impl Length], summary: &mut Summary, mut add: impl FnMut(u32, u32)) -> Result<()> {
        let (longest, mut tokens) = (self.longest() as u64, 0);
        for (row, &len) in lens.iter().enumerate() {
            if len.wrapped() <= longest {
                tokens += len.wrapped();
                add(self.units(len.wrapped() as usize), 1);
            } else {
                let row = row as u64;
                summary.count(self, row, length::check(row, len)?, 1, |len, count| add(len, count as u32))?;
            }
        }
        let fitting = lens.len() as u64 - summary.sequences;
        summary.sequences += fitting;
        summary.pieces += fitting;
        summary.tokens += tokens;
        ensure!(summary.pieces <= MAX_PIECES, TooLarge, "{} pieces are over the limit of {MAX_PIECES}", summary.pieces);
        Ok(())
    }
}
