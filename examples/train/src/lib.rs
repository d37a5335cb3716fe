//! Trains a small byte-level transformer. Kill it, resume it on another number of ranks, and get the same weights.
//!
//! Start at `trainer.rs`. `model.rs`, `adamw.rs` and `checkpoint.rs` each stand alone, to be copied.

mod adamw;
mod checkpoint;
mod model;
mod progress;
mod text;
mod trainer;

use std::io::Write;
use std::num::NonZeroU64;
use std::path::PathBuf;

use anyhow::{Context, Result};
use candle_core::Device;
use checkpoint::Folder;
use clap::{Parser, ValueEnum};
use progress::{Progress, say};
use replica_group::Communicator;
use trainer::Trainer;

/// The flags.
#[derive(Debug, Parser)]
#[command(
    name = "cargo xtask demo",
    about = "Trains a small transformer. With `--ranks N`, it runs on N processes under mpirun"
)]
pub struct Options {
    /// The text to learn, whose paragraphs are the samples [default: a built-in one]
    #[arg(long, value_name = "FILE")]
    text: Option<PathBuf>,
    /// The steps in the whole run
    #[arg(long, value_name = "N", default_value_t = 300)]
    steps: u64,
    /// The seed of the weights, the order of the data and the dropout
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,
    /// Save in this folder, and resume from it
    #[arg(long, value_name = "DIR")]
    checkpoint: Option<PathBuf>,
    /// The steps between saves
    #[arg(long, value_name = "K", default_value = "50")]
    checkpoint_every: NonZeroU64,
    /// Save and end once this many steps of the run are done
    #[arg(long, value_name = "K")]
    stop_after: Option<u64>,
    /// Where to compute
    #[arg(long, value_enum, default_value = "cpu")]
    device: Hardware,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
enum Hardware {
    Cpu,
    Cuda,
}

/// Trains, or resumes, on the ranks of `world`. Rank 0 writes the report to `out`.
pub fn run(options: &Options, world: &Communicator, out: &mut impl Write) -> Result<()> {
    let (shards, leads) = (world.own_shards(trainer::SHARDS)?, world.rank() == 0);
    say(format_args!(
        "rank {} of {}, with shards {} to {}",
        world.rank(),
        world.world_size(),
        shards.start,
        shards.end - 1
    ));
    let device = match options.device {
        Hardware::Cpu => Device::Cpu,
        // Give each rank a GPU of its own with CUDA_VISIBLE_DEVICES, or with Slurm's --gpus-per-task.
        Hardware::Cuda => Device::new_cuda(0).context("cannot use CUDA")?,
    };
    let mut trainer = Trainer::new(
        text::samples(options.text.as_deref(), model::CONTEXT)?,
        options.seed,
        options.steps,
        &device,
    )?;

    // Rank 0 alone writes. All read, once it holds the folder.
    let folder = options
        .checkpoint
        .as_deref()
        .filter(|_| leads)
        .map(Folder::open)
        .transpose()?;
    world.barrier()?;
    let mut resumed = false;
    if let Some(path) = &options.checkpoint {
        let restored = checkpoint::latest(path)
            .and_then(|latest| latest.map(|latest| trainer.restore(&latest)).transpose());
        resumed = restored
            .with_context(|| format!("cannot resume from {}", path.display()))?
            .is_some();
    }
    let end = options.steps.min(options.stop_after.unwrap_or(u64::MAX));
    world.agree(
        "the settings, cursor and weights",
        format!("{end} {}", trainer.fingerprint()?),
    )?;
    if leads {
        say(format_args!("starting at step {}", trainer.steps_done()));
    }

    match &folder {
        Some(folder) if end > trainer.steps_done() => folder.check_writable()?,
        Some(folder) if !resumed => folder.save(&trainer.checkpoint()?)?,
        _ => {}
    }
    let progress = Progress::new(trainer.steps_done(), options.steps, leads);
    for step in trainer.steps_until(end)? {
        let loss = trainer.train(&step, world)?;
        progress.advance(trainer.steps_done(), loss);
        if let Some(folder) = folder.as_ref().filter(|_| {
            trainer.steps_done() % options.checkpoint_every == 0 || trainer.steps_done() == end
        }) {
            folder.save(&trainer.checkpoint()?)?;
        }
    }
    progress.finish();
    world.agree("the weights", trainer.fingerprint()?)?;
    if leads {
        report(&trainer, options.steps, out).context("cannot write the report")
    } else {
        Ok(())
    }
}

fn report(trainer: &Trainer, steps: u64, out: &mut impl Write) -> Result<()> {
    if trainer.steps_done() < steps {
        writeln!(
            out,
            "stopped after {} of {steps} steps",
            trainer.steps_done()
        )?;
    } else {
        if let Some(loss) = trainer.recent_loss() {
            writeln!(
                out,
                "loss {loss:.2} nats a byte, against a unigram entropy of {:.2}",
                trainer.unigram_entropy()
            )?;
        }
        writeln!(
            out,
            "packing saved {:.0}% of the places that padded batches would take",
            100.0 * trainer.padding_saved()?
        )?;
        for line in 0..3 {
            writeln!(out, "> {}", trainer.generate(line)?)?;
        }
    }
    Ok(writeln!(out, "weights {}", trainer.weights_digest()?)?)
}
