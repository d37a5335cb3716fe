//! `config.json`: the model's sizes, read as transformers reads them.
//!
//! A setting that would change transformers' result is either followed or refused by name. One that
//! is left out has transformers' default.

use std::num::NonZeroU32;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::read_json;
use super::rope::Rope;

pub(super) const FILE: &str = "config.json";

/// The window of Mistral and Qwen2, where the file does not mention one. Frozen: transformers'.
const DEFAULT_WINDOW: usize = 4096;

/// Qwen2's layers without a window, where the file does not say. Frozen: transformers'.
const DEFAULT_FULL_LAYERS: usize = 28;

/// Free: the most layers. The largest models have about a hundred.
const MAX_LAYERS: usize = 1024;

/// The architecture of a Llama, Mistral or Qwen2 model. [`Model`](crate::Model) has an example.
#[derive(Debug)]
pub struct Config {
    pub(crate) vocabulary: usize,
    pub(crate) width: usize,
    /// The width inside a feed-forward layer.
    pub(crate) inner_width: usize,
    pub(crate) layers: usize,
    pub(crate) heads: usize,
    pub(crate) key_heads: usize,
    pub(crate) head_dim: usize,
    pub(crate) epsilon: f32,
    pub(crate) biases: Biases,
    /// Whether the embedding serves as the head too.
    pub(crate) has_tied_head: bool,
    /// The most tokens in a sequence.
    pub(crate) context: usize,
    pub(crate) end_token: Option<u32>,
    rope: Rope,
    /// For each layer, how many tokens a token sees, if not all.
    windows: Vec<Option<usize>>,
}

/// Which linear layers have a bias.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Biases {
    /// Those of the queries, the keys and the values.
    pub(crate) into_heads: bool,
    pub(crate) from_heads: bool,
    pub(crate) feed_forward: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Family {
    Llama,
    Mistral,
    Qwen2,
}

impl Config {
    /// Reads `config.json` in `folder`.
    ///
    /// # Errors
    /// If the file cannot be read, or describes something that is not implemented.
    pub fn read(folder: &Path) -> Result<Config> {
        let path = folder.join(FILE);
        let fields = Fields(read_json(&path)?);
        Config::new(&fields).with_context(|| format!("cannot use {}", path.display()))
    }

    fn new(fields: &Fields) -> Result<Config> {
        let family = family(fields)?;
        fields.expect("hidden_act", &json!("silu"))?;
        fields.expect("attention_dropout", &json!(0))?;
        fields.expect("is_causal", &json!(true))?;
        fields.expect("quantization_config", &Value::Null)?;

        let width = fields.required_size("hidden_size")?;
        let heads = fields.required_size("num_attention_heads")?;
        let key_heads = fields.size("num_key_value_heads")?.unwrap_or(heads);
        ensure!(
            heads.is_multiple_of(key_heads),
            "num_attention_heads is {heads}, which is no multiple of num_key_value_heads, \
             {key_heads}"
        );
        let head_dim = fields.size("head_dim")?.unwrap_or(width / heads);
        ensure!(
            head_dim > 0 && head_dim.is_multiple_of(2),
            "a head has {head_dim} values, but rotary positions need an even number above 0"
        );
        let layers = fields.required_size("num_hidden_layers")?;
        ensure!(
            layers <= MAX_LAYERS,
            "num_hidden_layers is {layers}, but the most is {MAX_LAYERS}"
        );
        let context = fields.size("max_position_embeddings")?;
        let context = context.unwrap_or(family.default_context());

        Ok(Config {
            vocabulary: fields.required_size("vocab_size")?,
            width,
            inner_width: fields.required_size("intermediate_size")?,
            layers,
            heads,
            key_heads,
            head_dim,
            epsilon: fields.get("rms_norm_eps")?.unwrap_or(1e-6),
            biases: biases(fields, family)?,
            has_tied_head: fields.flag("tie_word_embeddings")?,
            context,
            end_token: end_token(fields)?,
            rope: Rope::new(fields, context)?,
            windows: windows(fields, family, layers)?,
        })
    }

    /// How far each pair of a head's values turns from one position to the next, in radians.
    pub(crate) fn frequencies(&self) -> Vec<f32> {
        self.rope.frequencies(self.head_dim)
    }

    pub(crate) fn window(&self, layer: usize) -> Option<usize> {
        self.windows[layer]
    }

    /// What decides the model's results and does not show in the shapes of its weights.
    pub(crate) fn description(&self) -> String {
        let mut text = format!(
            "heads of {}, epsilon {}, {}",
            self.head_dim, self.epsilon, self.rope
        );
        for (layer, window) in self.windows.iter().enumerate() {
            let before = layer.checked_sub(1).and_then(|layer| self.windows[layer]);
            if *window != before {
                let window = window.map_or("none".into(), |window| window.to_string());
                text += &format!(", window {window} from layer {layer}");
            }
        }
        text
    }
}

impl Family {
    /// Frozen: these are transformers'.
    fn default_context(self) -> usize {
        match self {
            Family::Llama => 2048,
            Family::Mistral => 131_072,
            Family::Qwen2 => 32_768,
        }
    }
}

fn family(fields: &Fields) -> Result<Family> {
    match fields.required::<String>("model_type")?.as_str() {
        "llama" => Ok(Family::Llama),
        "mistral" => Ok(Family::Mistral),
        "qwen2" => Ok(Family::Qwen2),
        other => bail!(
            "the architecture {other:?} is not supported: model_type has to be \"llama\", \
             \"mistral\" or \"qwen2\""
        ),
    }
}

fn biases(fields: &Fields, family: Family) -> Result<Biases> {
    // Only Llama has a choice.
    let is_llama = family == Family::Llama;
    let in_attention = is_llama && fields.flag("attention_bias")?;
    Ok(Biases {
        into_heads: in_attention || family == Family::Qwen2,
        from_heads: in_attention,
        feed_forward: is_llama && fields.flag("mlp_bias")?,
    })
}

/// A model that stops at several tokens lists its usual one first.
fn end_token(fields: &Fields) -> Result<Option<u32>> {
    match fields.get::<Vec<u32>>("eos_token_id") {
        Ok(tokens) => Ok(tokens.unwrap_or_default().first().copied()),
        Err(_) => fields.get("eos_token_id"),
    }
}

fn windows(fields: &Fields, family: Family, layers: usize) -> Result<Vec<Option<usize>>> {
    let full_layers = match family {
        Family::Mistral => 0,
        Family::Qwen2 if fields.flag("use_sliding_window")? => {
            let given = fields.get("max_window_layers")?;
            given.unwrap_or(DEFAULT_FULL_LAYERS)
        }
        _ => return Ok(vec![None; layers]),
    };
    // Here `null` differs from no field at all: it means that there is no window.
    let mut window = Some(DEFAULT_WINDOW);
    if fields.0.contains_key("sliding_window") {
        window = fields.size("sliding_window")?;
    }

    let kinds: Option<Vec<String>> = fields.get("layer_types")?;
    let mut windows = Vec::new();
    for layer in 0..layers {
        let slides = match kinds.as_ref().map(|kinds| kinds.get(layer)) {
            None => layer >= full_layers,
            Some(Some(kind)) if kind == "sliding_attention" => true,
            Some(Some(kind)) if kind == "full_attention" => false,
            Some(Some(kind)) => bail!("layer_types has {kind:?}, which is not supported"),
            Some(None) => bail!("layer_types has {layer} entries, for {layers} layers"),
        };
        windows.push(if slides { window } else { None });
    }
    Ok(windows)
}

/// A JSON object whose errors name the field. A field that is `null` counts as left out.
#[derive(Default, serde::Deserialize)]
pub(super) struct Fields(pub(super) Map<String, Value>);

impl Fields {
    pub(super) fn get<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let value = self.0.get(name).unwrap_or(&Value::Null);
        serde_json::from_value(value.clone()).with_context(|| format!("{name} is {value}"))
    }

    pub(super) fn required<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        self.get(name)?.with_context(|| format!("it has no {name}"))
    }

    /// Refuses any value of the field but the one that is implemented.
    pub(super) fn expect(&self, name: &str, implemented: &Value) -> Result<()> {
        let Some(value) = self.get::<Value>(name)? else {
            return Ok(());
        };
        // To JSON's own comparison, 0 and 0.0 differ.
        let is_same_number = value.is_number() && value.as_f64() == implemented.as_f64();
        ensure!(
            value == *implemented || is_same_number,
            "{name} is {value}, but only {implemented} is supported"
        );
        Ok(())
    }

    fn flag(&self, name: &str) -> Result<bool> {
        Ok(self.get(name)?.unwrap_or(false))
    }

    /// Sizes fit in 32 bits, so that the product of two cannot overflow.
    fn size(&self, name: &str) -> Result<Option<usize>> {
        let size: Option<NonZeroU32> = self.get(name)?;
        Ok(size.map(|size| size.get() as usize))
    }

    fn required_size(&self, name: &str) -> Result<usize> {
        Ok(self.required::<NonZeroU32>(name)?.get() as usize)
    }
}
