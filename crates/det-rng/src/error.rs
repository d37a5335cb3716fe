//! The crate's error type.

/// A result whose error is this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong. The message names the value and the cause; [`Error::kind`] is for branching.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// The kinds of [`Error`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An argument makes no sense, such as an empty range or a negative weight.
    InvalidInput,
    /// A size is over a documented limit, or does not fit in memory.
    TooLarge,
    /// The operating system gave no entropy.
    Entropy,
    /// candle refused an operation.
    Tensor,
    /// The bytes are not saved state, or are that of another type.
    NotSavedState,
    /// Saved state is cut short, is followed by other bytes, fails its checksum, or holds impossible values.
    Damaged,
    /// Saved state comes from a later release.
    LaterVersion,
}

crate::__error_helpers!();
