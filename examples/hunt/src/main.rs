//! Turns tensor-fuzz on candle: each operation has to give the same result on awkward layouts as on fresh copies.

#[cfg(test)]
mod confirmed;
mod families;
mod operations;

use std::io::Write;
use std::process::ExitCode;

use clap::Parser;
use operations::Operation;
use tensor_fuzz::{Fuzzer, Key, Report};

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

fn examine(operation: &Operation, seed: u64, cases: u64) -> tensor_fuzz::Result<Report> {
    Fuzzer::new(Key::new(seed).child(operation.name), (operation.family)())?
        .check(cases)
        .allow_refusals(true)
        .layouts(operation.run)
}

fn hunt(options: &Options) -> Result<(), Box<dyn std::error::Error>> {
    for operation in operations::all() {
        let report = examine(&operation, options.seed, options.cases)?;
        let shrunk = report.failure().map_or(String::new(), |failure| {
            // Only the verdict may use a verdict's word, so that the lines can be searched.
            format!(
                "  {}; {}",
                failure.case,
                failure.detail.replace("it panicked: ", "")
            )
            .replace('\n', "; ")
        });
        writeln!(
            std::io::stdout(),
            "{:<32}{:<10}{} cases{shrunk}",
            operation.name,
            report.verdict(),
            report.cases()
        )?;
    }
    Ok(())
}

fn main() -> ExitCode {
    // candle's own threads panic too, where a check cannot keep them quiet. The reports have the messages.
    std::panic::set_hook(Box::new(|info| {
        if std::thread::current().name() == Some("main") {
            eprintln!("{info}");
        }
    }));
    hunt(&Options::parse()).map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
