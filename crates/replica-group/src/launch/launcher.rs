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
    /// MPICH's Hydra, or anything else that sets `PMI_RANK` and `PMI_SIZE`, as `srun --mpi=pmi2`
    /// does.
    Mpich,
    /// Slurm's `srun`.
    Slurm,
    /// MVAPICH's `mpirun_rsh`.
    Mvapich,
    /// IBM's `jsrun`.
    Jsm,
    /// `flux run`.
    Flux,
}

/// The names of one launcher's variables.
pub(super) struct Names {
    pub(super) launcher: Launcher,
    pub(super) rank: &'static str,
    pub(super) world_size: &'static str,
    pub(super) local_rank: &'static str,
    /// A number, except that Slurm's is a list with an entry for each node.
    pub(super) local_size: Option<&'static str>,
    pub(super) node: Option<&'static str>,
}

pub(super) const TORCHRUN: Names = Names {
    launcher: Launcher::Torchrun,
    rank: "RANK",
    world_size: "WORLD_SIZE",
    local_rank: "LOCAL_RANK",
    local_size: Some("LOCAL_WORLD_SIZE"),
    node: Some("GROUP_RANK"),
};

pub(super) const OPEN_MPI: Names = Names {
    launcher: Launcher::OpenMpi,
    rank: "OMPI_COMM_WORLD_RANK",
    world_size: "OMPI_COMM_WORLD_SIZE",
    local_rank: "OMPI_COMM_WORLD_LOCAL_RANK",
    local_size: Some("OMPI_COMM_WORLD_LOCAL_SIZE"),
    node: None,
};

pub(super) const MPICH: Names = Names {
    launcher: Launcher::Mpich,
    rank: "PMI_RANK",
    world_size: "PMI_SIZE",
    local_rank: "MPI_LOCALRANKID",
    local_size: Some("MPI_LOCALNRANKS"),
    node: None,
};

pub(super) const SLURM: Names = Names {
    launcher: Launcher::Slurm,
    rank: "SLURM_PROCID",
    world_size: "SLURM_STEP_NUM_TASKS",
    local_rank: "SLURM_LOCALID",
    local_size: Some("SLURM_STEP_TASKS_PER_NODE"),
    node: Some("SLURM_NODEID"),
};

pub(super) const MVAPICH: Names = Names {
    launcher: Launcher::Mvapich,
    rank: "MV2_COMM_WORLD_RANK",
    world_size: "MV2_COMM_WORLD_SIZE",
    local_rank: "MV2_COMM_WORLD_LOCAL_RANK",
    local_size: Some("MV2_COMM_WORLD_LOCAL_SIZE"),
    node: None,
};

pub(super) const JSM: Names = Names {
    launcher: Launcher::Jsm,
    rank: "JSM_NAMESPACE_RANK",
    world_size: "JSM_NAMESPACE_SIZE",
    local_rank: "JSM_NAMESPACE_LOCAL_RANK",
    local_size: Some("JSM_NAMESPACE_LOCAL_SIZE"),
    node: None,
};

pub(super) const FLUX: Names = Names {
    launcher: Launcher::Flux,
    rank: "FLUX_TASK_RANK",
    world_size: "FLUX_JOB_SIZE",
    local_rank: "FLUX_TASK_LOCAL_ID",
    local_size: None,
    node: None,
};

/// Cray's PALS has no variable for the size, but may set PMI's.
pub(super) const PALS: Names = Names {
    rank: "PALS_RANKID",
    local_rank: "PALS_LOCAL_RANKID",
    local_size: Some("PALS_LOCAL_SIZE"),
    node: Some("PALS_NODEID"),
    ..MPICH
};

const CRAY_PMI: Names = Names {
    local_rank: "PMI_LOCAL_RANK",
    local_size: Some("PMI_LOCAL_SIZE"),
    ..MPICH
};

/// A launcher comes before those that it can run inside.
const INNERMOST_FIRST: [&Names; 7] = [&TORCHRUN, &OPEN_MPI, &MPICH, &MVAPICH, &JSM, &FLUX, &SLURM];

/// The launchers that set `PMI_RANK` and `PMI_SIZE` as Hydra does, but have local values of their
/// own.
pub(super) const SPEAKERS_OF_PMI: [&Names; 6] = [&MVAPICH, &JSM, &FLUX, &PALS, &SLURM, &CRAY_PMI];

/// The rank that PMIx gives, with no size.
pub(super) const PMIX_RANK: &str = "PMIX_RANK";

/// The rank that Hydra gives in its `-pmi-port` mode, with no size.
pub(super) const HYDRA_RANK: &str = "PMI_ID";

/// The rank that Cray's `aprun` gives, with no size.
pub(super) const ALPS_RANK: &str = "ALPS_APP_PE";

/// The ranks that may come without a size.
pub(super) const BARE_RANKS: [&str; 7] = [
    HYDRA_RANK,
    PMIX_RANK,
    MVAPICH.rank,
    JSM.rank,
    FLUX.rank,
    PALS.rank,
    ALPS_RANK,
];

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
    // These come after them, since a launcher that gives a size may set one of these as well.
    for name in BARE_RANKS {
        if environment.has_value(name) {
            return Evidence::RankOnly(name);
        }
    }
    // With no launcher to explain it, a size of several is half a launch.
    let size = TORCHRUN.world_size;
    if environment.has_value(size) && environment.number(size) != Ok(Some(1)) {
        return Evidence::Of(&TORCHRUN);
    }
    Evidence::Nothing
}

fn has_launched(names: &Names, environment: &Environment) -> bool {
    let has_rank = environment.has(names.rank);
    let has_size = environment.has(names.world_size);
    match names.launcher {
        // Job scripts export `WORLD_SIZE` for any launcher, so by itself it is no mark of this one.
        Launcher::Torchrun => has_rank || (has_size && has_local_values(names, environment)),
        // Either is enough, so that half a launch is reported and not ignored.
        Launcher::OpenMpi | Launcher::Mpich => has_rank || has_size,
        // `sbatch` sets the rank for its one process too. Only a step, which `srun` starts, has a
        // size. Hydra inside a step passes the step's variables on. PMIx's rank is no such sign,
        // since `srun` sets that itself.
        Launcher::Slurm => has_size && !environment.has(HYDRA_RANK),
        // Wrappers copy a rank into these names, for libraries that look for it there.
        _ => environment.has_value(names.rank) && environment.has_value(names.world_size),
    }
}

/// Whether any of the variables that place a process on its node is set.
fn has_local_values(names: &Names, environment: &Environment) -> bool {
    let local_names = [Some(names.local_rank), names.local_size, names.node];
    let mut local_names = local_names.into_iter().flatten();
    local_names.any(|name| environment.has(name))
}
