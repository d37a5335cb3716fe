//! Collectives on tensors, through the host.
//!
//! A tensor is flattened into a vector, goes through the collective on slices, and gets its shape,
//! dtype and device back. The ranks first agree on its shape and dtype, which the vector does not
//! show: `[2, 3]` and `[3, 2]` have the same length, and `F16` travels as `F32`.

use candle_core::{DType, Device, Tensor, WithDType};

use super::devices::{download, upload};
use super::tensors::{gathered_shape, scattered_shape, widened};
use crate::communicator::agreement::prepare_and_begin;
use crate::communicator::{Member, collectives, sum};
use crate::error::ensure;
use crate::{Element, Error, ErrorKind, Reduce, Result};

/// What to do with every rank's tensor. Messages show the variants' names.
#[derive(Debug, Clone, Copy)]
pub(super) enum Collective {
    /// From this root.
    Broadcast(usize),
    AllGather,
    AllReduce(Reduce),
    ReduceScatter(Reduce),
    /// The reproducible sum, with each rank as one shard.
    TreeSum,
}

/// This rank's result of `collective`, in the dtype and on the device of `tensor`.
pub(super) fn run(member: &Member, collective: Collective, tensor: &Tensor) -> Result<Tensor> {
    let dims = tensor.dims();
    let dtype = tensor.dtype();
    let flat = prepare_and_begin(
        member,
        || flat_on_host(collective, tensor),
        |_| format!("{collective:?} of {dims:?} {dtype:?}"),
    )?;

    // The ranks have agreed on the shape and the dtype. So if either is refused below, it is
    // refused on all of them, and none is left waiting.
    let shape = match collective {
        Collective::AllGather => gathered_shape(dims, member.size),
        Collective::ReduceScatter(_) => scattered_shape(dims, member.size)?,
        _ => dims.to_vec(),
    };
    let flat_result = match flat.dtype() {
        DType::U8 => run_flat::<u8>(member, collective, &flat)?,
        DType::U32 => run_flat::<u32>(member, collective, &flat)?,
        DType::I16 => run_flat::<i16>(member, collective, &flat)?,
        DType::I32 => run_flat::<i32>(member, collective, &flat)?,
        DType::I64 => run_flat::<i64>(member, collective, &flat)?,
        DType::F32 => run_flat::<f32>(member, collective, &flat)?,
        DType::F64 => run_flat::<f64>(member, collective, &flat)?,
        _ => {
            let message = format!("{dtype:?} tensors cannot take part in a collective");
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
    };

    // This is the one rounding of a float that has travelled as `F32`.
    let result = flat_result.reshape(shape)?.to_dtype(dtype)?;
    upload(&result, tensor.device())
}

/// The tensor as it travels: one axis, on the CPU, in a dtype that is an [`Element`].
fn flat_on_host(collective: Collective, tensor: &Tensor) -> Result<Tensor> {
    ensure!(
        !tensor.track_op(),
        InvalidInput,
        "{collective:?} would lose the gradient of {:?}; \
         detach it, or use `enter_parallel` and `leave_parallel`",
        tensor.dims()
    );
    let on_host = download(tensor)?;
    Ok(on_host.to_dtype(widened(tensor.dtype()))?.flatten_all()?)
}

/// Runs the collective on the values of a flat tensor of `T`, and returns another.
fn run_flat<T: Element + WithDType>(
    member: &Member,
    collective: Collective,
    flat: &Tensor,
) -> Result<Tensor> {
    let mut values = flat.to_vec1::<T>()?;
    let result = match collective {
        Collective::Broadcast(root) => {
            collectives::broadcast(member, root, &mut values)?;
            values
        }
        Collective::AllGather => collectives::all_gather(member, &values)?,
        Collective::AllReduce(reduce) => {
            collectives::all_reduce(member, &mut values, reduce)?;
            values
        }
        Collective::ReduceScatter(reduce) => collectives::reduce_scatter(member, &values, reduce)?,
        // With as many shards as ranks, the closure is called once.
        Collective::TreeSum => sum::sum_shards(member, member.size, |_| {
            Ok::<_, Error>(std::mem::take(&mut values))
        })?,
    };

    let len = result.len();
    Ok(Tensor::from_vec(result, len, &Device::Cpu)?)
}
