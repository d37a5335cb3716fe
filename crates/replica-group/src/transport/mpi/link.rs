//! The transport's operations over MPI. The reductions are in [`reduce`](super::reduce).

use std::rc::Rc;

use mpi::topology::{Color, SimpleCommunicator};
use mpi::traits::{Communicator, CommunicatorCollectives, Root};

use super::abort;
use super::job::{Entry, FINISHED, Job, Origin};
use crate::error::ensure;
use crate::watchdog::in_collective;
use crate::{Element, Error, ErrorKind, Grouping, Result};

/// One of a job's MPI communicators. [`Link`](crate::transport::Link) says what each method does.
#[derive(Clone)]
pub(crate) struct MpiLink {
    /// It comes first, so that it is dropped before the job, which shuts MPI down.
    entry: Rc<Entry>,
    job: Rc<Job>,
}

impl MpiLink {
    /// The link to all the ranks.
    pub(super) fn world(job: Rc<Job>) -> MpiLink {
        let entry = job.world();
        MpiLink { entry, job }
    }

    pub(crate) fn rank(&self) -> usize {
        self.entry.communicator.rank() as usize
    }

    pub(crate) fn size(&self) -> usize {
        self.entry.members.len()
    }

    pub(crate) fn rank_in_job(&self) -> Option<usize> {
        if self.entry.is_world() {
            return None;
        }
        Some(self.entry.members[self.rank()])
    }

    /// Makes a call to MPI that may block, under the sentry's eye.
    pub(super) fn call<R>(&self, call: impl FnOnce(&SimpleCommunicator) -> R) -> Result<R> {
        Ok(self.job.sentry.guard(|| call(&self.entry.communicator)))
    }

    pub(crate) fn split(&self, grouping: &Grouping) -> Result<MpiLink> {
        let origin = Origin {
            parent: self.entry.name.clone(),
            grouping: grouping.clone(),
        };
        // MPI's split is a collective. The parent's ranks have all made the same splits of it, so
        // either all find this one or all make it anew.
        let entry = match self.job.find(&origin) {
            Some(entry) => entry,
            None => self.split_anew(origin)?,
        };
        Ok(MpiLink {
            entry,
            job: self.job.clone(),
        })
    }

    fn split_anew(&self, origin: Origin) -> Result<Rc<Entry>> {
        let mut members = Vec::new();
        for member in origin.grouping.peers_of(self.rank()) {
            members.push(self.entry.members[member]);
        }

        // MPI puts the ranks of one colour together, and a group's lowest rank is no other's. It
        // keeps them in their old order, so each gets its index in its group.
        let colour = Color::with_value(members[0] as i32);
        let Some(communicator) = self.call(|mpi| mpi.split_by_color(colour))? else {
            let message = format!("MPI made no communicator for {}", origin.grouping);
            return Err(Error::new(ErrorKind::Launch, message));
        };
        Ok(self.job.keep(origin, communicator, members))
    }

    pub(crate) fn announce(&self, intent: &str, hash: u64) -> Result<Vec<u64>> {
        ensure!(
            !self.job.has_finished(),
            Launch,
            "this communicator has outlived its `Communicator::run`"
        );
        let entry = &self.entry;
        self.job
            .sentry
            .move_to(in_collective(&entry.listed, intent));

        // It is immediate so that the wait can be timed, and so that it can meet `Job::finish`: MPI
        // never matches a blocking collective with an immediate one.
        let mut heard = vec![0; self.size()];
        self.call(|mpi| {
            mpi::request::scope(|scope| {
                let request = mpi.immediate_all_gather_into(scope, &hash, &mut heard[..]);
                self.job.wait(request, &entry.venue());
            });
        })?;

        if heard.contains(&FINISHED) {
            abort("another rank has finished, but this one still needs it for a collective");
        }
        Ok(heard)
    }

    pub(crate) fn broadcast<T: Element>(&self, root: usize, values: &mut [T]) -> Result<()> {
        // The caller has checked that `root` is below the size, which is an `i32` in MPI.
        self.call(|mpi| mpi.process_at_rank(root as i32).broadcast_into(values))
    }

    pub(crate) fn all_gather<T: Element>(&self, own: &[T], all: &mut [T]) -> Result<()> {
        self.call(|mpi| mpi.all_gather_into(own, all))
    }

    pub(crate) fn all_to_all<T: Element>(&self, outgoing: &[T], incoming: &mut [T]) -> Result<()> {
        self.call(|mpi| mpi.all_to_all_into(outgoing, incoming))
    }
}
