//! The layers and functions of candle-nn.

use candle_core::{D, Module, ModuleT, Result, Tensor};
use candle_nn::{BatchNorm, GroupNorm, LayerNorm, Linear, RmsNorm, ops};
use tensor_fuzz::Inputs;

use super::List;
use crate::families::*;

/// What each norm adds to its variance. It is far above the usual value, so that a variance near
/// zero does not magnify rounding into a disagreement. Free: it decides only the results compared.
const EPSILON: f64 = 0.1;

pub(super) fn add_all(list: &mut List) {
    list.add("Linear", linear, |t| {
        Linear::new(t["weight"].clone(), Some(t["bias"].clone())).forward(&t["x"])
    });
    activations(list);
    norms(list);
}

fn activations(list: &mut List) {
    list.add("softmax", along, |t| ops::softmax(&t["x"], t.size("dim")?));
    list.add("log_softmax", along, |t| {
        ops::log_softmax(&t["x"], D::Minus1)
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
    list.add("RmsNorm", norm, |t| {
        RmsNorm::new(t["weight"].clone(), EPSILON).forward(&t["x"])
    });
    list.add("rms_norm", norm, |t| {
        ops::rms_norm(&t["x"], &t["weight"], EPSILON as f32)
    });
    list.add("GroupNorm", channel_norm, group_norm);
    list.add("BatchNorm", channel_norm, batch_norm);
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

    // Any running statistics will do, as long as no variance is negative.
    let mean = bias.clone();
    let variance = weight.abs()?;

    let layer = BatchNorm::new(t.size("inputs")?, mean, variance, weight, bias, EPSILON)?;
    let is_training = false;
    layer.forward_t(&t["x"], is_training)
}
