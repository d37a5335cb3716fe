//! What collectives carry, and how they combine it.

/// How a collective combines the ranks' values.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reduce {
    /// The sum. Integers wrap, and a float's last bits may depend on the number of ranks.
    Sum,
    /// The least. With a NaN among the values, the result is up to MPI.
    Min,
    /// The greatest, likewise.
    Max,
}

/// What collectives carry: `u8`, `u32`, `u64`, `i16`, `i32`, `i64`, `f32` and `f64`. Sealed.
pub trait Element: sealed::Element {}
impl<T: sealed::Element> Element for T {}

pub(super) mod sealed {
    use super::super::link::Carried;

    pub trait Element: Copy + Default + Carried {
        const NAME: &'static str;
        fn plus(self, other: Self) -> Self;
    }

    macro_rules! elements {
        ($add:ident: $($type:ty)*) => {$(
            impl Element for $type {
                const NAME: &'static str = stringify!($type);

                #[inline]
                fn plus(self, other: Self) -> Self {
                    self.$add(other)
                }
            }
        )*};
    }
    use std::ops::Add;
    elements!(wrapping_add: u8 u32 u64 i16 i32 i64);
    elements!(add: f32 f64);
}
