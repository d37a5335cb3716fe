//! Element types, and flat lists of them.

use det_rng::half::{bf16, f16};

macro_rules! dtypes {
    ($($name:ident $type:ident $from_f64:expr;)*) => {
        /// The type of a tensor's elements.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum DType {
            $(#[doc = concat!("`", stringify!($type), "`.")] $name,)*
        }

        /// A flat list of elements. It converts from a `Vec` of any [`Element`].
        #[derive(Debug, Clone, PartialEq)]
        #[non_exhaustive]
        pub enum Storage {
            $(#[doc = concat!("`", stringify!($type), "`.")] $name(Vec<$type>),)*
        }

        impl DType {
            #[cfg(feature = "candle")]
            pub(crate) const ALL: &[DType] = &[$(DType::$name),*];

            /// The bytes in one element.
            pub fn size_in_bytes(self) -> usize {
                match self {
                    $(DType::$name => size_of::<$type>(),)*
                }
            }
        }

        #[cfg(feature = "candle")]
        impl From<DType> for candle_core::DType {
            fn from(dtype: DType) -> candle_core::DType {
                match dtype {
                    $(DType::$name => candle_core::DType::$name,)*
                }
            }
        }

        impl Storage {
            /// The type of the elements.
            pub fn dtype(&self) -> DType {
                match self {
                    $(Storage::$name(_) => DType::$name,)*
                }
            }

            pub(crate) fn empty(dtype: DType) -> Storage {
                match dtype {
                    $(DType::$name => Storage::$name(Vec::new()),)*
                }
            }
        }

        $(impl sealed::Element for $type {
            fn wrap(values: Vec<Self>) -> Storage {
                Storage::$name(values)
            }

            fn unwrap(storage: &Storage) -> Option<&[Self]> {
                if let Storage::$name(values) = storage { Some(values) } else { None }
            }

            fn narrow(value: f64) -> Self {
                $from_f64(value)
            }

            fn widen(self) -> f64 {
                dtypes!(@widen $type self)
            }
        })*
    };
    (@widen i64 $value:ident) => { $value as f64 };
    (@widen $type:ident $value:ident) => { $value.into() };
}
dtypes! {
    F16 f16 |value| f16::from_f32(value as f32);
    BF16 bf16 |value| bf16::from_f32(value as f32);
    F32 f32 |value| value as f32;
    F64 f64 |value| value;
    U8 u8 |value| value as u8;
    U32 u32 |value| value as u32;
    I16 i16 |value| value as i16;
    I32 i32 |value| value as i32;
    I64 i64 |value| value as i64;
}

/// Evaluates `$body` with `$values` bound to the storage's own list.
macro_rules! with_values {
    ($storage:expr, $values:ident => $body:expr) => {
        $crate::tensor::storage::with_values!($storage, $values => $body; F16 BF16 F32 F64 U8 U32 I16 I32 I64)
    };
    ($storage:expr, $values:ident => $body:expr; $($name:ident)*) => {
        match $storage {
            $($crate::Storage::$name($values) => $body,)*
        }
    };
}
pub(crate) use with_values;

/// The Rust type of a [`DType`]. Sealed.
pub trait Element: sealed::Element {}
impl<T: sealed::Element> Element for T {}

pub(crate) mod sealed {
    pub trait Element: det_rng::Element + PartialEq + std::fmt::Debug {
        fn wrap(values: Vec<Self>) -> super::Storage;
        fn unwrap(storage: &super::Storage) -> Option<&[Self]>;
        fn narrow(value: f64) -> Self;
        fn widen(self) -> f64;
    }
}

impl DType {
    /// Whether the elements are floating-point numbers.
    pub fn is_float(self) -> bool {
        matches!(self, DType::F16 | DType::BF16 | DType::F32 | DType::F64)
    }
}

impl Storage {
    /// The number of elements.
    pub fn len(&self) -> usize {
        with_values!(self, values => values.len())
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The elements, if they are of this type.
    pub fn as_slice<T: Element>(&self) -> Option<&[T]> {
        T::unwrap(self)
    }

    /// The elements as `f64`, which is exact but for an `i64` beyond 2^53.
    pub fn to_f64(&self) -> Vec<f64> {
        with_values!(self, values => values.iter().map(|&value| sealed::Element::widen(value)).collect())
    }
}

impl<T: Element> From<Vec<T>> for Storage {
    fn from(values: Vec<T>) -> Storage {
        T::wrap(values)
    }
}
