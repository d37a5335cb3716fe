//! A checkpoint that every release has to resume: `--steps 12 --seed 7 --stop-after 8` on the built-in text.

use std::fs;
use std::path::Path;

use candle_core::{Device, safetensors};

use crate::{train, weights, workspace};

const RUN: &str = "--steps 12 --seed 7";

#[test]
fn the_first_releases_checkpoint_resumes() -> anyhow::Result<()> {
    let folder = workspace();
    let golden = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../../tests/golden/checkpoint.v1/step-00000008");
    let copy = folder.path().join("resumed/step-00000008");
    fs::create_dir_all(&copy)?;
    for file in golden.read_dir()? {
        let name = file?.file_name();
        fs::copy(golden.join(&name), copy.join(&name))?;
    }
    let loaded = weights(train(
        &folder,
        &format!("{RUN} --checkpoint resumed --stop-after 8"),
    ));
    assert_eq!(loaded, "3fcbc570890cd78e1e9ffbc87abd7cd37ed0c3e8");

    // Another processor rounds differently, so the end is near that of an unbroken run, and not the same. Lost
    // moments, or other samples or dropout, would put it a good part of the last four steps' way off.
    let finished = |name: &str| {
        weights(train(&folder, &format!("{RUN} --checkpoint {name}")));
        folder.path().join(name).join("step-00000012")
    };
    let load = |path: &Path| safetensors::load(path.join("weights.safetensors"), &Device::Cpu);
    let (start, resumed, unbroken) = (
        load(&golden)?,
        load(&finished("resumed"))?,
        load(&finished("unbroken"))?,
    );
    for (name, end) in &unbroken {
        let [way, miss] = [&start, &resumed]
            .map(|other| (end - &other[name])?.abs()?.sum_all()?.to_scalar::<f32>());
        assert!(miss? < 0.05 * way?, "{name}");
    }
    Ok(())
}
