//! Which ranks belong together.

pub(crate) mod grouping;
pub(crate) mod mesh;
pub(crate) mod radix;
pub(crate) mod refinement;
mod saved;
