//! Ranks as processes, which talk through MPI. This is the only module that calls it.
//!
//! MPI waits for ever for a rank that has stopped calling it. So a rank that fails aborts the whole
//! job, and one that succeeds announces that it has finished on each of its communicators. A rank
//! that hears that in answer to a collective knows that it would wait in vain, and aborts too. A
//! rank that is stuck announces nothing, so every wait is timed as well.
//!
//! - [`job`] starts MPI, keeps the communicators, and shuts it down.
//! - [`link`] and [`reduce`] have the transport's operations.
//! - [`roll_call`] times the wait at the start of a collective, and finds who is missing.
//! - [`sentry`] times the calls that block.

mod job;
mod link;
mod reduce;
mod roll_call;
mod sentry;

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;

use job::Job;
pub(crate) use link::MpiLink;
use mpi::topology::SimpleCommunicator;
use mpi::traits::Communicator;

use crate::launch::{Claim, Size};
use crate::watchdog::{Limits, say};
use crate::{Error, ErrorKind, Result};

/// Starts MPI and runs `work`. It ends the whole job unless that succeeds on every rank.
pub(super) fn run<R, E: Display>(
    claim: &Claim,
    limits: Limits,
    work: impl FnOnce(MpiLink) -> Result<R, E>,
) -> Result<R> {
    let job = Rc::new(Job::start(claim.rank, limits)?);
    let world = MpiLink::world(job.clone());
    check_claim(claim, &world)?;

    // Nothing that a panic leaves half changed is seen again, since the job ends.
    let value = match catch_unwind(AssertUnwindSafe(|| work(world))) {
        Ok(Ok(value)) => value,
        // With `#`, an error type such as anyhow's prints its causes too.
        Ok(Err(error)) => abort(&format!("error: {error:#}")),
        // The panic hook has printed the message already.
        Err(_) => abort("it panicked"),
    };
    job.finish();
    Ok(value)
}

/// Checks that MPI sees the job that the launcher's variables describe. Under torchrun, or another
/// MPI's `mpirun`, each process finds itself alone.
fn check_claim(claim: &Claim, world: &MpiLink) -> Result<()> {
    let rank = world.rank();
    let size = world.size();
    let holds = match claim.size {
        Size::Exactly(claimed_size) => claim.rank == rank && claimed_size == size,
        // A bare rank may be an outer launcher's, so it is not compared.
        Size::Several => size > 1,
        Size::Unknown => true,
    };
    if holds {
        return Ok(());
    }

    let message = format!(
        "{}, but MPI says rank {rank} of {size}; start it with this MPI's mpirun, \
         or with srun and --mpi=pmix for Open MPI or --mpi=pmi2 for MPICH",
        claim.words
    );
    // Others may have passed this check, and would wait for this rank.
    if size > 1 {
        abort(&message);
    }
    Err(Error::new(ErrorKind::Launch, message))
}

/// Prints the reason, and ends every process with status 1.
fn abort(reason: &str) -> ! {
    let world = SimpleCommunicator::world();
    say(&format!("rank {} ends the job: {reason}", world.rank()));
    world.abort(1)
}
