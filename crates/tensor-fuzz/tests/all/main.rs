//! tensor-fuzz through its public API. torch's recorded outputs are replayed by the workspace's tests.

#[cfg(feature = "candle")]
mod bugs;
mod cases;
mod descriptions;
mod differential;
mod pinned;

fn fuzzer(description: tensor_fuzz::Description) -> tensor_fuzz::Fuzzer {
    tensor_fuzz::Fuzzer::new(tensor_fuzz::Key::new(0), description).unwrap()
}
