//! replica-group in one process, with ranks on threads. Ranks under MPI, and PopXL's and Megatron's
//! recorded outputs, are in the workspace's tests.

mod collectives;
mod differential;
mod failures;
#[cfg(feature = "candle")]
mod gradients;
mod groupings;
mod launchers;
mod meshes;
mod sums;
#[cfg(feature = "candle")]
mod tensors;
mod watchdog;

use std::panic::resume_unwind;
use std::process::{Command, Output};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use replica_group::{Communicator, Error, Key};

/// [`Communicator::run_on_threads`], except that a hang fails the test.
fn on_threads<R: Send + 'static, E: From<Error> + Send + 'static>(
    ranks: usize,
    work: impl Fn(&Communicator) -> Result<R, E> + Send + Sync + 'static,
) -> Result<Vec<R>, E> {
    let (sender, receiver) = mpsc::channel();
    let job = thread::spawn(move || {
        let _ = sender.send(Communicator::run_on_threads(ranks, work));
    });
    match receiver.recv_timeout(Duration::from_secs(300)) {
        Ok(result) => result,
        Err(RecvTimeoutError::Disconnected) => resume_unwind(job.join().unwrap_err()),
        Err(RecvTimeoutError::Timeout) => panic!("the ranks hang"),
    }
}

/// This binary, to run one test that is otherwise ignored, in an environment of its own.
fn run_again(test: &str) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", test, "--ignored", "--nocapture"]);
    command
}

/// Whether a process has printed `text` on standard error.
fn said(output: &Output, text: &str) -> bool {
    String::from_utf8_lossy(&output.stderr).contains(text)
}

/// `len` values for one shard or rank. Neighbours differ in size, so the order of addition shows.
fn mixed_values(shard: usize, len: usize) -> Vec<f32> {
    let spread = [1.0, 30.0, 0.3, 10.0, 3.0][shard % 5];
    let mut values = vec![0.0; len];
    let fill = Key::new(1).child(shard).normal(0.0, spread);
    fill.write(&mut values).unwrap();
    values
}

fn add_vectors(left: Vec<f32>, right: Vec<f32>) -> Vec<f32> {
    left.iter().zip(right).map(|(a, b)| a + b).collect()
}
