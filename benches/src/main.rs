//! `cargo xtask bench`: times the crates beside their peers.
//!
//! A timed benchmark runs ours and its peer by turns on the same input, checks both results, and
//! reports the median times. The benchmarks are in [`suites`], and `docs/benchmarks.md` has their
//! figures.

mod benchmark;
mod check;
mod data;
mod memory;
mod python;
mod suites;
mod timing;

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use clap::Parser;

use crate::benchmark::{Benchmark, Setup};
use crate::data::Data;
use crate::python::Python;
use crate::suites::{command, scale};

#[derive(Parser)]
#[command(
    name = "cargo xtask bench",
    about = "Times the crates beside their peers"
)]
struct Options {
    /// Run only the rows whose names start with this
    #[arg(default_value = "")]
    prefix: String,
    /// Also run the Python peers, from the workspace's .venv
    #[arg(long)]
    peers: bool,
    /// A folder of real sequence lengths (see docs/benchmarks.md); without it they are synthetic
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Write the timed rows here, as [{"name", "ours", "peer", "ratio"}] in seconds
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
}

fn main() -> Result<()> {
    // Everything runs on one thread, unless a benchmark makes a pool of its own.
    rayon::ThreadPoolBuilder::new()
        .num_threads(1)
        .use_current_thread()
        .build_global()?;

    // The `scale` benchmark starts this program again for each of its measurements.
    if let Ok(request) = std::env::var(scale::REQUEST_VARIABLE) {
        return scale::measure_here(&request);
    }

    if std::env::var_os(command::COMMAND_VARIABLE).is_some() {
        std::process::exit(seq_pack::cli::run(std::env::args_os()).into());
    }

    let options = Options::parse();
    let benchmarks = select(&options.prefix)?;
    let python = if options.peers {
        Python::start()?
    } else {
        Python::absent()
    };
    let mut setup = Setup {
        python,
        data: Data::new(options.data),
    };

    if std::env::var_os(benchmark::FRESH_VARIABLE).is_none() {
        benchmark::print_heading();
    }
    let mut records = Vec::new();
    for benchmark in benchmarks {
        let record = benchmark
            .run(&mut setup)
            .with_context(|| format!("the row {} failed", benchmark.name()))?;
        // Only a timed benchmark has a record.
        records.extend(record);
    }

    if let Some(path) = options.json {
        let text = serde_json::to_string_pretty(&records)? + "\n";
        std::fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

/// The benchmarks whose names start with `prefix`. There has to be one.
fn select(prefix: &str) -> Result<Vec<&'static Benchmark>> {
    let selected: Vec<&Benchmark> = suites::all()
        .filter(|benchmark| benchmark.name().starts_with(prefix))
        .collect();
    if selected.is_empty() {
        let names: Vec<&str> = suites::all().map(Benchmark::name).collect();
        let names = names.join(", ");
        bail!("no row starts with {prefix:?}; the rows are {names}");
    }
    Ok(selected)
}
