//! Turns tensor-fuzz on candle's own operations.
//!
//! A tensor's values do not depend on how it lies in memory, so neither should any result. Each
//! operation runs on tensors that are permuted, stepped, offset, broadcast or overlapping, and
//! again on fresh contiguous copies of them. If the two results differ then one of them is wrong,
//! and the hunt never has to know what the operation should compute.
//!
//! To hunt in an operation of your own, describe its inputs as `families.rs` does, and list it as
//! `operations/` does.

#[cfg(test)]
mod confirmed;
mod families;
mod operations;

use std::error::Error;
use std::io::{Write, stdout};
use std::process::ExitCode;
use std::{panic, thread};

use clap::Parser;
use tensor_fuzz::{Failure, Report};

#[derive(Parser)]
#[command(
    name = "cargo xtask hunt",
    about = "Looks for wrong results in candle's own operations"
)]
struct Options {
    /// The cases for each operation
    #[arg(long, value_name = "N", default_value_t = 5000)]
    cases: u64,

    /// The seed of the cases
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,
}

fn main() -> ExitCode {
    silence_panics_of_other_threads();
    if let Err(error) = hunt(&Options::parse()) {
        eprintln!("error: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

/// A check keeps the panics of its own thread quiet, but candle's threads panic too. The reports
/// have the messages, so nothing is lost.
fn silence_panics_of_other_threads() {
    panic::set_hook(Box::new(|info| {
        if thread::current().name() == Some("main") {
            eprintln!("{info}");
        }
    }));
}

/// Prints one line for each operation.
fn hunt(options: &Options) -> Result<(), Box<dyn Error>> {
    for operation in operations::all() {
        let report = operation.examine(options.seed, options.cases)?;
        // `println!` would panic once a reader such as `head` has closed the pipe.
        writeln!(stdout(), "{}", summarise(operation.name, &report))?;
    }
    Ok(())
}

fn summarise(name: &str, report: &Report) -> String {
    let mut line = format!("{name:<32}{:<10}{} cases", report.verdict(), report.cases());
    if let Some(Failure { case, detail, .. }) = report.failure() {
        // Only the verdict may use a verdict's word, so that the lines can be searched.
        let detail = detail.replace("it panicked: ", "");
        line += &format!("  {case}; {detail}");
    }
    // A detail may have several lines, and each operation gets only one.
    line.replace('\n', "; ")
}
