//! det-rng through its public API. The Python originals' recorded outputs are replayed by the
//! workspace's tests.

mod compat;
mod differential;
mod fill;
mod permutation;
mod pinned;
mod statistics;
mod stream;
#[cfg(feature = "nn")]
mod tensors;
