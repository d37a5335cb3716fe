//! candle's operations, each with the family of inputs that it takes.

use candle_core::op::CmpOp;
use candle_core::{D, DType, Device, IndexOp, Module, ModuleT, Result, Tensor};
use candle_nn::{BatchNorm, GroupNorm, LayerNorm, Linear, RmsNorm, ops};
use tensor_fuzz::{Description, Inputs};

use crate::families::*;

pub(crate) struct Operation {
    pub(crate) name: &'static str,
    pub(crate) family: fn() -> Description,
    pub(crate) run: fn(&Inputs<'_>) -> Result<Tensor>,
}

/// `family, a b => |t| (arguments)` stands for `t[0].a(arguments)` and `t[0].b(arguments)`.
macro_rules! operations {
    (@call $t:ident $method:ident ($($argument:expr),*)) => {
        Tensor::$method(&$t[0], $($argument),*)
    };
    ($all:ident; $($family:expr, $($method:ident)+ => |$t:ident| $arguments:tt;)*) => {$($(
        $all.push(Operation { name: stringify!($method), family: $family, run: |$t| operations!(@call $t $method $arguments) });
    )+)*};
    ($all:ident; $($family:expr, $name:literal => $run:expr;)*) => {$(
        $all.push(Operation { name: $name, family: $family, run: $run });
    )*};
}

pub(crate) fn all() -> Vec<Operation> {
    let mut all = Vec::new();
    methods(&mut all);
    wrapped_methods(&mut all);
    layers(&mut all);
    all
}

fn methods(all: &mut Vec<Operation>) {
    operations! { all;
        one, abs ceil cos erf exp floor gelu gelu_erf log neg recip relu round sign silu sin sqr sqrt tanh => |t| ();
        one, sum_all mean_all max_all min_all norm flatten_all t copy contiguous force_contiguous => |t| ();
        one, elu powf => |t| (1.5);
        one, affine => |t| (2.0, 1.0);
        one, round_to => |t| (1);
        one, clamp => |t| (-1.0, 1.0);
        one, to_dtype => |t| (DType::I64);
        one, broadcast_left => |t| (2);
        one, broadcast_as expand => |t| ([&[2], t[0].dims()].concat());
        one, reshape => |t| (t[0].dims().iter().rev().copied().collect::<Vec<_>>());
        one, permute => |t| ((0..t[0].rank()).rev().collect::<Vec<_>>());
        two, add sub mul div maximum minimum pow eq ne lt le gt ge => |t| (&t[1]);
        two, cmp => |t| (&t[1], CmpOp::Lt);
        broadcasting, broadcast_add broadcast_sub broadcast_mul broadcast_div broadcast_maximum broadcast_minimum broadcast_pow => |t| (&t[1]);
        broadcasting, broadcast_eq broadcast_ne broadcast_lt broadcast_le broadcast_gt broadcast_ge => |t| (&t[1]);
        along, sum sum_keepdim mean mean_keepdim var var_keepdim max max_keepdim min min_keepdim => |t| (t.size("dim")?);
        along, argmax argmax_keepdim argmin argmin_keepdim cumsum log_sum_exp => |t| (t.size("dim")?);
        along, squeeze unsqueeze flatten_to flatten_from => |t| (t.size("dim")?);
        along, transpose flatten => |t| (0, t.size("dim")?);
        along, flip => |t| (&[t.size("dim")?]);
        along, roll => |t| (t.size("i")? as i32 - 1, t.size("dim")?);
        along, repeat => |t| ((1 + t.size("i")?, 1 + t.size("j")?));
        along, get => |t| (t.size("i")?);
        along, get_on_dim => |t| (t.size("dim")?, t.size("i")?);
        along, narrow unfold => |t| (t.size("dim")?, t.size("i")?.max(1), 1 + t.size("j")?);
        along, pad_with_zeros pad_with_same => |t| (t.size("dim")?, t.size("i")?, t.size("j")?);
        along, arg_sort_last_dim => |t| (t.size("i")? % 2 == 0);
        along_with_other, slice_scatter => |t| (&t[1], t.size("dim")?, t.size("i")?);
        along_with_other, slice_scatter0 => |t| (&t[1], t.size("i")?);
        along_with_other, slice_assign => |t| (&t[1].dims().iter().map(|&size| 0..size).collect::<Vec<_>>(), &t[1]);
        scattering, gather => |t| (&t["ids"], t.size("dim")?);
        scattering, scatter scatter_add => |t| (&t["ids"], &t["y"], t.size("dim")?);
        indexing, index_select => |t| (&t["ids"], t.size("dim")?);
        indexing, index_add => |t| (&t["ids"], &t["y"], t.size("dim")?);
        table, embedding => |t| (&t["ids"]);
        vectors, dot => |t| (&t[1]);
        matrix_and_vector, mv => |t| (&t[1]);
        matrices, matmul => |t| (&t[1]);
        broadcasting_matrices, broadcast_matmul => |t| (&t[1]);
        convolution::<1, false>, conv1d => |t| (&t[1], t.size("padding")?, t.size("stride")?, t.size("dilation")?, t.size("groups")?);
        convolution::<2, false>, conv2d => |t| (&t[1], t.size("padding")?, t.size("stride")?, t.size("dilation")?, t.size("groups")?);
        convolution::<1, true>, conv_transpose1d => |t| (&t[1], t.size("padding")?, t.size("extra")?, t.size("stride")?, t.size("dilation")?, t.size("groups")?);
        convolution::<2, true>, conv_transpose2d => |t| (&t[1], t.size("padding")?, t.size("extra")?, t.size("stride")?, t.size("dilation")?);
        pooling, avg_pool2d max_pool2d => |t| ((t.size("kh")?, t.size("kw")?));
        pooling, avg_pool2d_with_stride max_pool2d_with_stride => |t| ((t.size("kh")?, t.size("kw")?), (t.size("stride")?, t.size("stride")?));
        signals, upsample_nearest1d interpolate1d => |t| (t.size("th")?);
        images, upsample_nearest2d interpolate2d => |t| (t.size("th")?, t.size("tw")?);
        images, upsample_bilinear2d => |t| (t.size("th")?, t.size("tw")?, t.parameters().flag("align")?);
        images, upsample_bilinear2d_with_scale => |t| (0.5 + t.size("kh")? as f64 / 2.0, 0.5 + t.size("kw")? as f64 / 2.0, t.parameters().flag("align")?);
    }
}

/// Methods that work in place, take a list, or give something other than one tensor.
fn wrapped_methods(all: &mut Vec<Operation>) {
    operations! { all;
        selecting, "where_cond" => |t| t["mask"].where_cond(&t["x"], &t["y"]);
        along_with_other, "cat" => |t| Tensor::cat(t.tensors(), t.size("dim")?);
        two, "stack" => |t| Tensor::stack(t.tensors(), t[0].rank() / 2);
        vectors, "meshgrid" => |t| Tensor::stack(&Tensor::meshgrid(t.tensors(), true)?, 0);
        along, "chunk" => |t| Ok(t[0].chunk(1 + t.size("i")?, t.size("dim")?)?.pop().unwrap_or(t[0].clone()));
        along, "sort_last_dim" => |t| Ok(t[0].sort_last_dim(t.size("i")? % 2 == 0)?.0);
        table, "i" => |t| t[0].i((&t["ids"], ..));
        one, "const_set" => |t| t[0].const_set(candle_core::scalar::Scalar::one(t[0].dtype())).map(|()| t[0].clone());
        one, "zero_set" => |t| t[0].zero_set().map(|()| t[0].clone());
        one, "one_set" => |t| t[0].one_set().map(|()| t[0].clone());
        along_with_other, "slice_set" => |t| t[0].slice_set(&t[1], t.size("dim")?, t.size("i")?).map(|()| t[0].clone());
        scattering, "scatter_set" => |t| t[0].scatter_set(&t["ids"], &t["y"], t.size("dim")?).map(|()| t[0].clone());
        scattering, "scatter_add_set" => |t| t[0].scatter_add_set(&t["ids"], &t["y"], t.size("dim")?).map(|()| t[0].clone());
        vectors, "to_vec1" => |t| Tensor::new(t[0].to_vec1::<f32>()?, &Device::Cpu);
        table, "to_vec2" => |t| Tensor::new(t[0].to_vec2::<f32>()?, &Device::Cpu);
        signals, "to_vec3" => |t| Tensor::new(t[0].to_vec3::<f32>()?, &Device::Cpu);
    }
}

fn layers(all: &mut Vec<Operation>) {
    operations! { all;
        linear, "Linear" => |t| Linear::new(t["weight"].clone(), Some(t["bias"].clone())).forward(&t[0]);
        along, "softmax" => |t| ops::softmax(&t[0], t.size("dim")?);
        along, "log_softmax" => |t| ops::log_softmax(&t[0], D::Minus1);
        along, "softmax_last_dim" => |t| ops::softmax_last_dim(&t[0]);
        one, "sigmoid" => |t| ops::sigmoid(&t[0]);
        norm, "LayerNorm" => |t| LayerNorm::new(t["weight"].clone(), t["bias"].clone(), 0.1).forward(&t[0]);
        norm, "layer_norm" => |t| ops::layer_norm(&t[0], &t["weight"], &t["bias"], 0.1);
        norm, "RmsNorm" => |t| RmsNorm::new(t["weight"].clone(), 0.1).forward(&t[0]);
        norm, "rms_norm" => |t| ops::rms_norm(&t[0], &t["weight"], 0.1);
        channel_norm, "GroupNorm" => |t| GroupNorm::new(t["weight"].clone(), t["bias"].clone(), t.size("inputs")?, t.size("groups")?, 0.1)?.forward(&t[0]);
        channel_norm, "BatchNorm" => |t| {
            let (mean, variance) = (t["bias"].clone(), t["weight"].abs()?);
            BatchNorm::new(t.size("inputs")?, mean, variance, t["weight"].clone(), t["bias"].clone(), 0.1)?.forward_t(&t[0], false)
        };
    }
}
