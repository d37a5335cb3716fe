//! The model's operations, each with a backward pass of its own. None gives a gradient to the
//! frozen numbers that it holds.
//!
//! candle could compose them all, but it would keep every intermediate tensor, work on one thread,
//! and compute a full gradient for each frozen matrix. Its own fused `rms_norm` and `rope` are
//! quick, but silently pass no gradient back.
//!
//! To follow the training, it is enough to know what each computes. The tests hold each against
//! its composed form.

mod linear;
mod norm;
mod rotary;
mod row_wise;
mod swiglu;

pub(crate) use linear::Linear;
pub(crate) use norm::RmsNorm;
pub(crate) use rotary::Rotary;
pub(crate) use row_wise::RowWise;
pub(crate) use swiglu::SwiGlu;
