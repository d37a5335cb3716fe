//! The most memory that this process has held on the tests' device, in bytes.

use anyhow::Result;
use candle_core::Device;

/// Starts a new peak, and returns what is held now.
pub(super) fn reset(device: &Device) -> Result<u64> {
    #[cfg(feature = "cuda")]
    if device.is_cuda() {
        return on_gpu::reset(device);
    }
    on_cpu::reset(device)
}

pub(super) fn since_reset(device: &Device) -> Result<u64> {
    #[cfg(feature = "cuda")]
    if device.is_cuda() {
        return on_gpu::since_reset(device);
    }
    on_cpu::since_reset(device)
}

/// candle allocates from the device's memory pool, which keeps its own high-water mark.
#[cfg(feature = "cuda")]
#[allow(unsafe_code)]
mod on_gpu {
    use anyhow::{Result, ensure};
    use candle_core::Device;
    use candle_core::cuda::cudarc::driver::sys::CUmemPool_attribute::{
        self, CU_MEMPOOL_ATTR_USED_MEM_CURRENT, CU_MEMPOOL_ATTR_USED_MEM_HIGH,
    };
    use candle_core::cuda::cudarc::driver::{result, sys};

    pub(super) fn reset(device: &Device) -> Result<u64> {
        let pool = pool(device)?;
        let mut zero = 0u64;
        let value = (&raw mut zero).cast();
        // SAFETY: the pool is the device's, and this attribute is a 64-bit number.
        unsafe { result::mem_pool::set_attribute(pool, CU_MEMPOOL_ATTR_USED_MEM_HIGH, value) }?;
        read(device, CU_MEMPOOL_ATTR_USED_MEM_CURRENT)
    }

    pub(super) fn since_reset(device: &Device) -> Result<u64> {
        read(device, CU_MEMPOOL_ATTR_USED_MEM_HIGH)
    }

    fn read(device: &Device, attribute: CUmemPool_attribute) -> Result<u64> {
        let pool = pool(device)?;
        let mut bytes = 0u64;
        // SAFETY: the pool is the device's, and both attributes are 64-bit numbers.
        unsafe { result::mem_pool::get_attribute(pool, attribute, (&raw mut bytes).cast()) }?;
        Ok(bytes)
    }

    /// The pool, once all the work so far is done.
    fn pool(device: &Device) -> Result<sys::CUmemoryPool> {
        device.synchronize()?;
        let stream = device.as_cuda_device()?.cuda_stream();
        let context = stream.context();
        ensure!(context.has_async_alloc(), "this GPU has no memory pool");
        // SAFETY: the device comes from a live context.
        Ok(unsafe { result::device::get_mem_pool(context.cu_device()) }?)
    }
}

/// For the rehearsal on the CPU, Linux's high-water mark of resident memory stands in.
mod on_cpu {
    use std::fs;

    use anyhow::{Context, Result};
    use candle_core::Device;

    pub(super) fn reset(device: &Device) -> Result<u64> {
        // This is the number that asks for it.
        fs::write("/proc/self/clear_refs", "5")?;
        since_reset(device)
    }

    pub(super) fn since_reset(_: &Device) -> Result<u64> {
        let status = fs::read_to_string("/proc/self/status")?;
        let (_, rest) = status.split_once("VmHWM:").context("there is no peak")?;
        let kibibytes = rest.split_whitespace().next().context("it has no value")?;
        Ok(kibibytes.parse::<u64>()? << 10)
    }
}
