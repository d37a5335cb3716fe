//! Helpers that the tests of several packages share.

pub mod differential;
#[cfg(target_os = "linux")]
mod read_only;

use std::fmt::{Debug, Display};

use det_rng::Key;
use proptest::test_runner::{Config, RngSeed};

#[cfg(target_os = "linux")]
pub use read_only::ReadOnly;
pub use xtask::mpirun;

/// Settings under which proptest tries the same cases on every run, and writes no files.
pub fn seeded() -> Config {
    Config {
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        ..Config::default()
    }
}

/// Asserts that `result` is an error whose message contains `expected`.
#[track_caller]
pub fn assert_refused<T>(result: Result<T, impl Display>, expected: &str) {
    let Err(error) = result else {
        panic!("it was accepted, but should be refused with {expected:?}");
    };
    let message = error.to_string();
    assert!(
        message.contains(expected),
        "{message:?} does not mention {expected:?}"
    );
}

/// A line of a `pinned.txt`: the start of `values`, for a reader, and a hash of them all.
pub fn pinned_line<T: Debug>(name: &str, values: impl IntoIterator<Item = T>) -> String {
    let text = format!("{:?}", Vec::from_iter(values));
    let hash = Key::new(0).child(&text);
    format!("{name}: {text:.150} … {hash:.16}\n")
}
