//! The crate's error type.

/// The kinds of [`Error`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An argument makes no sense, such as zero shards or an empty pool.
    InvalidInput,
    /// A size is over a documented limit, or does not fit in memory.
    TooLarge,
    /// A sample is longer than the token budget.
    TooLong,
    /// A cursor comes from a sampler with other settings.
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
