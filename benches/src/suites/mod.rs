//! The benchmarks themselves, by what they measure.

pub(crate) mod fuzz;
pub(crate) mod group;
pub(crate) mod micro;
pub(crate) mod pack;
pub(crate) mod rng;
pub(crate) mod sampler;
pub(crate) mod scale;
