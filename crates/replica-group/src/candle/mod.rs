//! Groupings and collectives on candle tensors.
//!
//! [`communicator`] has the methods that this feature adds to a communicator, and the three modules
//! [`collectives`], [`gradients`] and [`parallel`] do their work. [`simulate`] has those that it
//! adds to a grouping.

mod collectives;
mod communicator;
mod gradients;
mod parallel;
mod simulate;
mod tensors;

pub use gradients::Gradients;
pub use simulate::Retrieval;
