//! Ranks as processes. Each is this same binary, started again to run the test `rank`.

use std::process::Command;

use anyhow::Result;
use replica_group::Communicator;
use test_support::mpirun;

use super::hangs::PROGRAMS;
use super::{PANICS, RETURNS_AN_ERROR, RETURNS_EARLY, SCENARIOS, Scenario, miss_a_barrier};

/// What every process does, where that is more than a scenario inside `Communicator::run`.
pub(super) type Program = fn() -> Result<()>;

/// The variable that names the scenario or the program for a rank.
pub(super) const SCENARIO: &str = "SAMESTEP_SCENARIO";
pub(super) const ONE_RANK: [&str; 4] = [
    "--exact",
    "ranks::processes::rank",
    "--ignored",
    "--nocapture",
];
/// The status with which `timeout` reports a hang.
pub(super) const TIMED_OUT: i32 = 124;

/// The scenarios that only processes run.
const MORE_SCENARIOS: &[(&str, Scenario)] = &[
    ("barrier", |world| Ok(world.barrier()?)),
    ("error", RETURNS_AN_ERROR),
    ("panic", PANICS),
    ("return", RETURNS_EARLY),
    ("kill", |world| miss_a_barrier(world, kill_this_process)),
];

fn kill_this_process() -> Result<()> {
    Command::new("sh").args(["-c", "kill -9 $PPID"]).status()?;
    Ok(())
}

pub(super) fn under_mpirun(ranks: usize, scenario: &str) -> Command {
    let mut command = Command::new("timeout");
    command
        .arg("600")
        .args(mpirun::words(ranks).unwrap())
        .arg(std::env::current_exe().unwrap())
        .args(ONE_RANK)
        .env(SCENARIO, scenario);
    command
}

/// Asserts that `command` runs its scenario to the end, as one job of `ranks`.
#[track_caller]
pub(super) fn assert_done_among(ranks: usize, mut command: Command) {
    let output = command.output().unwrap();
    let stdout = String::from_utf8_lossy(&output.stdout);
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{stdout}\n{stderr}");

    let done = stdout.matches(&format!("done among {ranks}")).count();
    assert_eq!(done, ranks, "{stdout}\n{stderr}");
}

#[test]
#[ignore = "this is what the other tests here start"]
fn rank() -> Result<()> {
    // Run by hand, with the other ignored tests, it has nothing to do.
    let Ok(wanted) = std::env::var(SCENARIO) else {
        return Ok(());
    };
    if let Some((_, program)) = PROGRAMS.iter().find(|(name, _)| *name == wanted) {
        return program();
    }
    let mut known = SCENARIOS.iter().chain(MORE_SCENARIOS);
    let (_, scenario) = known.find(|(name, _)| *name == wanted).unwrap();

    Communicator::run(|world| {
        scenario(world)?;
        println!("done among {}", world.world_size());
        Ok(())
    })
}

#[test]
fn one_failing_rank_ends_the_job() {
    for (scenario, expected) in [
        ("error", "rank 1 ends the job: error: out of luck"),
        ("panic", "it panicked"),
        ("return", "has finished"),
        // The words are the launcher's own.
        ("kill", ""),
    ] {
        let output = under_mpirun(3, scenario).output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success(), "{scenario}: {output:?}");
        assert_ne!(output.status.code(), Some(TIMED_OUT), "{scenario}");
        assert!(stderr.contains(expected), "{scenario}: {output:?}");
    }
}
