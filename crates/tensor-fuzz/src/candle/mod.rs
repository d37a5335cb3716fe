//! Cases as candle tensors, and checks on functions of them.
//!
//! The public methods are in [`tensors`], for `Case` and `TensorData`, and in [`checks`], for
//! `Check`. The algorithms behind them are [`view`], which reaches an exact layout, and
//! [`gradients`], which also has `ModelCheck`.

mod checks;
mod compare;
mod dtypes;
mod gradients;
mod halt;
mod settings;
mod tensors;
mod view;

pub use gradients::{ModelCheck, ModelReport};
pub use tensors::Inputs;

pub(crate) use settings::Settings;
