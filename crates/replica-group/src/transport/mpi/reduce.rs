//! Reductions that give the same result on every MPI, and on threads.
//!
//! MPI's own do not. Open MPI's vector code saturates sums of `u8` and `i16` where its scalar code
//! wraps, so 250 + 100 is 255 in some places of a buffer and 94 in others. The standard leaves
//! overflow and NaN open, so any library may do as it likes with them.
//!
//! So **MPI only moves the values, and this crate combines them**, in the order of the ranks. Each
//! rank combines one slice, and so sends as much as in a ring all-reduce. The exception is a sum of
//! floats, whose last bits are not promised, and which MPI may have hardware for.

use mpi::collective::SystemOperation;
use mpi::traits::CommunicatorCollectives;

use super::link::MpiLink;
use crate::element::reduce_into;
use crate::{Element, Reduce, Result};

/// Up to this many elements over all ranks, every rank gets them all, which saves an exchange.
/// Free.
const MAX_GATHERED_LEN: usize = 1 << 11;

impl MpiLink {
    pub(crate) fn all_reduce<T: Element>(
        &self,
        own: &[T],
        result: &mut [T],
        reduce: Reduce,
    ) -> Result<()> {
        if is_left_to_mpi::<T>(reduce) {
            return self.call(|mpi| mpi.all_reduce_into(own, result, SystemOperation::sum()));
        }

        let ranks = self.size();
        if own.len() <= MAX_GATHERED_LEN / ranks {
            let mut all = vec![T::default(); own.len() * ranks];
            self.all_gather(own, &mut all)?;
            combine(&all, result, reduce);
            return Ok(());
        }

        // The slices have to be equal. Only the few elements that are left over are padded, so
        // that a long buffer is never copied.
        let left_over = own.len() % ranks;
        let even_len = own.len() - left_over;
        if even_len > 0 {
            self.all_reduce_in_slices(&own[..even_len], &mut result[..even_len], reduce)?;
        }
        if left_over > 0 {
            let mut padded = own[even_len..].to_vec();
            padded.resize(ranks, T::default());
            let mut reduced = vec![T::default(); ranks];
            self.all_reduce_in_slices(&padded, &mut reduced, reduce)?;
            result[even_len..].copy_from_slice(&reduced[..left_over]);
        }
        Ok(())
    }

    /// The number of ranks has to divide the length.
    fn all_reduce_in_slices<T: Element>(
        &self,
        own: &[T],
        result: &mut [T],
        reduce: Reduce,
    ) -> Result<()> {
        // Until the last step, `result` serves to hold every rank's values for this rank's slice.
        self.all_to_all(own, result)?;
        let mut slice = vec![T::default(); own.len() / self.size()];
        combine(result, &mut slice, reduce);
        self.all_gather(&slice, result)
    }

    pub(crate) fn reduce_scatter<T: Element>(
        &self,
        own: &[T],
        result: &mut [T],
        reduce: Reduce,
    ) -> Result<()> {
        if is_left_to_mpi::<T>(reduce) {
            let sum = SystemOperation::sum();
            return self.call(|mpi| mpi.reduce_scatter_block_into(own, result, sum));
        }

        let mut slices = vec![T::default(); own.len()];
        self.all_to_all(own, &mut slices)?;
        combine(&slices, result, reduce);
        Ok(())
    }
}

fn is_left_to_mpi<T: Element>(reduce: Reduce) -> bool {
    reduce == Reduce::Sum && T::SUMS_ARE_ROUNDED
}

/// Reduces `slices`, which has one as long as `result` from each rank. They are not empty.
fn combine<T: Element>(slices: &[T], result: &mut [T], reduce: Reduce) {
    let (first, later) = slices.split_at(result.len());
    result.copy_from_slice(first);
    for slice in later.chunks(first.len()) {
        reduce_into(result, slice, reduce);
    }
}
