//! The watchdog under `mpirun`, with ranks that are really stopped or really deadlocked.
//!
//! On a busy machine any wait may be long, so no test counts on which warning comes first.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use anyhow::Result;
use replica_group::{Communicator, Grouping};

use super::processes::{Program, TIMED_OUT, under_mpirun};

pub(super) const PROGRAMS: &[(&str, Program)] = &[
    ("stop before the run", stop_before_the_run),
    ("stop before a collective", stop_before_a_collective),
    ("stop before the end", stop_before_the_end),
    ("stop before the shutdown", stop_before_the_shutdown),
    ("two communicators", two_communicators),
];

/// What a rank prints once it is stopped, before its process id.
const STOPPED: &str = "stopped process ";

/// Stops this process with SIGSTOP, if it is rank 1. It asks the launcher, which knows before MPI.
fn stop_rank_1() -> Result<()> {
    if replica_group::Launch::from_env()?.rank() == 1 {
        // The signal takes hold only when the main thread next runs. Were the shell to end before
        // that, this thread would go on, and be stopped somewhere else.
        let wait = "while grep -qs '^State:.[RSD]' /proc/$PPID/status; do sleep 0.01; done";
        let script = format!("kill -STOP $PPID; {wait}; echo {STOPPED}$PPID >&2");
        Command::new("sh").args(["-c", &script]).status()?;
    }
    Ok(())
}

fn stop_before_the_run() -> Result<()> {
    stop_rank_1()?;
    Ok(Communicator::run(Communicator::barrier)?)
}

fn stop_before_a_collective() -> Result<()> {
    Communicator::run(|world| {
        stop_rank_1()?;
        assert_eq!(world.all_gather(&[world.rank() as u8])?, [0, 1, 2]);
        Ok(())
    })
}

fn stop_before_the_end() -> Result<()> {
    Communicator::run(|_world| stop_rank_1())
}

fn stop_before_the_shutdown() -> Result<()> {
    // MPI shuts down when the last communicator is dropped.
    let _kept = Communicator::run(|world| anyhow::Ok(world.clone()))?;
    stop_rank_1()
}

/// Rank 2 waits in a communicator that has the same ranks as the world, and is not it.
fn two_communicators() -> Result<()> {
    Communicator::run(|world| {
        let twin = world.split(&Grouping::strided(3, 1, 3)?)?;
        if world.rank() == 2 {
            twin.all_gather(&[0u8])?;
        }
        Ok(world.barrier()?)
    })
}

/// Runs `program` until a warning ends with `expected`, and then lets its stopped rank go on. The
/// job has to end as if nothing had happened.
#[track_caller]
fn assert_warns(program: &str, expected: &str) {
    let mut command = under_mpirun(3, program);
    command.env("REPLICA_GROUP_WARN_AFTER", "0.2");
    command.stdout(Stdio::null()).stderr(Stdio::piped());
    let mut job = command.spawn().unwrap();

    let mut log = String::new();
    let mut stopped_process = None;
    let mut has_warned = false;
    for line in BufReader::new(job.stderr.take().unwrap()).lines() {
        let line = line.unwrap();
        log += &format!("{line}\n");
        has_warned |= line.starts_with("rank 0 has waited") && line.ends_with(expected);
        if let Some(process) = line.strip_prefix(STOPPED) {
            stopped_process = Some(process.to_owned());
        }
        if has_warned && let Some(process) = stopped_process.take() {
            let script = format!("kill -CONT {process}");
            Command::new("sh").args(["-c", &script]).status().unwrap();
        }
    }
    let status = job.wait().unwrap();
    assert!(has_warned && status.success(), "{status}\n{log}");
}

/// Asserts that the watchdog ends `program`, with one of the `expected` reports.
#[track_caller]
fn assert_aborts(program: &str, expected: &[&str]) {
    let mut log = String::new();
    // A slow start-up is aborted too, and then the job gets longer.
    for seconds in ["2", "8", "32", "128"] {
        let mut command = under_mpirun(3, program);
        command.env("REPLICA_GROUP_ABORT_AFTER", seconds);
        let output = command.output().unwrap();
        assert!(!output.status.success(), "{output:?}");
        assert_ne!(output.status.code(), Some(TIMED_OUT), "{output:?}");

        log = String::from_utf8_lossy(&output.stderr).into_owned();
        assert!(log.contains("ends the job: it has waited"), "{log}");
        if expected.iter().any(|report| log.contains(report)) {
            return;
        }
    }
    panic!("{log}");
}

const RANK_1_IS_SILENT: &str = "for ranks [1] in a collective of ranks [0, 1, 2] \
    (an all-gather of 1 u8); ranks [1] do not answer, so are busy or stopped";

#[test]
fn a_stopped_rank_is_reported_in_every_wait_and_may_go_on() {
    assert_warns("stop before the run", "in MPI's start-up");
    assert_warns("stop before a collective", RANK_1_IS_SILENT);
    assert_warns(
        "stop before the end",
        "for ranks [1] at the end of the run; ranks [1] do not answer, so are busy or stopped",
    );
    assert_warns("stop before the shutdown", "in MPI's shutdown");
}

#[test]
fn a_stopped_rank_ends_the_job_on_request() {
    assert_aborts("stop before the run", &["in MPI's start-up"]);
    assert_aborts("stop before a collective", &[RANK_1_IS_SILENT]);
}

#[test]
fn ranks_in_different_communicators_are_named() {
    // Either side may be the first to abort.
    let from_the_world = "for ranks [2] in a collective of ranks [0, 1, 2] (a barrier); \
        ranks [2] wait elsewhere, in a collective of ranks [0, 1, 2] (an all-gather of 1 u8)";
    let from_the_twin = "(an all-gather of 1 u8); \
        ranks [0, 1] wait elsewhere, in a collective of ranks [0, 1, 2] (a barrier)";
    assert_aborts("two communicators", &[from_the_world, from_the_twin]);
}
