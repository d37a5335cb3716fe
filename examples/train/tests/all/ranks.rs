use std::process::Command;

use tempfile::TempDir;
use test_support::mpirun;

use crate::{RUN, TRAIN, UNBROKEN, last_line, run_until, saved_step, text, workspace};

/// Each rank leaves its process id in a file. `timeout` turns a hang into status 124.
fn on_ranks(folder: &TempDir, ranks: usize, arguments: &str) -> Command {
    let mut command = Command::new("timeout");
    command
        .current_dir(folder)
        .env("RAYON_NUM_THREADS", "1")
        .arg("300")
        .args(mpirun::words(ranks).unwrap());
    command.args([
        "sh",
        "-c",
        &format!("echo $$ > pid-$OMPI_COMM_WORLD_RANK$PMI_RANK; exec \"$0\" {arguments}"),
        TRAIN,
    ]);
    command
}

#[test]
fn one_to_four_ranks_give_the_same_weights() {
    for ranks in 1..=4 {
        let output = on_ranks(&workspace(), ranks, RUN).output().unwrap();
        assert_eq!(last_line(&output), *UNBROKEN);
        assert!(
            (0..ranks)
                .all(|rank| text(&output.stderr).contains(&format!("rank {rank} of {ranks}"))),
            "{output:?}"
        );
    }
}

#[test]
fn four_ranks_lose_one_and_resume_on_three() {
    let (folder, arguments) = (
        workspace(),
        format!("{RUN} --checkpoint saved --checkpoint-every 1"),
    );
    let mut job = run_until(on_ranks(&folder, 4, &arguments), || {
        saved_step(&folder) >= 3
    });
    assert!(
        Command::new("sh")
            .args(["-c", "kill -9 $(cat pid-2)"])
            .current_dir(&folder)
            .status()
            .unwrap()
            .success()
    );
    assert!(![Some(0), Some(124)].contains(&job.wait().unwrap().code()));

    let (step, output) = (
        saved_step(&folder),
        on_ranks(&folder, 3, &arguments).output().unwrap(),
    );
    assert!(
        (3..16).contains(&step)
            && text(&output.stderr).contains(&format!("starting at step {step}\n")),
        "{output:?}"
    );
    assert_eq!(last_line(&output), *UNBROKEN);
}

#[test]
fn variables_that_contradict_mpi_are_an_error() {
    let output = on_ranks(&workspace(), 2, RUN)
        .envs([("RANK", "0"), ("WORLD_SIZE", "1")])
        .output()
        .unwrap();
    assert!(
        !output.status.success() && text(&output.stderr).contains("say rank 0 of 1, but MPI says"),
        "{output:?}"
    );
}

#[test]
fn more_ranks_than_shards_is_an_error() {
    let output = on_ranks(&workspace(), 9, RUN).output().unwrap();
    assert!(
        output.status.code() == Some(1)
            && text(&output.stderr).contains("9 ranks are more than the 8 logical shards"),
        "{output:?}"
    );
}
