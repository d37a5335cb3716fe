//! Why the command ends before its work is done.

use std::fmt::Display;
use std::io;

use crate::Error;

#[derive(Debug)]
pub(super) enum Stop {
    /// Whoever reads the output has had enough, as `head` soon has. That is no failure.
    PipeClosed,
    /// The input is bad or a write failed, and this is the message for the user.
    Failed(String),
}

impl Stop {
    /// What follows from a failure to write `what`.
    pub(super) fn cannot_write(what: impl Display, cause: io::Error) -> Stop {
        if cause.kind() == io::ErrorKind::BrokenPipe {
            return Stop::PipeClosed;
        }
        Stop::Failed(format!("cannot write {what}: {cause}"))
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Stop {
        Stop::Failed(error.to_string())
    }
}
