//! Carrying out [`runs`] on tensors, with gradients.
//!
//! A gather copies runs of places from some sources into a new tensor, along the first axis, and
//! fills the gaps with a pad value. No place of a source is read twice, so its gradient is just the
//! gradient of the place that it went to, or zero if it went nowhere. The backward pass is
//! therefore another gather, on the reversed runs, and adds nothing up:
//!
//! ```text
//! source              10 20 30 40
//! runs                2 places from 2 to 1, and 1 place from 0 to 4
//! output              -1 30 40 -1 10 -1      padded with -1
//! output's gradient    1  2  3  4  5  6
//! source's gradient    5  0  2  3
//! ```
//!
//! On the CPU this is plain copies in a custom operation: `index_select` is thirty times slower,
//! and the backward pass of `narrow` and `cat` is quadratic in the number of runs. Other devices
//! use `index_select`, so that only indices come from the host.

use candle_core::op::BackpropOp;
use candle_core::{
    CpuStorage, CustomOp1, DType, Device, DeviceLocation, Layout, Shape, Storage, Tensor, WithDType,
};

use super::Pad;
use super::tensor::{flatten, reshape};
use crate::error::ensure;
use crate::layout::indexing::element_count;
use crate::layout::indexing::runs::{self, Run};
use crate::{Error, ErrorKind, Result};

/// A `[leading..., ...]` tensor with `runs` carried out on its places, and `pad` elsewhere.
///
/// Each source is a contiguous `[places, ...]`, as [`flatten`] makes it.
pub(super) fn gather(
    sources: &[Tensor],
    runs: Vec<Run>,
    leading: &[usize],
    pad: Pad,
) -> Result<Tensor> {
    let first = check_alike(sources)?;
    let gather = Gather::new(first, runs, leading, pad)?;
    let flat = if !first.device().is_cpu() {
        gather.by_index(sources)?
    } else if sources.iter().any(Tensor::track_op) {
        // Some source is a variable, or comes from one, and so may need a gradient.
        gather.with_gradients(sources)?
    } else {
        gather.without_gradients(sources)?
    };
    reshape(&flat, &[leading, trailing_axes(first)].concat())
}

/// Checks that there are sources and that they differ only in length, and returns the first.
fn check_alike(sources: &[Tensor]) -> Result<&Tensor> {
    let Some(first) = sources.first() else {
        let message = "there are no tensors, so their dtype is unknown";
        return Err(Error::new(ErrorKind::InvalidInput, message));
    };

    let expected = what_must_agree(first);
    for (index, source) in sources.iter().enumerate() {
        let found = what_must_agree(source);
        ensure!(
            found == expected,
            Mismatch,
            "tensor {index} has the trailing axes, dtype and device {found:?}, but tensor 0 has \
             {expected:?}"
        );
    }
    Ok(first)
}

fn what_must_agree(source: &Tensor) -> (&[usize], DType, DeviceLocation) {
    let location = source.device().location();
    (trailing_axes(source), source.dtype(), location)
}

pub(super) fn trailing_axes(source: &Tensor) -> &[usize] {
    &source.dims()[1..]
}

/// A gather whose arguments have been checked. Each way of running it gives `[places, ...]`.
pub(super) struct Gather {
    runs: Vec<Run>,
    /// The length of the output's first axis.
    places: usize,
    pad: Pad,
}

/// A contiguous tensor in the CPU's memory.
struct CpuSource<'a> {
    storage: &'a CpuStorage,
    /// candle's layout: the tensor's shape, and where it starts in the storage.
    layout: &'a Layout,
}

impl Gather {
    /// A gather into the `leading` axes, from sources with the trailing axes and dtype of `like`.
    pub(super) fn new(
        like: &Tensor,
        runs: Vec<Run>,
        leading: &[usize],
        pad: Pad,
    ) -> Result<Gather> {
        // With this checked, no offset into the output can overflow.
        element_count(&[leading, trailing_axes(like)].concat())?;
        let places = element_count(leading)?;
        // Checked even if there is no gap, so that a bad pad value fails on every batch alike.
        pad.check(like.dtype())?;
        Ok(Gather { runs, places, pad })
    }

    pub(super) fn runs(&self) -> &[Run] {
        &self.runs
    }

    /// On the CPU, as an operation in candle's graph. That takes one source, so they are joined.
    fn with_gradients(mut self, sources: &[Tensor]) -> Result<Tensor> {
        let source = self.join(sources)?;
        Ok(source.apply_op1(self)?)
    }

    /// On the CPU, outside the graph, where any number of sources can be read without joining them.
    fn without_gradients(&self, sources: &[Tensor]) -> Result<Tensor> {
        // The guards are kept in a list of their own, since the sources below borrow from them.
        let locks: Vec<_> = sources.iter().map(Tensor::storage_and_layout).collect();
        let mut cpu_sources = Vec::with_capacity(sources.len());
        for (storage, layout) in &locks {
            let Storage::Cpu(storage) = &**storage else {
                unreachable!("the sources share a device, which is the CPU");
            };
            cpu_sources.push(CpuSource { storage, layout });
        }

        let (output, shape) = self.copy(&cpu_sources)?;
        let is_variable = false;
        Ok(Tensor::from_storage(
            Storage::Cpu(output),
            shape,
            BackpropOp::none(),
            is_variable,
        ))
    }

    /// On any device, with candle's `index_select` and its gradient.
    pub(super) fn by_index(mut self, sources: &[Tensor]) -> Result<Tensor> {
        let first = &sources[0];
        let device = first.device();
        let dims = [&[self.places], trailing_axes(first)].concat();
        // On CUDA, `index_select` with an empty result is an error.
        if element_count(&dims)? == 0 {
            return Ok(Tensor::zeros(dims, first.dtype(), device)?);
        }

        // The pad value becomes one more place after the sources, which every gap then selects.
        let padding = one_place_of(self.pad, first)?;
        let source = self.join(&[sources, &[padding]].concat())?;
        let pad_place = source.dims()[0] - 1;

        let indices = runs::source_places(&self.runs, self.places, pad_place)?;
        let indices = Tensor::from_vec(indices, self.places, device)?;
        Ok(source.index_select(&indices, 0)?)
    }

    /// Joins the sources end to end, and makes the runs read from the result.
    fn join(&mut self, sources: &[Tensor]) -> Result<Tensor> {
        let source_lens = sources.iter().map(|source| source.dims()[0]);
        runs::join_sources(&mut self.runs, source_lens);

        // A source with no places moves no start, so the runs stay right without it. If just one
        // source is left, `cat` returns it without a copy.
        let with_places: Vec<&Tensor> = sources
            .iter()
            .filter(|source| source.dims()[0] > 0)
            .collect();
        // `cat` refuses an empty list. Any source will do, since no run has a place to read.
        if with_places.is_empty() {
            return Ok(sources[0].clone());
        }
        Ok(Tensor::cat(&with_places, 0)?)
    }

    /// Copies in whichever type the sources hold.
    fn copy(&self, sources: &[CpuSource]) -> Result<(CpuStorage, Shape)> {
        let pad = self.pad;
        match sources[0].storage {
            CpuStorage::U8(values) => self.copy_as(sources, pad.like(values)),
            CpuStorage::U32(values) => self.copy_as(sources, pad.like(values)),
            CpuStorage::I16(values) => self.copy_as(sources, pad.like(values)),
            CpuStorage::I32(values) => self.copy_as(sources, pad.like(values)),
            // Only this type has values that `like` would round on their way through an `f64`.
            CpuStorage::I64(_) => self.copy_as(sources, pad.to_i64()),
            CpuStorage::F8E4M3(values) => self.copy_as(sources, pad.like(values)),
            CpuStorage::BF16(values) => self.copy_as(sources, pad.like(values)),
            CpuStorage::F16(values) => self.copy_as(sources, pad.like(values)),
            CpuStorage::F32(values) => self.copy_as(sources, pad.like(values)),
            CpuStorage::F64(values) => self.copy_as(sources, pad.like(values)),
            _ => {
                let message = "candle cannot index this dtype";
                Err(Error::new(ErrorKind::InvalidInput, message))
            }
        }
    }

    fn copy_as<T: WithDType>(&self, sources: &[CpuSource], pad: T) -> Result<(CpuStorage, Shape)> {
        let trailing = &sources[0].layout.dims()[1..];
        let values_per_place = element_count(trailing)?;

        let mut slices = Vec::with_capacity(sources.len());
        for source in sources {
            // A contiguous tensor may still be a view that starts partway through its storage.
            let stored = source.storage.as_slice::<T>()?;
            slices.push(&stored[source.layout.start_offset()..]);
        }

        let output = runs::copy(&self.runs, &slices, self.places, values_per_place, pad)?;
        let shape = Shape::from([&[self.places], trailing].concat());
        Ok((T::to_cpu_storage_owned(output), shape))
    }
}

/// A `[1, ...]` tensor full of `pad`, with the trailing axes, dtype and device of `like`.
fn one_place_of(pad: Pad, like: &Tensor) -> Result<Tensor> {
    // A gather with no runs is all padding, and converts the value exactly as the CPU's path does.
    let all_padding = Gather {
        runs: Vec::new(),
        places: 1,
        pad,
    };
    let no_places = [&[0], trailing_axes(like)].concat();
    let empty_source = Tensor::zeros(no_places, like.dtype(), &Device::Cpu)?;
    let on_cpu = all_padding.without_gradients(&[empty_source])?;
    Ok(on_cpu.to_device(like.device())?)
}

impl CustomOp1 for Gather {
    fn name(&self) -> &'static str {
        "seq-pack-gather"
    }

    fn cpu_fwd(
        &self,
        storage: &CpuStorage,
        layout: &Layout,
    ) -> candle_core::Result<(CpuStorage, Shape)> {
        Ok(self.copy(&[CpuSource { storage, layout }])?)
    }

    /// The same copy the other way, with zeros for the places that were not read.
    fn bwd(
        &self,
        source: &Tensor,
        _output: &Tensor,
        output_gradient: &Tensor,
    ) -> candle_core::Result<Option<Tensor>> {
        // The gradient may come in any layout, and a gather needs it contiguous.
        let output_gradient = flatten(output_gradient, &[self.places], "the gradient")?;
        let runs = runs::reversed(&self.runs);
        let source_places = source.dims()[0];
        let source_gradient = gather(&[output_gradient], runs, &[source_places], Pad::ZERO)?;
        Ok(Some(source_gradient))
    }
}

#[cfg(test)]
mod tests {
    use candle_core::Var;

    use super::*;

    #[test]
    fn the_worked_example_passes_its_gradient_back() -> Result<()> {
        let source = Var::new(&[10f32, 20., 30., 40.], &Device::Cpu)?;
        let runs = vec![Run::new(0, 2, 1, 2), Run::new(0, 0, 4, 1)];
        let output = gather(&[source.as_tensor().clone()], runs, &[6], Pad::from(-1))?;
        assert_eq!(output.to_vec1::<f32>()?, [-1., 30., 40., -1., 10., -1.]);

        let output_gradient = Tensor::arange(1f32, 7., &Device::Cpu)?;
        let gradients = (output * output_gradient)?.sum_all()?.backward()?;
        let gradient = gradients.get(&source).unwrap();
        assert_eq!(gradient.to_vec1::<f32>()?, [5., 0., 2., 3.]);
        Ok(())
    }

    /// The path that CUDA takes, run on the CPU.
    #[test]
    fn indexing_matches_copying() -> Result<()> {
        let counting = Tensor::arange(0f32, 14., &Device::Cpu)?.reshape((7, 2))?;
        let variable = Var::from_tensor(&counting)?;
        let sources = [
            variable.narrow(0, 0, 3)?,
            variable.narrow(0, 3, 0)?,
            variable.narrow(0, 3, 4)?,
        ];
        let runs = vec![Run::new(2, 1, 1, 3), Run::new(0, 0, 5, 2)];
        let pad = Pad::from(-1);

        let copied = gather(&sources, runs.clone(), &[8], pad)?;
        let places = 8;
        let indexed = Gather { runs, places, pad }.by_index(&sources)?;

        let expected = [
            [-1., -1.],
            [8., 9.],
            [10., 11.],
            [12., 13.],
            [-1., -1.],
            [0., 1.],
            [2., 3.],
            [-1., -1.],
        ];
        assert_eq!(copied.to_vec2::<f32>()?, expected);
        assert_eq!(indexed.to_vec2::<f32>()?, expected);
        assert_eq!(
            gradient_of_squares(&indexed, &variable)?,
            gradient_of_squares(&copied, &variable)?
        );
        Ok(())
    }

    fn gradient_of_squares(output: &Tensor, variable: &Var) -> Result<Vec<Vec<f32>>> {
        let gradients = output.sqr()?.sum_all()?.backward()?;
        Ok(gradients.get(variable).unwrap().to_vec2()?)
    }
}
