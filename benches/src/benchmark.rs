//! What a benchmark is, and the line that it prints.

use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::data::Data;
use crate::python::Python;
use crate::timing::{Times, format_seconds};

/// Set in the process that is started for one [`Benchmark::Memory`].
pub(crate) const FRESH_VARIABLE: &str = "SAMESTEP_BENCH_FRESH";

/// What the command line gives every benchmark.
pub(crate) struct Setup {
    pub(crate) python: Python,
    pub(crate) data: Data,
}

/// One entry of the report.
pub(crate) enum Benchmark {
    /// A race between ours and a peer.
    Timed {
        name: &'static str,
        peer: &'static str,
        /// How many times as fast as the peer ours has to be.
        target: f64,
        run: fn(&mut Setup) -> Result<Times>,
    },
    /// A race in which ours is in Python too, so that neither side runs without `--peers`.
    InPython {
        name: &'static str,
        peer: &'static str,
        target: f64,
        run: fn(&mut Setup) -> Result<Times>,
    },
    /// Figures that are not a race, such as a count of packs. `run` puts them into words.
    Figures {
        name: &'static str,
        run: fn(&mut Setup) -> Result<String>,
    },
    /// Peaks of memory, in words. `run` gets a fresh process, and so do its peers.
    Memory {
        name: &'static str,
        run: fn(&mut Setup) -> Result<String>,
    },
}

impl Benchmark {
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Benchmark::Timed { name, .. }
            | Benchmark::InPython { name, .. }
            | Benchmark::Figures { name, .. }
            | Benchmark::Memory { name, .. } => name,
        }
    }

    /// Runs the benchmark and prints its line. A timed one also gives its record for `--json`.
    pub(crate) fn run(&self, setup: &mut Setup) -> Result<Option<Value>> {
        match *self {
            Benchmark::InPython { name, .. } if !setup.python.is_present() => {
                println!("{name:<24}needs --peers");
                Ok(None)
            }
            Benchmark::Timed {
                name,
                peer,
                target,
                run,
            }
            | Benchmark::InPython {
                name,
                peer,
                target,
                run,
            } => {
                let times = run(setup)?;
                print_times(name, peer, target, times);
                Ok(Some(json!({
                    "name": name,
                    "ours": times.ours,
                    "peer": times.peer,
                    "ratio": times.ratio(),
                })))
            }
            Benchmark::Memory { name, .. } if std::env::var_os(FRESH_VARIABLE).is_none() => {
                run_afresh(name, setup)?;
                Ok(None)
            }
            Benchmark::Figures { name, run } | Benchmark::Memory { name, run } => {
                let figures = run(setup)?;
                println!("{name:<24}{figures}");
                Ok(None)
            }
        }
    }
}

/// Starts this program again, for one row.
fn run_afresh(name: &str, setup: &Setup) -> Result<()> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg(name).env(FRESH_VARIABLE, "1");
    if setup.python.is_present() {
        command.arg("--peers");
    }
    ensure!(command.status()?.success(), "its process failed");
    Ok(())
}

/// Prints the titles of the columns that [`print_times`] fills.
pub(crate) fn print_heading() {
    println!(
        "{:<24}{:>11}{:>11}{:>9}{:>8}  peer",
        "row", "ours", "peer", "ratio", "target"
    );
}

fn print_times(name: &str, peer_name: &str, target: f64, times: Times) {
    let ours = format_seconds(times.ours);
    let peer = match times.peer {
        Some(seconds) => format_seconds(seconds),
        None => "-".to_owned(),
    };
    let ratio = match times.ratio() {
        Some(ratio) => format!("{ratio:.2}×"),
        None => "-".to_owned(),
    };
    let remark = match times.ratio() {
        Some(ratio) if ratio < target => " (MISSED)",
        Some(_) => "",
        None => " (needs --peers)",
    };
    println!("{name:<24}{ours:>11}{peer:>11}{ratio:>9}{target:>7}×  {peer_name}{remark}");
}
