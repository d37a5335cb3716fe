//! Times an operation over drawn shapes and layouts, and prints a table with the slowest for each
//! element first. A benchmark on one contiguous shape would miss the layouts on which it crawls.
//!
//! Run it with `cargo run --release --example time_operation`.

use std::hint::black_box;
use std::time::{Duration, Instant};

use tensor_fuzz::candle_core::{Device, Tensor};
use tensor_fuzz::{Description, Fuzzer, Key, Layout, Parameter, Result, TensorSpec};

const CASES: u64 = 20;
/// How often the operation is timed on each case.
const REPEATS: usize = 5;

struct Timing {
    layout: Layout,
    nanoseconds_per_element: f64,
}

fn main() -> Result<()> {
    let fuzzer = Fuzzer::new(Key::new(0), describe_inputs())?;

    let mut timings = Vec::new();
    for index in 0..CASES {
        let x = fuzzer.case(index)?.tensor("x")?.clone();
        let time = fastest_time(&x.to_candle(&Device::Cpu)?)?;
        timings.push(Timing {
            layout: x.layout().clone(),
            nanoseconds_per_element: time.as_nanos() as f64 / x.layout().elem_count() as f64,
        });
    }
    print_slowest_first(timings);

    // A high rate means that the limit on elements, and not the ranges, is choosing the shapes.
    let rejected = 100.0 * fuzzer.rejection_rate(CASES)?;
    println!("{rejected:.0}% of attempts were rejected");
    Ok(())
}

/// One tensor of three axes, which are often permuted and sometimes stepped.
fn describe_inputs() -> Description {
    let axes = ["a", "b", "c"];
    let mut description = Description::new();
    for axis in axes {
        // Log-uniform, so that an axis is as likely to be near 10 as near 100.
        description = description.parameter(Parameter::log_uniform(axis, 4..=512));
    }

    let x = TensorSpec::new("x", axes)
        .probability_unpermuted(0.5)
        .probability_step(0.15)
        .elements(10_000..=500_000);
    description.tensor(x)
}

/// Times the operation, a sum over the last axis. Noise only adds time, so the fastest run counts.
fn fastest_time(x: &Tensor) -> Result<Duration> {
    let mut fastest = Duration::MAX;
    for _ in 0..REPEATS {
        let start = Instant::now();
        black_box(x.sum(2)?);
        fastest = fastest.min(start.elapsed());
    }
    Ok(fastest)
}

fn print_slowest_first(mut timings: Vec<Timing>) {
    timings.sort_by(|a, b| f64::total_cmp(&b.nanoseconds_per_element, &a.nanoseconds_per_element));

    println!("{:>12}  {:<18}{:<12}steps", "ns/element", "shape", "order");
    for timing in timings {
        let time = timing.nanoseconds_per_element;
        // A list is made into text first, or the width would apply to each of its numbers.
        let shape = format!("{:?}", timing.layout.shape());
        let order = format!("{:?}", timing.layout.order());
        let steps = timing.layout.steps();
        println!("{time:>12.2}  {shape:<18}{order:<12}{steps:?}");
    }
}
