//! How many samples each batch gets.

pub(crate) mod budget;
pub(crate) mod schedule;
pub(crate) mod sizing;
