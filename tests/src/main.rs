//! `cargo xtask conformance [DIR]`.

use std::path::PathBuf;
use std::process::ExitCode;

const OWN_VECTORS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/vectors");

fn main() -> ExitCode {
    let mut arguments = std::env::args_os().skip(1);
    let folder = PathBuf::from(arguments.next().unwrap_or(OWN_VECTORS.into()));
    if arguments.next().is_some() {
        eprintln!("usage: cargo xtask conformance [DIR]");
        return ExitCode::from(2);
    }

    let tally = samestep_tests::replay(&folder);
    println!("{tally}");
    if tally.failures.is_empty() {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}
