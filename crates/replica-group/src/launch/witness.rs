//! The variables that show that a process has others, whichever launcher counts as its own.
//!
//! One kind is not believed. An `mpirun` starts its daemons through the scheduler, one on each
//! node, and its ranks inherit what the scheduler told the daemons. So **under both, only the
//! `mpirun`'s own variables count**: `mpirun -n 1` is alone in an allocation of any size.

use super::environment::Environment;
use super::launcher::{
    ALPS_RANK, FLUX, HYDRA_RANK, JSM, MPICH, MVAPICH, OPEN_MPI, PALS, PMIX_RANK, SLURM, TORCHRUN,
};
use crate::Result;

/// The variables by which one launcher can show that a process has others.
pub(super) struct Witness {
    /// Who speaks through them, for messages.
    name: &'static str,
    /// Each shows others if it is over 1.
    sizes: &'static [&'static str],
    /// Each shows others if it is over 0.
    ranks: &'static [&'static str],
}

/// An `mpirun`, which may run inside a scheduler's job.
struct Mpirun {
    /// A variable that it sets, and a scheduler does not.
    mark: &'static str,
    witness: Witness,
}

pub(super) const HYDRA_LOCAL_SIZE: &str = MPICH.local_size.expect("Hydra has one");
pub(super) const PALS_LOCAL_SIZE: &str = PALS.local_size.expect("PALS has one");

static MPIRUNS: [Mpirun; 3] = [
    Mpirun {
        mark: OPEN_MPI.world_size,
        witness: Witness {
            name: "MPI",
            sizes: &[OPEN_MPI.world_size],
            ranks: &[OPEN_MPI.rank, PMIX_RANK],
        },
    },
    Mpirun {
        // Schedulers set `PMI_SIZE` too.
        mark: HYDRA_LOCAL_SIZE,
        witness: Witness {
            name: "MPI",
            sizes: &[MPICH.world_size, HYDRA_LOCAL_SIZE],
            ranks: &[MPICH.rank, HYDRA_RANK],
        },
    },
    Mpirun {
        mark: MVAPICH.world_size,
        witness: Witness {
            name: "MPI",
            sizes: &[MVAPICH.world_size],
            ranks: &[MVAPICH.rank],
        },
    },
];

static SCHEDULERS: [Witness; 4] = [
    Witness {
        name: "Slurm",
        // Not `SLURM_NTASKS`, which the one process of `sbatch` or `salloc` has too.
        sizes: &[SLURM.world_size],
        ranks: &[SLURM.rank],
    },
    Witness {
        name: "Flux",
        sizes: &[FLUX.world_size],
        ranks: &[FLUX.rank],
    },
    Witness {
        name: "JSM",
        sizes: &[JSM.world_size],
        ranks: &[JSM.rank],
    },
    Witness {
        name: "Cray's launcher",
        sizes: &[PALS_LOCAL_SIZE],
        ranks: &[PALS.rank, ALPS_RANK],
    },
];

/// It counts only where no launcher gives a size.
pub(super) const JOB_SCRIPT: Witness = Witness {
    name: "the job script",
    sizes: &[TORCHRUN.world_size],
    ranks: &[],
};

/// The witnesses whose variables speak of this process, and not of a daemon that started it.
pub(super) fn credible_witnesses(environment: &Environment) -> Vec<&'static Witness> {
    let mut all = Vec::new();
    let mut at_work = Vec::new();
    for mpirun in &MPIRUNS {
        all.push(&mpirun.witness);
        if environment.has_value(mpirun.mark) {
            at_work.push(&mpirun.witness);
        }
    }

    let mut schedulers_ranks = SCHEDULERS.iter().flat_map(|scheduler| scheduler.ranks);
    let is_scheduled = schedulers_ranks.any(|name| environment.has_value(name));
    if is_scheduled && !at_work.is_empty() {
        return at_work;
    }
    all.extend(&SCHEDULERS);
    all
}

/// The first variable of these witnesses that shows other ranks, in words.
pub(super) fn sign_of_others(
    witnesses: &[&Witness],
    environment: &Environment,
) -> Result<Option<String>> {
    for witness in witnesses {
        for (names, if_alone) in [(witness.sizes, 1), (witness.ranks, 0)] {
            for name in names {
                if environment.is_over(name, if_alone)? {
                    let shown = environment.show(name);
                    let sign = format!("{} says that there are others ({shown})", witness.name);
                    return Ok(Some(sign));
                }
            }
        }
    }
    Ok(None)
}
