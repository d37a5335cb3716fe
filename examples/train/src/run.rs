//! A whole run: resume if there is a checkpoint, train, save along the way, and report.
//!
//! Every rank runs this same code and holds the same weights. Rank 0 leads: it alone saves, shows
//! the progress and writes the report.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use replica_group::Communicator;

use crate::checkpoint::{self, Folder};
use crate::data::SHARDS;
use crate::options::Options;
use crate::progress::{Progress, say};
use crate::trainer::Trainer;
use crate::{model, report, text};

/// Trains, or resumes, on the ranks of `world`. Rank 0 writes the report to `out`.
///
/// ```
/// use clap::Parser;
/// use replica_group::Communicator;
///
/// let options = train::Options::parse_from(["train", "--stop-after", "1"]);
/// let mut report = Vec::new();
/// train::run(&options, &Communicator::alone(), &mut report)?;
/// assert!(report.starts_with(b"stopped after 1 of 300 steps\nweights "));
/// # anyhow::Ok(())
/// ```
///
/// # Errors
/// If there are more ranks than shards, the text, the device or the checkpoint cannot be used, the
/// ranks disagree, the loss is not finite, a variable gets no gradient, or a checkpoint or the
/// report cannot be written.
pub fn run(options: &Options, world: &Communicator, out: &mut impl Write) -> Result<()> {
    let leads = world.rank() == 0;
    introduce(world)?;

    // A resumed run starts like a fresh one, and then overwrites what its steps have changed.
    let device = options.open_device()?;
    let samples = text::samples(options.text.as_deref(), model::CONTEXT)?;
    let mut trainer = Trainer::new(samples, options.seed, options.steps, &device)?;

    let folder = match &options.checkpoint {
        Some(path) if leads => Some(Folder::open(path)?),
        _ => None,
    };
    // The others read only once rank 0 has made and locked the folder. Until then another run
    // could be replacing the checkpoint in it.
    world.barrier()?;
    let resumed = match &options.checkpoint {
        Some(path) => resume(&mut trainer, path)
            .with_context(|| format!("cannot resume from {}", path.display()))?,
        None => false,
    };

    // Ranks with different flags, texts or checkpoints would train on, and silently go wrong.
    let start = format!("{} {}", options.end(), trainer.fingerprint()?);
    world.agree("the settings, cursor and weights", start)?;
    if leads {
        say(format_args!("starting at step {}", trainer.steps_done()));
    }

    if let Some(folder) = &folder {
        if trainer.steps_done() < options.end() {
            folder.check_writable()?;
        } else if !resumed {
            // A run always leaves a checkpoint, even one with no step to take.
            folder.save(&trainer.checkpoint()?)?;
        }
    }
    train_to_the_end(&mut trainer, options, world, folder.as_ref())?;

    // Weights are never sent, only gradients. This shows that no rank has drifted from the others.
    world.agree("the weights", trainer.fingerprint()?)?;
    if leads {
        report::write(&trainer, options.steps, out).context("cannot write the report")?;
    }
    Ok(())
}

/// Says which shards this rank computes, and refuses more ranks than shards.
fn introduce(world: &Communicator) -> Result<()> {
    let shards = world.own_shards(SHARDS)?;
    say(format_args!(
        "rank {} of {}, with shards {} to {}",
        world.rank(),
        world.world_size(),
        shards.start,
        shards.end - 1
    ));
    Ok(())
}

/// Restores the newest checkpoint in `folder`, and returns whether there is one.
fn resume(trainer: &mut Trainer, folder: &Path) -> Result<bool> {
    let Some(checkpoint) = checkpoint::latest(folder)? else {
        return Ok(false);
    };
    trainer.restore(&checkpoint)?;
    Ok(true)
}

/// The training loop. Only the rank that saves has a `folder`.
fn train_to_the_end(
    trainer: &mut Trainer,
    options: &Options,
    world: &Communicator,
    folder: Option<&Folder>,
) -> Result<()> {
    let progress = Progress::new(trainer.steps_done(), options.steps, world.rank() == 0);

    for step in trainer.steps_until(options.end())? {
        let loss = trainer.train(&step, world)?;
        let done = trainer.steps_done();
        progress.advance(done, loss);

        // A kill loses the steps since the last save, and the next run repeats them exactly.
        let save_is_due = done % options.checkpoint_every == 0 || done == options.end();
        if save_is_due && let Some(folder) = folder {
            folder.save(&trainer.checkpoint()?)?;
        }
    }

    progress.finish();
    Ok(())
}
