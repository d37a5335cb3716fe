//! The benchmarks themselves, by what they measure.
//!
//! Each file lists its own in `BENCHMARKS`. The sizes and the counts of rounds in these files
//! decide no promised value, but the figures in `docs/benchmarks.md` hold only for them.

pub(crate) mod command;
mod corpora;
mod fuzz;
mod group;
mod kernels;
mod lora;
mod micro;
mod pack;
mod packed_data;
mod rng;
mod sampler;
pub(crate) mod scale;
mod training;

use crate::benchmark::Benchmark;

/// Every benchmark, in the order of the report.
pub(crate) fn all() -> impl Iterator<Item = &'static Benchmark> {
    let suites = [
        pack::BENCHMARKS,
        command::BENCHMARKS,
        packed_data::BENCHMARKS,
        micro::BENCHMARKS,
        kernels::BENCHMARKS,
        lora::BENCHMARKS,
        rng::BENCHMARKS,
        sampler::BENCHMARKS,
        corpora::BENCHMARKS,
        group::BENCHMARKS,
        training::BENCHMARKS,
        fuzz::BENCHMARKS,
        scale::BENCHMARKS,
    ];
    suites.into_iter().flatten()
}
