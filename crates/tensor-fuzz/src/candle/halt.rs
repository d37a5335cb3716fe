//! Telling an error of the code under test from an error of the check itself.

use crate::check::Outcome;
use crate::{Error, Result, Verdict};

/// Why the judging of a case stopped early. Both kinds travel by `?`.
pub(super) enum Halt {
    /// The code under test returned this error, which is a verdict on the case.
    Refusal(candle_core::Error),
    /// The check could not do its own work, which ends it.
    Broken(Error),
}

impl Halt {
    /// A reference's error is a refusal too, but has to say that the code under test is not at
    /// fault.
    pub(super) fn of_reference(error: candle_core::Error) -> Halt {
        Halt::Refusal(candle_core::Error::Msg(format!("the reference: {error}")))
    }

    pub(super) fn into_outcome(self) -> Result<Outcome> {
        match self {
            Halt::Refusal(error) => {
                // Later lines are a backtrace.
                let message = error.to_string();
                let first_line = message.lines().next().unwrap_or_default();
                Ok(Outcome {
                    verdict: Verdict::Refused,
                    detail: first_line.into(),
                })
            }
            Halt::Broken(error) => Err(error),
        }
    }
}

// There is no conversion from candle's error, so each call to candle has to say whose it is.
impl From<Error> for Halt {
    fn from(error: Error) -> Halt {
        Halt::Broken(error)
    }
}
