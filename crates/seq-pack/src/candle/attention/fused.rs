//! Attention on the CPU: the [kernel](crate::kernel::attention), as one of candle's operations.

use std::sync::OnceLock;

use candle_core::{Context, CpuStorage, CustomOp3, DType, Result, Shape, Tensor, WithDType};

use super::Call;
use crate::candle::host::{self, Held};
use crate::candle::tensor::{flatten, working_dtype};
use crate::kernel::attention::{Problem, Sizes};
use crate::kernel::{Normaliser, Real};
use crate::layout::indexing::visibility::Visibility;

pub(super) fn attend(call: &Call) -> crate::Result<Tensor> {
    let total = call.layout.total();
    let dtype = call.queries.dtype();
    let inputs = [
        prepare(call.queries, total)?,
        prepare(call.keys, total)?,
        prepare(call.values, total)?,
    ];
    let output = match dtype {
        DType::F64 => Fused::<f64>::apply(call, &inputs)?,
        _ => Fused::<f32>::apply(call, &inputs)?,
    };
    Ok(output.to_dtype(dtype)?)
}

/// A `[T, ...]` input, made contiguous and converted to the working dtype.
fn prepare(input: &Tensor, total: usize) -> crate::Result<Tensor> {
    let contiguous = flatten(input, &[total], "an input")?;
    Ok(contiguous.to_dtype(working_dtype(input.dtype()))?)
}

struct Fused<T> {
    sizes: Sizes,
    scale: T,
    visibility: Visibility,
    layout: crate::Layout,
    /// The forward pass leaves these for the backward pass.
    normalisers: OnceLock<Vec<Normaliser<T>>>,
}

impl<T: Real + WithDType> Fused<T> {
    fn apply(call: &Call, [queries, keys, values]: &[Tensor; 3]) -> Result<Tensor> {
        let operation = Fused {
            sizes: call.sizes,
            scale: T::from_f64(call.scale),
            visibility: call.visibility,
            layout: call.layout.clone(),
            normalisers: OnceLock::new(),
        };
        queries.apply_op3(keys, values, operation)
    }

    fn problem<'a>(&'a self, queries: &'a [T], keys: &'a [T], values: &'a [T]) -> Problem<'a, T> {
        Problem {
            queries,
            keys,
            values,
            sizes: self.sizes,
            scale: self.scale,
            visibility: self.visibility,
            layout: &self.layout,
        }
    }
}

impl<T: Real + WithDType> CustomOp3 for Fused<T> {
    fn name(&self) -> &'static str {
        "seq-pack-attention"
    }

    fn cpu_fwd(
        &self,
        queries: &CpuStorage,
        query_layout: &candle_core::Layout,
        keys: &CpuStorage,
        key_layout: &candle_core::Layout,
        values: &CpuStorage,
        value_layout: &candle_core::Layout,
    ) -> Result<(CpuStorage, Shape)> {
        let problem = self.problem(
            host::slice(queries, query_layout)?,
            host::slice(keys, key_layout)?,
            host::slice(values, value_layout)?,
        );
        let (output, normalisers) = problem.forward();
        self.normalisers.get_or_init(|| normalisers);

        let shape = (self.layout.total(), self.sizes.heads, self.sizes.value_dim);
        Ok((T::to_cpu_storage_owned(output), shape.into()))
    }

    fn bwd(
        &self,
        queries: &Tensor,
        keys: &Tensor,
        values: &Tensor,
        output: &Tensor,
        gradient: &Tensor,
    ) -> Result<(Option<Tensor>, Option<Tensor>, Option<Tensor>)> {
        let normalisers = self.normalisers.get().context("no forward pass has run")?;
        let inputs = [queries, keys, values].map(Held::new);
        let problem = self.problem(inputs[0].slice()?, inputs[1].slice()?, inputs[2].slice()?);

        let [query_gradient, key_gradient, value_gradient] = problem.backward(
            Held::new(output).slice()?,
            normalisers,
            Held::new(&gradient.contiguous()?).slice()?,
        );
        Ok((
            host::gradient_of(queries, query_gradient)?,
            host::gradient_of(keys, key_gradient)?,
            host::gradient_of(values, value_gradient)?,
        ))
    }
}
