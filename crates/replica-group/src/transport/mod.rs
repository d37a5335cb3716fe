//! What carries values between ranks: MPI among processes, or memory among threads.
//!
//! A [`Link`] is the seam. It offers the same few operations on either transport, and everything
//! above it, from the agreement checks to the reproducible sum, is written once.
//!
//! A link trusts its caller. All its ranks must call the same operation with buffers of the same
//! type and length, of 1 to 2^31 - 1 elements, since MPI counts in 32 bits. Every collective
//! makes sure of the first by starting with [`Link::announce`], and of the second by sending its
//! buffers in chunks.

#[cfg(feature = "mpi")]
mod mpi;
mod threads;

use std::fmt::Display;

#[cfg(feature = "mpi")]
use self::mpi::MpiLink;
pub(crate) use threads::Blame;
use threads::ThreadLink;

use crate::launch::Claim;
use crate::watchdog::Limits;
use crate::{Element, Error, Grouping, Reduce, Result};

/// One rank's connection to the other ranks of a communicator.
///
/// On threads, any operation fails once the job has stopped. Under MPI a failing rank ends all the
/// processes, so nobody is left to be told.
#[derive(Clone)]
pub(crate) enum Link {
    Threads(ThreadLink),
    #[cfg(feature = "mpi")]
    Mpi(MpiLink),
}

/// Runs `work` as each of `ranks` threads, and returns their results in the order of the ranks.
pub(crate) fn run_on_threads<R: Send, E: From<Error> + Send>(
    ranks: usize,
    limits: Limits,
    work: impl Fn(Link) -> Result<R, E> + Sync,
) -> Result<Vec<R>, E> {
    threads::run(ranks, limits, |link| work(Link::Threads(link)))
}

/// Runs `work` as one of the processes that a launcher started.
#[cfg(feature = "mpi")]
pub(crate) fn run_among_processes<R, E: Display>(
    claim: &Claim,
    limits: Limits,
    work: impl FnOnce(Link) -> Result<R, E>,
) -> Result<R> {
    mpi::run(claim, limits, |link| work(Link::Mpi(link)))
}

/// Refuses to run as one of several processes, each of which would otherwise train alone.
#[cfg(not(feature = "mpi"))]
pub(crate) fn run_among_processes<R, E: Display>(
    claim: &Claim,
    _limits: Limits,
    _work: impl FnOnce(Link) -> Result<R, E>,
) -> Result<R> {
    let message = format!(
        "{}, but this program was built without replica-group's `mpi` feature",
        claim.words
    );
    Err(Error::new(crate::ErrorKind::Launch, message))
}

/// Evaluates `$call` with `$link` as the link of whichever transport `$self` is on.
macro_rules! on_transport {
    ($self:ident, $link:ident => $call:expr) => {
        match $self {
            Link::Threads($link) => $call,
            #[cfg(feature = "mpi")]
            Link::Mpi($link) => $call,
        }
    };
}

impl Link {
    /// This rank's number in the communicator.
    pub(crate) fn rank(&self) -> usize {
        on_transport!(self, link => link.rank())
    }

    /// The number of ranks in the communicator.
    pub(crate) fn size(&self) -> usize {
        on_transport!(self, link => link.size())
    }

    /// This rank's number in the whole job, if the communicator comes from a split.
    pub(crate) fn rank_in_job(&self) -> Option<usize> {
        on_transport!(self, link => link.rank_in_job())
    }

    /// A link to this rank's group, or to itself alone if the grouping leaves it out.
    ///
    /// Splitting by the same grouping again gives the same communicator, so a loop that splits
    /// uses no more memory as it goes.
    pub(crate) fn split(&self, grouping: &Grouping) -> Result<Link> {
        match self {
            Link::Threads(link) => link.split(grouping).map(Link::Threads),
            #[cfg(feature = "mpi")]
            Link::Mpi(link) => link.split(grouping).map(Link::Mpi),
        }
    }

    /// Every rank's `hash` of its `intent`, which is never 0. It is also where a rank learns that
    /// another has finished, or that its own run is over.
    ///
    /// The watchdog quotes `intent` for this wait, and for every other until the next announcement.
    pub(crate) fn announce(&self, intent: &str, hash: u64) -> Result<Vec<u64>> {
        on_transport!(self, link => link.announce(intent, hash))
    }

    /// Overwrites `values` with those of rank `root`.
    pub(crate) fn broadcast<T: Element>(&self, root: usize, values: &mut [T]) -> Result<()> {
        on_transport!(self, link => link.broadcast(root, values))
    }

    /// Fills `all` with every rank's `own`, in the order of the ranks.
    pub(crate) fn all_gather<T: Element>(&self, own: &[T], all: &mut [T]) -> Result<()> {
        on_transport!(self, link => link.all_gather(own, all))
    }

    /// Both buffers have an equal slice for each rank. Slice `r` of `outgoing` goes to rank `r`,
    /// and slice `r` of `incoming` comes from it.
    pub(crate) fn all_to_all<T: Element>(&self, outgoing: &[T], incoming: &mut [T]) -> Result<()> {
        on_transport!(self, link => link.all_to_all(outgoing, incoming))
    }

    /// Fills `result` with the element-wise reduction of every rank's `own`.
    pub(crate) fn all_reduce<T: Element>(
        &self,
        own: &[T],
        result: &mut [T],
        reduce: Reduce,
    ) -> Result<()> {
        on_transport!(self, link => link.all_reduce(own, result, reduce))
    }

    /// Fills `result` with this rank's equal slice of the reduction of every rank's `own`.
    pub(crate) fn reduce_scatter<T: Element>(
        &self,
        own: &[T],
        result: &mut [T],
        reduce: Reduce,
    ) -> Result<()> {
        on_transport!(self, link => link.reduce_scatter(own, result, reduce))
    }

    /// Notes whose fault it would be if this rank failed now, and returns the note that it
    /// replaces.
    pub(crate) fn replace_blame(&self, blame: Blame) -> Blame {
        match self {
            Link::Threads(link) => link.replace_blame(blame),
            // Each process prints its own error, so there is no caller to choose one for.
            #[cfg(feature = "mpi")]
            Link::Mpi(_) => Blame::Own,
        }
    }
}
