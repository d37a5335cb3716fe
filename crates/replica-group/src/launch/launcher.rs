//! The launchers, the variables that each sets, and which one counts.
//!
//! Launchers nest: torchrun or `mpirun` often runs inside a Slurm allocation, and its processes
//! inherit Slurm's variables. Only the innermost launcher knows this process's own rank. So **one
//! launcher gives every value**, the first of [`INNERMOST_FIRST`] that has left its mark.

use super::environment::Environment;

/// What started this process.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Launcher {
    /// None: the process is rank 0 of 1.
    Alone,
    /// torchrun, or anything else that sets `RANK` and `WORLD_SIZE`.
    Torchrun,
    /// Open MPI's `mpirun`.
    OpenMpi,
    /// MPICH's Hydra, or anything else that sets `PMI_RANK` and `PMI_SIZE`.
    Mpich,
    /// Slurm's `srun`.
    Slurm,
}

/// The names of one launcher's variables.
pub(super) struct Names {
    pub(super) launcher: Launcher,
    pub(super) rank: &'static str,
    pub(super) world_size: &'static str,
    pub(super) local_rank: &'static str,
    /// A number, except that Slurm's is a list with an entry for each node.
    pub(super) local_size: &'static str,
    pub(super) node: Option<&'static str>,
}

const TORCHRUN: Names = Names {
    launcher: Launcher::Torchrun,
    rank: "RANK",
    world_size: "WORLD_SIZE",
    local_rank: "LOCAL_RANK",
    local_size: "LOCAL_WORLD_SIZE",
    node: Some("GROUP_RANK"),
};

const OPEN_MPI: Names = Names {
    launcher: Launcher::OpenMpi,
    rank: "OMPI_COMM_WORLD_RANK",
    world_size: "OMPI_COMM_WORLD_SIZE",
    local_rank: "OMPI_COMM_WORLD_LOCAL_RANK",
    local_size: "OMPI_COMM_WORLD_LOCAL_SIZE",
    node: None,
};

const MPICH: Names = Names {
    launcher: Launcher::Mpich,
    rank: "PMI_RANK",
    world_size: "PMI_SIZE",
    local_rank: "MPI_LOCALRANKID",
    local_size: "MPI_LOCALNRANKS",
    node: None,
};

const SLURM: Names = Names {
    launcher: Launcher::Slurm,
    rank: "SLURM_PROCID",
    world_size: "SLURM_STEP_NUM_TASKS",
    local_rank: "SLURM_LOCALID",
    local_size: "SLURM_STEP_TASKS_PER_NODE",
    node: Some("SLURM_NODEID"),
};

/// A launcher comes before those that it can run inside.
const INNERMOST_FIRST: [&Names; 4] = [&TORCHRUN, &OPEN_MPI, &MPICH, &SLURM];

/// The rank that PMIx gives, with no size.
const PMIX_RANK: &str = "PMIX_RANK";

/// The rank that Hydra gives in its `-pmi-port` mode, with no size.
const HYDRA_RANK: &str = "PMI_ID";

/// What the variables show of a launcher.
pub(super) enum Evidence {
    /// This launcher's variables are the ones to read.
    Of(&'static Names),
    /// This variable shows that a launcher is at work, but only MPI can tell the world's size.
    RankOnly(&'static str),
    Nothing,
}

pub(super) fn detect(environment: &Environment) -> Evidence {
    for names in INNERMOST_FIRST {
        if has_launched(names, environment) {
            return Evidence::Of(names);
        }
    }
    // These come last, since a launcher that gives a size may set one of them as well.
    for name in [PMIX_RANK, HYDRA_RANK] {
        if environment.has(name) {
            return Evidence::RankOnly(name);
        }
    }
    Evidence::Nothing
}

fn has_launched(names: &Names, environment: &Environment) -> bool {
    if names.launcher != Launcher::Slurm {
        // Either is enough, so that half a launch is reported and not ignored.
        return environment.has(names.rank) || environment.has(names.world_size);
    }

    // `sbatch` sets the rank for its one process too. Only a step, which `srun` starts, has a size.
    let in_step = environment.has(names.world_size);
    // Hydra inside a step passes the step's variables on. PMIx's rank is no such sign, since `srun`
    // sets that itself.
    let inherited = environment.has(HYDRA_RANK);
    in_step && !inherited
}

/// Whether an `mpirun` says that there are other ranks, whatever any other launcher says.
pub(super) fn mpirun_has_others(environment: &Environment) -> bool {
    [OPEN_MPI.world_size, MPICH.world_size]
        .into_iter()
        .filter_map(|name| environment.get(name))
        .any(|size| size != "1")
}
