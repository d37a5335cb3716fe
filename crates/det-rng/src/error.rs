//! The crate's error type.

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

crate::__error_type!();
