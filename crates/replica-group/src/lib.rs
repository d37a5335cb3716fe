#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

#[cfg(feature = "candle")]
mod candle;
mod communicator;
pub mod compat;
mod error;
mod grouping;
mod launch;
mod memory;
mod mesh;
mod radix;
mod refinement;
mod saved;
mod tree;

#[cfg(feature = "candle")]
pub use candle_core;
pub use det_rng::Key;

#[cfg(feature = "candle")]
pub use candle::{Gradients, Retrieval};
pub use communicator::{Communicator, Element, Reduce};
pub use error::{Error, ErrorKind, Result};
pub use grouping::Grouping;
pub use launch::{Launch, Launcher};
pub use mesh::Mesh;
pub use refinement::Refinement;
pub use tree::tree_sum;

/// The most ranks, and the most logical shards: 2^24.
pub const MAX_RANKS: usize = 1 << 24;
