//! The trainer as a process, alone or as one rank of a job.

use std::io::{Write, stderr, stdout};
use std::process::ExitCode;

use clap::Parser;
use replica_group::Communicator;

fn main() -> ExitCode {
    let options = train::Options::parse();
    let result = Communicator::run(|world| train::run(&options, world, &mut stdout()));
    if let Err(error) = &result {
        let _ = writeln!(stderr(), "error: {error:#}");
    }
    ExitCode::from(u8::from(result.is_err()))
}
