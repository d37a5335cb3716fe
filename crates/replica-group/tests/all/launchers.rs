//! Each launcher's variables, from their recorded names.

use replica_group::{Communicator, Grouping, Launch, Launcher, Result};
use test_support::assert_refused;

use crate::{run_again, said};

/// The last of 7 tasks, alone on the last of 4 nodes.
const SRUN: &str = "SLURM_PROCID=6 SLURM_STEP_NUM_TASKS=7 SLURM_LOCALID=0 \
                    SLURM_NODEID=3 SLURM_STEP_TASKS_PER_NODE=2(x3),1";

/// Splits `NAME=value` pairs. Where a name comes twice, the later value counts.
fn pairs(variables: &str) -> impl Iterator<Item = (&str, &str)> {
    let words = variables.split_whitespace();
    words.filter_map(|word| word.split_once('='))
}

fn read(variables: &str) -> Result<Launch> {
    Launch::from_vars(pairs(variables))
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
fn mvapich_jsm_and_flux_are_read_even_inside_a_step() -> Result<()> {
    for (prefix, launcher) in [
        ("MV2_COMM_WORLD", Launcher::Mvapich),
        ("JSM_NAMESPACE", Launcher::Jsm),
    ] {
        let in_job = format!("{prefix}_RANK=2 {prefix}_SIZE=4");
        let on_node = format!("{prefix}_LOCAL_RANK=0 {prefix}_LOCAL_SIZE=2");
        let variables = format!("{in_job} {on_node} {SRUN}");
        check(&variables, launcher, (2, 4), Some((0, 2)));
    }

    let flux = read("FLUX_TASK_RANK=5 FLUX_JOB_SIZE=8 FLUX_TASK_LOCAL_ID=1")?;
    assert_eq!(flux.launcher(), Launcher::Flux);
    assert_eq!((flux.rank(), flux.world_size()), (5, 8));
    assert_eq!((flux.local_rank(), flux.local_size()), (Some(1), None));
    Ok(())
}

#[test]
fn a_launcher_that_speaks_pmi_gives_its_own_local_values() -> Result<()> {
    let pmi = "PMI_RANK=6 PMI_SIZE=7";
    for (own, on_node) in [
        (SRUN, (0, 1)),
        ("PMI_LOCAL_RANK=2 PMI_LOCAL_SIZE=3", (2, 3)),
        (
            "PALS_RANKID=6 PALS_LOCAL_RANKID=1 PALS_LOCAL_SIZE=2",
            (1, 2),
        ),
        // Hydra's own come first.
        (
            &format!("{SRUN} MPI_LOCALRANKID=3 MPI_LOCALNRANKS=4"),
            (3, 4),
        ),
    ] {
        let variables = format!("{pmi} {own}");
        check(&variables, Launcher::Mpich, (6, 7), Some(on_node));
    }
    assert_eq!(read(&format!("{pmi} {SRUN}"))?.node(), Some(3));

    // A step with another rank or size is an outer launch, whose local values are not this one's.
    let variables = format!("PMI_RANK=5 PMI_SIZE=7 {SRUN}");
    check(&variables, Launcher::Mpich, (5, 7), None);
    let variables = format!("PMI_RANK=6 PMI_SIZE=8 {SRUN}");
    check(&variables, Launcher::Mpich, (6, 8), None);
    Ok(())
}

#[test]
fn a_job_scripts_world_size_gives_way_to_any_launcher() {
    for size in [1, 7, 56] {
        let variables = format!("WORLD_SIZE={size} {SRUN}");
        check(&variables, Launcher::Slurm, (6, 7), Some((0, 1)));
        let variables = format!("WORLD_SIZE={size} OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=7");
        check(&variables, Launcher::OpenMpi, (1, 7), None);
    }
    check("WORLD_SIZE=1", Launcher::Alone, (0, 1), Some((0, 1)));
    assert_refused(read("WORLD_SIZE=2"), "WORLD_SIZE is set, but RANK is not");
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

/// The variables that give a rank with no size beside them.
const BARE_RANKS: [&str; 7] = [
    "PMIX_RANK",
    "PMI_ID",
    "PALS_RANKID",
    "ALPS_APP_PE",
    "FLUX_TASK_RANK",
    "JSM_NAMESPACE_RANK",
    "MV2_COMM_WORLD_RANK",
];

#[test]
fn a_bare_rank_is_no_launch() {
    for name in BARE_RANKS {
        assert_refused(read(&format!("{name}=1")), &format!("{name} shows"));
    }
}

#[test]
#[ignore = "this is what the test below starts"]
fn run() -> Result<()> {
    Communicator::run(|world| {
        eprintln!("running among {}", world.world_size());
        Ok(())
    })
}

#[test]
fn one_of_several_never_runs_alone() {
    let container = "RANK=0 WORLD_SIZE=1";
    let mut cases = vec![(format!("{container} {SRUN}"), "SLURM_STEP_NUM_TASKS=7")];
    // With MPI these ask it first, as the workspace's tests have them do.
    if !cfg!(feature = "mpi") {
        cases.push((SRUN.to_owned(), "SLURM_STEP_NUM_TASKS say rank 6 of 7"));
        for rank in 0..2 {
            cases.extend(BARE_RANKS.map(|name| (format!("{name}={rank}"), name)));
        }
    }
    for (variables, named) in cases {
        let mut command = run_again("launchers::run");
        let output = command.envs(pairs(&variables)).output().unwrap();
        assert!(!output.status.success(), "{variables}: {output:?}");
        assert!(said(&output, named), "{variables}: {output:?}");
    }

    let mut command = run_again("launchers::run");
    let output = command.envs(pairs(container)).output().unwrap();
    assert!(said(&output, "running among 1"), "{output:?}");
}
