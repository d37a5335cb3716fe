//! The only module that knows MPI. Each call here carries fewer than 2^31 elements.

use std::cell::{Cell, RefCell};
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;

use mpi::collective::SystemOperation;
use mpi::environment::Universe;
use mpi::topology::{Color, SimpleCommunicator};
pub(super) use mpi::traits::Equivalence as Carried;
use mpi::traits::{Communicator, CommunicatorCollectives, Root};

use super::Reduce;
use crate::error::ensure;
use crate::{Error, ErrorKind, Grouping, Launch, Result};

/// What a rank announces on each of its communicators when its work has returned.
pub(super) const FINISHED: u64 = 0;

/// One of a job's MPI communicators.
#[derive(Clone)]
pub(super) struct Link {
    job: Rc<Job>,
    index: usize,
}

/// The fields drop in order, so every communicator is freed before MPI is finalised.
struct Job {
    /// The world first. All are kept to the end, to be told that this rank has finished.
    communicators: RefCell<Vec<Entry>>,
    finished: Cell<bool>,
    _universe: Universe,
}

struct Entry {
    /// The communicator that it was split from, and how.
    origin: Option<(usize, Grouping)>,
    communicator: Rc<SimpleCommunicator>,
}

fn operation(reduce: Reduce) -> SystemOperation {
    match reduce {
        Reduce::Sum => SystemOperation::sum(),
        Reduce::Min => SystemOperation::min(),
        Reduce::Max => SystemOperation::max(),
    }
}

impl Link {
    /// Starts MPI, and checks it against what the launcher said.
    pub(super) fn join(launch: Option<Launch>) -> Result<Link> {
        let started = mpi::initialize_with_threading(mpi::Threading::Funneled);
        let (universe, _) = started.ok_or_else(|| {
            Error::new(
                ErrorKind::Launch,
                "MPI has been started already; a process can do that only once",
            )
        })?;
        let world = Entry {
            origin: None,
            communicator: Rc::new(universe.world()),
        };
        let link = Link {
            job: Rc::new(Job {
                communicators: vec![world].into(),
                finished: false.into(),
                _universe: universe,
            }),
            index: 0,
        };
        let (rank, size) = link.place();
        if let Some(launch) =
            launch.filter(|launch| (launch.rank(), launch.world_size()) != (rank, size))
        {
            let message = format!(
                "the {:?} variables say rank {} of {}, but MPI says rank {rank} of {size}; start it with this \
                 MPI's mpirun, or with srun",
                launch.launcher(),
                launch.rank(),
                launch.world_size()
            );
            // Others may have passed this check, and would wait for this rank.
            return if size > 1 {
                link.abort(&message)
            } else {
                Err(Error::new(ErrorKind::Launch, message))
            };
        }
        Ok(link)
    }

    /// Runs `work`, and ends the whole job unless it succeeds on every rank. A rank that merely returned would leave
    /// the others waiting for ever.
    pub(super) fn supervise<R, E: Display>(&self, work: impl FnOnce() -> Result<R, E>) -> R {
        let value = match catch_unwind(AssertUnwindSafe(work)) {
            Ok(Ok(value)) => value,
            Ok(Err(error)) => self.abort(&format!("error: {error:#}")),
            Err(_) => self.abort("it panicked"),
        };
        // On all communicators at once, since another rank may be waiting in any one of them.
        let entries = self.job.communicators.borrow();
        let mut heard: Vec<Vec<u64>> = entries
            .iter()
            .map(|entry| vec![0; entry.communicator.size() as usize])
            .collect();
        mpi::request::scope(|scope| {
            let announce = entries.iter().zip(&mut heard);
            let requests: Vec<_> = announce
                .map(|(entry, heard)| {
                    entry
                        .communicator
                        .immediate_all_gather_into(scope, &FINISHED, &mut heard[..])
                })
                .collect();
            requests.into_iter().for_each(|request| _ = request.wait());
        });
        self.job.finished.set(true);
        value
    }

    fn abort(&self, reason: &str) -> ! {
        let world = SimpleCommunicator::world();
        // One write, so that several ranks' lines do not mix.
        let _ = std::io::Write::write_all(
            &mut std::io::stderr(),
            format!("rank {} ends the job: {reason}\n", world.rank()).as_bytes(),
        );
        world.abort(1)
    }

    fn communicator(&self) -> Rc<SimpleCommunicator> {
        self.job.communicators.borrow()[self.index]
            .communicator
            .clone()
    }

    pub(super) fn place(&self) -> (usize, usize) {
        (
            self.communicator().rank() as usize,
            self.communicator().size() as usize,
        )
    }

    /// `None` where that is its rank here.
    pub(super) fn rank_in_job(&self) -> Option<i32> {
        (self.index > 0).then(|| SimpleCommunicator::world().rank())
    }

    pub(super) fn split(&self, grouping: &Grouping, group: usize) -> Result<Link> {
        let (parent, origin) = (self.communicator(), Some((self.index, grouping.clone())));
        let mut entries = self.job.communicators.borrow_mut();
        let index = entries
            .iter()
            .position(|entry| entry.origin == origin)
            .unwrap_or(entries.len());
        if index == entries.len() {
            let communicator = parent.split_by_color(Color::with_value(group as i32));
            let communicator = communicator.ok_or_else(|| {
                Error::new(
                    ErrorKind::Launch,
                    format!("MPI made no communicator for {grouping}"),
                )
            })?;
            entries.push(Entry {
                origin,
                communicator: Rc::new(communicator),
            });
        }
        Ok(Link {
            job: self.job.clone(),
            index,
        })
    }

    /// Every rank's `intent`. It does not block in MPI's sense, only so that it can meet [`FINISHED`].
    pub(super) fn announce(&self, intent: u64) -> Result<Vec<u64>> {
        ensure!(
            !self.job.finished.get(),
            Launch,
            "this communicator has outlived its `Communicator::run`"
        );
        let (communicator, mut heard) = (self.communicator(), vec![0; self.place().1]);
        mpi::request::scope(|scope| {
            _ = communicator
                .immediate_all_gather_into(scope, &intent, &mut heard[..])
                .wait()
        });
        if heard.contains(&FINISHED) {
            self.abort("another rank has finished, but this one still needs it for a collective");
        }
        Ok(heard)
    }

    pub(super) fn broadcast<T: Carried>(&self, root: usize, values: &mut [T]) {
        self.communicator()
            .process_at_rank(root as i32)
            .broadcast_into(values);
    }

    pub(super) fn all_gather<T: Carried>(&self, own: &[T], all: &mut [T]) {
        self.communicator().all_gather_into(own, all);
    }

    pub(super) fn all_to_all<T: Carried>(&self, outgoing: &[T], incoming: &mut [T]) {
        self.communicator().all_to_all_into(outgoing, incoming);
    }

    pub(super) fn all_reduce<T: Carried>(&self, own: &[T], result: &mut [T], reduce: Reduce) {
        self.communicator()
            .all_reduce_into(own, result, operation(reduce));
    }

    pub(super) fn reduce_scatter<T: Carried>(&self, own: &[T], result: &mut [T], reduce: Reduce) {
        self.communicator()
            .reduce_scatter_block_into(own, result, operation(reduce));
    }
}
