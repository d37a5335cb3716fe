//! How many samples each batch gets.
//!
//! The caller describes that with a [`Sizing`], which the builder checks and turns into [`Sizes`].
//! A fixed size needs nothing more. Sizes that follow a feature come from a [`schedule`], and a
//! token [`budget`] cuts whole batches. In each case an epoch has one sequence of sizes, which
//! knows nothing of the shard count, and in which the sum before any point is quick to find.

mod budget;
mod lookup;
mod schedule;
mod sizing;

pub(crate) use budget::{Batches, Counting};
pub(crate) use schedule::{BlockCache, Schedule};
pub(crate) use sizing::Sizes;
pub use sizing::Sizing;
