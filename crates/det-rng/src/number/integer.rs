//! Integer types and ranges of them.

use std::fmt::Debug;
use std::ops::{Bound, RangeBounds};

use crate::{Error, ErrorKind, Result};

/// The primitive integer types. Sealed.
pub trait Integer: sealed::Integer + Copy + Debug + TryInto<u32> + TryInto<usize> {}
impl<T: sealed::Integer + TryInto<u32> + TryInto<usize>> Integer for T {}

mod sealed {
    pub trait Integer: Copy + std::fmt::Debug {
        const ZERO: Self;
        const MAX: Self;
        /// How many values of the type lie below this one.
        fn ordinal(self) -> u128;
        fn from_ordinal(ordinal: u128) -> Self;
    }

    macro_rules! integers {
        ($($type:ty)*) => {$(
            impl Integer for $type {
                const ZERO: Self = 0;
                const MAX: Self = <$type>::MAX;

                #[inline]
                fn ordinal(self) -> u128 {
                    (self as u128).wrapping_sub(<$type>::MIN as u128)
                }

                #[inline]
                fn from_ordinal(ordinal: u128) -> Self {
                    ordinal.wrapping_add(<$type>::MIN as u128) as $type
                }
            }
        )*};
    }
    integers!(u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize);
}

/// A range that is not empty: its first value, and how far its last lies above that.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Span<T> {
    pub(crate) first: T,
    pub(crate) top: u128,
}

impl<T: Integer> Span<T> {
    #[inline]
    pub(crate) fn of(range: &(impl RangeBounds<T> + Debug)) -> Result<Self> {
        let first = match range.start_bound() {
            Bound::Included(start) => Some(start.ordinal()),
            Bound::Excluded(start) => start.ordinal().checked_add(1),
            Bound::Unbounded => Some(0),
        };
        let last = match range.end_bound() {
            Bound::Included(end) => Some(end.ordinal()),
            Bound::Excluded(end) => end.ordinal().checked_sub(1),
            Bound::Unbounded => Some(T::MAX.ordinal()),
        };
        match (first, last) {
            (Some(first), Some(last)) if first <= last => Ok(Span {
                first: T::from_ordinal(first),
                top: last - first,
            }),
            _ => Err(Error::new(
                ErrorKind::InvalidInput,
                format!("cannot draw from the empty range {range:?}"),
            )),
        }
    }

    #[inline]
    pub(crate) fn at(&self, offset: u128) -> T {
        T::from_ordinal(self.first.ordinal() + offset)
    }
}

/// Lemire's unbiased draw from `0..=top`: the high half of a draw times the count, drawn again while the low half
/// falls in the uneven remainder.
macro_rules! multiply_and_reject {
    ($name:ident, $word:ty, $wide:ty) => {
        #[inline(always)]
        pub(crate) fn $name(top: $word, mut draw: impl FnMut() -> $word) -> $word {
            let Some(count) = top.checked_add(1) else {
                return draw();
            };
            loop {
                let product = <$wide>::from(draw()) * <$wide>::from(count);
                if product as $word >= count || product as $word >= count.wrapping_neg() % count {
                    return (product >> <$word>::BITS) as $word;
                }
            }
        }
    };
}
multiply_and_reject!(up_to_u32, u32, u64);
multiply_and_reject!(up_to_u64, u64, u128);
