//! Which rank this process is.

use pyo3::prelude::*;
use replica_group::{Launch, Launcher};

use crate::error::Result;

/// The fields of Python's `Launch`, which gets them as a dictionary.
#[derive(IntoPyObject)]
pub(crate) struct Fields {
    launcher: &'static str,
    rank: usize,
    world_size: usize,
    local_rank: Option<usize>,
    local_size: Option<usize>,
    node: Option<usize>,
}

/// Reads these variables, or else the process's own.
#[pyfunction]
pub(crate) fn read_launch(variables: Option<Vec<(String, String)>>) -> Result<Fields> {
    let launch = match variables {
        Some(variables) => Launch::from_vars(variables)?,
        None => Launch::from_env()?,
    };
    Ok(Fields {
        launcher: name_of(launch.launcher()),
        rank: launch.rank(),
        world_size: launch.world_size(),
        local_rank: launch.local_rank(),
        local_size: launch.local_size(),
        node: launch.node(),
    })
}

fn name_of(launcher: Launcher) -> &'static str {
    match launcher {
        Launcher::Alone => "alone",
        Launcher::Torchrun => "torchrun",
        Launcher::OpenMpi => "open-mpi",
        Launcher::Mpich => "mpich",
        Launcher::Slurm => "slurm",
        Launcher::Mvapich => "mvapich",
        Launcher::Jsm => "jsm",
        Launcher::Flux => "flux",
        _ => "other",
    }
}
