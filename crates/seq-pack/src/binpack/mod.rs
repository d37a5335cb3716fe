//! The algorithms that put numbers into bins, for the packer, the splitter and the balancer.

pub(crate) mod best_fit;
pub(crate) mod bound;
pub(crate) mod even;
mod rooms;
pub(crate) mod tight;
