//! The readers' errors. The code that finds a fault says what it is, and its caller adds where.

use std::{fmt, io};

use crate::{Error, ErrorKind};

/// A fault in the file.
pub(super) fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}

/// A failure of the source itself.
pub(super) fn unreadable(cause: io::Error) -> Error {
    Error::wrap(ErrorKind::InvalidInput, cause)
}

/// The same error, on a line of text. Lines count from 1, as in an editor.
pub(super) fn on_line(line: u64, error: Error) -> Error {
    located(format_args!("line {line}"), &error)
}

/// The same error, in an entry of an array. Entries count from 0, as in Python.
pub(super) fn in_entry(index: u64, error: Error) -> Error {
    located(format_args!("entry {index}"), &error)
}

fn located(location: fmt::Arguments<'_>, error: &Error) -> Error {
    Error::new(error.kind(), format!("{location}: {error}"))
}
