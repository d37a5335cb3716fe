//! Tiny random models, written as transformers writes real ones.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::Path;

use candle_core::{DType, Device, Tensor};
use det_rng::Key;
use serde_json::{Value, json};

const WIDTH: usize = 24;
const INNER_WIDTH: usize = 40;
const LAYERS: usize = 2;
const HEADS: usize = 4;
const VOCABULARY: usize = 40;

/// The tokeniser's tokens are the three special ones, these characters, and the merges.
const SPECIAL: [&str; 3] = ["<unk>", "<s>", "</s>"];
const CHARACTERS: &str = " .?abcdefghijklmnopqrstuvwxyz";
const MERGES: [[&str; 2]; 4] = [["t", "h"], ["th", "e"], [" ", "a"], ["i", "s"]];

pub(crate) struct Tiny {
    /// What `config.json` has beyond the sizes.
    fields: Value,
    dtype: DType,
    /// The projections that have a bias.
    biases: &'static [&'static str],
    is_sharded: bool,
}

impl Tiny {
    /// Like SmolLM2, and written by transformers 4.
    pub(crate) fn llama() -> Tiny {
        Tiny {
            fields: json!({
                "model_type": "llama", "num_key_value_heads": 2, "tie_word_embeddings": true,
                "rms_norm_eps": 0.01, "rope_theta": 500, "rope_scaling": null,
            }),
            dtype: DType::BF16,
            biases: &[],
            is_sharded: false,
        }
    }

    /// Between them, these have everything that is implemented.
    pub(crate) fn all() -> [Tiny; 4] {
        let llama3 = Tiny {
            fields: json!({
                "model_type": "llama", "head_dim": 12, "attention_bias": true, "mlp_bias": true,
                "eos_token_id": [2, 0],
                "rope_parameters": {
                    "rope_type": "llama3", "rope_theta": 100.0, "factor": 8.0,
                    "low_freq_factor": 1.0, "high_freq_factor": 4.0,
                    "original_max_position_embeddings": 32,
                },
            }),
            dtype: DType::F16,
            biases: &["q", "k", "v", "o", "gate", "up", "down"],
            is_sharded: true,
        };
        let mistral = Tiny {
            fields: json!({
                "model_type": "mistral", "num_key_value_heads": 1, "sliding_window": 5,
                "rope_scaling": {"type": "linear", "factor": 4.0},
            }),
            dtype: DType::F32,
            biases: &[],
            is_sharded: false,
        };
        let qwen2 = Tiny {
            fields: json!({
                "model_type": "qwen2", "num_key_value_heads": 2, "tie_word_embeddings": true,
                "use_sliding_window": true, "sliding_window": 7, "max_window_layers": 1,
            }),
            dtype: DType::BF16,
            biases: &["q", "k", "v"],
            is_sharded: false,
        };
        [Tiny::llama(), llama3, mistral, qwen2]
    }

    pub(crate) fn write(&self, folder: &Path) {
        fs::create_dir_all(folder).unwrap();
        let sizes = json!({
            "vocab_size": VOCABULARY, "hidden_size": WIDTH, "intermediate_size": INNER_WIDTH,
            "num_hidden_layers": LAYERS, "num_attention_heads": HEADS,
            "max_position_embeddings": 256, "attention_dropout": 0.0, "eos_token_id": 2,
        });
        write_json(&folder.join("config.json"), &sizes);
        edit_json(&folder.join("config.json"), &self.fields);
        write_json(&folder.join("tokenizer.json"), &tokeniser());
        write_json(
            &folder.join("tokenizer_config.json"),
            &json!({"eos_token": "</s>"}),
        );
        self.write_weights(folder);
    }

    fn write_weights(&self, folder: &Path) {
        let mut files: BTreeMap<String, HashMap<String, Tensor>> = BTreeMap::new();
        let mut weight_map = BTreeMap::new();
        for (index, (name, shape)) in self.shapes().into_iter().enumerate() {
            let mut file = "model.safetensors".to_owned();
            if self.is_sharded {
                file = format!("model-0000{}-of-00003.safetensors", 1 + index % 3);
            }
            let mean = if name.contains("norm") { 1.0 } else { 0.0 };
            let fill = Key::new(0).child(&name).normal(mean, 0.25);
            let tensor = fill.tensor(shape, self.dtype, &Device::Cpu).unwrap();
            weight_map.insert(name.clone(), file.clone());
            files.entry(file).or_default().insert(name, tensor);
        }

        for (file, tensors) in files {
            candle_core::safetensors::save(&tensors, folder.join(file)).unwrap();
        }
        if self.is_sharded {
            let index = json!({"metadata": {}, "weight_map": weight_map});
            write_json(&folder.join("model.safetensors.index.json"), &index);
        }
    }

    fn shapes(&self) -> BTreeMap<String, Vec<usize>> {
        let head_dim = self.size("head_dim", WIDTH / HEADS);
        let queries = HEADS * head_dim;
        let keys = self.size("num_key_value_heads", HEADS) * head_dim;

        let mut shapes = BTreeMap::new();
        shapes.insert("model.embed_tokens.weight".into(), vec![VOCABULARY, WIDTH]);
        shapes.insert("model.norm.weight".into(), vec![WIDTH]);
        if self.fields["tie_word_embeddings"] != true {
            shapes.insert("lm_head.weight".into(), vec![VOCABULARY, WIDTH]);
        }
        for layer in 0..LAYERS {
            for norm in ["input", "post_attention"] {
                let name = format!("model.layers.{layer}.{norm}_layernorm.weight");
                shapes.insert(name, vec![WIDTH]);
            }
            for (part, projection, outputs, inputs) in [
                ("self_attn", "q", queries, WIDTH),
                ("self_attn", "k", keys, WIDTH),
                ("self_attn", "v", keys, WIDTH),
                ("self_attn", "o", WIDTH, queries),
                ("mlp", "gate", INNER_WIDTH, WIDTH),
                ("mlp", "up", INNER_WIDTH, WIDTH),
                ("mlp", "down", WIDTH, INNER_WIDTH),
            ] {
                let name = format!("model.layers.{layer}.{part}.{projection}_proj");
                shapes.insert(format!("{name}.weight"), vec![outputs, inputs]);
                if self.biases.contains(&projection) {
                    shapes.insert(format!("{name}.bias"), vec![outputs]);
                }
            }
        }
        shapes
    }

    fn size(&self, name: &str, default: usize) -> usize {
        self.fields[name]
            .as_u64()
            .map_or(default, |size| size as usize)
    }
}

/// Byte-pair encoding that puts `<s>` first. It remembers a truncation, which has to be ignored.
fn tokeniser() -> Value {
    let mut tokens = Vec::from(SPECIAL.map(String::from));
    tokens.extend(CHARACTERS.chars().map(String::from));
    tokens.extend(MERGES.map(|merge| merge.concat()));
    let vocabulary = BTreeMap::from_iter(tokens.into_iter().zip(0..));

    let mut added_tokens = Vec::new();
    for (id, content) in SPECIAL.iter().enumerate() {
        added_tokens.push(json!({
            "id": id, "content": content, "special": true,
            "single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
        }));
    }
    let template = json!([
        {"SpecialToken": {"id": "<s>", "type_id": 0}},
        {"Sequence": {"id": "A", "type_id": 0}},
    ]);
    json!({
        "version": "1.0",
        "truncation": {
            "direction": "Right", "max_length": 8, "strategy": "LongestFirst", "stride": 0,
        },
        "added_tokens": added_tokens,
        "post_processor": {
            "type": "TemplateProcessing", "single": template, "pair": template,
            "special_tokens": {"<s>": {"id": "<s>", "ids": [1], "tokens": ["<s>"]}},
        },
        "model": {"type": "BPE", "unk_token": "<unk>", "vocab": vocabulary, "merges": MERGES},
    })
}

fn write_json(path: &Path, value: &Value) {
    fs::write(path, value.to_string()).unwrap();
}

pub(crate) fn read_json(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

/// Sets each of `fields` in the object at `path`.
pub(crate) fn edit_json(path: &Path, fields: &Value) {
    let mut object = read_json(path);
    for (name, value) in fields.as_object().unwrap() {
        object[name] = value.clone();
    }
    write_json(path, &object);
}
