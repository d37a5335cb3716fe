//! A pretrained model's files, as transformers saves them: where they are, and what they say.

mod config;
#[cfg(feature = "hub")]
mod hub;
mod rope;
mod tokeniser;
mod weights;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;

pub use config::Config;
pub(crate) use tokeniser::Tokeniser;
pub use weights::Weights;

/// The folder that holds `model`: itself if it is one, or else its copy from the Hugging Face hub.
pub(crate) fn folder(model: &Path) -> Result<PathBuf> {
    if model.is_dir() {
        return Ok(model.into());
    }
    let shown = model.display();
    ensure!(
        !model.exists(),
        "--model {shown} is a file; give the folder that holds config.json"
    );
    let name = hub_name(model).with_context(|| format!("there is no folder {shown:?}"))?;
    download(name).with_context(|| format!("cannot use {name}, which is no folder here"))
}

/// `model` as text, if it has the form of a name on the hub: `NAME` or `OWNER/NAME`.
fn hub_name(model: &Path) -> Option<&str> {
    let name = model.to_str()?;
    for part in name.splitn(2, '/') {
        let starts_well = part.starts_with(|c: char| c.is_ascii_alphanumeric());
        if !starts_well || part.contains(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c))
        {
            return None;
        }
    }
    Some(name)
}

#[cfg(feature = "hub")]
use hub::download;

#[cfg(not(feature = "hub"))]
fn download(_name: &str) -> Result<PathBuf> {
    anyhow::bail!("downloading needs the feature `hub`, which `cargo xtask fine-tune` turns on")
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let text = fs::read_to_string(path).with_context(|| cannot_read(path))?;
    // Some editors put a byte-order mark first.
    serde_json::from_str(text.trim_start_matches('\u{feff}')).with_context(|| cannot_read(path))
}

fn cannot_read(path: &Path) -> String {
    format!("cannot read {}", path.display())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_could_be_a_name_is_looked_for_on_the_hub() {
        for name in ["gpt2", "Qwen/Qwen2.5-0.5B", "a_b/c"] {
            assert_eq!(hub_name(name.as_ref()), Some(name));
        }
        for path in [
            "", "./a", "../a", "/a", "~/a", "a/", "a/b/c", "a b", "C:\\a",
        ] {
            assert_eq!(hub_name(path.as_ref()), None, "{path}");
        }
    }
}
