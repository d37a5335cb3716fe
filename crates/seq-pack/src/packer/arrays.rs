//! Helpers for the flat arrays of 32-bit numbers that a packing is made in.

use crate::Result;
use crate::memory::check_room;

/// `len` zeros, or an error if they do not fit in memory.
pub(super) fn zeros(len: u64) -> Result<Vec<u32>> {
    // `vec!` gets its memory from the allocator already zeroed, which saves a pass over it. But it
    // cannot report a failure, so the check comes first.
    check_room(len, size_of::<u32>())?;
    Ok(vec![0; len as usize])
}

/// Replaces each count with the sum of the counts up to and including it.
pub(super) fn accumulate(counts: &mut [u32]) {
    let mut sum = 0;
    for count in counts {
        sum += *count;
        *count = sum;
    }
}
