//! Logits and losses against those of transformers and peft.
//!
//! `reference.jsonl` records what `reference.py` gave for the tiny models. The ignored tests call
//! that script, with the `python3` on the PATH.

use std::path::Path;
use std::process::{Command, Stdio};

use candle_core::{DType, Device, Tensor};
use candle_nn::VarBuilder;
use fine_tune::{Config, Model, Weights};
use seq_pack::Layout;
use serde::Deserialize;
use serde_json::json;

use crate::Workspace;
use crate::tiny::{Tiny, read_json};

const TESTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests");

/// The recorded logits are this far apart, which shares no factor with the vocabulary.
const EVERY: usize = 47;

/// A line of the script's output. The logits are those of `tokens`.
#[derive(Deserialize)]
struct Reference {
    tokens: Vec<u32>,
    losses: Vec<f32>,
    /// The logits of the pretrained model.
    before: Vec<f32>,
    /// The logits once peft has taken the three steps itself.
    after: Vec<f32>,
    /// The logits once peft has loaded our adapters.
    loaded: Vec<f32>,
}

/// Writes the adapters `start` and `end`, and returns the losses between them.
fn train(workspace: &Workspace) -> Vec<f32> {
    // All the samples fit into one step, so the script need not know their order.
    let run = "--steps 3 --batch-tokens 64";
    workspace.run(&format!("{run} --stop-after 0 --output start"));
    workspace.run(&format!("{run} --output end")).losses()
}

/// Every `every`-th logit of `tokens`, with the adapters in the folder `adapters`.
fn logits(workspace: &Workspace, adapters: &str, tokens: &[u32], every: usize) -> Vec<f32> {
    let file = workspace.path(adapters).join("adapter_model.safetensors");
    let tensors = candle_core::safetensors::load(file, &Device::Cpu).unwrap();
    let adapters = VarBuilder::from_tensors(tensors, DType::F32, &Device::Cpu);
    let config = Config::read(&workspace.path("model")).unwrap();
    let weights = Weights::read(&workspace.path("model"), &Device::Cpu).unwrap();
    let model = Model::new(&config, weights, &adapters, 8).unwrap();

    let layout = Layout::new(&[tokens.len()]).unwrap();
    let tokens = Tensor::new(tokens, &Device::Cpu).unwrap();
    let hidden = model.forward(&tokens, &layout).unwrap();
    let logits = hidden.matmul(&model.head().t().unwrap()).unwrap();
    let values = logits.flatten_all().unwrap().to_vec1().unwrap();
    values.into_iter().step_by(every).collect()
}

/// The largest difference, or NaN if there is one.
fn gap(ours: &[f32], theirs: &[f32]) -> f32 {
    assert_eq!(ours.len(), theirs.len());
    let gaps = ours.iter().zip(theirs).map(|(a, b)| (a - b).abs());
    gaps.max_by(f32::total_cmp).unwrap()
}

/// Compares a run that had these `losses` with a `line` of the script's output.
fn compare(workspace: &Workspace, losses: &[f32], line: &str, every: usize, tolerance: f32) {
    let theirs: Reference = serde_json::from_str(line).unwrap();
    let before = logits(workspace, "start", &theirs.tokens, every);
    let after = logits(workspace, "end", &theirs.tokens, every);
    println!("losses {losses:?} against {:?}", theirs.losses);

    let gaps = [
        ("losses", gap(losses, &theirs.losses)),
        ("logits before", gap(&before, &theirs.before)),
        ("logits after", gap(&after, &theirs.after)),
        ("logits with our adapters", gap(&after, &theirs.loaded)),
    ];
    println!("{gaps:?}");
    assert!(gaps.iter().all(|(_, gap)| *gap < tolerance));
    assert!(
        gap(&before, &after) > 100.0 * tolerance,
        "nothing was learnt"
    );
}

/// The output of `reference.py` for runs that [`train`] has made.
fn ask_python(workspaces: &[Workspace], every: usize) -> String {
    let mut python = Command::new("python3");
    python.arg(Path::new(TESTS).join("reference.py"));
    python.arg(every.to_string());
    for workspace in workspaces {
        python.args([workspace.path("model"), workspace.path("")]);
    }
    let output = python.stderr(Stdio::inherit()).output().unwrap();
    assert!(output.status.success());
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn each_architecture_has_the_recorded_logits_and_losses() {
    let lines = Vec::from_iter(include_str!("../reference.jsonl").lines());
    assert_eq!(lines.len(), Tiny::all().len());
    for (model, line) in Tiny::all().iter().zip(lines) {
        let workspace = Workspace::with(model);
        compare(&workspace, &train(&workspace), line, EVERY, 1e-4);
    }
}

#[test]
fn the_adapters_are_described_as_peft_expects() {
    let workspace = Workspace::new();
    workspace.run("--steps 1 --lora-rank 3");
    let expected = json!({
        "peft_type": "LORA",
        "task_type": "CAUSAL_LM",
        "base_model_name_or_path": workspace.path("model").canonicalize().unwrap(),
        "target_modules": ["q_proj", "v_proj"],
        "r": 3,
        "lora_alpha": 6,
        "lora_dropout": 0.0,
        "bias": "none",
    });
    assert_eq!(
        read_json(&workspace.path("adapters/adapter_config.json")),
        expected
    );

    let file = workspace.path("adapters/adapter_model.safetensors");
    let tensors = candle_core::safetensors::load(file, &Device::Cpu).unwrap();
    assert_eq!(tensors.len(), 8);
    let values = "base_model.model.model.layers.1.self_attn.v_proj";
    assert_eq!(tensors[&format!("{values}.lora_A.weight")].dims(), [3, 24]);
    assert_eq!(tensors[&format!("{values}.lora_B.weight")].dims(), [12, 3]);
}

#[test]
#[ignore = "needs transformers and peft, and writes reference.jsonl"]
fn record() {
    let workspaces = Tiny::all().map(|model| Workspace::with(&model));
    for workspace in &workspaces {
        train(workspace);
    }
    let lines = ask_python(&workspaces, EVERY);
    std::fs::write(Path::new(TESTS).join("reference.jsonl"), lines).unwrap();
}

#[cfg(unix)]
#[test]
#[ignore = "needs transformers and peft, and a model's folder in the variable MODEL"]
fn a_real_model_agrees() {
    let model = std::fs::canonicalize(std::env::var_os("MODEL").unwrap()).unwrap();
    let workspace = Workspace(tempfile::tempdir().unwrap());
    std::os::unix::fs::symlink(model, workspace.path("model")).unwrap();
    workspace.write("data.jsonl", crate::DATA);

    let losses = train(&workspace);
    let line = ask_python(std::slice::from_ref(&workspace), 1);
    compare(&workspace, &losses, &line, 1, 1e-3);
}
