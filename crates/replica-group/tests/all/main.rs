//! replica-group in one process. Real ranks, and PopXL's and Megatron's recorded outputs, are in the workspace's tests.

mod groupings;
mod launchers;
mod meshes;
#[cfg(feature = "candle")]
mod tensors;

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: replica_group::Result<T>, expected: &str) {
    let message = result.unwrap_err().to_string();
    assert!(
        message.contains(expected),
        "{message:?} does not mention {expected:?}"
    );
}
