//! The watchdog of ranks on threads. A rank that is held up waits for a signal, and never for a
//! time, so a busy machine changes nothing.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::Barrier;
use std::time::Duration;

use replica_group::{Communicator, ErrorKind, Grouping, Result, Watchdog};
use test_support::assert_refused;

use crate::{run_again, said};

const WARN_AFTER: &str = "REPLICA_GROUP_WARN_AFTER";
const ABORT_AFTER: &str = "REPLICA_GROUP_ABORT_AFTER";

/// The variable that says what the ranks of [`held_up`] do.
const SCENARIO: &str = "SAMESTEP_SCENARIO";

/// Rank 2 of 3 is held up until its standard input closes.
#[test]
#[ignore = "this is what the other tests here start"]
fn held_up() -> Result<()> {
    let Ok(scenario) = std::env::var(SCENARIO) else {
        return Ok(());
    };
    Communicator::run_on_threads(3, |world| {
        if world.rank() == 2 {
            std::io::stdin().read_line(&mut String::new()).unwrap();
        }
        match scenario.as_str() {
            "gather" => world.all_gather(&[0f32; 6]).map(drop),
            "fail" if world.rank() == 1 => world.own_shards(0).map(drop),
            _ => Ok(()),
        }
    })?;
    Ok(())
}

fn hold_up(scenario: &str) -> Command {
    let mut command = run_again("watchdog::held_up");
    command.env(SCENARIO, scenario).stdin(Stdio::piped());
    command.stdout(Stdio::null()).stderr(Stdio::piped());
    command
}

/// Holds rank 2 up until a warning ends with `expected`. Returns whether the run then succeeds.
#[track_caller]
fn succeeds_after_warning(scenario: &str, expected: &str) -> bool {
    // The abort is there so that a missing warning fails the test.
    let times = [(WARN_AFTER, "0.05"), (ABORT_AFTER, "120")];
    let mut job = hold_up(scenario).envs(times).spawn().unwrap();

    let log = BufReader::new(job.stderr.take().unwrap());
    let mut lines = log.lines().map(Result::unwrap);
    let warning = lines.find(|line| line.ends_with(expected)).unwrap();
    assert!(warning.starts_with("ranks [0, 1] have waited"), "{warning}");
    // This closes its standard input.
    job.wait().unwrap().success()
}

#[test]
fn a_warning_names_the_wait_and_the_job_goes_on() {
    let in_collective = "for ranks [2] in a collective of ranks [0, 1, 2] (an all-gather of 6 f32)";
    assert!(succeeds_after_warning("gather", in_collective));

    let at_end = "for ranks [2] at the end of the run";
    assert!(succeeds_after_warning("return", at_end));
}

#[test]
fn a_failure_is_not_hidden_behind_a_stuck_rank() {
    let expected = "since another rank has failed: rank 1 returned an error";
    assert!(!succeeds_after_warning("fail", expected));
}

#[test]
fn an_abort_ends_the_process_if_a_rank_never_returns() {
    let mut job = hold_up("gather").env(ABORT_AFTER, "1").spawn().unwrap();
    let _kept_open = job.stdin.take();
    let output = job.wait_with_output().unwrap();

    assert_eq!(output.status.code(), Some(1), "{output:?}");
    assert!(said(&output, "the watchdog ends the job"), "{output:?}");
    assert!(said(&output, "ranks [2] have not returned"), "{output:?}");
}

#[test]
fn an_abort_is_an_error_if_every_rank_returns() {
    let watchdog = Watchdog::new().abort_after(Duration::from_secs(2));
    let after_the_abort = Barrier::new(2);
    let result = watchdog.run_on_threads(4, |world| {
        let pair = world.split(&Grouping::strided(4, 2, 2)?)?;
        match world.rank() {
            1 => {
                let result = pair.barrier();
                after_the_abort.wait();
                result
            }
            3 => {
                after_the_abort.wait();
                Ok(())
            }
            // These never wait for long, and so hide nothing.
            _ => loop {
                std::thread::sleep(Duration::from_millis(10));
                pair.barrier()?;
            },
        }
    });

    assert_eq!(result.as_ref().unwrap_err().kind(), ErrorKind::TimedOut);
    let expected = "for ranks [3] in a collective of ranks [1, 3] (a barrier)";
    assert_refused(result, expected);
}

#[test]
fn a_bad_time_is_refused() {
    let watchdog = Watchdog::new().warn_after(Duration::ZERO);
    assert_refused(watchdog.run(Communicator::barrier), "`warn_after` is 0");
    let watchdog = Watchdog::new().abort_after(Duration::ZERO);
    let result = watchdog.run_on_threads(2, Communicator::barrier);
    assert_refused(result, "`abort_after` is 0");

    let output = hold_up("return").env(ABORT_AFTER, "soon").output().unwrap();
    assert!(!output.status.success(), "{output:?}");
    assert!(said(&output, ABORT_AFTER), "{output:?}");
}
