//! Which ranks belong together. All of it is arithmetic: nothing here talks to another rank.
//!
//! A mesh or a grouping covers some [`ranks`], which need not be `0..n`. Inside, each is known by
//! its *ordinal*: how many of those ranks are below it. In the sub-mesh of ranks 2, 3, 6 and 7,
//! rank 6 has ordinal 2. So the two public types are each a set of ranks, and a structure on the
//! ordinals `0..n`:
//!
//! | Type | Structure |
//! |---|---|
//! | [`Mesh`] | [`axes`], which give each ordinal its coordinates |
//! | [`Grouping`] | a [`partition`], which gives each ordinal its group |
//!
//! A [`radix`] describes any evenly spaced set in a few numbers, so neither has to list its ranks.

mod axes;
mod grouping;
mod mesh;
mod partition;
mod radix;
mod ranks;
mod refinement;
mod saved;
mod shards;

pub use grouping::{Grouping, Refinement};
pub use mesh::Mesh;
pub(crate) use partition::Partition;
pub(crate) use ranks::list_ranks;
pub(crate) use refinement::{Strided, gcd};
pub(crate) use shards::shards_of_rank;
