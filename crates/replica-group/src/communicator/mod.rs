//! Ranks that talk to each other.

mod agreement;
mod collectives;
mod element;
#[cfg_attr(feature = "mpi", path = "mpi.rs")]
#[cfg_attr(not(feature = "mpi"), path = "no_mpi.rs")]
mod link;
mod sum;
pub(crate) mod tree;

use std::fmt::{self, Display};
use std::marker::PhantomData;
use std::ops::Range;

#[cfg(feature = "candle")]
pub(crate) use agreement::hash;
pub use element::{Element, Reduce};
use link::Link;

use crate::error::ensure;
use crate::{Error, Grouping, Launch, Result, launch, topology::grouping};

/// A set of ranks, and collectives among them over MPI.
///
/// One program serves a laptop and a cluster. Started alone it is rank 0 of 1, needs neither MPI nor the `mpi`
/// feature, and its collectives are copies. Every rank has to call the same collectives in the same order. Each begins
/// by checking that, so a mismatched length, dtype or call on one communicator is an error on every rank and
/// not a hang. Ranks that wait for each other on two different communicators still deadlock.
///
/// MPI is called from one thread, so a communicator stays on the thread that made it.
///
/// ```
/// use replica_group::{Communicator, Error};
///
/// Communicator::run(|world| {
///     // The same bits on 1 to 8 ranks. Each rank computes only its own shards.
///     let sum = world.sum_shards(8, |shard| Ok::<_, Error>(vec![shard as f32, 0.1]))?;
///     assert_eq!(sum[0], 28.0);
///     world.agree("the sum", sum[1].to_le_bytes())
/// })?;
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
pub struct Communicator {
    rank: usize,
    size: usize,
    /// `None` for a rank that is alone.
    link: Option<Link>,
    /// Keeps the type from being `Send` without the `mpi` feature too, so that turning it on breaks nothing.
    on_one_thread: PhantomData<std::rc::Rc<std::cell::Cell<()>>>,
}

impl Communicator {
    /// Joins the job that the [launcher](Launch) started, if any, and runs `work` with all its ranks.
    ///
    /// Among several ranks, if `work` panics or returns an error on one, or returns while another still needs it, the
    /// cause goes to standard error and the whole job ends with status 1. A rank that is killed is the launcher's to
    /// notice: `mpirun` ends the job, and `srun` does with `--kill-on-bad-exit`.
    ///
    /// # Errors
    /// Alone, `work`'s own. Or if the launcher's variables are bad, or they say that there are other ranks and MPI is
    /// not built in or sees none, as under torchrun.
    pub fn run<R, E: From<Error> + Display>(
        work: impl FnOnce(&Communicator) -> Result<R, E>,
    ) -> Result<R, E> {
        let launch = Launch::read(launch::environment())?.ok();
        // A container may say that it is rank 0 of 1 to processes that mpirun started.
        let mpirun_has_others = launch::environment().any(|(name, size)| {
            ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE"].contains(&name.as_str()) && size != "1"
        });
        if launch
            .as_ref()
            .is_some_and(|launch| launch.world_size() == 1)
            && !mpirun_has_others
        {
            return work(&Communicator::alone());
        }
        Link::join(launch)
            .map(|link| link.supervise(|| work(&Communicator::over(link.clone()))))
            .map_err(E::from)
    }

    /// Rank 0 of 1, whatever started the process.
    pub fn alone() -> Communicator {
        Communicator {
            rank: 0,
            size: 1,
            link: None,
            on_one_thread: PhantomData,
        }
    }

    fn over(link: Link) -> Communicator {
        let (rank, size) = link.place();
        Communicator {
            rank,
            size,
            link: Some(link),
            on_one_thread: PhantomData,
        }
    }

    /// This process's rank among these.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// The number of these ranks.
    pub fn world_size(&self) -> usize {
        self.size
    }

    /// Which of `shards` logical shards this rank holds, when these are its data-parallel ranks: the same as
    /// [`Grouping::shards_of`].
    ///
    /// # Errors
    /// If there are more ranks than shards.
    pub fn own_shards(&self, shards: usize) -> Result<Range<usize>> {
        grouping::shard_run(self.rank, self.size, shards)
    }

    /// A communicator for this rank's group, in which its rank is its [index there](Grouping::index_in_group). Every
    /// rank calls this, with the same grouping. For a sub-mesh or an offset, a rank outside the grouping is left alone.
    ///
    /// # Errors
    /// If the groupings differ, or do not fit these ranks.
    pub fn split(&self, grouping: &Grouping) -> Result<Communicator> {
        self.agree("the grouping to split by", grouping.to_bytes())?;
        let (last, size) = (grouping.ranks.at(grouping.world_size() - 1), self.size);
        let fits = if grouping.ranks.is_world() {
            last + 1 == size
        } else {
            last < size
        };
        ensure!(
            fits,
            Mismatch,
            "a communicator of {size} ranks cannot be split as {grouping}"
        );
        let group = grouping
            .group_of(self.rank)
            .unwrap_or(grouping.num_groups() + self.rank);
        let split = self
            .link
            .as_ref()
            .map(|link| link.split(grouping, group))
            .transpose()?;
        Ok(split.map_or_else(Communicator::alone, Communicator::over))
    }
}

impl fmt::Debug for Communicator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Communicator")
            .field("rank", &self.rank)
            .field("size", &self.size)
            .finish_non_exhaustive()
    }
}
