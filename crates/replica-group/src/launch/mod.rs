//! Which rank this process is, from its launcher's environment.

use std::collections::BTreeMap;

use crate::error::ensure;
use crate::{Error, ErrorKind, MAX_RANKS, Result};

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

/// Each launcher's rank, world size, local rank, local size and node. An inner launcher comes before those that it can
/// run inside, whose variables its processes inherit.
const VARIABLES: [(Launcher, [&str; 5]); 4] = [
    (
        Launcher::Torchrun,
        [
            "RANK",
            "WORLD_SIZE",
            "LOCAL_RANK",
            "LOCAL_WORLD_SIZE",
            "GROUP_RANK",
        ],
    ),
    (
        Launcher::OpenMpi,
        [
            "OMPI_COMM_WORLD_RANK",
            "OMPI_COMM_WORLD_SIZE",
            "OMPI_COMM_WORLD_LOCAL_RANK",
            "OMPI_COMM_WORLD_LOCAL_SIZE",
            "",
        ],
    ),
    (
        Launcher::Mpich,
        [
            "PMI_RANK",
            "PMI_SIZE",
            "MPI_LOCALRANKID",
            "MPI_LOCALNRANKS",
            "",
        ],
    ),
    (
        Launcher::Slurm,
        [
            "SLURM_PROCID",
            "SLURM_STEP_NUM_TASKS",
            "SLURM_LOCALID",
            "SLURM_STEP_TASKS_PER_NODE",
            "SLURM_NODEID",
        ],
    ),
];

/// These show that a launcher is at work, but only MPI itself can tell the world's size.
const SIZELESS: [&str; 2] = ["PMIX_RANK", "PMI_ID"];

/// This process's place in its job.
///
/// The first of torchrun, Open MPI, MPICH and Slurm whose variables are present gives every value, so torchrun or
/// `mpirun` inside a Slurm allocation wins. Slurm counts only inside a step: `sbatch` without `srun` is one process.
///
/// ```
/// use replica_group::Launch;
///
/// let launch = Launch::from_vars([("RANK", "2"), ("WORLD_SIZE", "4"), ("SLURM_PROCID", "0")])?;
/// assert_eq!((launch.rank(), launch.world_size(), launch.local_rank()), (2, 4, None));
/// # Ok::<(), replica_group::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Launch {
    launcher: Launcher,
    rank: usize,
    world_size: usize,
    local_rank: Option<usize>,
    local_size: Option<usize>,
    node: Option<usize>,
}

struct Environment(BTreeMap<String, String>);

impl Environment {
    fn get(&self, name: &str) -> Option<&str> {
        self.0
            .get(name)
            .filter(|_| !name.is_empty())
            .map(String::as_str)
    }

    fn number(&self, name: &str) -> Result<Option<usize>> {
        let unreadable = |text| {
            Error::new(
                ErrorKind::Launch,
                format!("{name} is {text:?}, which is not a whole number of ranks"),
            )
        };
        self.get(name)
            .map(|text| text.trim().parse().map_err(|_| unreadable(text)))
            .transpose()
    }

    /// Entry `node` of a list in which `2(x3),1` means 2, 2, 2, 1.
    fn entry(&self, name: &str, node: Option<usize>) -> Result<Option<usize>> {
        let (Some(list), Some(node)) = (self.get(name), node) else {
            return Ok(None);
        };
        let run = |text: &str| {
            let (value, repeats) = text
                .strip_suffix(')')
                .map_or(Some((text, "1")), |text| text.split_once("(x"))?;
            Some((value.parse().ok()?, repeats.parse::<usize>().ok()?))
        };
        let runs: Option<Vec<(usize, usize)>> = list.trim().split(',').map(run).collect();
        let mut nodes = 0usize;
        let found = runs.into_iter().flatten().find(|&(_, repeats)| {
            nodes = nodes.saturating_add(repeats);
            node < nodes
        });
        ensure!(
            found.is_some(),
            Launch,
            "{name} is {list:?}, which is not a list such as \"2(x3),1\" with an entry for node {node}"
        );
        Ok(found.map(|(value, _)| value))
    }
}

impl Launch {
    /// Reads the process's environment. With no launcher it is rank 0 of 1.
    ///
    /// # Errors
    /// As [`Launch::from_vars`].
    pub fn from_env() -> Result<Launch> {
        Launch::from_vars(environment())
    }

    /// Reads any map or list of variables.
    ///
    /// # Errors
    /// If a rank comes without a size or the reverse, a value is not a number, or a rank is not below its size.
    /// `PMIX_RANK` or `PMI_ID` alone is such a rank without a size.
    pub fn from_vars(
        variables: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Result<Launch> {
        Launch::read(variables)?.map_err(|name| {
            let message = format!(
                "{name} shows that this is one of several ranks, but no variable says how many"
            );
            Error::new(
                ErrorKind::Launch,
                message + "; `Communicator::run` can ask MPI",
            )
        })
    }

    /// The launch, or else the variable that gives a rank but no size.
    pub(crate) fn read(
        variables: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Result<Result<Launch, &'static str>> {
        let environment = Environment(
            variables
                .into_iter()
                .map(|(name, value)| (name.as_ref().into(), value.as_ref().into()))
                .collect(),
        );
        // sbatch sets SLURM_PROCID for its one process too. Only a step has the size.
        let is_present = |(launcher, [rank, size, ..]): &(Launcher, [&str; 5])| {
            environment.get(size).is_some()
                || (*launcher != Launcher::Slurm && environment.get(rank).is_some())
        };
        // Hydra's `-pmi-port` mode inside a Slurm step inherits the step's variables. srun itself sets PMIX_RANK.
        let is_inherited =
            |launcher| launcher == Launcher::Slurm && environment.get("PMI_ID").is_some();
        let Some((launcher, names)) = VARIABLES
            .into_iter()
            .find(is_present)
            .filter(|row| !is_inherited(row.0))
        else {
            let alone = Launch {
                launcher: Launcher::Alone,
                rank: 0,
                world_size: 1,
                local_rank: Some(0),
                local_size: Some(1),
                node: Some(0),
            };
            return Ok(SIZELESS
                .into_iter()
                .find(|name| environment.get(name).is_some())
                .map_or(Ok(alone), Err));
        };
        let [rank_name, size_name, local_name, local_size_name, node_name] = names;
        let required = |name, other| {
            environment.number(name)?.ok_or_else(|| {
                Error::new(
                    ErrorKind::Launch,
                    format!("{other} is set, but {name} is not"),
                )
            })
        };
        let (rank, world_size) = (
            required(rank_name, size_name)?,
            required(size_name, rank_name)?,
        );
        ensure!(
            world_size <= MAX_RANKS,
            TooLarge,
            "{size_name} is {world_size}, over the limit of {MAX_RANKS}"
        );
        ensure!(
            rank < world_size,
            Launch,
            "{rank_name} is {rank}, which is not below {size_name}, {world_size}"
        );

        let (local_rank, node) = (
            environment.number(local_name)?,
            environment.number(node_name)?,
        );
        let local_size = if launcher == Launcher::Slurm {
            environment.entry(local_size_name, node)
        } else {
            environment.number(local_size_name)
        }?;
        let (index, size) = (local_rank.unwrap_or(0), local_size.unwrap_or(world_size));
        ensure!(
            size <= world_size,
            Launch,
            "{local_size_name} gives {size} ranks on this node, more than {size_name}, {world_size}"
        );
        ensure!(
            index < size,
            Launch,
            "{local_name} is {index}, which is not below the {size} ranks that this node can have"
        );
        Ok(Ok(Launch {
            launcher,
            rank,
            world_size,
            local_rank,
            local_size,
            node,
        }))
    }

    /// The launcher whose variables were read.
    pub fn launcher(&self) -> Launcher {
        self.launcher
    }

    /// This process's rank in the whole job.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// The number of ranks in the whole job.
    pub fn world_size(&self) -> usize {
        self.world_size
    }

    /// This process's rank on its node, if the launcher says. It never chooses a data shard, and it is no device index
    /// where the launcher shows each process a single GPU.
    pub fn local_rank(&self) -> Option<usize> {
        self.local_rank
    }

    /// The number of ranks on this node, if the launcher says.
    pub fn local_size(&self) -> Option<usize> {
        self.local_size
    }

    /// This node's number, which torchrun and Slurm give. Node 0 need not be `MASTER_ADDR`.
    pub fn node(&self) -> Option<usize> {
        self.node
    }
}

/// `std::env::vars` panics on a variable that is not Unicode, even an unrelated one.
pub(crate) fn environment() -> impl Iterator<Item = (String, String)> {
    std::env::vars_os().map(|(name, value)| {
        (
            name.to_string_lossy().into(),
            value.to_string_lossy().into(),
        )
    })
}
