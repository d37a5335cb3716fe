#![doc = include_str!("../README.md")]

#[cfg(feature = "candle")]
mod candle;
mod chacha;
pub mod compat;
mod error;
mod fill;
pub mod frame;
mod key;
mod memory;
#[cfg(feature = "nn")]
mod nn;
mod number;
mod permutation;
mod simd;
mod stream;
mod weights;

#[cfg(feature = "candle")]
pub use candle_core;
#[cfg(feature = "nn")]
pub use candle_nn;
pub use {half, rand_core};

pub use error::{Error, ErrorKind, Result};
pub use fill::Fill;
pub use key::{Key, Label};
#[cfg(feature = "nn")]
pub use nn::Variables;
pub use number::element::Element;
pub use number::integer::Integer;
pub use number::real::Real;
pub use permutation::{Permutation, PermutationIter};
pub use stream::Stream;
pub use weights::Weights;
