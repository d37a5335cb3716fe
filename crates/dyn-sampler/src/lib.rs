#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod batch;
pub mod compat;
mod cursor;
mod epoch;
mod error;
mod memory;
mod pool;
mod sampler;
mod saved;
mod sizes;

#[cfg(feature = "candle")]
pub use candle_core;
pub use det_rng::Key;

pub use batch::Batch;
pub use cursor::Cursor;
pub use epoch::Epoch;
pub use epoch::step::Step;
pub use epoch::steps::{BoundedSteps, Steps};
pub use error::{Error, ErrorKind, Result};
pub use pool::Pool;
pub use sampler::Sampler;
pub use sampler::builder::{SamplerBuilder, Tail};
pub use sizes::sizing::Sizing;
