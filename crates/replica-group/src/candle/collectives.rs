//! Collectives on tensors, through the host.

use candle_core::{DType, Device, Tensor, WithDType};

use super::{dense, gathered, scattered, wide};
use crate::error::ensure;
use crate::{Communicator, Element, Error, ErrorKind, Reduce, Result};

#[derive(Debug, Clone, Copy)]
pub(super) enum Collective {
    Broadcast(usize),
    AllGather,
    AllReduce(Reduce),
    ReduceScatter(Reduce),
    TreeSum,
}

/// Each of these is the slice collective of its name, and gives what [`Grouping`](crate::Grouping)'s `simulate_` method
/// does in one process. **A CUDA tensor is copied to the host and back**; there is no NCCL here. Floats narrower than
/// `F32` travel and are added as `F32`, and are rounded once.
///
/// No gradient flows through these, so a tensor that tracks one is refused: `detach` it, or for tensor parallelism use
/// [`Communicator::enter_parallel`] and [`Communicator::leave_parallel`].
impl Communicator {
    /// Rank `root`'s tensor. The others pass any tensor of the same shape and dtype.
    ///
    /// # Errors
    /// On every rank, if the shapes or dtypes differ, or as [`Communicator::broadcast`].
    pub fn broadcast_tensor(&self, root: usize, tensor: &Tensor) -> Result<Tensor> {
        self.on_tensor(Collective::Broadcast(root), tensor)
    }

    /// Every rank's tensor, joined on the first axis. Scalars become a vector.
    ///
    /// # Errors
    /// On every rank, if the shapes or dtypes differ, or as [`Communicator::all_gather`].
    pub fn all_gather_tensor(&self, tensor: &Tensor) -> Result<Tensor> {
        self.on_tensor(Collective::AllGather, tensor)
    }

    /// The element-wise reduction over the ranks.
    ///
    /// # Errors
    /// On every rank, if the shapes, dtypes or reductions differ.
    pub fn all_reduce_tensor(&self, tensor: &Tensor, reduce: Reduce) -> Result<Tensor> {
        self.on_tensor(Collective::AllReduce(reduce), tensor)
    }

    /// This rank's equal part, along the first axis, of the reduction.
    ///
    /// # Errors
    /// As [`Communicator::all_reduce_tensor`], or if the number of ranks does not divide that axis.
    pub fn reduce_scatter_tensor(&self, tensor: &Tensor, reduce: Reduce) -> Result<Tensor> {
        self.on_tensor(Collective::ReduceScatter(reduce), tensor)
    }

    pub(super) fn on_tensor(&self, collective: Collective, tensor: &Tensor) -> Result<Tensor> {
        let (dims, dtype) = (tensor.dims(), tensor.dtype());
        let on_host = || {
            let advice = "detach it, or use `enter_parallel` and `leave_parallel`";
            ensure!(
                !tensor.track_op(),
                InvalidInput,
                "{collective:?} would lose the gradient of {dims:?}; {advice}"
            );
            Ok(dense(tensor)?
                .to_device(&Device::Cpu)?
                .to_dtype(wide(dtype))?
                .flatten_all()?)
        };
        let flat: Result<Tensor> = on_host();
        let flat = self.begin_with(flat, |_| format!("{collective:?} of {dims:?} {dtype:?}"))?;
        let shape = match collective {
            Collective::AllGather => gathered(dims, self.world_size()),
            Collective::ReduceScatter(_) => scattered(dims, self.world_size())?,
            _ => dims.to_vec(),
        };
        let run = match flat.dtype() {
            DType::U8 => Self::on_values::<u8>,
            DType::U32 => Self::on_values::<u32>,
            DType::I16 => Self::on_values::<i16>,
            DType::I32 => Self::on_values::<i32>,
            DType::I64 => Self::on_values::<i64>,
            DType::F32 => Self::on_values::<f32>,
            DType::F64 => Self::on_values::<f64>,
            _ => {
                return Err(Error::new(
                    ErrorKind::InvalidInput,
                    format!("{dtype:?} tensors cannot take part in a collective"),
                ));
            }
        };
        Ok(run(self, collective, &flat)?
            .reshape(shape)?
            .to_dtype(dtype)?
            .to_device(tensor.device())?)
    }

    fn on_values<T: Element + WithDType>(
        &self,
        collective: Collective,
        flat: &Tensor,
    ) -> Result<Tensor> {
        let mut values = flat.to_vec1::<T>()?;
        match collective {
            Collective::Broadcast(root) => self.broadcast(root, &mut values)?,
            Collective::AllGather => values = self.all_gather(&values)?,
            Collective::AllReduce(reduce) => self.all_reduce(&mut values, reduce)?,
            Collective::ReduceScatter(reduce) => values = self.reduce_scatter(&values, reduce)?,
            Collective::TreeSum => {
                values = self.sum_shards(self.world_size(), |_| {
                    Ok::<_, Error>(std::mem::take(&mut values))
                })?
            }
        }
        let len = values.len();
        Ok(Tensor::from_vec(values, len, &Device::Cpu)?)
    }
}
