//! A model's frozen tensors, from one safetensors file or several.
//!
//! The model takes each tensor out by name. One that is left over belongs to an architecture that
//! is not the one implemented, so that is an error too.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use candle_core::safetensors::Load;
use candle_core::{DType, Device, Tensor};
use safetensors::{Dtype, SafeTensors};
use serde::Deserialize;
use sha1::{Digest, Sha1};

use super::{cannot_read, read_json};

pub(super) const FILE: &str = "model.safetensors";
/// In place of [`FILE`], a large model has this list of several.
pub(super) const INDEX_FILE: &str = "model.safetensors.index.json";

/// Tensors by name, in `F32`. [`Model`](crate::Model) has an example.
#[derive(Debug)]
pub struct Weights {
    tensors: BTreeMap<String, Tensor>,
    digest: String,
}

impl Weights {
    /// Reads the safetensors files in `folder`.
    ///
    /// # Errors
    /// If a file is missing or damaged, or a tensor is not `BF16`, `F16` or `F32`.
    pub fn read(folder: &Path, device: &Device) -> Result<Weights> {
        let mut tensors = BTreeMap::new();
        let mut hasher = Sha1::new();
        for file in files(folder)? {
            let path = folder.join(file);
            let bytes = fs::read(&path).with_context(|| cannot_read(&path))?;
            hasher.update(&bytes);
            load(&bytes, device, &mut tensors).with_context(|| cannot_read(&path))?;
        }
        let digest = hex::encode(hasher.finalize());
        Ok(Weights { tensors, digest })
    }

    /// SHA-1 of the files, end to end.
    pub(crate) fn digest(&self) -> &str {
        &self.digest
    }

    pub(crate) fn contains(&self, name: &str) -> bool {
        self.tensors.contains_key(name)
    }

    pub(crate) fn take(&mut self, name: &str, shape: &[usize]) -> Result<Tensor> {
        let Some(tensor) = self.tensors.remove(name) else {
            bail!("the model's weights have no {name}");
        };
        ensure!(
            tensor.dims() == shape,
            "{name} has the shape {:?}, but config.json makes it {shape:?}",
            tensor.dims()
        );
        Ok(tensor)
    }

    pub(crate) fn check_all_taken(&self) -> Result<()> {
        if let Some(name) = self.tensors.keys().next() {
            bail!(
                "the architecture in config.json has no use for {} of the model's tensors, such \
                 as {name}",
                self.tensors.len()
            );
        }
        Ok(())
    }
}

/// The names of the files in `folder` that hold the weights.
pub(super) fn files(folder: &Path) -> Result<BTreeSet<String>> {
    #[derive(Deserialize)]
    struct Index {
        /// The file of each tensor.
        weight_map: BTreeMap<String, String>,
    }

    if folder.join(FILE).exists() {
        return Ok(BTreeSet::from([FILE.into()]));
    }
    let path = folder.join(INDEX_FILE);
    ensure!(
        path.exists(),
        "{} has neither {FILE} nor {INDEX_FILE}; weights in other formats are not read",
        folder.display()
    );

    let index: Index = read_json(&path)?;
    let files = BTreeSet::from_iter(index.weight_map.into_values());
    for file in &files {
        ensure!(
            Path::new(file).file_name() == Some(file.as_ref()),
            "{} lists {file:?}, which is not a file beside it",
            path.display()
        );
    }
    Ok(files)
}

/// Adds the tensors of one file to `tensors`.
fn load(bytes: &[u8], device: &Device, tensors: &mut BTreeMap<String, Tensor>) -> Result<()> {
    ensure!(
        !bytes.starts_with(b"version https://git-lfs"),
        "it is only a Git LFS pointer; run `git lfs pull`"
    );
    let file = SafeTensors::deserialize(bytes).context("it is damaged or incomplete")?;
    for (name, view) in BTreeMap::from_iter(file.iter()) {
        // Old checkpoints hold the rotary frequencies, which follow from config.json.
        if name.ends_with("rotary_emb.inv_freq") {
            continue;
        }
        ensure!(
            matches!(view.dtype(), Dtype::BF16 | Dtype::F16 | Dtype::F32),
            "{name} is {}, but only BF16, F16 and F32 are supported",
            view.dtype()
        );
        let tensor = view.load(device)?.to_dtype(DType::F32)?;
        let earlier = tensors.insert(name.into(), tensor);
        ensure!(earlier.is_none(), "{name} is in another file too");
    }
    Ok(())
}
