//! Ranks that talk to each other.
//!
//! [`Communicator`] is the public face. The work is done by plain functions on a [`Member`]:
//!
//! - [`agreement`] starts every collective, by checking that all ranks mean the same.
//! - [`collectives`] has the usual ones, and splitting.
//! - [`tree`] fixes the order of the reproducible sum, and [`sum`] follows it across ranks.

pub(crate) mod agreement;
pub(crate) mod collectives;
mod member;
pub(crate) mod sum;
mod tree;

use std::cell::Cell;
use std::fmt::{self, Display};
use std::marker::PhantomData;
use std::ops::Range;
use std::rc::Rc;

pub(crate) use member::Member;
pub use tree::tree_sum;

use crate::transport::Link;
use crate::{Element, Error, Grouping, Reduce, Result, Watchdog};

/// A set of ranks, and collectives among them: over MPI between processes, or through memory
/// between threads.
///
/// One program serves a laptop and a cluster. Started alone it is rank 0 of 1, needs neither MPI
/// nor the `mpi` feature, and its collectives are copies. [`Communicator::run_on_threads`] gives
/// it several ranks, still without MPI.
///
/// Every rank has to call the same collectives in the same order. Each begins by checking that, so
/// a mismatched length, dtype or call on one communicator is an error on every rank and not a hang.
/// Ranks can still wait for ever: for one that is stuck, or under MPI for each other in different
/// communicators. A [`Watchdog`] reports that after a minute, and can be told to end the job.
///
/// A communicator stays on the thread that made it, since MPI is called from one thread only.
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
    pub(crate) member: Member,
    /// Makes the auto traits independent of what a transport holds, so that turning a feature on
    /// breaks nothing.
    on_one_thread: PhantomData<Rc<Cell<()>>>,
}

impl Communicator {
    /// Joins the job that the [launcher](crate::Launch) started, if any, and runs `work` with all
    /// its ranks.
    ///
    /// Among several ranks, if `work` panics or returns an error on one, or returns while another
    /// still needs it, the cause goes to standard error and the whole job ends with status 1. A
    /// rank that is killed is the launcher's to notice: `mpirun` ends the job, and `srun` does with
    /// `--kill-on-bad-exit`. One that is stuck is the [`Watchdog`]'s.
    ///
    /// # Errors
    /// Alone, `work`'s own. Or, naming the variable:
    ///
    /// - if one of the launcher's or the watchdog's is bad;
    /// - if one says that there are other ranks, and MPI is not built in or sees none, as under
    ///   torchrun;
    /// - if one says so while others say rank 0 of 1, as a container's `RANK` and `WORLD_SIZE` may.
    pub fn run<R, E: From<Error> + Display>(
        work: impl FnOnce(&Communicator) -> Result<R, E>,
    ) -> Result<R, E> {
        Watchdog::new().run(work)
    }

    /// Runs `work` as `ranks` ranks, each on a thread of this process, and returns their results in
    /// the order of the ranks. It needs no MPI, and ignores any launcher's variables.
    ///
    /// Everything works as it does over MPI, with the same checks and the same bits from the
    /// reproducible sums. The ordinary reductions combine the values in the order of the ranks.
    /// There may be up to 1,024 ranks, and each has a stack of 8 MiB.
    ///
    /// ```
    /// use replica_group::{Communicator, Error};
    ///
    /// fn sum(world: &Communicator) -> Result<Vec<f32>, Error> {
    ///     world.sum_shards(8, |shard| Ok(vec![0.1 * shard as f32]))
    /// }
    ///
    /// let alone = sum(&Communicator::alone())?;
    /// let each_rank = Communicator::run_on_threads(3, sum)?;
    /// assert_eq!(each_rank, vec![alone; 3]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// The job *stops* if a rank returns an error or panics, if one returns while another still
    /// needs it, or if all wait for each other in different communicators. From then on every
    /// collective is an error, on every communicator of the job, and this call returns once each
    /// rank's `work` has. A rank that is stuck in its own code is waited for, and reported by the
    /// [`Watchdog`]. The process is never ended, unless that is told to abort.
    ///
    /// # Errors
    /// The cause of the stop, and not another rank's report of it:
    ///
    /// - The failing rank's own error. If a collective fails on all its ranks, that of the rank
    ///   whose closure failed, or else of the lowest.
    /// - An error that names the rank that returned too early, or says who waits for whom.
    ///
    /// Or, before any `work` starts, if `ranks` is 0 or over 1,024, a thread cannot be spawned, or
    /// one of the watchdog's variables is bad.
    ///
    /// # Panics
    /// If the cause is a panic in `work`, with that panic's payload.
    pub fn run_on_threads<R: Send, E: From<Error> + Send>(
        ranks: usize,
        work: impl Fn(&Communicator) -> Result<R, E> + Sync,
    ) -> Result<Vec<R>, E> {
        Watchdog::new().run_on_threads(ranks, work)
    }

    /// Rank 0 of 1, whatever started the process.
    pub fn alone() -> Communicator {
        Communicator::of(Member::alone())
    }

    pub(crate) fn over(link: Link) -> Communicator {
        Communicator::of(Member::over(link))
    }

    fn of(member: Member) -> Communicator {
        Communicator {
            member,
            on_one_thread: PhantomData,
        }
    }

    /// This rank's number among these.
    pub fn rank(&self) -> usize {
        self.member.rank
    }

    /// The number of these ranks.
    pub fn world_size(&self) -> usize {
        self.member.size
    }

    /// Which of `shards` logical shards this rank holds, when these are its data-parallel ranks:
    /// the same as [`Grouping::shards_of`].
    ///
    /// # Errors
    /// If there are more ranks than shards.
    pub fn own_shards(&self, shards: usize) -> Result<Range<usize>> {
        self.member.own_shards(shards)
    }

    /// A communicator for this rank's group, in which its rank is its
    /// [index there](Grouping::index_in_group). Every rank calls this, with the same grouping.
    ///
    /// For a sub-mesh or an offset, use [`Communicator::split_subset`]. Here a rank outside the
    /// grouping is left alone, but a grouping of just the first few ranks is refused, since it
    /// equals one that was made for a smaller job.
    ///
    /// ```
    /// use replica_group::{Communicator, Mesh};
    ///
    /// let mesh = Mesh::new([("dp", 2), ("tp", 2)])?;
    /// let peers = Communicator::run_on_threads(4, |world| {
    ///     let data_parallel = world.split(&mesh.along(["dp"])?)?;
    ///     data_parallel.all_gather(&[world.rank() as u32])
    /// })?;
    /// assert_eq!(peers, [[0, 2], [1, 3], [0, 2], [1, 3]]);
    /// # Ok::<(), replica_group::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the groupings differ, or do not fit these ranks.
    pub fn split(&self, grouping: &Grouping) -> Result<Communicator> {
        collectives::split(&self.member, grouping).map(Communicator::of)
    }

    /// As [`Communicator::split`], for a grouping of any subset of these ranks, such as a
    /// sub-mesh's. A rank outside it gets `None`.
    ///
    /// Every rank calls this with the same grouping, whether it is a member or not. To split all
    /// the sub-meshes at once, split [along](crate::Mesh::along) the axes of the whole mesh.
    ///
    /// ```
    /// use replica_group::{Communicator, Error, Mesh};
    ///
    /// let mesh = Mesh::new([("pp", 2), ("tp", 2)])?;
    /// let first_stage = mesh.submesh(0, ["tp"])?.along(["tp"])?;
    /// let peers = Communicator::run_on_threads(4, |world| {
    ///     match world.split_subset(&first_stage)? {
    ///         Some(stage) => stage.all_gather(&[world.rank() as u32]),
    ///         None => Ok(Vec::new()),
    ///     }
    /// })?;
    /// assert_eq!(peers, [vec![0, 1], vec![0, 1], vec![], vec![]]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// On every rank, if the groupings differ or have a rank that is not one of these.
    pub fn split_subset(&self, grouping: &Grouping) -> Result<Option<Communicator>> {
        let in_group = collectives::split_subset(&self.member, grouping)?;
        Ok(in_group.map(Communicator::of))
    }

    /// Waits until every rank has called this.
    ///
    /// # Errors
    /// If another rank is in another collective, as for each of them.
    pub fn barrier(&self) -> Result<()> {
        collectives::barrier(&self.member)
    }

    /// Checks that every rank has the same `fingerprint`: any bytes, such as the settings, a cursor
    /// or the weights.
    ///
    /// ```
    /// let result = replica_group::Communicator::run_on_threads(3, |world| {
    ///     let seed: u64 = if world.rank() == 2 { 7 } else { 42 };
    ///     world.agree("the seed", seed.to_le_bytes())
    /// });
    /// assert!(result.unwrap_err().to_string().starts_with("ranks [2] differ from the rest"));
    /// ```
    ///
    /// # Errors
    /// On every rank, naming `what` and the ranks that differ from the majority.
    pub fn agree(&self, what: &str, fingerprint: impl AsRef<[u8]>) -> Result<()> {
        collectives::agree(&self.member, what, fingerprint.as_ref())
    }

    /// Whether `holds` is true on any rank. Ranks that each see a signal at a moment of their own
    /// can so agree to stop at one step.
    ///
    /// ```
    /// use replica_group::Communicator;
    ///
    /// let stops = Communicator::run_on_threads(3, |world| world.any(world.rank() == 2))?;
    /// assert_eq!(stops, [true; 3]);
    /// assert!(!Communicator::alone().any(false)?);
    /// # Ok::<(), replica_group::Error>(())
    /// ```
    ///
    /// # Errors
    /// If another rank is in another collective.
    pub fn any(&self, holds: bool) -> Result<bool> {
        let mut flag = [u8::from(holds)];
        self.all_reduce(&mut flag, Reduce::Max)?;
        Ok(flag[0] > 0)
    }

    /// Overwrites `values` with those of rank `root`.
    ///
    /// # Errors
    /// On every rank, if the roots, lengths or types differ, or there is no such rank.
    pub fn broadcast<T: Element>(&self, root: usize, values: &mut [T]) -> Result<()> {
        collectives::broadcast(&self.member, root, values)
    }

    /// Every rank's `values`, joined in the order of the ranks.
    ///
    /// # Errors
    /// On every rank, if the lengths or types differ, or the result does not fit in some rank's
    /// memory.
    pub fn all_gather<T: Element>(&self, values: &[T]) -> Result<Vec<T>> {
        collectives::all_gather(&self.member, values)
    }

    /// Replaces `values` with their element-wise reduction over the ranks. It goes in the order of
    /// the ranks, except that MPI adds floats in an order of its own. For a sum whose bits do not
    /// depend on the number of ranks, use [`Communicator::sum_shards`].
    ///
    /// # Errors
    /// On every rank, if the lengths, types or reductions differ.
    pub fn all_reduce<T: Element>(&self, values: &mut [T], reduce: Reduce) -> Result<()> {
        collectives::all_reduce(&self.member, values, reduce)
    }

    /// This rank's equal share of what [`Communicator::all_reduce`] would give.
    ///
    /// # Errors
    /// As that, or if the number of ranks does not divide the length.
    pub fn reduce_scatter<T: Element>(&self, values: &[T], reduce: Reduce) -> Result<Vec<T>> {
        collectives::reduce_scatter(&self.member, values, reduce)
    }

    /// The element-wise sum of `value(shard)` over all of `shards` logical shards, in the
    /// [fixed tree](tree_sum): the same bits on every rank, on any number of ranks, and alone.
    ///
    /// A rank calls `value` for [its own shards](Communicator::own_shards) only, and adds up the
    /// whole subtrees among them as it goes. Then each rank finishes the tree for one slice of the
    /// elements and shares the result.
    ///
    /// If no rank has more than `k` subtrees, each sends `k + 1` values' worth, however many ranks
    /// there are. `k` is 1 when all hold the same power of two of shards, and otherwise at most
    /// `2 * log2` of the most shards on a rank. The values that a rank holds at once also grow only
    /// with the logarithm of its shards.
    ///
    /// ```
    /// use replica_group::{Communicator, Error};
    ///
    /// // Added from left to right, each 2 would be lost in rounding.
    /// let values = [1e8f32, 0.0, 0.0, 0.0, 2.0, 2.0, 2.0, 2.0];
    /// for ranks in 1..=8 {
    ///     let sums = Communicator::run_on_threads(ranks, |world| {
    ///         world.sum_shards(8, |shard| Ok::<_, Error>(vec![values[shard]]))
    ///     })?;
    ///     assert_eq!(sums[0], [100_000_008.0]);
    /// }
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// On every rank, if `value` fails on one, the lengths or types differ, or there are more ranks
    /// than shards.
    pub fn sum_shards<T: Element, E: From<Error>>(
        &self,
        shards: usize,
        value: impl FnMut(usize) -> Result<Vec<T>, E>,
    ) -> Result<Vec<T>, E> {
        sum::sum_shards(&self.member, shards, value)
    }
}

impl fmt::Debug for Communicator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Communicator")
            .field("rank", &self.rank())
            .field("size", &self.world_size())
            .finish_non_exhaustive()
    }
}
