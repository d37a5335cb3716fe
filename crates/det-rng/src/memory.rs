//! Allocation that fails with an error, where the standard library would abort the process.

use crate::{Error, ErrorKind, Result};

/// An empty vector with room for `len` values.
pub(crate) fn reserve<T>(len: u64) -> Result<Vec<T>> {
    let mut values = Vec::new();
    let has_room = usize::try_from(len).is_ok_and(|len| values.try_reserve_exact(len).is_ok());
    if !has_room {
        return Err(no_room(len, size_of::<T>()));
    }
    #[cfg(target_os = "linux")]
    crate::huge_pages::request(values.spare_capacity_mut());
    Ok(values)
}

/// Checks that `count` things of about `bytes` each would fit. It goes before allocations that
/// cannot report a failure themselves.
pub(crate) fn check_room(count: u64, bytes: usize) -> Result<()> {
    // A product that saturates is too large to reserve, and so is refused like any other.
    let total = count.saturating_mul(bytes as u64);
    // Hidden from the optimiser, which may take an unused allocation to have succeeded.
    match std::hint::black_box(reserve::<u8>(total)) {
        Ok(_) => Ok(()),
        Err(_) => Err(no_room(count, bytes)),
    }
}

fn no_room(count: u64, bytes: usize) -> Error {
    let message = format!("{count} values of {bytes} bytes each do not fit in memory");
    Error::new(ErrorKind::TooLarge, message)
}
