//! det-rng through its public API. The Python originals' recorded outputs are replayed by the workspace's tests.

mod compat;
mod fill;
mod permutation;
mod pinned;
mod statistics;
mod stream;
#[cfg(feature = "nn")]
mod tensors;

use proptest::test_runner::{Config, RngSeed};

fn seeded() -> Config {
    Config {
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        ..Config::default()
    }
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: det_rng::Result<T>, expected: &str) {
    let message = result.unwrap_err().to_string();
    assert!(
        message.contains(expected),
        "{message:?} does not mention {expected:?}"
    );
}
