//! However a run is stopped, and on however many ranks it goes on, it ends with the same weights.

use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Stdio};

use crate::{Finished, Workspace};

/// An epoch is two steps, and in its second some shards have no batch.
const RUN: &str = "--steps 7 --batch-tokens 24";

const ADAPTERS: &str = "adapters/adapter_model.safetensors";

#[test]
fn a_run_stopped_alone_resumes_on_two_ranks() {
    let workspace = Workspace::new();
    let unbroken = workspace.run(RUN);
    assert!(unbroken.report.starts_with("adapters in adapters\n"));

    let stopped = workspace.run(&format!("{RUN} --checkpoint saved --stop-after 3"));
    assert!(stopped.report.starts_with("stopped after 3 of 7 steps\n"));
    assert_ne!(stopped.weights(), unbroken.weights());

    let resumed = workspace.run(&format!("{RUN} --checkpoint saved --ranks 2"));
    resumed.assert_said("rank 1 of 2");
    resumed.assert_said("starting at step 3\n");
    assert_eq!(resumed.weights(), unbroken.weights());
    assert_eq!(
        [stopped.losses(), resumed.losses()].concat(),
        unbroken.losses()
    );
    let adapters = fs::read(workspace.path("saved").join(ADAPTERS)).unwrap();
    assert!(adapters == fs::read(workspace.path(ADAPTERS)).unwrap());

    // A finished run has nothing left to do, whatever it is told to stop after.
    let again = workspace.run(&format!("{RUN} --checkpoint saved --stop-after 2"));
    assert_eq!(again.report, resumed.report);
    assert!(again.losses().is_empty());
}

#[cfg(feature = "mpi")]
#[test]
fn a_run_stopped_alone_resumes_on_two_processes() {
    let workspace = Workspace::new();
    let run = format!("{RUN} --checkpoint saved");
    workspace.run(&format!("{run} --stop-after 3"));

    let mpirun = test_support::mpirun::words(2).unwrap();
    let resumed = Finished::from(workspace.command_under(&mpirun, &run));
    resumed.assert_said("rank 1 of 2");
    resumed.assert_said("starting at step 3\n");
    assert_eq!(resumed.weights(), workspace.run(RUN).weights());
}

#[test]
fn neither_ranks_nor_threads_change_the_weights() {
    let workspace = Workspace::new();
    let alone = workspace.run(RUN);
    for (ranks, threads) in [(1, "1"), (3, "2"), (8, "5")] {
        let mut command = workspace.command(&format!("{RUN} --ranks {ranks}"));
        command.env("RAYON_NUM_THREADS", threads);
        assert_eq!(Finished::from(command).report, alone.report);
    }
    assert_ne!(
        workspace.run(&format!("{RUN} --seed 1")).weights(),
        alone.weights()
    );
}

#[test]
fn the_loss_falls() {
    let run = Workspace::new().run("--steps 30 --learning-rate 0.03");
    let losses = run.losses();
    assert!(losses[29] < 0.7 * losses[0], "{losses:?}");
}

#[test]
fn a_damaged_checkpoint_gives_way_to_the_one_before() {
    let workspace = Workspace::new();
    let run = format!("{RUN} --checkpoint saved --checkpoint-every 2");
    workspace.run(&format!("{run} --stop-after 4"));
    workspace.write("saved/step-00000004/cursor", "");

    let resumed = workspace.run(&format!("{run} --ranks 2"));
    resumed.assert_said("cursor fails its checksum");
    resumed.assert_said("starting at step 2\n");
    assert_eq!(resumed.weights(), workspace.run(RUN).weights());
}

/// So long that it is still going when it is interrupted. It is never run to its end.
const ENDLESS: &str = "--steps 1000000 --batch-tokens 24";

/// Starts an endless run on 2 ranks, and calls `interrupt` during its fourth step or later. Returns
/// whether it then succeeded, and its report.
fn interrupted(workspace: &Workspace, flags: &str, interrupt: fn(&mut Child)) -> (bool, String) {
    let mut command = workspace.command(&format!("{ENDLESS} --ranks 2 {flags}"));
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();

    let mut log = BufReader::new(child.stderr.take().unwrap());
    let mut lines = log.by_ref().lines();
    assert!(lines.any(|line| line.unwrap().starts_with("step 3/")));
    interrupt(&mut child);
    log.read_to_end(&mut Vec::new()).unwrap();

    let output = child.wait_with_output().unwrap();
    (
        output.status.success(),
        String::from_utf8(output.stdout).unwrap(),
    )
}

/// Asserts that the checkpoint in `saved` leads to the unbroken run's weights. Returns its step.
fn assert_resumes(workspace: &Workspace) -> u64 {
    let steps = train_state::Folder::new(workspace.path("saved")).steps();
    let saved = steps.unwrap().pop().unwrap();
    let run = format!("{ENDLESS} --stop-after {}", saved + 2);

    let resumed = workspace.run(&format!("{run} --checkpoint saved --ranks 3"));
    resumed.assert_said(&format!("starting at step {saved}\n"));
    assert_eq!(resumed.weights(), workspace.run(&run).weights());
    saved
}

#[test]
fn a_killed_run_resumes() {
    let workspace = Workspace::new();
    let flags = "--checkpoint saved --checkpoint-every 1";
    let (succeeded, _) = interrupted(&workspace, flags, |child| child.kill().unwrap());
    assert!(!succeeded);
    assert_resumes(&workspace);
}

#[cfg(unix)]
#[test]
fn sigterm_saves_at_the_end_of_the_step() {
    fn terminate(child: &mut Child) {
        let mut kill = std::process::Command::new("sh");
        kill.args(["-c", &format!("kill -TERM {}", child.id())]);
        assert!(kill.status().unwrap().success());
    }

    let workspace = Workspace::new();
    let flags = "--checkpoint saved --checkpoint-every 1000000";
    let (succeeded, report) = interrupted(&workspace, flags, terminate);
    assert!(succeeded);
    let saved = assert_resumes(&workspace);
    assert!(report.starts_with(&format!("stopped after {saved} of 1000000 steps\n")));
}
