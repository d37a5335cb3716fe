#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod batch;
mod budget;
mod builder;
pub mod compat;
mod cursor;
mod epoch;
mod error;
mod identity;
mod memory;
mod pool;
mod sampler;
mod schedule;
mod sizing;
mod step;
mod steps;

#[cfg(feature = "candle")]
pub use candle_core;
pub use det_rng::Key;

pub use batch::Batch;
pub use builder::{SamplerBuilder, Tail};
pub use cursor::Cursor;
pub use epoch::Epoch;
pub use error::{Error, ErrorKind, Result};
pub use pool::Pool;
pub use sampler::Sampler;
pub use sizing::Sizing;
pub use step::Step;
pub use steps::{BoundedSteps, Steps};
