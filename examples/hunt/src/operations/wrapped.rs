//! The methods of `Tensor` that need wrapping, since a check compares one tensor with another.

use candle_core::scalar::Scalar;
use candle_core::{Device, IndexOp, Result, Tensor};
use tensor_fuzz::Inputs;

use super::List;
use crate::families::*;

pub(super) fn add_all(list: &mut List) {
    with_other_signatures(list);
    in_place(list);
    reading_out(list);
}

/// Methods that take or give several tensors, or that are not called on `x`.
fn with_other_signatures(list: &mut List) {
    list.add("where_cond", selecting, |t| {
        t["mask"].where_cond(&t["x"], &t["y"])
    });
    list.add("cat", along_with_other, |t| {
        // All the tensors of this family are `x` and `y`, in that order.
        Tensor::cat(t.tensors(), t.size("dim")?)
    });
    list.add("stack", two, |t| {
        let middle_axis = t["x"].rank() / 2;
        Tensor::stack(t.tensors(), middle_axis)
    });
    list.add("meshgrid", vectors, |t| {
        let grids = Tensor::meshgrid(t.tensors(), true)?;
        Tensor::stack(&grids, 0)
    });
    list.add("chunk", along, |t| {
        let mut chunks = t["x"].chunk(1 + t.size("i")?, t.size("dim")?)?;
        // The last chunk is the one that lies furthest into `x`. No axis is empty, so there is one.
        Ok(chunks.pop().unwrap_or(t["x"].clone()))
    });
    list.add("sort_last_dim", sorting, |t| {
        let ascending = t.size("i")? % 2 == 0;
        let (sorted, _indices) = t["x"].sort_last_dim(ascending)?;
        Ok(sorted)
    });
    list.add("i", table, |t| t["x"].i((&t["ids"], ..)));
}

/// Methods that change `x`, which is then their result.
fn in_place(list: &mut List) {
    list.add("const_set", one, |t| {
        changed(t, |x| x.const_set(Scalar::one(x.dtype())))
    });
    list.add("zero_set", one, |t| changed(t, Tensor::zero_set));
    list.add("one_set", one, |t| changed(t, Tensor::one_set));
    list.add("slice_set", along_with_other, |t| {
        changed(t, |x| x.slice_set(&t["y"], t.size("dim")?, t.size("i")?))
    });
    list.add("scatter_set", scattering, |t| {
        changed(t, |x| x.scatter_set(&t["ids"], &t["y"], t.size("dim")?))
    });
    list.add("scatter_add_set", scattering, |t| {
        changed(t, |x| x.scatter_add_set(&t["ids"], &t["y"], t.size("dim")?))
    });
}

/// `x` after a `change` in place. That is made to a copy with the same layout, since a check of
/// gradients uses one `x` for many runs.
fn changed(t: &Inputs<'_>, change: impl Fn(&Tensor) -> Result<()>) -> Result<Tensor> {
    let x = t["x"].copy()?;
    change(&x)?;
    Ok(x)
}

/// Methods that copy the values out into vectors, which are made into a tensor again.
fn reading_out(list: &mut List) {
    // These read `f32`, so candle refuses the cases that draw `F64`.
    list.add("to_vec1", vectors, |t| {
        Tensor::new(t["x"].to_vec1::<f32>()?, &Device::Cpu)
    });
    list.add("to_vec2", table, |t| {
        Tensor::new(t["x"].to_vec2::<f32>()?, &Device::Cpu)
    });
    list.add("to_vec3", signals, |t| {
        Tensor::new(t["x"].to_vec3::<f32>()?, &Device::Cpu)
    });
}
