//! Compiles, checks and launches the fill's kernels on CUDA devices.
//!
//! The invariant is that no value reaches the user from a kernel that has not given the host's bits
//! on that GPU, in this process. The verdict is kept either way, so a kernel that fails costs its
//! compilation once.
//!
//! NVRTC compiles at run time. candle links it anyway, the build then needs no step of its own, and
//! a program pays only for the kernels that it uses.

#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use candle_core::cuda::cudarc::driver::{
    CudaFunction, CudaSlice, DeviceRepr, LaunchConfig, PushKernelArg,
};
use candle_core::cuda::cudarc::nvrtc::{CompileOptions, compile_ptx_with_opts};
use candle_core::cuda::{CudaDType, WrapErr};
use candle_core::op::BackpropOp;
use candle_core::{CudaDevice, CudaStorage, Shape, Storage, Tensor};

use crate::error::ensure;
use crate::fill::device::{self, Bits, Launch, Variant, probe};
use crate::fill::runs::Runs;
use crate::{Error, ErrorKind, Fill, Result};

/// An element type that a device can hold.
pub(crate) trait OnDevice: Bits + CudaDType + DeviceRepr {}

impl<T: Bits + CudaDType + DeviceRepr> OnDevice for T {}

/// For each GPU's ordinal and each kernel, the PTX that has passed there or why it has not.
type Verdicts = BTreeMap<(usize, Variant), Result<Arc<str>>>;

static VERDICTS: Mutex<Verdicts> = Mutex::new(BTreeMap::new());

fn verdicts() -> MutexGuard<'static, Verdicts> {
    // An entry goes in whole or not at all, so the map is sound after another thread's panic.
    VERDICTS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A kernel that writes elements of type `T`, loaded on a device.
pub(crate) struct DeviceKernel<'a, T> {
    device: &'a CudaDevice,
    function: CudaFunction,
    element: PhantomData<T>,
}

impl<'a, T: OnDevice> DeviceKernel<'a, T> {
    /// The kernel for `fill`, or why it cannot be used on this device.
    pub(crate) fn checked(fill: &Fill, device: &'a CudaDevice) -> Result<Self> {
        let variant = Variant::of::<T>(fill)?;
        let ordinal = device.cuda_stream().context().ordinal();

        // The lock is not held during the check, whose fills on the host may run other tasks of
        // rayon's on this thread. Two threads may then both check, and come to the same verdict.
        let known = verdicts().get(&(ordinal, variant)).cloned();
        let verdict = known.unwrap_or_else(|| {
            let verdict = Self::compile_and_check(variant, device);
            verdicts().insert((ordinal, variant), verdict.clone());
            verdict
        });

        let loaded = verdict.and_then(|ptx| Self::load(variant, &ptx, device));
        loaded.map_err(|cause| {
            let name = variant.name();
            let message = format!("the kernel {name} cannot be used on GPU {ordinal}: {cause}");
            Error::new(ErrorKind::Tensor, message)
        })
    }

    /// The `runs` of `fill`, which are not empty, as a tensor whose `shape` has as many elements.
    pub(crate) fn tensor(&self, fill: &Fill, runs: &Runs, shape: Shape) -> Result<Tensor> {
        let elements = self.launch(&Launch::new::<T>(fill, runs)?)?;
        let storage = Storage::Cuda(CudaStorage::wrap_cuda_slice(elements, self.device.clone()));
        let is_variable = false;
        let tensor = Tensor::from_storage(storage, shape, BackpropOp::none(), is_variable);
        Ok(tensor)
    }

    fn compile_and_check(variant: Variant, device: &'a CudaDevice) -> Result<Arc<str>> {
        let options = CompileOptions {
            options: device::OPTIONS.map(String::from).to_vec(),
            ..CompileOptions::default()
        };
        let compiled = compile_ptx_with_opts(device::source(&[variant]), options);
        let ptx = compiled.map_err(|cause| Error::wrap(ErrorKind::Tensor, cause))?;
        let ptx = ptx.to_src();

        let kernel = Self::load(variant, &ptx, device)?;
        probe::check::<T>(variant, |launch| {
            let elements = device.clone_dtoh(&kernel.launch(launch)?)?;
            Ok(elements.into_iter().map(T::bits).collect())
        })?;
        Ok(ptx.into())
    }

    /// The device keeps each module that it has loaded, so this is quick from the second time on.
    fn load(variant: Variant, ptx: &str, device: &'a CudaDevice) -> Result<Self> {
        let name = variant.name();
        let function = device.get_or_load_custom_func(&name, &format!("det-rng {name}"), ptx)?;
        Ok(DeviceKernel {
            device,
            function: function.into_cuda_function(),
            element: PhantomData,
        })
    }

    /// Queues the kernel on the device's stream, and returns its output without waiting.
    fn launch(&self, launch: &Launch) -> Result<CudaSlice<T>> {
        let mut out = self.allocate(launch.len)?;
        let grid = LaunchConfig {
            grid_dim: (launch.blocks, 1, 1),
            block_dim: (device::THREADS, 1, 1),
            shared_mem_bytes: 0,
        };
        let stream = self.device.cuda_stream();
        let mut call = stream.launch_builder(&self.function);
        call.arg(&mut out).arg(&launch.key);
        call.arg(&launch.runs).arg(&launch.constants);
        // SAFETY: these are the four arguments of `FILL_KERNEL`, in its order and with its layouts.
        // The kernel is one for `T`, and writes exactly `launch.len` elements. The tests in
        // `fill/device` check the layouts and those bounds, against the safe path.
        unsafe { call.launch(grid) }.w()?;
        Ok(out)
    }

    fn allocate(&self, len: u64) -> Result<CudaSlice<T>> {
        let bytes = size_of::<T>();
        let no_room = format_args!("{len} values of {bytes} bytes each do not fit on the device");
        // cudarc multiplies these with no check.
        ensure!(
            len <= isize::MAX as u64 / bytes as u64,
            TooLarge,
            "{no_room}"
        );

        // SAFETY: the memory is not initialised, but the kernel writes all of it before any is
        // read. If the launch fails, it is freed unread.
        let allocated = unsafe { self.device.alloc::<T>(len as usize) };
        allocated.map_err(|cause| Error::new(ErrorKind::TooLarge, format!("{no_room}: {cause}")))
    }
}
