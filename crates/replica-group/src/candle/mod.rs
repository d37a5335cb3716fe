//! Groupings and collectives on candle tensors.
//!
//! [`communicator`] has the methods that this feature adds to a communicator, and the three modules
//! [`collectives`], [`gradients`] and [`parallel`] do their work. [`simulate`] has those that it
//! adds to a grouping. [`devices`] has what a GPU needs.

mod collectives;
mod communicator;
mod devices;
mod gradients;
mod parallel;
mod simulate;
mod tensors;

pub use gradients::Gradients;
pub use simulate::Retrieval;
