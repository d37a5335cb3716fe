//! The order of an epoch's samples, and how a stretch of it is dealt to the shards.

mod deal;
mod shuffle;
mod tail;

pub(crate) use deal::Deal;
pub(crate) use shuffle::Order;
pub use tail::Tail;
