//! Between candle's tensors on the CPU and the [kernels'](crate::kernel) slices, with no copy.

use std::ops::Deref;

use candle_core::{CpuStorage, Device, Layout, Result, Storage, Tensor, WithDType, bail};

/// The values of a contiguous tensor, as a custom operation's forward pass gets it.
pub(super) fn slice<'a, T: WithDType>(storage: &'a CpuStorage, layout: &Layout) -> Result<&'a [T]> {
    let Some((start, end)) = layout.contiguous_offsets() else {
        bail!("a kernel was given the layout {layout:?}, which is not contiguous");
    };
    Ok(&storage.as_slice()?[start..end])
}

/// A contiguous tensor on the CPU, held so that a backward pass can read it.
pub(super) struct Held<'a> {
    /// The guard of a lock, whose type candle does not export.
    storage: Box<dyn Deref<Target = Storage> + 'a>,
    layout: &'a Layout,
}

impl<'a> Held<'a> {
    pub(super) fn new(tensor: &'a Tensor) -> Held<'a> {
        let (storage, layout) = tensor.storage_and_layout();
        Held {
            storage: Box::new(storage),
            layout,
        }
    }

    pub(super) fn slice<T: WithDType>(&self) -> Result<&[T]> {
        let Storage::Cpu(storage) = &**self.storage else {
            bail!("a kernel was given a tensor that is not on the CPU");
        };
        slice(storage, self.layout)
    }
}

/// These values as the gradient of `input`.
pub(super) fn gradient_of<T: WithDType>(input: &Tensor, values: Vec<T>) -> Result<Option<Tensor>> {
    Tensor::from_vec(values, input.shape(), &Device::Cpu).map(Some)
}
