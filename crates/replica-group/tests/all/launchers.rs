//! Each launcher's variables, from their recorded names.

use replica_group::{Grouping, Launch, Launcher, Result};
use test_support::assert_refused;

/// The last of 7 tasks, alone on the last of 4 nodes.
const SRUN: &str = "SLURM_PROCID=6 SLURM_STEP_NUM_TASKS=7 SLURM_LOCALID=0 \
                    SLURM_NODEID=3 SLURM_STEP_TASKS_PER_NODE=2(x3),1";

/// Reads `NAME=value` pairs. Where a name comes twice, the later value counts.
fn read(variables: &str) -> Result<Launch> {
    let pairs = variables.split_whitespace();
    Launch::from_vars(pairs.filter_map(|pair| pair.split_once('=')))
}

/// `in_job` and `on_node` are each a rank and a size.
#[track_caller]
fn check(
    variables: &str,
    launcher: Launcher,
    in_job: (usize, usize),
    on_node: Option<(usize, usize)>,
) {
    let launch = read(variables).unwrap();
    assert_eq!(launch.launcher(), launcher);
    assert_eq!((launch.rank(), launch.world_size()), in_job);
    assert_eq!((launch.local_rank(), launch.local_size()), on_node.unzip());
}

#[test]
fn each_launcher_is_read() {
    check("", Launcher::Alone, (0, 1), Some((0, 1)));
    check(
        "RANK=5 WORLD_SIZE=8 LOCAL_RANK=1 LOCAL_WORLD_SIZE=4",
        Launcher::Torchrun,
        (5, 8),
        Some((1, 4)),
    );
    let open_mpi = "OMPI_COMM_WORLD_RANK=2 OMPI_COMM_WORLD_SIZE=4 \
                    OMPI_COMM_WORLD_LOCAL_RANK=0 OMPI_COMM_WORLD_LOCAL_SIZE=2 PMIX_RANK=2";
    check(open_mpi, Launcher::OpenMpi, (2, 4), Some((0, 2)));
    check(
        "PMI_RANK=1 PMI_SIZE=3 MPI_LOCALRANKID=1 MPI_LOCALNRANKS=3",
        Launcher::Mpich,
        (1, 3),
        Some((1, 3)),
    );
    check(SRUN, Launcher::Slurm, (6, 7), Some((0, 1)));
    check(
        &format!("{SRUN} SLURM_NODEID=2 SLURM_PROCID=4"),
        Launcher::Slurm,
        (4, 7),
        Some((0, 2)),
    );
}

#[test]
fn the_inner_launcher_gives_every_value() {
    for slurm in [
        SRUN,
        "SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2",
        "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1 SLURM_LOCALID=0",
    ] {
        check(
            &format!("RANK=1 WORLD_SIZE=2 {slurm}"),
            Launcher::Torchrun,
            (1, 2),
            None,
        );
        check(
            &format!("OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=2 {slurm}"),
            Launcher::OpenMpi,
            (1, 2),
            None,
        );
    }
}

#[test]
fn slurm_counts_only_inside_a_step() {
    check(
        "SLURM_PROCID=0 SLURM_NTASKS=16 SLURM_LOCALID=0 SLURM_JOB_ID=9",
        Launcher::Alone,
        (0, 1),
        Some((0, 1)),
    );
    check("SLURM_JOB_ID=9", Launcher::Alone, (0, 1), Some((0, 1)));
    check(
        &format!("{SRUN} SLURM_NTASKS=64 SLURM_NTASKS_PER_NODE=8"),
        Launcher::Slurm,
        (6, 7),
        Some((0, 1)),
    );
}

#[test]
fn the_shard_follows_the_rank_and_the_node_is_not_the_master() -> Result<()> {
    let launch = read("RANK=2 LOCAL_RANK=0 WORLD_SIZE=4 GROUP_RANK=1 MASTER_ADDR=localhost")?;
    assert_eq!(
        Grouping::strided(launch.world_size(), 1, None)?.shards_of(launch.rank(), 4)?,
        2..3
    );
    assert_eq!(launch.node(), Some(1));
    Ok(())
}

#[test]
fn half_a_launch_is_an_error() {
    assert_refused(
        read(&format!("RANK=1 {SRUN}")),
        "RANK is set, but WORLD_SIZE is not",
    );
    assert_refused(read("PMI_SIZE=2"), "PMI_SIZE is set, but PMI_RANK is not");
    assert_refused(read("SLURM_STEP_NUM_TASKS=2"), "SLURM_PROCID is not");
    assert_refused(read("RANK=-1 WORLD_SIZE=2"), "RANK is \"-1\"");
    assert_refused(read("RANK= WORLD_SIZE=2"), "RANK is \"\"");
    assert_refused(
        read("RANK=2 WORLD_SIZE=2"),
        "RANK is 2, which is not below WORLD_SIZE, 2",
    );
    assert_refused(read("RANK=0 WORLD_SIZE=16777217"), "over the limit");
    assert_refused(
        read("RANK=0 WORLD_SIZE=4 LOCAL_RANK=2 LOCAL_WORLD_SIZE=2"),
        "LOCAL_RANK is 2",
    );
    assert_refused(
        read(&format!("{SRUN} SLURM_NODEID=4")),
        "an entry for node 4",
    );
    assert_refused(
        read(&format!("{SRUN} SLURM_STEP_TASKS_PER_NODE=2(x9")),
        "\"2(x9\"",
    );
    assert_refused(read("PMIX_RANK=1"), "PMIX_RANK shows");
    assert_refused(read("PMI_ID=1"), "PMI_ID shows");
    assert_refused(read(&format!("PMI_ID=1 {SRUN}")), "PMI_ID shows");
    check(
        &format!("PMIX_RANK=6 {SRUN}"),
        Launcher::Slurm,
        (6, 7),
        Some((0, 1)),
    );
}
