#![cfg_attr(feature = "candle", doc = include_str!("../README.md"))]
#![cfg_attr(
    not(feature = "candle"),
    doc = "Sequence packing and micro-batches: start at [`Packer`] or [`Splitter`]."
)]
#![forbid(unsafe_code)]

mod balancer;
mod binpack;
#[cfg(feature = "candle")]
mod candle;
#[cfg(feature = "cli")]
pub mod cli;
pub mod compat;
mod error;
mod layout;
mod length;
mod memory;
mod packer;
mod plan;
mod splitter;

#[cfg(feature = "candle")]
pub use candle_core;
pub use det_rng::Key;

pub use balancer::Balancer;
#[cfg(feature = "candle")]
pub use candle::{Attention, Loss, Packed, Pad, Rows, Side};
pub use error::{Error, ErrorKind, Result};
pub use layout::{Layout, ZigZag};
pub use length::{Length, MAX_TOKENS};
pub use packer::{
    Oversize, Pack, Packer, Packing, Pattern, Patterns, Piece, Strategy, StreamPacker, Summary,
};
pub use plan::{Counting, Plan};
pub use splitter::{Counts, Splitter};
