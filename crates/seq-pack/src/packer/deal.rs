//! From lengths to packs of row numbers: count the lengths, pack the counts, then deal the sorted rows out.

use std::ops::Range;

use det_rng::Permutation;

use super::sort::{Index, MAX_PIECES, accumulate, zeros};
use super::{Packer, Packing, Summary};
use crate::binpack::best_fit::Placement;
use crate::error::ensure;
use crate::memory::reserve;
use crate::{Length, Result};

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
            2 | 3 => self
                .0
                .extend(packs.flat_map(|pack| std::iter::repeat_n(pack as u32, copies as usize))),
            _ => self.0.extend([
                Log::RUN,
                packs.start as u32,
                packs.end as u32,
                copies as u32,
            ]),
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
        let (classes, index) = self.classes(lens, limits.capacity, &mut summary)?;
        let (sorted, mut cuts) = match index {
            Index::Dense => self.sort(lens, &classes, |len| len as usize, &summary)?,
            Index::Sparse(directory) => {
                self.sort(lens, &classes, |len| directory.place(len), &summary)?
            }
        };
        let mut log = Log::new(summary.pieces)?;
        self.solve(&classes, limits, &mut summary, |placement| {
            log.push(placement)
        });

        let (mut rows, mut offsets) = (zeros(summary.pieces)?, zeros(summary.packs + 2)?);
        log.replay(|packs, copies| {
            offsets[2..][packs]
                .iter_mut()
                .for_each(|size| *size += copies)
        });
        // Entry `pack + 1` now becomes where that pack starts. Dealing moves it on to where the next one starts.
        accumulate(&mut offsets);
        let (mut dealt, mut undealt_cuts) = (0, cuts.iter_mut().peekable());
        log.replay(|packs, copies| {
            let (ends, first) = (&mut offsets[1..][packs], dealt);
            dealt += ends.len() * copies as usize;
            while let Some(cut) = undealt_cuts.next_if(|cut| (cut.slot as usize) < dealt) {
                let index = cut.slot - first as u32;
                cut.slot = ends[(index / copies) as usize] + index % copies;
            }
            for (end, pieces) in ends
                .iter_mut()
                .zip(sorted[first..].chunks_exact(copies as usize))
            {
                match *pieces {
                    [row] => rows[*end as usize] = row,
                    _ => rows[*end as usize..][..pieces.len()].copy_from_slice(pieces),
                }
                *end += copies;
            }
        });
        offsets.pop();
        cuts.sort_unstable_by_key(|cut| cut.slot);
        let order = self
            .shuffle
            .map(|key| Permutation::new(key, summary.packs))
            .transpose()?;
        Ok(Packing {
            rows,
            offsets,
            cuts,
            order,
            summary,
        })
    }
}
