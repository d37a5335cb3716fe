//! Several ranks on threads of one process, which needs no MPI.

use std::process::Command;

use tempfile::TempDir;

use crate::{
    RUN, RUN_SAVING_EVERY_STEP, UNBROKEN, assert_run_refused, assert_said, run_until, saved_step,
    stdout, train, weights, weights_in, workspace,
};

fn on_threads(folder: &TempDir, ranks: usize, arguments: &str) -> Command {
    train(folder, &format!("{arguments} --ranks {ranks}"))
}

#[test]
fn one_to_four_and_eight_ranks_give_the_same_weights() {
    for ranks in [1, 2, 3, 4, 8] {
        let output = on_threads(&workspace(), ranks, RUN).output().unwrap();
        assert_eq!(weights_in(&output), *UNBROKEN);

        let lines = stdout(&output).lines();
        let reports = lines.filter(|line| line.starts_with("weights "));
        assert_eq!(reports.count(), 1, "only rank 0 reports");

        assert_said(&output, "on threads of this process");
        for rank in 0..ranks {
            assert_said(&output, &format!("rank {rank} of {ranks}"));
        }
    }
}

#[test]
fn four_ranks_are_killed_and_resume_on_three() {
    let folder = workspace();
    let on_four = on_threads(&folder, 4, RUN_SAVING_EVERY_STEP);
    let mut child = run_until(on_four, || saved_step(&folder) >= 3);
    child.kill().unwrap();
    assert!(!child.wait().unwrap().success(), "it should be killed");

    let step = saved_step(&folder);
    assert!((3..16).contains(&step), "it was killed at step {step}");
    let mut on_three = on_threads(&folder, 3, RUN_SAVING_EVERY_STEP);
    let output = on_three.output().unwrap();
    assert_said(&output, &format!("starting at step {step}\n"));
    assert_eq!(weights_in(&output), *UNBROKEN);
}

#[test]
fn impossible_ranks_are_refused_before_any_starts() {
    let folder = workspace();
    let none = on_threads(&folder, 0, RUN_SAVING_EVERY_STEP);
    let too_many = on_threads(&folder, 9, RUN_SAVING_EVERY_STEP);
    let mut launched = on_threads(&folder, 2, RUN_SAVING_EVERY_STEP);
    launched.envs([("RANK", "0"), ("WORLD_SIZE", "3")]);

    for (command, message) in [
        (none, "--ranks is 0, but a run needs 1 to 8"),
        (too_many, "9 ranks are more than the 8 logical shards"),
        (launched, "a launcher has started 3"),
    ] {
        let output = assert_run_refused(command, message);
        assert!(output.stderr.starts_with(b"error: "), "{output:?}");
    }
}

#[test]
fn a_failing_rank_ends_the_run_with_its_own_error() {
    let folder = workspace();

    // Rank 0 alone fails here, while the others wait for it.
    let into_a_file = on_threads(&folder, 3, "--checkpoint text");
    assert_run_refused(into_a_file, "cannot keep checkpoints in text");

    // And here they all do.
    weights(on_threads(&folder, 2, "--checkpoint saved --stop-after 0"));
    let other_seed = on_threads(&folder, 3, "--checkpoint saved --seed 1");
    assert_run_refused(other_seed, "another seed: 0, not 1");
}

#[cfg(unix)]
#[test]
fn a_locked_folder_keeps_the_ranks_out() -> std::io::Result<()> {
    let folder = workspace();
    let saved = folder.path().join("saved");
    std::fs::create_dir(&saved)?;

    // As another run would hold it.
    let handle = std::fs::File::create(saved.join(".lock"))?;
    handle.lock()?;

    let second_run = on_threads(&folder, 3, RUN_SAVING_EVERY_STEP);
    assert_run_refused(second_run, "another run is saving there");
    Ok(())
}
