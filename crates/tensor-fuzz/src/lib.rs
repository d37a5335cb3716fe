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
mod closure;
pub mod compat;
mod data;
mod description;
mod elements;
mod error;
mod fuzzer;
mod layout;
mod memory;
mod parameter;
mod portable;
mod presets;
mod recipe;
mod report;
mod shrink;
mod size;
mod source;
mod spec;
mod storage;
#[cfg(feature = "proptest")]
mod strategy;
mod token;
mod validate;
mod value;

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
pub use closure::Request;
pub use data::TensorData;
pub use description::Description;
pub use elements::Special;
pub use error::{Error, ErrorKind, Result};
pub use fuzzer::Fuzzer;
pub use layout::Layout;
pub use parameter::Parameter;
pub use report::{Failure, Report, Verdict};
pub use size::Size;
pub use spec::TensorSpec;
pub use storage::{DType, Element, Storage};
#[cfg(feature = "proptest")]
pub use strategy::CaseTree;
pub use value::{Parameters, Value};
