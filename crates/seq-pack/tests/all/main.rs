//! seq-pack through its public API. AReaL's recorded outputs are replayed by the workspace's tests.

#[cfg(feature = "candle")]
mod attention;
#[cfg(feature = "cli")]
mod command;
mod common;
#[cfg(all(feature = "cli", target_os = "linux"))]
mod destinations;
mod differential;
#[cfg(feature = "cli")]
mod doubts;
#[cfg(feature = "cli")]
mod folders;
mod layout;
#[cfg(feature = "candle")]
mod log_probs;
#[cfg(feature = "candle")]
mod loss;
mod packer;
mod pinned;
mod plans;
#[cfg(feature = "candle")]
mod round_trips;
#[cfg(feature = "candle")]
mod rows;
#[cfg(feature = "cli")]
mod stored;
mod streaming;
#[cfg(feature = "candle")]
mod tensors;
mod tight;
#[cfg(feature = "cli")]
mod writing;
