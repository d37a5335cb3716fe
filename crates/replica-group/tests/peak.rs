//! The most memory that a sum of gradients holds. The allocator counts for the whole process, so
//! this is a binary of its own, with one test.

#![cfg(feature = "candle")]

use std::collections::BTreeMap;

use peak_alloc::PeakAlloc;
use replica_group::candle_core::{DType, Device, Var};
use replica_group::{Communicator, Result};

#[global_allocator]
static ALLOCATOR: PeakAlloc = PeakAlloc;

const VARIABLES: usize = 48;
const VARIABLE_LEN: usize = 100_000;

/// A rank's peak, on average, in sizes of all the gradients.
fn peak(ranks: usize, shards: usize, micro_batches: usize) -> Result<f64> {
    let mut variables = BTreeMap::new();
    for index in 0..VARIABLES {
        let variable = Var::ones(VARIABLE_LEN, DType::F32, &Device::Cpu)?;
        variables.insert(index.to_string(), variable);
    }

    ALLOCATOR.reset_peak_usage();
    let before = ALLOCATOR.current_usage();
    Communicator::run_on_threads(ranks, |world| {
        world.sum_gradients(&variables, shards, |_, gradients| -> Result<()> {
            for _ in 0..micro_batches {
                let mut loss = variables["0"].sum_all()?;
                for variable in variables.values().skip(1) {
                    loss = (loss + variable.sum_all()?)?;
                }
                gradients.backward(&loss)?;
            }
            Ok(())
        })
    })?;
    let held = ALLOCATOR.peak_usage() - before;
    Ok(held as f64 / (ranks * VARIABLES * VARIABLE_LEN * size_of::<f32>()) as f64)
}

#[test]
fn a_rank_holds_one_more_gradient_for_each_doubling_of_its_shards() -> Result<()> {
    // A few variables in passing, and the buffers of a round.
    const SLACK: f64 = 0.15;

    for (ranks, shards, micro_batches, stated) in [
        (1, 1, 1, 1.0),
        (1, 7, 1, 3.0),
        (1, 8, 1, 4.0),
        (1, 8, 2, 5.0),
        (2, 2, 1, 1.0),
        (2, 8, 1, 3.0),
        // These ranks hold 2, 2 and 3.
        (3, 8, 1, 7.0 / 3.0),
    ] {
        let peak = peak(ranks, shards, micro_batches)?;
        let case = format!("{ranks} ranks, {shards} shards, {micro_batches} micro-batches");
        println!("{case}: {peak:.2}");
        assert!((1.0..stated + SLACK).contains(&peak), "{case}: {peak}");
    }
    Ok(())
}
