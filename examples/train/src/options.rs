//! The flags of a run.

use std::num::NonZeroU64;
use std::path::PathBuf;

use anyhow::{Context, Result};
use candle_core::Device;
use clap::{Parser, ValueEnum};
use replica_group::Communicator;

/// What to train on, for how long, and where to save.
#[derive(Debug, Parser)]
pub struct Options {
    /// The text to learn, whose paragraphs are the samples [default: a built-in one]
    #[arg(long, value_name = "FILE")]
    pub(crate) text: Option<PathBuf>,

    /// The steps in the whole run
    #[arg(long, value_name = "N", default_value_t = 300)]
    pub(crate) steps: u64,

    /// The seed of the weights, the order of the data and the dropout
    #[arg(long, value_name = "S", default_value_t = 0)]
    pub(crate) seed: u64,

    /// Save in this folder, and resume from it
    #[arg(long, value_name = "DIR")]
    pub(crate) checkpoint: Option<PathBuf>,

    /// The steps between saves
    #[arg(long, value_name = "K", default_value = "50")]
    pub(crate) checkpoint_every: NonZeroU64,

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

impl Options {
    /// How many of the run's steps are done when this process stops training.
    pub(crate) fn end(&self) -> u64 {
        match self.stop_after {
            Some(stop_after) => stop_after.min(self.steps),
            None => self.steps,
        }
    }

    pub(crate) fn open_device(&self, world: &Communicator) -> Result<Device> {
        match self.device {
            Hardware::Cpu => Ok(Device::Cpu),
            Hardware::Cuda => world.cuda_device().context("cannot use CUDA"),
        }
    }
}
