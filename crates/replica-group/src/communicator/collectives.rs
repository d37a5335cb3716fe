//! The usual collectives on slices, in pieces small enough for MPI's 32-bit counts.

use super::{Communicator, Element, Reduce};
use crate::Result;
use crate::error::ensure;
use crate::memory::check_room;

/// The elements in one MPI call, over all ranks. It also bounds the scratch memory.
const PIECE: usize = 1 << 20;

fn zeros<T: Element>(len: u64) -> Result<Vec<T>> {
    check_room(len, size_of::<T>())?;
    Ok(vec![T::default(); len as usize])
}

impl Communicator {
    /// Overwrites `values` with those of rank `root`.
    ///
    /// # Errors
    /// On every rank, if the roots, lengths or types differ, or there is no such rank.
    pub fn broadcast<T: Element>(&self, root: usize, values: &mut [T]) -> Result<()> {
        self.begin(format_args!(
            "a broadcast of {} {} from rank {root}",
            values.len(),
            T::NAME
        ))?;
        ensure!(
            root < self.size,
            InvalidInput,
            "there is no rank {root} among {} to broadcast from",
            self.size
        );
        if let Some(link) = &self.link {
            values
                .chunks_mut(PIECE)
                .for_each(|piece| link.broadcast(root, piece));
        }
        Ok(())
    }

    /// Every rank's `values`, joined in the order of the ranks.
    ///
    /// # Errors
    /// On every rank, if the lengths or types differ, or the result does not fit in some rank's memory.
    pub fn all_gather<T: Element>(&self, values: &[T]) -> Result<Vec<T>> {
        let len = values.len();
        let all = zeros((len as u64).saturating_mul(self.size as u64));
        let mut all = self.begin_with(all, |_| format!("an all-gather of {len} {}", T::NAME))?;
        let Some(link) = &self.link else {
            all.copy_from_slice(values);
            return Ok(all);
        };
        let (width, mut scratch) = (self.piece_per_rank(), Vec::new());
        for (index, own) in values.chunks(width).enumerate() {
            scratch.resize(own.len() * self.size, T::default());
            link.all_gather(own, &mut scratch);
            for (whole, piece) in all.chunks_mut(len).zip(scratch.chunks(own.len())) {
                whole[index * width..][..piece.len()].copy_from_slice(piece);
            }
        }
        Ok(all)
    }

    /// Replaces `values` with their element-wise reduction over the ranks, by MPI's own algorithm. For a sum whose bits
    /// do not depend on the number of ranks, use [`Communicator::sum_shards`].
    ///
    /// # Errors
    /// On every rank, if the lengths, types or reductions differ.
    pub fn all_reduce<T: Element>(&self, values: &mut [T], reduce: Reduce) -> Result<()> {
        self.begin(format_args!(
            "an all-reduce ({reduce:?}) of {} {}",
            values.len(),
            T::NAME
        ))?;
        if let Some(link) = &self.link {
            let mut own = Vec::new();
            for piece in values.chunks_mut(PIECE) {
                piece.clone_into(&mut own);
                link.all_reduce(&own, piece, reduce);
            }
        }
        Ok(())
    }

    /// This rank's equal part of what [`Communicator::all_reduce`] would give.
    ///
    /// # Errors
    /// As that, or if the number of ranks does not divide the length.
    pub fn reduce_scatter<T: Element>(&self, values: &[T], reduce: Reduce) -> Result<Vec<T>> {
        let (len, size) = (values.len(), self.size);
        let mut own = self.begin_with(zeros((len / size) as u64), |_| {
            format!("a reduce-scatter ({reduce:?}) of {len} {}", T::NAME)
        })?;
        ensure!(
            len.is_multiple_of(size),
            InvalidInput,
            "{len} values cannot be scattered evenly over {size} ranks"
        );
        let Some(link) = &self.link else {
            own.copy_from_slice(values);
            return Ok(own);
        };
        let (width, mut scratch) = (self.piece_per_rank(), Vec::new());
        for (index, piece) in own.chunks_mut(width).enumerate() {
            scratch.clear();
            values
                .chunks(len / size)
                .for_each(|part| scratch.extend(&part[index * width..][..piece.len()]));
            link.reduce_scatter(&scratch, piece, reduce);
        }
        Ok(own)
    }

    fn piece_per_rank(&self) -> usize {
        (PIECE / self.size).max(1)
    }
}
