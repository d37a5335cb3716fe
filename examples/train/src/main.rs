//! How the process becomes ranks: it is alone, it is one rank of a launcher's job, or it runs
//! several ranks on threads. Whichever it is, each rank calls the same [`train::run`].

use std::io::{Write, stderr, stdout};
use std::panic::catch_unwind;
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use clap::Parser;
use replica_group::{Communicator, Launch};
use train::{Options, SHARDS};

#[derive(Parser)]
#[command(
    name = "cargo xtask demo",
    about = "Trains a small transformer, to the same weights on any number of ranks"
)]
struct Arguments {
    #[command(flatten)]
    options: Options,

    /// Run this many ranks, on threads of this process
    #[arg(long, value_name = "N")]
    ranks: Option<usize>,
}

fn main() -> ExitCode {
    let Arguments { options, ranks } = Arguments::parse();
    let outcome = match ranks {
        Some(ranks) => run_on_threads(&options, ranks),
        None => Communicator::run(|world| train::run(&options, world, &mut stdout())),
    };

    if let Err(error) = outcome {
        // `eprintln!` would panic if the log is full or closed, and so change the exit status.
        let _ = writeln!(stderr(), "error: {error:#}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn run_on_threads(options: &Options, ranks: usize) -> Result<()> {
    ensure!(ranks > 0, "--ranks is 0, but a run needs 1 to {SHARDS}");
    ensure!(
        ranks <= SHARDS,
        "{ranks} ranks are more than the {SHARDS} logical shards"
    );
    ensure_only_process()?;

    let noun = if ranks == 1 { "rank" } else { "ranks" };
    let _ = writeln!(
        stderr(),
        "running {ranks} {noun} on threads of this process"
    );

    // A rank that panics ends the job with status 1 under MPI, so it does here too.
    let outcome = catch_unwind(|| {
        Communicator::run_on_threads(ranks, |world| train::run(options, world, &mut stdout()))
    });
    match outcome {
        Ok(Ok(_)) => Ok(()),
        Ok(Err(error)) => Err(error),
        Err(_) => bail!("a rank panicked"),
    }
}

/// Refuses a launcher's job of several processes, each of which would train the whole run.
fn ensure_only_process() -> Result<()> {
    let processes = Launch::from_env()?.world_size();
    ensure!(
        processes == 1,
        "--ranks runs threads in one process, but a launcher has started {processes}; leave it out"
    );

    // A container's variables may say 1 although mpirun has started others. Joining finds that out.
    Communicator::run(|_world| Ok(()))
}
