//! Ranks as threads of this process, which talk through memory.
//!
//! - [`hub`] is where the ranks meet. It knows who waits for whom, and so finds any deadlock.
//! - [`link`] builds the transport's operations out of the hub's one kind of meeting.
//! - [`verdict`] chooses the failure that the caller hears of, when several ranks fail.
//! - [`watch`] times the waits, for a rank that is stuck in its own code.
//!
//! This file starts the threads, and tells the hub how each one ends.

mod hub;
mod link;
mod verdict;
mod watch;

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, mpsc};
use std::thread;

use hub::Hub;
pub(crate) use link::ThreadLink;
pub(crate) use verdict::Blame;
use verdict::Outcome;

use crate::error::ensure;
use crate::watchdog::Limits;
use crate::{Error, ErrorKind, Result};

/// The most ranks on threads. Free: each rank hears from every other in each collective, so the
/// work grows with the square of their number.
const MAX_THREADS: usize = 1024;

/// Free: what Linux gives a main thread by default, so that work which fits the stack of a process
/// fits here. Rust would give a quarter of it.
const STACK_BYTES: usize = 8 << 20;

/// Runs `work` as each of `ranks` threads, and returns their results in the order of the ranks.
pub(super) fn run<R: Send, E: From<Error> + Send>(
    ranks: usize,
    limits: Limits,
    work: impl Fn(ThreadLink) -> Result<R, E> + Sync,
) -> Result<Vec<R>, E> {
    check_count(ranks)?;
    run_with_stacks(&vec![STACK_BYTES; ranks], limits, work)
}

fn check_count(ranks: usize) -> Result<()> {
    ensure!(
        ranks > 0,
        InvalidInput,
        "there are 0 ranks, but must be at least 1"
    );
    ensure!(
        ranks <= MAX_THREADS,
        TooLarge,
        "{ranks} ranks are over the limit of {MAX_THREADS} on threads"
    );
    Ok(())
}

/// Runs one rank for each of the sizes in `stacks`.
fn run_with_stacks<R: Send, E: From<Error> + Send>(
    stacks: &[usize],
    limits: Limits,
    work: impl Fn(ThreadLink) -> Result<R, E> + Sync,
) -> Result<Vec<R>, E> {
    let ranks = stacks.len();
    let hub = &Arc::new(Hub::new(ranks));
    let work = &work;

    let outcomes = thread::scope(|scope| {
        let (alive, all_ended) = mpsc::channel();
        let mut threads = Vec::new();
        for (rank, &stack_bytes) in stacks.iter().enumerate() {
            let alive = alive.clone();
            let spawned = thread::Builder::new()
                .name(format!("rank {rank}"))
                .stack_size(stack_bytes)
                .spawn_scoped(scope, move || {
                    let _until_the_end = alive;
                    run_rank(hub, rank, ranks, work)
                });
            match spawned {
                Ok(thread) => threads.push(thread),
                Err(cause) => {
                    let message = format!("rank {rank} of {ranks} could not get a thread: {cause}");
                    // The threads so far wait at the opening barrier. This wakes them as
                    // interrupted, so the caller hears of this error.
                    hub.stop(Error::new(ErrorKind::Launch, message));
                    break;
                }
            }
        }

        drop(alive);
        watch::watch(hub, limits, &all_ended);

        // `run_rank` catches the panics of `work`, so one that shows here is a fault of this crate.
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic)))
            .collect()
    });
    verdict::decide(outcomes, hub.stopped_by())
}

/// The whole life of one rank's thread.
fn run_rank<R, E: From<Error>>(
    hub: &Arc<Hub>,
    rank: usize,
    ranks: usize,
    work: impl Fn(ThreadLink) -> Result<R, E>,
) -> Outcome<R, E> {
    let world = ThreadLink::world(hub.clone(), rank, ranks);

    // The hub has to hear of a panic, or the others would wait for this rank. The panic is not
    // hidden: the caller gets it back, or gets the failure that led to it.
    let ending = catch_unwind(AssertUnwindSafe(|| {
        // Nobody starts until all have threads, so a job that cannot run does nothing at all.
        world.announce("the start of the run", 1)?;
        work(world.clone())
    }));

    match ending {
        Ok(Ok(_)) => hub.finish(rank),
        Ok(Err(_)) => hub.fail(rank, "returned an error"),
        Err(_) => hub.fail(rank, "panicked"),
    }
    Outcome {
        ending,
        blame: world.blame(),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering};

    use test_support::assert_refused;

    use super::*;

    #[test]
    fn no_rank_starts_if_one_cannot_get_a_thread() {
        let impossible = isize::MAX as usize / 2;
        let stacks = [STACK_BYTES, STACK_BYTES, impossible];
        let started = AtomicBool::new(false);

        let result = run_with_stacks(&stacks, Limits::DEFAULT, |world| {
            started.store(true, Ordering::Relaxed);
            world.announce("a barrier", 1)
        });

        assert_refused(result, "rank 2 of 3 could not get a thread");
        assert!(!started.into_inner());
    }
}
