//! What a GPU needs: choosing one for a rank, and moving tensors between it and the host.
//!
//! candle moves a view's whole storage, counts a kernel's elements in 32 bits, and fails to launch
//! a kernel for no elements. Every tensor of a collective crosses the bus here, past all three.

use candle_core::{Device, Tensor};

use super::tensors::dense;
use crate::communicator::Member;
use crate::error::ensure;
use crate::{Launch, Result};

/// candle's kernels step a 32-bit counter past a tensor's end. Just below 2^32 elements that takes
/// millions of rounds, and from there on it never happens.
const MAX_KERNEL_ELEMENTS: u64 = 4_000_000_000;

/// The GPU of this rank, among those that its process sees.
pub(super) fn open_cuda(member: &Member) -> Result<Device> {
    let launch = Launch::from_env()?;
    let ordinal = ordinal_for(&launch, member.rank_in_job(), visible_gpus()?);
    Ok(Device::new_cuda(ordinal)?)
}

/// Ranks take the GPUs in turn. A process that a launcher shows only its own GPU so takes that.
fn ordinal_for(launch: &Launch, rank_in_job: usize, gpus: usize) -> usize {
    let local_rank = match launch.world_size() {
        // Any other ranks are threads of this process.
        1 => rank_in_job,
        _ => launch.local_rank().unwrap_or(launch.rank()),
    };
    local_rank % gpus
}

#[cfg(feature = "cuda")]
fn visible_gpus() -> Result<usize> {
    use candle_core::cuda::cudarc::driver::CudaContext;

    let gpus = CudaContext::device_count().map_err(candle_core::Error::wrap)?;
    ensure!(gpus > 0, Tensor, "this process sees no GPU");
    Ok(gpus as usize)
}

#[cfg(not(feature = "cuda"))]
fn visible_gpus() -> Result<usize> {
    let message = "this program was built without the feature `cuda`";
    Err(crate::Error::new(crate::ErrorKind::Tensor, message))
}

/// Refuses a tensor on which its device's kernels would never end.
pub(super) fn check_size(tensor: &Tensor) -> Result<()> {
    if tensor.device().is_cpu() {
        return Ok(());
    }
    check_fits_a_kernel(tensor)
}

fn check_fits_a_kernel(tensor: &Tensor) -> Result<()> {
    ensure!(
        tensor.elem_count() as u64 <= MAX_KERNEL_ELEMENTS,
        TooLarge,
        "a tensor of the shape {:?} is past the {MAX_KERNEL_ELEMENTS} elements that candle's \
         kernels can count on a GPU; split it",
        tensor.dims()
    );
    Ok(())
}

/// The tensor's values on the CPU, contiguous. Nothing else of its storage is moved.
pub(super) fn download(tensor: &Tensor) -> Result<Tensor> {
    note_transfer(tensor);
    if tensor.device().is_cpu() {
        return dense(tensor);
    }
    if tensor.elem_count() == 0 {
        return Ok(Tensor::zeros(tensor.shape(), tensor.dtype(), &Device::Cpu)?);
    }
    check_size(tensor)?;
    // A copy within the device costs little beside the bus.
    Ok(tensor.force_contiguous()?.to_device(&Device::Cpu)?)
}

/// A tensor of the CPU that is the whole of its storage, on `device`.
pub(super) fn upload(tensor: &Tensor, device: &Device) -> Result<Tensor> {
    note_transfer(tensor);
    Ok(tensor.to_device(device)?)
}

#[cfg(not(test))]
fn note_transfer(_: &Tensor) {}

#[cfg(test)]
use tests::note_transfer;

#[cfg(test)]
mod tests {
    use std::cell::RefCell;
    use std::collections::BTreeMap;

    use candle_core::{DType, Storage, Var};

    use super::*;
    use crate::{Communicator, Error, ErrorKind};

    thread_local! {
        /// The elements of each tensor that would have crossed the bus, had it been on a GPU.
        static TRANSFERS: RefCell<Vec<usize>> = const { RefCell::new(Vec::new()) };
    }

    pub(super) fn note_transfer(tensor: &Tensor) {
        TRANSFERS.with_borrow_mut(|transfers| transfers.push(tensor.elem_count()));
    }

    #[test]
    fn a_tensor_parallel_block_makes_four_transfers() -> Result<()> {
        Communicator::run_on_threads(2, |ranks| {
            let input = Var::ones((2, 3), DType::F32, &Device::Cpu)?;
            let share = ranks.enter_parallel(&input)?.sqr()?;
            ranks.leave_parallel(&share)?.sum_all()?.backward()?;
            assert_eq!(TRANSFERS.take(), [6; 4]);
            Ok::<_, Error>(())
        })?;
        Ok(())
    }

    #[test]
    fn a_gradient_crosses_once_each_way_and_has_storage_of_its_own() -> Result<()> {
        Communicator::run_on_threads(2, |ranks| {
            let mut variables = BTreeMap::new();
            for (name, len) in [("a", 2), ("b", 3), ("unused", 4)] {
                variables.insert(name.into(), Var::ones(len, DType::F32, &Device::Cpu)?);
            }
            let sum = ranks.sum_gradients(&variables, 8, |_, gradients| {
                gradients.backward(&(variables["a"].sum_all()? + variables["b"].sum_all()?)?)
            })?;
            assert_eq!(TRANSFERS.take(), [2, 3, 2, 3]);

            let gradient = sum.get("b")?;
            let (storage, _) = gradient.storage_and_layout();
            let Storage::Cpu(storage) = &*storage else {
                unreachable!("the variables are on the CPU");
            };
            assert_eq!(storage.as_slice::<f32>()?, [8.0; 3]);
            Ok::<_, Error>(())
        })?;
        Ok(())
    }

    #[test]
    fn a_tensor_that_a_kernel_cannot_count_is_refused() -> Result<()> {
        let one = Tensor::ones((), DType::U8, &Device::Cpu)?;
        check_fits_a_kernel(&one.broadcast_as((40_000, 100_000))?)?;

        let too_large = one.broadcast_as((1 << 16, 1 << 16))?;
        let error = check_fits_a_kernel(&too_large).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::TooLarge);
        assert!(error.to_string().contains("[65536, 65536]"), "{error}");
        check_size(&too_large)
    }

    #[test]
    fn ranks_take_the_gpus_by_their_local_rank() -> Result<()> {
        let torchrun =
            Launch::from_vars([("RANK", "5"), ("WORLD_SIZE", "6"), ("LOCAL_RANK", "2")])?;
        assert_eq!(ordinal_for(&torchrun, 5, 4), 2);
        assert_eq!(ordinal_for(&torchrun, 5, 2), 0);
        assert_eq!(ordinal_for(&torchrun, 5, 1), 0);

        let no_local_rank = Launch::from_vars([("RANK", "5"), ("WORLD_SIZE", "8")])?;
        assert_eq!(ordinal_for(&no_local_rank, 5, 4), 1);

        let threads = Launch::from_vars([("RANK", "0"), ("WORLD_SIZE", "1"), ("LOCAL_RANK", "0")])?;
        assert_eq!(ordinal_for(&threads, 2, 4), 2);
        Ok(())
    }
}
