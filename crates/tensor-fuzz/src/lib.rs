#![cfg_attr(feature = "candle", doc = include_str!("../README.md"))]
#![cfg_attr(
    not(feature = "candle"),
    doc = "Seeded tensors with awkward layouts: start at [`Description`] and [`Fuzzer`]."
)]
#![forbid(unsafe_code)]

#[cfg(feature = "ndarray")]
mod array;
#[cfg(feature = "candle")]
mod candle;
mod case;
mod check;
pub mod compat;
mod describe;
mod error;
mod fuzzer;
mod generate;
mod memory;
mod saved;
#[cfg(feature = "proptest")]
mod strategy;
mod tensor;

#[cfg(feature = "candle")]
pub use candle_core;
pub use det_rng::{Key, half};
#[cfg(feature = "ndarray")]
pub use ndarray;
#[cfg(feature = "proptest")]
pub use proptest;

#[cfg(feature = "candle")]
pub use candle::Inputs;
pub use case::Case;
pub use check::Check;
pub use check::report::{Failure, Report, Verdict};
pub use describe::closure::Request;
pub use describe::description::Description;
pub use describe::parameter::Parameter;
pub use describe::size::Size;
pub use describe::spec::TensorSpec;
pub use describe::value::{Parameters, Value};
pub use error::{Error, ErrorKind, Result};
pub use fuzzer::Fuzzer;
pub use generate::elements::Special;
#[cfg(feature = "proptest")]
pub use strategy::CaseTree;
pub use tensor::data::TensorData;
pub use tensor::layout::Layout;
pub use tensor::storage::{DType, Element, Storage};
