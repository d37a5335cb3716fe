//! `Communicator::run` with a real MPI, among other launchers' variables.

use std::process::Command;

use super::processes::{ONE_RANK, SCENARIO, assert_done_among, under_mpirun};

/// Any scenario that runs on any number of ranks.
const QUICK: &str = "barrier";

fn pairs(variables: &str) -> impl Iterator<Item = (&str, &str)> {
    let words = variables.split_whitespace();
    words.filter_map(|word| word.split_once('='))
}

/// One rank that no `mpirun` has started, so that MPI sees no job.
fn by_itself(variables: &str) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command
        .args(ONE_RANK)
        .env(SCENARIO, QUICK)
        .envs(pairs(variables))
        // Open MPI then starts no daemon, and uses no network.
        .env("OMPI_MCA_ess_singleton_isolated", "1")
        .env("OMPI_MCA_pml", "ob1")
        .env("OMPI_MCA_btl", "self");
    command
}

#[track_caller]
fn assert_refused_with(mut command: Command, expected: &str) {
    let output = command.output().unwrap();
    let stdout = String::from_utf8_lossy(&output.stdout);
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success(), "{output:?}");
    assert!(!stdout.contains("done among"), "{output:?}");
    assert!(stderr.contains(expected), "{expected}: {output:?}");
}

#[test]
fn one_of_several_is_refused_if_mpi_sees_no_job() {
    for (variables, words) in [
        ("RANK=1 WORLD_SIZE=2", "RANK and WORLD_SIZE say rank 1 of 2"),
        ("PMIX_RANK=1", "PMIX_RANK says rank 1"),
        ("PMI_ID=1", "PMI_ID says rank 1"),
        ("PMI_ID=0", "(unset it to run alone)"),
        ("FLUX_TASK_RANK=3", "FLUX_TASK_RANK says rank 3"),
        ("PALS_RANKID=0 PALS_LOCAL_SIZE=2", "(PALS_LOCAL_SIZE=2)"),
    ] {
        let expected = format!("{words}, but MPI says rank 0 of 1");
        assert_refused_with(by_itself(variables), &expected);
    }
}

#[test]
fn what_may_be_a_job_of_one_takes_the_word_of_mpi() {
    assert_done_among(1, by_itself("PMIX_RANK=0"));
    assert_done_among(1, by_itself("PALS_RANKID=0 PALS_LOCAL_SIZE=1"));
}

#[test]
fn a_containers_variables_do_not_hide_mpirun() {
    let mut command = under_mpirun(2, QUICK);
    command.envs(pairs("RANK=0 WORLD_SIZE=1"));
    assert_refused_with(command, "RANK and WORLD_SIZE say rank 0 of 1, but MPI");
}

#[test]
fn mpirun_runs_among_the_variables_of_a_script_or_a_step() {
    for (ranks, variables) in [
        (2, "WORLD_SIZE=2"),
        (2, "WORLD_SIZE=16 SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1"),
        (1, "WORLD_SIZE=16 SLURM_PROCID=2 SLURM_STEP_NUM_TASKS=4"),
    ] {
        let mut command = under_mpirun(ranks, QUICK);
        command.envs(pairs(variables));
        assert_done_among(ranks, command);
    }
}
