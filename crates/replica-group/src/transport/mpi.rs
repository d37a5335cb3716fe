//! Ranks as processes, which talk through MPI. This is the only module that calls it.
//!
//! MPI waits for ever for a rank that has stopped calling it. So a rank that fails aborts the whole
//! job, and one that succeeds announces [`FINISHED`] on each of its communicators. A rank that
//! hears that in answer to a collective knows that it would wait in vain, and aborts too.

use std::cell::{Cell, RefCell};
use std::fmt::Display;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;

use mpi::collective::SystemOperation;
use mpi::environment::Universe;
use mpi::topology::{Color, SimpleCommunicator};
use mpi::traits::{Communicator, CommunicatorCollectives, Root};

use crate::error::ensure;
use crate::{Element, Error, ErrorKind, Grouping, Launch, Reduce, Result};

/// What a rank announces when its work has returned. No collective's intent is 0.
const FINISHED: u64 = 0;

/// The index of the communicator of all the ranks.
const WORLD: usize = 0;

/// Starts MPI and runs `work`. It ends the whole job unless that succeeds on every rank.
pub(super) fn run<R, E: Display>(
    launch: Option<Launch>,
    work: impl FnOnce(MpiLink) -> Result<R, E>,
) -> Result<R> {
    let world = MpiLink {
        job: Rc::new(Job::start()?),
        index: WORLD,
    };
    if let Some(launch) = launch {
        check_launch(&launch, &world)?;
    }

    // Nothing that a panic leaves half changed is seen again, since the job ends.
    let value = match catch_unwind(AssertUnwindSafe(|| work(world.clone()))) {
        Ok(Ok(value)) => value,
        // With `#`, an error type such as anyhow's prints its causes too.
        Ok(Err(error)) => abort(&format!("error: {error:#}")),
        // The panic hook has printed the message already.
        Err(_) => abort("it panicked"),
    };
    world.job.finish();
    Ok(value)
}

/// Checks that MPI sees the job that the launcher's variables describe. Under torchrun, or another
/// MPI's `mpirun`, each process finds itself alone.
fn check_launch(launch: &Launch, world: &MpiLink) -> Result<()> {
    let rank = world.rank();
    let size = world.size();
    if launch.rank() == rank && launch.world_size() == size {
        return Ok(());
    }

    let message = format!(
        "the {:?} variables say rank {} of {}, but MPI says rank {rank} of {size}; \
         start it with this MPI's mpirun, or with srun",
        launch.launcher(),
        launch.rank(),
        launch.world_size()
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
    // One write, so that several ranks' lines do not mix.
    let line = format!("rank {} ends the job: {reason}\n", world.rank());
    let _ = std::io::stderr().write_all(line.as_bytes());
    world.abort(1)
}

/// What this process holds of MPI. The fields drop in order, so every communicator is freed before
/// MPI is finalised.
struct Job {
    /// The world first. All are kept to the end, to be told that this rank has finished.
    communicators: RefCell<Vec<Entry>>,
    finished: Cell<bool>,
    /// Finalises MPI when it is dropped.
    _universe: Universe,
}

/// A communicator that this rank belongs to.
struct Entry {
    /// `None` for the world.
    origin: Option<Origin>,
    communicator: Rc<SimpleCommunicator>,
}

/// The split that made a communicator.
#[derive(PartialEq)]
struct Origin {
    parent: usize,
    grouping: Grouping,
}

impl Job {
    fn start() -> Result<Job> {
        // The process may have other threads, such as candle's, but only this one calls MPI.
        let Some((universe, _)) = mpi::initialize_with_threading(mpi::Threading::Funneled) else {
            let message = "MPI has been started already; a process can do that only once";
            return Err(Error::new(ErrorKind::Launch, message));
        };
        let world = Entry {
            origin: None,
            communicator: Rc::new(universe.world()),
        };
        Ok(Job {
            communicators: RefCell::new(vec![world]),
            finished: Cell::new(false),
            _universe: universe,
        })
    }

    /// Announces [`FINISHED`], and waits until every other rank has announced something too.
    fn finish(&self) {
        let entries = self.communicators.borrow();
        // MPI needs somewhere to put the answers, but they are never read. It is the rank that
        // hears `FINISHED` in a collective that aborts.
        let mut answers: Vec<Vec<u64>> = entries
            .iter()
            .map(|entry| vec![0; entry.communicator.size() as usize])
            .collect();

        // On all communicators at once, since another rank may be waiting in any one of them.
        mpi::request::scope(|scope| {
            let mut requests = Vec::new();
            for (entry, heard) in entries.iter().zip(&mut answers) {
                let communicator = &entry.communicator;
                let heard = heard.as_mut_slice();
                requests.push(communicator.immediate_all_gather_into(scope, &FINISHED, heard));
            }
            for request in requests {
                request.wait();
            }
        });
        self.finished.set(true);
    }

    /// The index of the communicator that this split has made before, if it has.
    fn find(&self, origin: &Origin) -> Option<usize> {
        let entries = self.communicators.borrow();
        entries
            .iter()
            .position(|entry| entry.origin.as_ref() == Some(origin))
    }

    /// Keeps a new communicator, and returns its index.
    fn keep(&self, origin: Origin, communicator: SimpleCommunicator) -> usize {
        let mut entries = self.communicators.borrow_mut();
        entries.push(Entry {
            origin: Some(origin),
            communicator: Rc::new(communicator),
        });
        entries.len() - 1
    }
}

/// One of a job's MPI communicators. [`Link`](super::Link) says what each method does.
#[derive(Clone)]
pub(crate) struct MpiLink {
    job: Rc<Job>,
    /// Which of the job's communicators this is.
    index: usize,
}

impl MpiLink {
    fn communicator(&self) -> Rc<SimpleCommunicator> {
        let entries = self.job.communicators.borrow();
        entries[self.index].communicator.clone()
    }

    pub(super) fn rank(&self) -> usize {
        self.communicator().rank() as usize
    }

    pub(super) fn size(&self) -> usize {
        self.communicator().size() as usize
    }

    pub(super) fn rank_in_job(&self) -> Option<usize> {
        if self.index == WORLD {
            return None;
        }
        Some(SimpleCommunicator::world().rank() as usize)
    }

    pub(super) fn split(&self, grouping: &Grouping) -> Result<MpiLink> {
        let origin = Origin {
            parent: self.index,
            grouping: grouping.clone(),
        };
        // MPI's split is a collective. The parent's ranks have all made the same splits of it, so
        // either all find this one or all make it anew.
        let index = match self.job.find(&origin) {
            Some(index) => index,
            None => self.job.keep(origin, self.split_anew(grouping)?),
        };
        Ok(MpiLink {
            job: self.job.clone(),
            index,
        })
    }

    fn split_anew(&self, grouping: &Grouping) -> Result<SimpleCommunicator> {
        // MPI puts the ranks of one colour together. One outside the grouping gets a colour that
        // no group and no other rank has.
        let colour = match grouping.group_of(self.rank()) {
            Ok(group) => group,
            Err(_) => grouping.num_groups() + self.rank(),
        };
        // With at most 2^24 ranks, a colour is below 2^25 and fits an `i32`.
        let colour = Color::with_value(colour as i32);
        // MPI keeps the ranks of a colour in their old order, so each gets its index in its group.
        self.communicator().split_by_color(colour).ok_or_else(|| {
            let message = format!("MPI made no communicator for {grouping}");
            Error::new(ErrorKind::Launch, message)
        })
    }

    pub(super) fn announce(&self, intent: u64) -> Result<Vec<u64>> {
        ensure!(
            !self.job.finished.get(),
            Launch,
            "this communicator has outlived its `Communicator::run`"
        );

        // MPI never matches a blocking collective with an immediate one. This has to be able to
        // meet `Job::finish`, so it is immediate too, although it waits at once.
        let communicator = self.communicator();
        let mut heard = vec![0; self.size()];
        mpi::request::scope(|scope| {
            let request = communicator.immediate_all_gather_into(scope, &intent, &mut heard[..]);
            request.wait();
        });

        if heard.contains(&FINISHED) {
            abort("another rank has finished, but this one still needs it for a collective");
        }
        Ok(heard)
    }

    pub(super) fn broadcast<T: Element>(&self, root: usize, values: &mut [T]) -> Result<()> {
        self.communicator()
            // The caller has checked that `root` is below the size, which is an `i32` in MPI.
            .process_at_rank(root as i32)
            .broadcast_into(values);
        Ok(())
    }

    pub(super) fn all_gather<T: Element>(&self, own: &[T], all: &mut [T]) -> Result<()> {
        self.communicator().all_gather_into(own, all);
        Ok(())
    }

    pub(super) fn all_to_all<T: Element>(&self, outgoing: &[T], incoming: &mut [T]) -> Result<()> {
        self.communicator().all_to_all_into(outgoing, incoming);
        Ok(())
    }

    pub(super) fn all_reduce<T: Element>(
        &self,
        own: &[T],
        result: &mut [T],
        reduce: Reduce,
    ) -> Result<()> {
        self.communicator()
            .all_reduce_into(own, result, operation(reduce));
        Ok(())
    }

    pub(super) fn reduce_scatter<T: Element>(
        &self,
        own: &[T],
        result: &mut [T],
        reduce: Reduce,
    ) -> Result<()> {
        self.communicator()
            .reduce_scatter_block_into(own, result, operation(reduce));
        Ok(())
    }
}

fn operation(reduce: Reduce) -> SystemOperation {
    match reduce {
        Reduce::Sum => SystemOperation::sum(),
        Reduce::Min => SystemOperation::min(),
        Reduce::Max => SystemOperation::max(),
    }
}
