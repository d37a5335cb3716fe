//! tensor-fuzz through its public API. torch's recorded outputs are replayed by the workspace's
//! tests.

#[cfg(feature = "candle")]
mod bugs;
mod cases;
mod descriptions;
mod differential;
#[cfg(feature = "candle")]
mod gradients;
#[cfg(feature = "candle")]
mod models;
mod pinned;

use tensor_fuzz::{Description, Fuzzer, Key};

fn fuzzer(description: Description) -> Fuzzer {
    Fuzzer::new(Key::new(0), description).unwrap()
}
