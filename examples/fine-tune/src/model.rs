//! A Llama-family model with LoRA adapters, on packed sequences.
//!
//! The pretrained weights are frozen. Beside the projections of the queries and of the values, each
//! layer has an *adapter*: two thin matrices `A` and `B`, which are all that is trained.
//!
//! ```text
//! projection(x) = x Wᵀ + SCALE * x Aᵀ Bᵀ
//! ```
//!
//! `B` starts at zero, so training starts from the pretrained model. The frozen weights have the
//! names that transformers gives them, and the adapters have peft's.
//!
//! There is no batch axis and no padding. A batch is `T` tokens, sequences laid end to end, and a
//! [`Layout`] says where each begins. Only attention and the positions need to know.

use anyhow::Result;
use candle_core::Tensor;
use candle_nn::{Init, VarBuilder};
use seq_pack::{Attention, Layout};

use crate::operations::{Linear, RmsNorm, Rotary, RowWise, SwiGlu};
use crate::pretrained::{Config, Weights};

/// What an adapter's output is multiplied by: peft's `lora_alpha / r`.
///
/// Frozen: it decides the weights.
pub(crate) const SCALE: usize = 2;

/// A pretrained model with adapters, in `F32`.
///
/// ```no_run
/// use candle_core::{DType, Device, Tensor};
/// use det_rng::{Key, Variables};
/// use fine_tune::{Config, Model, Weights};
/// use seq_pack::Layout;
///
/// let folder = "SmolLM2-135M-Instruct".as_ref();
/// let weights = Weights::read(folder, &Device::Cpu)?;
/// let adapters = Variables::new(Key::new(0)).builder(DType::F32, &Device::Cpu);
/// let model = Model::new(&Config::read(folder)?, weights, &adapters, 8)?;
///
/// let tokens = Tensor::new(&[504u32, 2365, 3365, 19556, 905], &Device::Cpu)?;
/// let hidden = model.forward(&tokens, &Layout::new(&[3, 2])?)?;
/// let logits = hidden.matmul(&model.head().t()?)?;
/// # anyhow::Ok(())
/// ```
#[derive(Debug)]
pub struct Model {
    /// `[vocabulary, width]`, like the head.
    embedding: Tensor,
    frequencies: Vec<f32>,
    layers: Vec<Layer>,
    norm: RmsNorm,
    head: Tensor,
}

impl Model {
    /// Takes the frozen matrices from `weights`, and adapters of rank `lora_rank` from `adapters`.
    ///
    /// # Errors
    /// If a tensor is missing, has another shape than `config` says, or is left over.
    pub fn new(
        config: &Config,
        mut weights: Weights,
        adapters: &VarBuilder,
        lora_rank: usize,
    ) -> Result<Model> {
        let shape = [config.vocabulary, config.width];
        let embedding = weights.take("model.embed_tokens.weight", &shape)?;
        let head = if config.has_tied_head && !weights.contains("lm_head.weight") {
            embedding.clone()
        } else {
            weights.take("lm_head.weight", &shape)?
        };

        let mut parts = Parts {
            config,
            weights,
            adapters: adapters.pp("base_model.model"),
            lora_rank,
        };
        let mut layers = Vec::new();
        for index in 0..config.layers {
            layers.push(Layer::new(&mut parts, index)?);
        }
        let norm = parts.norm("model.norm")?;
        parts.weights.check_all_taken()?;

        Ok(Model {
            embedding,
            frequencies: config.frequencies(),
            layers,
            norm,
            head,
        })
    }

    /// The `[T, width]` hidden states of `[T]` tokens. The [head](Model::head) is left to the
    /// loss, which needs logits only where there is a target.
    ///
    /// # Errors
    /// If the tokens do not fit the layout or the vocabulary.
    pub fn forward(&self, tokens: &Tensor, layout: &Layout) -> Result<Tensor> {
        // Positions start again in each sequence, so none can tell where it was packed.
        let rotary = Rotary::new(&layout.positions()?, &self.frequencies);

        let mut x = self.embedding.index_select(tokens, 0)?; // [T, width]
        for layer in &self.layers {
            x = (&x + layer.attend(&x, &rotary, layout)?)?;
            x = (&x + layer.feed_forward(&x)?)?;
        }
        Ok(self.norm.forward(&x)?)
    }

    /// The `[vocabulary, width]` matrix that turns hidden states into logits.
    pub fn head(&self) -> &Tensor {
        &self.head
    }
}

#[derive(Debug)]
struct Layer {
    attention_norm: RmsNorm,
    queries: Adapted,
    keys: Linear,
    values: Adapted,
    head_dim: usize,
    attention: Attention,
    output: Linear,

    feed_forward_norm: RmsNorm,
    gate_and_up: Linear,
    down: Linear,
}

impl Layer {
    fn new(parts: &mut Parts, index: usize) -> Result<Layer> {
        let config = parts.config;
        let biases = config.biases;
        let layer = format!("model.layers.{index}");
        let attn = format!("{layer}.self_attn");
        let mlp = format!("{layer}.mlp");

        // Each shape is [outputs, inputs]. Several heads of queries may share one of keys.
        let to_queries = [config.heads * config.head_dim, config.width];
        let to_keys = [config.key_heads * config.head_dim, config.width];
        let from_heads = [config.width, config.heads * config.head_dim];
        let to_inner = [config.inner_width, config.width];
        let from_inner = [config.width, config.inner_width];

        let gate = parts.linear(&format!("{mlp}.gate_proj"), to_inner, biases.feed_forward)?;
        let up = parts.linear(&format!("{mlp}.up_proj"), to_inner, biases.feed_forward)?;
        Ok(Layer {
            attention_norm: parts.norm(&format!("{layer}.input_layernorm"))?,
            queries: parts.adapted(&format!("{attn}.q_proj"), to_queries, biases.into_heads)?,
            keys: parts.linear(&format!("{attn}.k_proj"), to_keys, biases.into_heads)?,
            values: parts.adapted(&format!("{attn}.v_proj"), to_keys, biases.into_heads)?,
            head_dim: config.head_dim,
            attention: match config.window(index) {
                Some(window) => Attention::causal().window(window),
                None => Attention::causal(),
            },
            output: parts.linear(&format!("{attn}.o_proj"), from_heads, biases.from_heads)?,

            feed_forward_norm: parts.norm(&format!("{layer}.post_attention_layernorm"))?,
            gate_and_up: gate.beside(up)?,
            down: parts.linear(&format!("{mlp}.down_proj"), from_inner, biases.feed_forward)?,
        })
    }

    /// Takes and gives `[T, width]`.
    fn attend(&self, x: &Tensor, rotary: &Rotary, layout: &Layout) -> Result<Tensor> {
        let x = self.attention_norm.forward(x)?;
        let queries = rotary.forward(&self.queries.forward(&x)?)?;
        let keys = rotary.forward(&self.keys.forward(&x)?)?;
        let values = self.values.forward(&x)?;

        // The layout keeps each sequence from seeing the others.
        let in_heads = (layout.total(), (), self.head_dim);
        let attended = self.attention.apply(
            &queries.reshape(in_heads)?, // [T, heads, head_dim]
            &keys.reshape(in_heads)?,    // [T, key_heads, head_dim], like the values
            &values.reshape(in_heads)?,
            layout,
        )?;
        Ok(self.output.forward(&attended.flatten_from(1)?)?)
    }

    /// Takes and gives `[T, width]`.
    fn feed_forward(&self, x: &Tensor) -> Result<Tensor> {
        let x = self.feed_forward_norm.forward(x)?;
        let gated = SwiGlu.forward(&self.gate_and_up.forward(&x)?)?; // [T, inner_width]
        Ok(self.down.forward(&gated)?)
    }
}

/// A frozen projection with its adapter.
#[derive(Debug)]
struct Adapted {
    frozen: Linear,
    /// `[lora_rank, inputs]`
    a: Tensor,
    /// `[outputs, lora_rank]`
    b: Tensor,
}

impl Adapted {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        // Scaled here, where there are the fewest values.
        let thin = (x.matmul(&self.a.t()?)? * SCALE as f64)?; // [T, lora_rank]
        Ok((self.frozen.forward(x)? + thin.matmul(&self.b.t()?)?)?)
    }
}

/// What the layers are made from.
struct Parts<'a> {
    config: &'a Config,
    weights: Weights,
    adapters: VarBuilder<'a>,
    lora_rank: usize,
}

impl Parts<'_> {
    fn norm(&mut self, name: &str) -> Result<RmsNorm> {
        let shape = [self.config.width];
        let weights = self.weights.take(&format!("{name}.weight"), &shape)?;
        Ok(RmsNorm::new(&weights, self.config.epsilon)?)
    }

    fn linear(&mut self, name: &str, shape: [usize; 2], has_bias: bool) -> Result<Linear> {
        let weight = self.weights.take(&format!("{name}.weight"), &shape)?;
        let mut bias = None;
        if has_bias {
            bias = Some(self.weights.take(&format!("{name}.bias"), &shape[..1])?);
        }
        Ok(Linear::new(weight, bias)?)
    }

    fn adapted(&mut self, name: &str, shape: [usize; 2], has_bias: bool) -> Result<Adapted> {
        let frozen = self.linear(name, shape, has_bias)?;
        let [outputs, inputs] = shape;

        // peft's own distribution.
        let up = 1.0 / (inputs as f64).sqrt();
        let uniform = Init::Uniform { lo: -up, up };
        let adapter = self.adapters.pp(name);
        let a = adapter.get_with_hints((self.lora_rank, inputs), "lora_A.weight", uniform)?;
        let b =
            adapter.get_with_hints((outputs, self.lora_rank), "lora_B.weight", Init::Const(0.0))?;
        Ok(Adapted { frozen, a, b })
    }
}
