//! Allocation that fails with an error, where the standard library would abort the process.

use crate::{Error, ErrorKind, Result};

/// An empty vector with room for `len` values.
#[inline(always)]
pub(crate) fn reserve<T>(len: u64) -> Result<Vec<T>> {
    let mut values = Vec::new();
    match usize::try_from(len) {
        Ok(len) if values.try_reserve_exact(len).is_ok() => Ok(values),
        _ => Err(no_room(len, size_of::<T>())),
    }
}

/// Checks that `count` things of about `bytes` each would fit. It goes before allocations that
/// cannot report a failure themselves. The memory is given back at once, so this is no guarantee.
pub(crate) fn check_room(count: u64, bytes: usize) -> Result<()> {
    // A product that saturates is too large to reserve, so it fails like any other.
    let total = count.saturating_mul(bytes as u64);
    // Hidden from the optimiser, which may take an unused allocation to have succeeded.
    match std::hint::black_box(reserve::<u8>(total)) {
        Ok(_) => Ok(()),
        Err(_) => Err(no_room(count, bytes)),
    }
}

#[cold]
fn no_room(count: u64, bytes: usize) -> Error {
    let message = format!("{count} values of {bytes} bytes each do not fit in memory");
    Error::new(ErrorKind::TooLarge, message)
}
