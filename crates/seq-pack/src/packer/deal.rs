//! From lengths to packs of row numbers: count the lengths, pack the counts, then deal the rows out in one pass.

use det_rng::Permutation;

use super::best_fit::{Class, Placement, is_dense};
use super::packing::Cut;
use super::{Packer, Packing, Summary};
use crate::error::{ensure, reserve};
use crate::{Length, Result, length};

const MAX_PIECES: u64 = u32::MAX as u64;

/// A counter for each length in units: an array by length, or a sorted list when the capacity dwarfs the input.
struct Counters {
    /// Falling, in the sparse form.
    lens: Option<Vec<u32>>,
    counts: Vec<u32>,
}

impl Counters {
    #[inline]
    fn at(&mut self, len: u32) -> &mut u32 {
        let index = self.lens.as_ref().map_or(len as usize, |lens| lens.partition_point(|&other| other > len));
        &mut self.counts[index]
    }
}

impl Packer {
    /// Packs sequences of these lengths. A length of 0 is legal.
    ///
    /// # Errors
    /// If a setting or length is out of range, a sequence is over the capacity under [`Oversize::Error`](crate::Oversize),
    /// or there are more than 2^32 − 1 sequences and pieces.
    pub fn pack(&self, lens: &[impl Length]) -> Result<Packing> {
        let limits = self.limits()?;
        ensure!(
            lens.len() as u64 <= MAX_PIECES,
            TooLarge,
            "{} sequences are over the limit of {MAX_PIECES}",
            lens.len()
        );
        let mut summary = Summary { capacity: self.capacity as u64, ..Summary::default() };
        let (classes, mut next) = self.classes(lens, limits.capacity, &mut summary)?;

        // For each piece, in the order of falling length, the pack that it goes to.
        let mut pack_of: Vec<u32> = reserve(summary.pieces)?;
        let mut offsets: Vec<u32> = reserve(summary.pieces + 2)?;
        offsets.resize(2, 0);
        self.solve(&classes, limits, &mut summary, |Placement { packs, copies, .. }| {
            let (packs, copies) = (packs.start as u32..packs.end as u32, copies as usize);
            offsets.resize(offsets.len().max(packs.end as usize + 2), 0);
            offsets[packs.start as usize + 2..packs.end as usize + 2]
                .iter_mut()
                .for_each(|size| *size += copies as u32);
            if copies == 1 {
                pack_of.extend(packs);
            } else {
                packs.for_each(|pack| pack_of.extend(std::iter::repeat_n(pack, copies)));
            }
        });
        // Entry `pack + 1` now becomes where that pack starts. Dealing moves it on to where the next one starts.
        (1..offsets.len()).for_each(|i| offsets[i] += offsets[i - 1]);
        offsets.pop();
        offsets.shrink_to_fit();
        classes.iter().fold(0, |start, class| start + std::mem::replace(next.at(class.len), start));

        let mut rows = reserve(summary.pieces)?;
        rows.resize(summary.pieces as usize, 0);
        let mut deal = |row: u32, len: usize| {
            let piece = next.at(self.units(len));
            let slot = &mut offsets[pack_of[*piece as usize] as usize + 1];
            rows[*slot as usize] = row;
            *piece += 1;
            *slot += 1;
            *slot - 1
        };
        let mut cuts =
            reserve(summary.pieces - (summary.sequences - summary.cut - summary.truncated - summary.dropped))?;
        let longest = self.longest();
        for (row, len) in lens.iter().enumerate().map(|(row, len)| (row as u32, len.wrapped() as usize)) {
            if len <= longest {
                deal(row, len);
                continue;
            }
            for part in self.pieces(self.kept(row.into(), len)?) {
                cuts.push(Cut { slot: deal(row, part.len()), start: part.start as u32, end: part.end as u32 });
            }
        }
        cuts.sort_unstable_by_key(|cut| cut.slot);
        let order = self.shuffle.map(|key| Permutation::new(key, summary.packs)).transpose()?;
        Ok(Packing { rows, offsets, cuts, order, summary })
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
