//! The types of number that can be drawn.

pub(crate) mod element;
pub(crate) mod integer;
pub(crate) mod real;
