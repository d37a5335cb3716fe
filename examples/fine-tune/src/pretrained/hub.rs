//! Downloads a model into the cache that Python's `huggingface_hub` uses too.
//!
//! A model that is in the cache is used as it is, without asking the hub for a newer one. So a run
//! resumes on the weights that it began with, and needs no network to do so.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use hf_hub::{HFClientSync, HFError, HFRepositorySync, RepoTypeModel, split_id};

use super::{Config, config, tokeniser, weights};
use crate::progress::say;

/// Fetches those of the model's files that a run reads, and returns their folder.
pub(super) fn download(name: &str) -> Result<PathBuf> {
    let (owner, model) = split_id(name);
    let mut snapshot = Snapshot {
        repository: HFClientSync::new()?.model(owner, model),
        revision: "main".into(),
    };

    // An unsupported model is refused here, before its weights are fetched.
    let mut folder = snapshot.require(config::FILE)?;
    folder.pop();
    Config::read(&folder)?;

    // The folder is named after its commit. The other files have to come from the same one.
    let commit = folder.file_name().context("the cache has no commit")?;
    snapshot.revision = commit.to_string_lossy().into();

    snapshot.require(tokeniser::FILE)?;
    snapshot.fetch(tokeniser::CONFIG_FILE)?;
    if !folder.join(weights::INDEX_FILE).exists() && snapshot.fetch(weights::FILE)?.is_none() {
        ensure!(
            snapshot.fetch(weights::INDEX_FILE)?.is_some(),
            "the hub has no {} for it, whole or in shards",
            weights::FILE
        );
    }
    for file in weights::files(&folder)? {
        snapshot.require(&file)?;
    }
    Ok(folder)
}

/// One revision of a model on the hub.
struct Snapshot {
    repository: HFRepositorySync<RepoTypeModel>,
    revision: String,
}

impl Snapshot {
    /// The path of `file` in the cache, or `None` if the hub has no such file.
    fn fetch(&self, file: &str) -> Result<Option<PathBuf>> {
        let mut outcome = self.request(file, true);
        if let Err(HFError::LocalEntryNotFound { .. }) = outcome {
            say(format_args!("downloading {file}"));
            outcome = self.request(file, false);
        }
        match outcome {
            Ok(path) => Ok(Some(path)),
            Err(HFError::EntryNotFound { .. }) => Ok(None),
            Err(cause @ (HFError::AuthRequired { .. } | HFError::Forbidden { .. })) => {
                let hint = "check the name, and set HF_TOKEN if the model is private or gated";
                Err(cause).context(format!("cannot download {file} ({hint})"))
            }
            Err(cause) => Err(cause).context(format!("cannot download {file}")),
        }
    }

    fn require(&self, file: &str) -> Result<PathBuf> {
        let path = self.fetch(file)?;
        path.with_context(|| format!("cannot download {file}: the hub has no such model or file"))
    }

    fn request(&self, file: &str, from_cache: bool) -> Result<PathBuf, HFError> {
        let request = self.repository.download_file().filename(file);
        let request = request.revision(&self.revision);
        request.local_files_only(from_cache).send()
    }
}
