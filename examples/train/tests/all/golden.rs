//! A checkpoint that every release has to resume. It comes from `--steps 12 --seed 7
//! --stop-after 8` on the built-in text.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use anyhow::Result;
use candle_core::{Device, Tensor, safetensors};
use tempfile::TempDir;

use crate::{train, weights, workspace};

const RUN: &str = "--steps 12 --seed 7";

fn load_weights(checkpoint: &Path) -> Result<HashMap<String, Tensor>> {
    let path = checkpoint.join("weights.safetensors");
    Ok(safetensors::load(path, &Device::Cpu)?)
}

/// Takes the run that saves in `name` to its end, and loads its last weights.
fn finish(folder: &TempDir, name: &str) -> Result<HashMap<String, Tensor>> {
    weights(train(folder, &format!("{RUN} --checkpoint {name}")));
    load_weights(&folder.path().join(name).join("step-00000012"))
}

fn distance(a: &Tensor, b: &Tensor) -> Result<f32> {
    Ok((a - b)?.abs()?.sum_all()?.to_scalar()?)
}

#[test]
fn the_first_releases_checkpoint_resumes() -> Result<()> {
    let folder = workspace();
    let golden = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../../tests/golden/checkpoint.v1/step-00000008");
    let copy = folder.path().join("resumed/step-00000008");
    fs::create_dir_all(&copy)?;
    for file in golden.read_dir()? {
        let name = file?.file_name();
        fs::copy(golden.join(&name), copy.join(&name))?;
    }

    let only_load = format!("{RUN} --checkpoint resumed --stop-after 8");
    let loaded = weights(train(&folder, &only_load));
    assert_eq!(loaded, "3fcbc570890cd78e1e9ffbc87abd7cd37ed0c3e8");

    // Another processor rounds differently, so the end is near that of an unbroken run, and not the
    // same. Lost moments, or other samples or dropout, would make it miss by a good share of what
    // the last four steps travel.
    let start = load_weights(&golden)?;
    let resumed = finish(&folder, "resumed")?;
    for (name, unbroken) in finish(&folder, "unbroken")? {
        let travelled = distance(&unbroken, &start[&name])?;
        let miss = distance(&unbroken, &resumed[&name])?;
        assert!(miss < 0.05 * travelled, "{name}");
    }
    Ok(())
}
