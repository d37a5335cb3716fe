//! The crate's error type.

/// The kinds of [`Error`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An argument makes no sense, such as an alignment of 0 or a negative length.
    InvalidInput,
    /// A size is over a documented limit, or does not fit in memory.
    TooLarge,
    /// A row is longer than the capacity or the budget.
    TooLong,
    /// There are too few rows for the number of parts asked for.
    TooFewRows,
    /// Things that must agree do not, such as a tensor's shape and the rows it belongs to.
    Mismatch,
    /// The bytes are not saved state, or are that of another type.
    NotSavedState,
    /// Saved state is cut short, is followed by other bytes, fails its checksum, or holds impossible values.
    Damaged,
    /// Saved state comes from a later release.
    LaterVersion,
    /// candle refused an operation.
    Tensor,
}

det_rng::__error_type!(sibling);
