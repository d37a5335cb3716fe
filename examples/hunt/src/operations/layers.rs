//! The layers and functions of candle-nn.

use candle_core::{Module, ModuleT, Result, Tensor};
use candle_nn::{BatchNorm, GroupNorm, LayerNorm, Linear, RmsNorm, ops, rotary_emb};
use tensor_fuzz::Inputs;

use super::List;
use crate::families::*;

/// What each norm adds to its variance. It is far above the usual value, so that a variance near
/// zero does not magnify rounding into a disagreement. Free: it decides only the results compared.
pub(crate) const EPSILON: f64 = 0.1;

pub(super) fn add_all(list: &mut List) {
    list.add("Linear", linear, |t| {
        Linear::new(t["weight"].clone(), Some(t["bias"].clone())).forward(&t["x"])
    });
    activations(list);
    norms(list);
    rotations(list);
}

fn activations(list: &mut List) {
    list.add("softmax", along, |t| ops::softmax(&t["x"], t.size("dim")?));
    list.add("log_softmax", along, |t| {
        ops::log_softmax(&t["x"], t.size("dim")?)
    });
    list.add("softmax_last_dim", along, |t| {
        ops::softmax_last_dim(&t["x"])
    });
    list.add("sigmoid", one, |t| ops::sigmoid(&t["x"]));
}

/// A layer may choose between a fused function and plain operations, so each is tried by itself.
fn norms(list: &mut List) {
    list.add("LayerNorm", norm, |t| {
        LayerNorm::new(t["weight"].clone(), t["bias"].clone(), EPSILON).forward(&t["x"])
    });
    list.add("layer_norm", norm, |t| {
        ops::layer_norm(&t["x"], &t["weight"], &t["bias"], EPSILON as f32)
    });
    list.add("layer_norm_slow", norm, |t| {
        ops::layer_norm_slow(&t["x"], &t["weight"], &t["bias"], EPSILON as f32)
    });
    list.add("RmsNorm", norm, |t| {
        RmsNorm::new(t["weight"].clone(), EPSILON).forward(&t["x"])
    });
    list.add("rms_norm", norm, |t| {
        ops::rms_norm(&t["x"], &t["weight"], EPSILON as f32)
    });
    list.add("rms_norm_slow", norm, |t| {
        ops::rms_norm_slow(&t["x"], &t["weight"], EPSILON as f32)
    });
    list.add("GroupNorm", channel_norm, group_norm);
    list.add("BatchNorm", running_norm, batch_norm);
}

/// Rotary position embeddings, fused and slow.
fn rotations(list: &mut List) {
    list.add("rope", rotary, |t| fused(rotary_emb::rope, t));
    list.add("rope_slow", rotary, |t| {
        rotary_emb::rope_slow(&t["x"], &t["cos"], &t["sin"])
    });
    list.add("rope_i", rotary, |t| fused(rotary_emb::rope_i, t));
    list.add("rope_i_slow", rotary, |t| {
        rotary_emb::rope_i_slow(&t["x"], &t["cos"], &t["sin"])
    });
    list.add("rope_thd", rotary_by_token, |t| {
        fused(rotary_emb::rope_thd, t)
    });
    // candle has no slow form of this one, so it is `rope_slow` with the heads put first.
    list.add("rope_thd_slow", rotary_by_token, |t| {
        let by_head = t["x"].transpose(1, 2)?;
        rotary_emb::rope_slow(&by_head, &t["cos"], &t["sin"])?.transpose(1, 2)
    });
}

/// A fused rotation refuses nearly every case unless its inputs are made contiguous, as its callers
/// make them. That keeps their offsets, and the strides of their axes of size 1.
fn fused(rope: fn(&Tensor, &Tensor, &Tensor) -> Result<Tensor>, t: &Inputs<'_>) -> Result<Tensor> {
    let cos = t["cos"].contiguous()?;
    let sin = t["sin"].contiguous()?;
    rope(&t["x"].contiguous()?, &cos, &sin)
}

fn group_norm(t: &Inputs<'_>) -> Result<Tensor> {
    let weight = t["weight"].clone();
    let bias = t["bias"].clone();
    // The layer wants the channels of all the groups together, which the family calls `inputs`.
    let layer = GroupNorm::new(weight, bias, t.size("inputs")?, t.size("groups")?, EPSILON)?;
    layer.forward(&t["x"])
}

fn batch_norm(t: &Inputs<'_>) -> Result<Tensor> {
    let weight = t["weight"].clone();
    let bias = t["bias"].clone();
    let mean = t["mean"].clone();
    let variance = t["variance"].clone();

    let layer = BatchNorm::new(t.size("inputs")?, mean, variance, weight, bias, EPSILON)?;
    let is_training = false;
    layer.forward_t(&t["x"], is_training)
}
