//! The crate's error type.

/// The kinds of [`Error`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A description or an argument makes no sense, such as an unknown name or an empty range.
    InvalidInput,
    /// A size is over a documented limit, or does not fit in memory.
    TooLarge,
    /// No attempt at a case met the constraints and limits.
    Unsatisfiable,
    /// A token comes from another description.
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

pub(crate) fn invalid(message: String) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}

impl Error {
    /// Says which parameter or tensor the error is about.
    pub(crate) fn about(self, what: &str, name: &str) -> Error {
        Error::new(self.kind, format!("the {what} {name:?}: {self}"))
    }
}
