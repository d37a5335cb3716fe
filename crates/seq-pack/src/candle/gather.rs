//! Copying runs of entries along the first axis, with gradients.
//!
//! On the CPU this is plain copies in a custom operation: `index_select` is thirty times slower, and the backward pass
//! of `narrow` and `cat` is quadratic in the number of pieces. Other devices use `index_select`, so that only indices
//! come from the host.

use candle_core::{CpuStorage, CustomOp1, Device, Layout, Shape, Storage, Tensor, WithDType};

use super::Pad;
use crate::error::ensure;
use crate::memory::reserve;
use crate::{Error, ErrorKind, Result};

/// `len` entries of a source, from `from` on, go to the output from `to` on.
#[derive(Debug, Clone, Copy)]
pub(super) struct Run {
    pub(super) source: usize,
    pub(super) from: usize,
    pub(super) to: usize,
    pub(super) len: usize,
}

pub(super) fn product(dims: &[usize]) -> Result<usize> {
    let fits = dims
        .iter()
        .try_fold(1usize, |product, &dim| product.checked_mul(dim.max(1)))
        .is_some();
    ensure!(
        fits,
        TooLarge,
        "the shape {dims:?} has too many elements to count"
    );
    Ok(dims.iter().product())
}

/// `tensor`, which starts with the axes `leading`, with those joined into one and its elements in order.
pub(super) fn flatten(tensor: &Tensor, leading: &[usize], what: &str) -> Result<Tensor> {
    let dims = tensor.dims();
    ensure!(
        dims.starts_with(leading),
        Mismatch,
        "{what} has the shape {dims:?}, which does not start with {leading:?}"
    );
    let flat = [&[product(leading)?], &dims[leading.len()..]].concat();
    // candle panics on some empty views.
    if product(&flat)? == 0 {
        return Ok(Tensor::zeros(flat, tensor.dtype(), tensor.device())?);
    }
    Ok(tensor.contiguous()?.reshape(flat)?)
}

/// A tensor of shape `leading` and then the sources' trailing axes: `runs` in their places, and `pad` elsewhere.
///
/// The sources come from [`flatten`]. The runs rise in `to`, and overlap neither there nor in a source.
pub(super) fn gather(
    sources: &[Tensor],
    runs: Vec<Run>,
    leading: &[usize],
    pad: Pad,
) -> Result<Tensor> {
    let first = sources.first().ok_or_else(|| {
        Error::new(
            ErrorKind::InvalidInput,
            "there are no tensors, so their dtype is unknown",
        )
    })?;
    for (index, source) in sources.iter().enumerate() {
        let kind = |tensor: &Tensor| {
            (
                tensor.dims()[1..].to_vec(),
                tensor.dtype(),
                tensor.device().location(),
            )
        };
        let (expected, found) = (kind(first), kind(source));
        ensure!(
            found == expected,
            Mismatch,
            "tensor {index} has the trailing axes, dtype and device {found:?}, but tensor 0 has {expected:?}"
        );
    }
    let dims = [leading, &first.dims()[1..]].concat();
    product(&dims)?;
    let mut copy = CopyRuns {
        runs,
        len: product(leading)?,
        pad: pad.check(first.dtype())?,
    };
    let flat = if !first.device().is_cpu() {
        copy.by_index(sources)?
    } else if !sources.iter().any(Tensor::track_op) {
        copy.untracked(sources)?
    } else {
        let source = copy.join(sources)?;
        source.apply_op1(copy)?
    };
    Ok(flat.reshape(dims)?)
}

struct CopyRuns {
    runs: Vec<Run>,
    len: usize,
    pad: Pad,
}

/// Calls `$then` with a source's values and the pad value in their own type.
macro_rules! in_own_type {
    ($storage:expr, $pad:expr, $then:expr) => {
        match $storage {
            CpuStorage::U8(_) => $then($pad.real as u8),
            CpuStorage::U32(_) => $then($pad.real as u32),
            CpuStorage::I16(_) => $then($pad.real as i16),
            CpuStorage::I32(_) => $then($pad.real as i32),
            CpuStorage::I64(_) => $then($pad.whole.unwrap_or_default()),
            CpuStorage::BF16(values) => $then(like(values, $pad.real)),
            CpuStorage::F16(values) => $then(like(values, $pad.real)),
            CpuStorage::F32(_) => $then($pad.real as f32),
            CpuStorage::F64(_) => $then($pad.real),
            CpuStorage::F8E4M3(values) => $then(like(values, $pad.real)),
            _ => Err(Error::new(
                ErrorKind::InvalidInput,
                "candle cannot index this dtype",
            )),
        }
    };
}

fn like<T: WithDType>(_: &[T], value: f64) -> T {
    T::from_f64(value)
}

impl CopyRuns {
    /// The output, in one pass that writes each element once.
    fn copy<T: WithDType>(
        &self,
        sources: &[(&CpuStorage, &Layout)],
        pad: T,
    ) -> Result<(Vec<T>, Shape)> {
        let trailing = &sources[0].1.dims()[1..];
        let width = product(trailing)?;
        let mut out = reserve((self.len * width) as u64)?;
        for run in self.runs.iter().filter(|run| run.len * width > 0) {
            let (storage, layout) = sources[run.source];
            out.resize(run.to * width, pad);
            out.extend_from_slice(
                &storage.as_slice()?[layout.start_offset() + run.from * width..][..run.len * width],
            );
        }
        out.resize(self.len * width, pad);
        Ok((out, [&[self.len], trailing].concat().into()))
    }

    /// Without gradients, any number of sources can be read where they lie.
    fn untracked(&self, sources: &[Tensor]) -> Result<Tensor> {
        let locked: Vec<_> = sources.iter().map(Tensor::storage_and_layout).collect();
        let on_cpu = |index: usize| match &*locked[index].0 {
            Storage::Cpu(storage) => Some((storage, locked[index].1)),
            _ => None,
        };
        let sources: Vec<_> = (0..locked.len()).filter_map(on_cpu).collect();
        in_own_type!(sources[0].0, self.pad, |pad| {
            self.copy(&sources, pad)
                .and_then(|(values, shape)| Ok(Tensor::from_vec(values, shape, &Device::Cpu)?))
        })
    }

    /// Makes one source of them all.
    fn join(&mut self, sources: &[Tensor]) -> Result<Tensor> {
        let mut starts = vec![0];
        sources
            .iter()
            .for_each(|source| starts.push(starts[starts.len() - 1] + source.dims()[0]));
        self.runs.iter_mut().for_each(|run| {
            *run = Run {
                source: 0,
                from: starts[run.source] + run.from,
                ..*run
            }
        });
        let filled: Vec<&Tensor> = sources
            .iter()
            .filter(|source| source.dims()[0] > 0)
            .collect();
        Ok(if filled.is_empty() {
            sources[0].clone()
        } else {
            Tensor::cat(&filled, 0)?
        })
    }

    fn by_index(&mut self, sources: &[Tensor]) -> Result<Tensor> {
        let (dtype, device, trailing) = (
            sources[0].dtype(),
            sources[0].device(),
            &sources[0].dims()[1..],
        );
        if self.len * product(trailing)? == 0 {
            return Ok(Tensor::zeros(
                [&[self.len], trailing].concat(),
                dtype,
                device,
            )?);
        }
        let nothing = Tensor::zeros([&[0], trailing].concat(), dtype, &Device::Cpu)?;
        let pad_entry = CopyRuns {
            runs: Vec::new(),
            len: 1,
            pad: self.pad,
        }
        .untracked(&[nothing])?
        .to_device(device)?;
        let source = self.join(&[sources, &[pad_entry]].concat())?;
        let pad_index = source.dims()[0] as i64 - 1;
        let mut indices = reserve(self.len as u64)?;
        for run in &self.runs {
            indices.resize(run.to, pad_index);
            indices.extend(run.from as i64..(run.from + run.len) as i64);
        }
        indices.resize(self.len, pad_index);
        Ok(source.index_select(&Tensor::from_vec(indices, self.len, device)?, 0)?)
    }
}

impl CustomOp1 for CopyRuns {
    fn name(&self) -> &'static str {
        "seq-pack-gather"
    }

    fn cpu_fwd(
        &self,
        storage: &CpuStorage,
        layout: &Layout,
    ) -> candle_core::Result<(CpuStorage, Shape)> {
        Ok(in_own_type!(storage, self.pad, |pad| {
            self.copy(&[(storage, layout)], pad)
                .map(|(values, shape)| (WithDType::to_cpu_storage_owned(values), shape))
        })?)
    }

    /// Runs never overlap, so the gradient is the same copy the other way.
    fn bwd(
        &self,
        source: &Tensor,
        _: &Tensor,
        gradient: &Tensor,
    ) -> candle_core::Result<Option<Tensor>> {
        let mut runs: Vec<Run> = self
            .runs
            .iter()
            .map(|run| Run {
                from: run.to,
                to: run.from,
                ..*run
            })
            .collect();
        runs.sort_unstable_by_key(|run| run.to);
        Ok(Some(gather(
            &[flatten(gradient, &[self.len], "the gradient")?],
            runs,
            &source.dims()[..1],
            Pad::ZERO,
        )?))
    }
}

#[cfg(test)]
mod tests {
    use candle_core::Var;

    use super::*;

    /// The path that CUDA takes, run on the CPU.
    #[test]
    fn indexing_matches_copying() -> Result<()> {
        let variable =
            Var::from_tensor(&Tensor::arange(0f32, 14.0, &Device::Cpu)?.reshape((7, 2))?)?;
        let sources = [
            variable.narrow(0, 0, 3)?,
            variable.narrow(0, 3, 0)?,
            variable.narrow(0, 3, 4)?,
        ];
        let runs = vec![
            Run {
                source: 2,
                from: 1,
                to: 1,
                len: 3,
            },
            Run {
                source: 0,
                from: 0,
                to: 5,
                len: 2,
            },
        ];
        let indexed = CopyRuns {
            runs: runs.clone(),
            len: 8,
            pad: (-1).into(),
        }
        .by_index(&sources)?;
        let copied = gather(&sources, runs, &[8], (-1).into())?;
        let [indexed, copied] = [indexed, copied].map(|out| {
            let gradient = out.sqr()?.sum_all()?.backward()?.remove(&variable).unwrap();
            Ok::<_, Error>((
                out.flatten_all()?.to_vec1::<f32>()?,
                gradient.to_vec2::<f32>()?,
            ))
        });
        assert_eq!(indexed, copied);
        assert_eq!(
            copied?.0,
            [
                -1., -1., 8., 9., 10., 11., 12., 13., -1., -1., 0., 1., 2., 3., -1., -1.
            ]
        );
        Ok(())
    }
}
