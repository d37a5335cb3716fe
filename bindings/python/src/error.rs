//! The crates' errors, as the exceptions of `samestep.errors`: one for each kind.

use pyo3::exceptions::PyOSError;
use pyo3::{PyErr, import_exception};

import_exception!(samestep.errors, DamagedError);
import_exception!(samestep.errors, InvalidInputError);
import_exception!(samestep.errors, LaterVersionError);
import_exception!(samestep.errors, LaunchError);
import_exception!(samestep.errors, MismatchError);
import_exception!(samestep.errors, NotSavedStateError);
import_exception!(samestep.errors, TooFewRowsError);
import_exception!(samestep.errors, TooLargeError);
import_exception!(samestep.errors, TooLongError);

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// An exception. It is a type of this crate's, so that `?` can convert the other crates' errors.
pub(crate) struct Error(PyErr);

impl From<Error> for PyErr {
    fn from(Error(exception): Error) -> PyErr {
        exception
    }
}

impl From<PyErr> for Error {
    fn from(exception: PyErr) -> Error {
        Error(exception)
    }
}

/// Converts a crate's error: the kinds that all the crates have, and those that are listed.
macro_rules! convert {
    ($krate:ident $(, $kind:ident => $exception:ident)*) => {
        impl From<$krate::Error> for Error {
            fn from(error: $krate::Error) -> Error {
                use $krate::ErrorKind;
                let message = error.to_string();
                Error(match error.kind() {
                    ErrorKind::TooLarge => TooLargeError::new_err(message),
                    ErrorKind::NotSavedState => NotSavedStateError::new_err(message),
                    ErrorKind::Damaged => DamagedError::new_err(message),
                    ErrorKind::LaterVersion => LaterVersionError::new_err(message),
                    $(ErrorKind::$kind => $exception::new_err(message),)*
                    _ => InvalidInputError::new_err(message),
                })
            }
        }
    };
}
convert!(det_rng);
convert!(dyn_sampler, Mismatch => MismatchError, TooLong => TooLongError);
convert!(replica_group, Mismatch => MismatchError, Launch => LaunchError);
convert!(
    seq_pack,
    Mismatch => MismatchError,
    TooLong => TooLongError,
    TooFewRows => TooFewRowsError
);

impl From<train_state::Error> for Error {
    fn from(error: train_state::Error) -> Error {
        use train_state::ErrorKind;
        let message = error.to_string();
        Error(match error.kind() {
            ErrorKind::Io | ErrorKind::Locked => PyOSError::new_err(message),
            ErrorKind::Mismatch => MismatchError::new_err(message),
            ErrorKind::Damaged => DamagedError::new_err(message),
            ErrorKind::LaterVersion => LaterVersionError::new_err(message),
            _ => InvalidInputError::new_err(message),
        })
    }
}

/// The choice that `given` names, for the option called `option`.
pub(crate) fn choose<T: Copy>(option: &str, given: &str, choices: &[(&str, T)]) -> Result<T> {
    for &(name, choice) in choices {
        if name == given {
            return Ok(choice);
        }
    }
    let names: Vec<&str> = choices.iter().map(|&(name, _)| name).collect();
    let message = format!("{option} is {given:?}, but must be one of {names:?}");
    Err(InvalidInputError::new_err(message).into())
}
