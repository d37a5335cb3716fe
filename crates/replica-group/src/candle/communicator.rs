//! A communicator's methods on tensors.

use std::collections::BTreeMap;

use candle_core::{Device, Tensor, Var};

use super::collectives::{self, Collective};
use super::gradients::{self, Gradients};
use super::{devices, parallel};
use crate::{Communicator, Error, Reduce, Result};

/// Each `_tensor` method is the slice collective of its name, and gives what
/// [`Grouping`](crate::Grouping)'s `simulate_` method does on one thread, except that a sum of
/// floats may be added in another order. **A CUDA tensor is copied to the host and back**; there is
/// no NCCL here. Floats narrower than `F32` travel and are added as `F32`, and are rounded once.
///
/// No gradient flows through those, so a tensor that tracks one is refused: `detach` it, or for
/// tensor parallelism use [`Communicator::enter_parallel`] and [`Communicator::leave_parallel`].
impl Communicator {
    /// This rank's GPU. Where the process sees several, the ranks of a node take them in turn, by
    /// their [local rank](crate::Launch::local_rank); so do ranks on threads. Call it on the rank's
    /// own thread, since candle does not order the work of different threads.
    ///
    /// ```no_run
    /// use replica_group::{Communicator, Error, candle_core::{DType, Tensor}};
    ///
    /// Communicator::run(|world| {
    ///     let ones = Tensor::ones(4, DType::F32, &world.cuda_device()?)?;
    ///     println!("{}", world.all_gather_tensor(&ones)?);
    ///     Ok::<(), Error>(())
    /// })?;
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If this crate's feature `cuda` is off, no GPU can be opened, or the launcher's variables
    /// are malformed.
    pub fn cuda_device(&self) -> Result<Device> {
        devices::open_cuda(&self.member)
    }

    /// Rank `root`'s tensor. The others pass any tensor of the same shape and dtype.
    ///
    /// # Errors
    /// On every rank, if the shapes or dtypes differ, or as [`Communicator::broadcast`].
    pub fn broadcast_tensor(&self, root: usize, tensor: &Tensor) -> Result<Tensor> {
        collectives::run(&self.member, Collective::Broadcast(root), tensor)
    }

    /// Every rank's tensor, joined on the first axis. Scalars become a vector.
    ///
    /// # Errors
    /// On every rank, if the shapes or dtypes differ, or as [`Communicator::all_gather`].
    pub fn all_gather_tensor(&self, tensor: &Tensor) -> Result<Tensor> {
        collectives::run(&self.member, Collective::AllGather, tensor)
    }

    /// The element-wise reduction over the ranks.
    ///
    /// # Errors
    /// On every rank, if the shapes, dtypes or reductions differ.
    pub fn all_reduce_tensor(&self, tensor: &Tensor, reduce: Reduce) -> Result<Tensor> {
        collectives::run(&self.member, Collective::AllReduce(reduce), tensor)
    }

    /// This rank's equal share, along the first axis, of the reduction.
    ///
    /// # Errors
    /// As [`Communicator::all_reduce_tensor`], or if the number of ranks does not divide that axis.
    pub fn reduce_scatter_tensor(&self, tensor: &Tensor, reduce: Reduce) -> Result<Tensor> {
        collectives::run(&self.member, Collective::ReduceScatter(reduce), tensor)
    }

    /// Sums the gradients of `variables` over all of `shards` logical shards, as
    /// [`Communicator::sum_shards`] sums values: the same bits on any number of ranks.
    ///
    /// `compute` is called for each of this rank's shards, and calls [`Gradients::backward`] for
    /// each of its micro-batches. An empty shard, or a variable that a shard does not use, counts
    /// as zeros, and the sum names the variables that [no shard](Gradients::missing) gave a
    /// gradient. 16-bit gradients are added as `F32`, and can be read rounded once or
    /// [unrounded](Gradients::get_unrounded). The shards' [losses](Gradients::loss) are added as
    /// `F32` too. Alone, all stays on the variables' device; otherwise it goes through the host.
    ///
    /// Let V be the size of all the gradients as `F32`. Alone with `n` shards, this holds at most
    /// V times 1 + log2 `n`, rounded down, and twice the largest variable: about 4 V for 8 shards.
    /// So does each of several ranks that all have `n`, if that is a power of two. Otherwise the
    /// logarithm may count twice. A shard's later micro-batches add the V of their backward pass.
    ///
    /// ```
    /// use std::collections::BTreeMap;
    /// use replica_group::{Communicator, Error, candle_core::{Device, Var}};
    ///
    /// let weight = Var::new(3f32, &Device::Cpu)?;
    /// let variables = BTreeMap::from([("weight".to_string(), weight.clone())]);
    /// let sum = Communicator::alone().sum_gradients(&variables, 4, |shard, gradients| {
    ///     gradients.backward(&(weight.sqr()? * shard as f64)?)
    /// })?;
    /// sum.check_none_missing()?;
    /// assert_eq!(sum.loss(), 54.0);
    /// assert_eq!(sum.get("weight")?.to_scalar::<f32>()?, 36.0);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// On every rank, if `compute` fails on one, their variables differ in name, shape or dtype, or
    /// there are more ranks than shards. Or if the job has stopped.
    pub fn sum_gradients<E: From<Error>>(
        &self,
        variables: &BTreeMap<String, Var>,
        shards: usize,
        compute: impl FnMut(usize, &mut Gradients) -> Result<(), E>,
    ) -> Result<Gradients, E> {
        gradients::sum(&self.member, variables, shards, compute)
    }

    /// The same values, for an input that every rank holds whole. Its gradient is summed over the
    /// ranks, so each has to take the same backward pass, on this thread.
    ///
    /// This and [`Communicator::leave_parallel`] are Megatron's pair of operations, for layers
    /// whose weights are split among these ranks. Both sums follow the
    /// [fixed tree](crate::tree_sum) and go through the host.
    ///
    /// ```
    /// use replica_group::{Communicator, Result, candle_core::{Device, Tensor}};
    ///
    /// let x = Tensor::new(&[[1f32, 2.0]], &Device::Cpu)?;
    /// let up = Tensor::new(&[[1f32, 2.0], [3.0, 4.0]], &Device::Cpu)?;
    /// let down = Tensor::new(&[[10f32], [1.0]], &Device::Cpu)?;
    ///
    /// let outputs = Communicator::run_on_threads(2, |tp| -> Result<Tensor> {
    ///     // Each rank computes one of the two hidden units.
    ///     let own_up = up.narrow(1, tp.rank(), 1)?.contiguous()?;
    ///     let own_down = down.narrow(0, tp.rank(), 1)?;
    ///     let hidden = tp.enter_parallel(&x)?.matmul(&own_up)?.relu()?;
    ///     tp.leave_parallel(&hidden.matmul(&own_down)?)
    /// })?;
    /// assert_eq!(outputs[0].to_vec2::<f32>()?, [[80.0]]);
    /// # Ok::<(), replica_group::Error>(())
    /// ```
    ///
    /// # Errors
    /// If candle cannot copy the tensor. The backward pass fails as
    /// [`Communicator::leave_parallel`] does. On one rank it has nothing to sum, so there this call
    /// itself fails if the job has stopped.
    pub fn enter_parallel(&self, whole: &Tensor) -> Result<Tensor> {
        parallel::enter(&self.member, whole)
    }

    /// The sum of every rank's `part`. Each one's gradient is that of the sum, which all ranks are
    /// taken to share. [`Communicator::enter_parallel`] has an example.
    ///
    /// # Errors
    /// On every rank, if the shapes or dtypes differ, or the job has stopped.
    pub fn leave_parallel(&self, part: &Tensor) -> Result<Tensor> {
        parallel::leave(&self.member, part)
    }
}
