//! SIGTERM, as a scheduler sends it before it kills.

use std::io::Read;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};

use signal_hook::consts::SIGTERM;
use tempfile::TempDir;

use crate::{RUN, UNBROKEN, assert_said, saved_step, stdout, train, weights_in, workspace};

/// [`RUN`], which unless it is stopped saves only its last step.
pub(crate) const RUN_SAVING_RARELY: &str = "--text text --steps 16 --seed 7 --checkpoint saved";

/// Starts a run, and returns once it has begun its steps.
pub(crate) fn start_training(mut command: Command) -> Child {
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();

    // Byte by byte, so that the rest stays in the pipe.
    let mut said = Vec::new();
    while !said.ends_with(b"starting at step") {
        let mut byte = [0];
        let outcome = child.stderr.as_mut().unwrap().read_exact(&mut byte);
        assert!(outcome.is_ok(), "{}", String::from_utf8_lossy(&said));
        said.extend(byte);
    }
    child
}

pub(crate) fn terminate(process_id: &str) {
    let mut kill = Command::new("sh");
    kill.args(["-c", "kill -TERM $0", process_id]);
    assert!(kill.status().unwrap().success());
}

/// Asserts that `job` saves a step before its last, from which a run ends in the unbroken weights.
pub(crate) fn assert_stops_and_resumes(job: Child, folder: &TempDir) {
    let output = job.wait_with_output().unwrap();
    assert_ne!(weights_in(&output), *UNBROKEN);
    let step = saved_step(folder);
    assert_said(&output, &format!("saved step {step} on SIGTERM"));
    assert!(stdout(&output).starts_with(&format!("stopped after {step} of 16 steps\n")));

    let output = train(folder, RUN_SAVING_RARELY).output().unwrap();
    assert_said(&output, &format!("starting at step {step}\n"));
    assert_eq!(weights_in(&output), *UNBROKEN);
}

#[test]
fn a_run_saves_its_step_and_ends() {
    for ranks in ["", "--ranks 3"] {
        let folder = workspace();
        let job = start_training(train(&folder, &format!("{RUN_SAVING_RARELY} {ranks}")));
        // A launcher may pass on a signal that the scheduler has also sent itself.
        terminate(&job.id().to_string());
        terminate(&job.id().to_string());
        assert_stops_and_resumes(job, &folder);
    }
}

#[test]
fn a_run_with_nowhere_to_save_ends_at_once() {
    let folder = workspace();
    let mut job = start_training(train(&folder, RUN));
    terminate(&job.id().to_string());
    assert_eq!(job.wait().unwrap().signal(), Some(SIGTERM));
}
