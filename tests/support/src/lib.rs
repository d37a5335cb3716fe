//! Helpers that the tests of several packages share.

pub mod differential;
#[cfg(target_os = "linux")]
mod read_only;

use std::env;
use std::fmt::{Debug, Display};
use std::process::Command;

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

/// Runs `test`, which is the body of the test of this full `name`, in a process of its own. A count
/// of a process's memory then holds no other test's.
pub fn in_own_process<E>(name: &str, test: impl FnOnce() -> Result<(), E>) -> Result<(), E> {
    const IS_ALONE: &str = "SAMESTEP_TEST_IS_ALONE";
    if env::var_os(IS_ALONE).is_some() {
        return test();
    }
    let output = Command::new(env::current_exe().unwrap())
        .args(["--exact", name, "--include-ignored", "--nocapture"])
        .env(IS_ALONE, "1")
        // Matrix products take scratch memory for each thread, which must not follow the machine.
        .env("RAYON_NUM_THREADS", "1")
        .output()
        .unwrap();

    let stdout = String::from_utf8_lossy(&output.stdout);
    print!("{stdout}");
    // The status alone would not do: it is also 0 if the name matches no test.
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(stdout.contains("ok. 1 passed"), "{stderr}");
    Ok(())
}

/// A line of a `pinned.txt`: the start of `values`, for a reader, and a hash of them all.
pub fn pinned_line<T: Debug>(name: &str, values: impl IntoIterator<Item = T>) -> String {
    let text = format!("{:?}", Vec::from_iter(values));
    let hash = Key::new(0).child(&text);
    format!("{name}: {text:.150} … {hash:.16}\n")
}
