//! Times an operation over drawn shapes and layouts, and prints a table with the slowest for each element first.
//!
//! Run it with `cargo run --release -p tensor-fuzz --features candle --example time_operation`.

use std::time::Instant;

use tensor_fuzz::candle_core::Device;
use tensor_fuzz::{Description, Fuzzer, Key, Parameter, Result, TensorSpec};

fn main() -> Result<()> {
    let sizes = ["a", "b", "c"].map(|name| Parameter::log_uniform(name, 4..=512));
    let x = TensorSpec::new("x", ["a", "b", "c"])
        .probability_unpermuted(0.5)
        .probability_step(0.15)
        .elements(10_000..=500_000);
    let fuzzer = Fuzzer::new(
        Key::new(0),
        sizes
            .into_iter()
            .fold(Description::new(), Description::parameter)
            .tensor(x),
    )?;

    let mut rows = Vec::new();
    for case in fuzzer.cases().take(20) {
        let case = case?;
        let layout = case.tensor("x")?.layout().clone();
        let x = case.into_candle(&Device::Cpu)?.remove(0);
        let mut fastest = f64::INFINITY;
        for _ in 0..5 {
            let start = Instant::now();
            std::hint::black_box(x.sum(2)?);
            fastest = fastest.min(start.elapsed().as_secs_f64());
        }
        rows.push((1e9 * fastest / layout.elem_count() as f64, layout));
    }

    rows.sort_by(|a, b| b.0.total_cmp(&a.0));
    println!("{:>12}  {:<18}{:<12}steps", "ns/element", "shape", "order");
    for (time, layout) in rows {
        println!(
            "{time:>12.2}  {:<18}{:<12}{:?}",
            format!("{:?}", layout.shape()),
            format!("{:?}", layout.order()),
            layout.steps()
        );
    }
    println!(
        "{:.0}% of attempts were rejected",
        100.0 * fuzzer.rejection_rate(20)?
    );
    Ok(())
}
