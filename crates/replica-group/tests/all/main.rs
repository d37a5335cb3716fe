//! replica-group in one process. Real ranks, and PopXL's and Megatron's recorded outputs, are in the workspace's tests.

mod differential;
mod groupings;
mod launchers;
mod meshes;
#[cfg(feature = "candle")]
mod tensors;
