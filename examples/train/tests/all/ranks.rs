//! Several ranks as processes, under mpirun.

use std::process::Command;

use tempfile::TempDir;
use test_support::mpirun;

use crate::terminating::{RUN_SAVING_RARELY, assert_stops_and_resumes, start_training, terminate};
use crate::{
    RUN, RUN_SAVING_EVERY_STEP, TRAIN, UNBROKEN, assert_said, run_until, saved_step, weights_in,
    workspace,
};

/// The status with which `timeout` ends a job that hangs.
const HUNG: i32 = 124;

/// The trainer under mpirun. Rank `R` leaves its process id in the file `pid-R`.
fn on_ranks(folder: &TempDir, ranks: usize, arguments: &str) -> Command {
    let script = format!("echo $$ > pid-$OMPI_COMM_WORLD_RANK$PMI_RANK; exec \"$0\" {arguments}");
    let mut command = Command::new("timeout");
    command
        .current_dir(folder)
        .env("RAYON_NUM_THREADS", "1")
        .arg("300")
        .args(mpirun::words(ranks).unwrap())
        .args(["sh", "-c", &script, TRAIN]);
    command
}

#[test]
fn one_to_four_ranks_give_the_same_weights() {
    for ranks in 1..=4 {
        let output = on_ranks(&workspace(), ranks, RUN).output().unwrap();
        assert_eq!(weights_in(&output), *UNBROKEN);
        for rank in 0..ranks {
            assert_said(&output, &format!("rank {rank} of {ranks}"));
        }
    }
}

#[test]
fn four_ranks_lose_one_and_resume_on_three() {
    let folder = workspace();
    let on_four = on_ranks(&folder, 4, RUN_SAVING_EVERY_STEP);
    let mut job = run_until(on_four, || saved_step(&folder) >= 3);

    let mut kill = Command::new("sh");
    kill.current_dir(&folder);
    kill.args(["-c", "kill -9 $(cat pid-2)"]);
    assert!(kill.status().unwrap().success());

    let status = job.wait().unwrap();
    assert!(!status.success());
    assert_ne!(status.code(), Some(HUNG));

    let step = saved_step(&folder);
    assert!((3..16).contains(&step), "it was killed at step {step}");
    let mut on_three = on_ranks(&folder, 3, RUN_SAVING_EVERY_STEP);
    let output = on_three.output().unwrap();
    assert_said(&output, &format!("starting at step {step}\n"));
    assert_eq!(weights_in(&output), *UNBROKEN);
}

#[test]
fn one_rank_of_three_gets_sigterm_and_all_stop() {
    let folder = workspace();
    let job = start_training(on_ranks(&folder, 3, RUN_SAVING_RARELY));
    let rank_2 = std::fs::read_to_string(folder.path().join("pid-2")).unwrap();
    terminate(rank_2.trim());
    assert_stops_and_resumes(job, &folder);
}

#[test]
fn variables_that_contradict_mpi_are_an_error() {
    let output = on_ranks(&workspace(), 2, RUN)
        .envs([("RANK", "0"), ("WORLD_SIZE", "1")])
        .output()
        .unwrap();
    assert!(!output.status.success(), "{output:?}");
    assert_said(&output, "say rank 0 of 1, but MPI says");
}

#[test]
fn threads_are_refused_under_mpirun() {
    let folder = workspace();
    let mut command = on_ranks(&folder, 2, &format!("{RUN} --ranks 2"));
    let output = command.output().unwrap();
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    assert_said(&output, "a launcher has started 2");

    // Also where a container's variables hide the other process.
    command.envs([("RANK", "0"), ("WORLD_SIZE", "1")]);
    let output = command.output().unwrap();
    assert!(!output.status.success(), "{output:?}");
    assert_said(&output, "say rank 0 of 1, but MPI says");
}

#[test]
fn more_ranks_than_shards_is_an_error() {
    let output = on_ranks(&workspace(), 9, RUN).output().unwrap();
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    assert_said(&output, "9 ranks are more than the 8 logical shards");
}
