//! `cargo xtask bench`: each row times ours and its peer on the same input, alternating, and checks both results.

mod data;
mod harness;
mod python;
mod suites;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use harness::{Bench, Row};
use suites::{fuzz, group, micro, pack, rng, sampler, scale};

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
    // One thread, unless a row makes a pool of its own.
    rayon::ThreadPoolBuilder::new()
        .num_threads(1)
        .use_current_thread()
        .build_global()?;
    if let Ok(request) = std::env::var(scale::MEASURE) {
        return scale::measure(&request);
    }
    let options = Options::parse();
    let all: Vec<&Row> = [
        pack::ROWS,
        micro::ROWS,
        rng::ROWS,
        sampler::ROWS,
        group::ROWS,
        fuzz::ROWS,
        scale::ROWS,
    ]
    .into_iter()
    .flatten()
    .collect();
    let rows: Vec<&&Row> = all
        .iter()
        .filter(|row| row.name.starts_with(&options.prefix))
        .collect();
    let names: Vec<&str> = all.iter().map(|row| row.name).collect();
    ensure!(
        !rows.is_empty(),
        "no row starts with {:?}; the rows are {}",
        options.prefix,
        names.join(", ")
    );

    let mut bench = Bench {
        python: options.peers.then(python::Python::start).transpose()?,
        data: options.data,
    };
    let mut results = Vec::new();
    println!(
        "{:<20}{:>11}{:>11}{:>9}{:>8}  peer",
        "row", "ours", "peer", "ratio", "target"
    );
    for row in rows {
        results.extend(
            row.report(&mut bench)
                .with_context(|| format!("the row {} failed", row.name))?,
        );
    }
    if let Some(path) = options.json {
        let text = serde_json::to_string_pretty(&results)? + "\n";
        std::fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}
