//! Makes the process one rank, or with `--ranks` several, each of which calls [`fine_tune::run`].

use std::io::{Write, stderr, stdout};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Parser;
use fine_tune::{Options, SHARDS};
use replica_group::Communicator;

#[derive(Parser)]
#[command(name = "cargo xtask fine-tune", long_about = None)]
#[command(about = "Trains LoRA adapters for a Llama-family model, the same on any number of ranks")]
struct Arguments {
    #[command(flatten)]
    options: Options,

    /// Train on this many ranks, from 1 to 8
    #[arg(long, value_name = "N")]
    ranks: Option<usize>,
}

fn main() -> ExitCode {
    let Arguments { options, ranks } = Arguments::parse();

    // This joins the job of mpirun or srun, if one of them started the process.
    let outcome = Communicator::run(|world| match ranks {
        None => fine_tune::run(&options, world, &mut stdout()),
        Some(ranks) => run_on_threads(&options, ranks, world.world_size()),
    });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            // Not `eprintln!`, which panics if the log is closed.
            let _ = writeln!(stderr(), "error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run_on_threads(options: &Options, ranks: usize, processes: usize) -> Result<()> {
    ensure!(
        (1..=SHARDS).contains(&ranks),
        "--ranks is {ranks}, but must be from 1 to {SHARDS}, the number of logical shards"
    );
    ensure!(
        processes == 1,
        "each of the launcher's {processes} processes is a rank already; leave --ranks out"
    );
    Communicator::run_on_threads(ranks, |world| fine_tune::run(options, world, &mut stdout()))?;
    Ok(())
}
