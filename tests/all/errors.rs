//! Errors that pass from one library to another.

use std::{fmt, io};

use det_rng::Key;

/// A fault with another behind it.
#[derive(Debug)]
struct Unreadable(io::Error);

impl fmt::Display for Unreadable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the weights are unreadable")
    }
}

impl std::error::Error for Unreadable {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        let Unreadable(cause) = self;
        Some(cause)
    }
}

fn candle_error() -> candle_core::Error {
    let cause = io::Error::other("the disk is gone");
    candle_core::Error::Io(io::Error::other(Unreadable(cause)))
}

/// Every link of the error's chain, as anyhow prints it.
fn report(error: impl Into<anyhow::Error>) -> String {
    format!("{:#}", error.into())
}

#[test]
fn a_chain_of_causes_loses_nothing_and_repeats_nothing() {
    let from_det_rng = det_rng::Error::from(candle_error());
    let reports = [
        report(from_det_rng.clone()),
        report(dyn_sampler::Error::from(candle_error())),
        report(replica_group::Error::from(candle_error())),
        report(tensor_fuzz::Error::from(candle_error())),
        report(seq_pack::Error::from(candle_error())),
        report(train_state::Error::from(candle_error())),
        // Passed on twice.
        report(seq_pack::Error::from(from_det_rng)),
    ];
    for report in reports {
        assert_eq!(report, "the weights are unreadable: the disk is gone");
    }
}

#[test]
fn errors_are_equal_if_their_kinds_and_messages_are() {
    let first = seq_pack::Error::from(candle_error());
    assert_eq!(first, seq_pack::Error::from(candle_error()));

    let other = seq_pack::Error::from(Key::from_bytes(b"no frame").unwrap_err());
    assert_eq!(other.kind(), seq_pack::ErrorKind::NotSavedState);
    assert_ne!(first, other);
}
