//! Sequence lengths and their limit.

use crate::error::ensure;
use crate::{Error, ErrorKind, Result};

/// The most tokens in one packed batch, and so the longest sequence: 2^31 − 1. Attention kernels read 32-bit offsets.
pub const MAX_TOKENS: usize = i32::MAX as usize;

/// An integer type that lengths can come in: `u16`, `u32`, `u64`, `usize`, `i32` or `i64`. Sealed.
pub trait Length: sealed::Length {}
impl<T: sealed::Length> Length for T {}

mod sealed {
    pub trait Length: Copy + std::fmt::Display {
        const SIGNED: bool;
        /// The value, with a negative one wrapped to something far over any limit.
        fn wrapped(self) -> u64;
    }

    macro_rules! lengths {
        ($($type:ty)*) => {$(
            impl Length for $type {
                const SIGNED: bool = <$type>::MIN != 0;

                #[inline]
                fn wrapped(self) -> u64 {
                    self as u64
                }
            }
        )*};
    }
    lengths!(u16 u32 u64 usize i32 i64);
}

/// The length of `row`, if it is neither negative nor over the limit.
#[inline]
pub(crate) fn check<L: Length>(row: u64, len: L) -> Result<usize> {
    if len.wrapped() <= MAX_TOKENS as u64 {
        Ok(len.wrapped() as usize)
    } else {
        Err(out_of_range(row, len))
    }
}

pub(crate) fn is_negative<L: Length>(len: L) -> bool {
    L::SIGNED && (len.wrapped() as i64) < 0
}

#[cold]
pub(crate) fn out_of_range(row: u64, len: impl Length) -> Error {
    if is_negative(len) {
        return Error::new(
            ErrorKind::InvalidInput,
            format!("row {row} has the negative length {len}"),
        );
    }
    Error::new(
        ErrorKind::TooLarge,
        format!("row {row} has {len} tokens, over the limit of {MAX_TOKENS}"),
    )
}

pub(crate) fn check_all(lens: &[impl Length]) -> Result<Vec<usize>> {
    lens.iter()
        .zip(0..)
        .map(|(&len, row)| check(row, len))
        .collect()
}

/// Refuses a setting that is zero or over the limit.
pub(crate) fn check_setting(name: &str, value: usize) -> Result<()> {
    ensure!(
        value > 0,
        InvalidInput,
        "the {name} is 0, but must be at least 1"
    );
    ensure!(
        value <= MAX_TOKENS,
        TooLarge,
        "the {name} is {value}, over the limit of {MAX_TOKENS}"
    );
    Ok(())
}

/// The error for a row that does not fit the `limit` called `name`.
pub(crate) fn too_long(row: u64, len: u64, align: usize, name: &str, limit: usize) -> Error {
    let aligned = len.checked_next_multiple_of(align as u64).unwrap_or(len);
    let needs = if aligned == len {
        String::new()
    } else {
        format!(" and needs {aligned} when aligned to {align}")
    };
    Error::new(
        ErrorKind::TooLong,
        format!("row {row} has {len} tokens{needs}, over the {name} of {limit}"),
    )
}
