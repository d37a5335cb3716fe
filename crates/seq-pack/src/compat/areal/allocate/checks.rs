//! The checks that `ffd_allocate` and `kk_allocate` both start with.

use crate::Result;
use crate::error::ensure;
use crate::length::too_long;

/// Checks an allocator's arguments, and returns the number of groups that it must at least make.
///
/// As in AReaL, that number need not be a multiple of the divisor.
pub(super) fn least_groups(
    lens: &[u64],
    capacity: u64,
    min_groups: usize,
    divisor: usize,
) -> Result<usize> {
    ensure!(
        capacity > 0 && min_groups > 0 && divisor > 0,
        InvalidInput,
        "the capacity {capacity}, minimum {min_groups} and divisor {divisor} must be positive"
    );

    for (item, &len) in lens.iter().enumerate() {
        if len > capacity {
            let no_alignment = 1;
            let limit = capacity as usize;
            return Err(too_long(item as u64, len, no_alignment, "capacity", limit));
        }
    }

    // `least` is at least 1, so the allocators never see an empty list.
    let least = min_groups.max(divisor);
    ensure!(
        lens.len() >= least,
        TooFewRows,
        "{} rows cannot fill {least} groups",
        lens.len()
    );
    Ok(least)
}
