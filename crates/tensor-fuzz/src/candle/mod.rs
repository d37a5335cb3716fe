//! Cases as candle tensors, and checks on functions of them.
//!
//! The public methods are in [`tensors`], for `Case` and `TensorData`, and in [`checks`], for
//! `Check`. The algorithms behind them are [`view`], which reaches an exact layout, and
//! [`gradients`].

mod checks;
mod compare;
mod differences;
mod dtypes;
mod gradients;
mod halt;
mod tensors;
mod view;

pub use tensors::Inputs;
