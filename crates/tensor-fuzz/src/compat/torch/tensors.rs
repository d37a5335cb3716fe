//! torch's `FuzzedTensor`.
//!
//! The original fills a tensor whose sizes are the wanted ones times the steps. It may permute
//! that, copy it and permute it back, which changes the strides and not the values. It then takes
//! every `step`th element along each axis. The same strides and storage are worked out here
//! directly.

use std::ops::Range;

use det_rng::Key;
use det_rng::compat::numpy::RandomState;
use det_rng::compat::torch::Generator;

use crate::describe::{Filling, Resolved};
use crate::error::ensure;
use crate::memory::reserve;
use crate::tensor::{
    Axes, allocation_len, scatter, strides_in_order, with_element_type, with_values,
};
use crate::{DType, Element, Layout, Parameters, Request, Result, Storage, TensorData, TensorSpec};

/// Frozen: the range of the original's integer elements.
const INTEGERS: Range<i64> = 1..127;

/// Whether the tensor has only options that the original has too.
pub(super) fn is_supported(spec: &TensorSpec) -> bool {
    spec.probabilities.of_native_layouts() == [0.0; 5]
        && spec.specials.is_empty()
        && matches!(spec.filling, Filling::Default | Filling::Constructed(_))
}

pub(super) fn is_within_limits(spec: &TensorSpec, resolved: &Resolved) -> bool {
    let shape = &resolved.shape;
    // Unlike the native fuzzer, the original allocates nothing for an empty tensor.
    let storage_len = if shape.contains(&0) {
        0
    } else {
        allocation_len(shape, &resolved.steps)
    };
    let broken_limit = spec.broken_limit(shape, resolved.dtype, storage_len, u64::MAX);
    broken_limit.is_none()
}

/// The tensor that the original fills, and the view of it that the caller gets.
pub(super) struct Allocation {
    whole: Layout,
    view: Layout,
    dtype: DType,
}

impl Allocation {
    /// Draws the order of the axes in memory.
    pub(super) fn draw(
        spec: &TensorSpec,
        resolved: Resolved,
        state: &mut RandomState,
    ) -> Result<Allocation> {
        let Resolved {
            shape,
            steps,
            dtype,
        } = resolved;
        // An empty tensor passes the byte limit however long its other axes are.
        ensure!(
            allocation_len(&shape, &steps) <= isize::MAX as u128,
            TooLarge,
            "the shape {shape:?} is too large to count"
        );

        // No product from here on can overflow: each is at most the length that was just checked.
        let mut extents = shape.clone();
        for (extent, step) in extents.iter_mut().zip(&steps) {
            *extent *= step;
        }
        let mut whole = Layout::row_major(&extents);

        // The number is drawn even for a tensor that has no two axes to swap.
        let is_permuted = state.random() > spec.probabilities.unpermuted;
        if is_permuted && shape.len() >= 2 {
            // The original reports the order that it drew, even where no copy is made and the
            // strides stay row-major.
            whole.order = draw_other_order(shape.len(), state)?;
            if is_copied(&extents, &whole.order) {
                whole.strides = strides_in_order(&whole.order, |axis| extents[axis]);
            }
        }

        let mut strides = whole.strides.clone();
        for (stride, &step) in strides.iter_mut().zip(&steps) {
            *stride = stride.saturating_mul(step);
        }
        let view = Layout {
            shape,
            strides,
            offset: 0,
            order: whole.order.clone(),
            steps,
        };
        Ok(Allocation { whole, view, dtype })
    }

    pub(super) fn into_view(self) -> Layout {
        self.view
    }

    /// Gives the whole allocation its elements, which are made in row-major order.
    pub(super) fn fill(
        self,
        spec: &TensorSpec,
        parameters: &Parameters,
        generator: &mut Generator,
    ) -> Result<TensorData> {
        let Allocation { whole, view, dtype } = self;
        let len = whole.elem_count();

        let elements = match &spec.filling {
            Filling::Constructed(constructor) => constructor.construct(&Request {
                shape: whole.shape(),
                dtype,
                parameters,
                // This is one key for all the tensors and draws of a `take`. Nothing is taken from
                // torch's generator.
                key: Key::new(generator.initial_seed()),
            })?,
            _ => with_element_type!(dtype, T => draw_elements::<T>(dtype, len, generator)?),
        };

        // Every place is written, so the background never shows.
        let storage = with_values!(elements, values => scatter(&values, &whole, len, 0.0)?.into());
        Ok(TensorData {
            layout: view,
            storage,
        })
    }
}

/// Any order of two or more axes but their own.
fn draw_other_order(rank: usize, state: &mut RandomState) -> Result<Axes> {
    loop {
        let order: Vec<usize> = state.permutation(rank as u64)?;
        // The only sorted permutation is the axes' own order. The original draws again on it too.
        if !order.is_sorted() {
            return Ok(order.into());
        }
    }
}

/// Whether torch copies a tensor that is permuted to `order`. It does not if that is contiguous
/// already: if it is empty, or only axes of one element have changed their order.
fn is_copied(extents: &[usize], order: &[usize]) -> bool {
    // With the extents `[2, 1, 3]`, the order `[1, 0, 2]` leaves the long axes as 0, 2 and is not
    // copied. `[2, 1, 0]` is.
    let long_axes = order.iter().filter(|&&axis| extents[axis] > 1);
    !extents.contains(&0) && !long_axes.is_sorted()
}

/// `torch.rand` or `torch.randint`, for the `T` that is `dtype`.
fn draw_elements<T: Element>(
    dtype: DType,
    len: usize,
    generator: &mut Generator,
) -> Result<Storage> {
    let mut elements = reserve(len as u64)?;
    for _ in 0..len {
        // `f64` holds each of these exactly, so narrowing gives the draw back.
        let drawn: f64 = match dtype {
            DType::F16 => generator.rand_f16().into(),
            DType::BF16 => generator.rand_bf16().into(),
            DType::F32 => generator.rand_f32().into(),
            DType::F64 => generator.rand_f64(),
            _ => generator.randint(INTEGERS)? as f64,
        };
        elements.push(T::narrow(drawn));
    }
    Ok(elements.into())
}
