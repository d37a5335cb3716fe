//! Macros that keep errors the same in all five crates. They can change, because the other four require exactly this
//! version of det-rng.

/// Defines `Error` and `Result` around the calling crate's own `ErrorKind`. Not part of the API.
#[doc(hidden)]
#[macro_export]
macro_rules! __error_type {
    (sibling) => {
        $crate::__error_type!();

        impl From<$crate::Error> for Error {
            fn from(cause: $crate::Error) -> Error {
                let kind = match cause.kind() {
                    $crate::ErrorKind::TooLarge => ErrorKind::TooLarge,
                    $crate::ErrorKind::Tensor => ErrorKind::Tensor,
                    $crate::ErrorKind::NotSavedState => ErrorKind::NotSavedState,
                    $crate::ErrorKind::Damaged => ErrorKind::Damaged,
                    $crate::ErrorKind::LaterVersion => ErrorKind::LaterVersion,
                    _ => ErrorKind::InvalidInput,
                };
                Error::new(kind, cause.to_string())
            }
        }
    };
    () => {
        /// A result whose error is this crate's [`Error`].
        pub type Result<T, E = Error> = std::result::Result<T, E>;

        /// What went wrong. The message names the value and the cause; [`Error::kind`] is for branching.
        #[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
        #[error("{message}")]
        pub struct Error {
            kind: ErrorKind,
            message: String,
        }

        impl Error {
            pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
                Self {
                    kind,
                    message: message.into(),
                }
            }

            /// The kind of failure.
            pub fn kind(&self) -> ErrorKind {
                self.kind
            }
        }

        #[cfg(feature = "candle")]
        impl From<candle_core::Error> for Error {
            fn from(cause: candle_core::Error) -> Error {
                Error::new(ErrorKind::Tensor, cause.to_string())
            }
        }

        /// Lets `?` work inside a model's own functions.
        #[cfg(feature = "candle")]
        impl From<Error> for candle_core::Error {
            fn from(error: Error) -> candle_core::Error {
                candle_core::Error::wrap(error)
            }
        }

        /// An empty vector with room for `len` values, or an error where `Vec::with_capacity` would abort.
        pub(crate) fn reserve<T>(len: u64) -> Result<Vec<T>> {
            let mut values = Vec::new();
            if usize::try_from(len).is_ok_and(|len| values.try_reserve_exact(len).is_ok()) {
                return Ok(values);
            }
            let message = format!(
                "{len} values of {} bytes each do not fit in memory",
                size_of::<T>()
            );
            Err(Error::new(ErrorKind::TooLarge, message))
        }

        /// Checks that `count` things of about `bytes` each would fit, before allocations that cannot report failure.
        pub(crate) fn check_room(count: u64, bytes: usize) -> Result<()> {
            // Hidden from the optimiser, which may take an unused allocation to have succeeded.
            let probe = std::hint::black_box(reserve::<u8>(count.saturating_mul(bytes as u64)));
            let message = || format!("{count} values of {bytes} bytes each do not fit in memory");
            probe
                .map(drop)
                .map_err(|_| Error::new(ErrorKind::TooLarge, message()))
        }

        pub(crate) use $crate::__ensure as ensure;
    };
}

/// Returns the calling crate's error, of the given kind, unless the condition holds. A comparison with NaN does not
/// hold. Not part of the API.
#[doc(hidden)]
#[macro_export]
#[expect(
    clippy::crate_in_macro_def,
    reason = "each crate has its own error type"
)]
macro_rules! __ensure {
    ($condition:expr, $kind:ident, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err(crate::Error::new(crate::ErrorKind::$kind, format!($($message)+)));
        }
    };
}
