//! `cargo xtask conformance [DIR]`.

use std::path::PathBuf;
use std::process::ExitCode;

fn main() -> ExitCode {
    let mut folders: Vec<PathBuf> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    if folders.len() > 1 {
        eprintln!("usage: cargo xtask conformance [DIR]");
        return ExitCode::from(2);
    }
    let tally = samestep_tests::replay(
        &folders
            .pop()
            .unwrap_or(concat!(env!("CARGO_MANIFEST_DIR"), "/vectors").into()),
    );
    println!("{tally}");
    if tally.failures.is_empty() {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}
