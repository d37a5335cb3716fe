//! Saves a set of files so that a kill or a power cut at any moment leaves the previous set or the
//! new one. It knows nothing of models: a checkpoint is a step, some settings and named bytes.
//!
//! Writing several files cannot be atomic, but renaming one folder is. So a folder has a name of
//! the form `step-N` only while it is complete, and anything half written or half removed is called
//! `.partial`. Saving step 100 after step 50 goes through these states:
//!
//! | The folder holds | A run killed here resumes from |
//! |---|---|
//! | `step-00000050`, and the new files arriving in `.partial` | 50 |
//! | `step-00000050` and `step-00000100` | 100 |
//! | `step-00000100`, and the old files leaving `.partial` | 100 |
//! | `step-00000100` | 100 |
//!
//! Loading takes the highest step, and checks every file against the manifest beside it.

mod folder;
mod saved;

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};

pub(crate) use folder::{Folder, latest};

/// What a run has to share with a checkpoint to resume from it. Each value is text, under a name,
/// so that a difference can be shown.
pub(crate) type Settings = BTreeMap<String, String>;

/// A checkpoint in memory.
#[derive(Debug, PartialEq)]
pub(crate) struct Checkpoint {
    /// The number of steps that are done.
    pub(crate) step: u64,
    pub(crate) settings: Settings,
    /// The contents of each file, by its name.
    pub(crate) files: BTreeMap<String, Vec<u8>>,
}

impl Checkpoint {
    /// Refuses a run with other settings, and names each difference.
    pub(crate) fn check_settings(&self, settings: &Settings) -> Result<()> {
        let mut differences = Vec::new();
        for (name, ours) in settings {
            let saved = self.settings.get(name).map_or("nothing", String::as_str);
            if saved != ours {
                differences.push(format!("another {name}: {saved}, not {ours}"));
            }
        }

        ensure!(
            differences.is_empty(),
            "the checkpoint comes from {}",
            differences.join("; ")
        );
        Ok(())
    }

    /// The contents of the file `name`.
    pub(crate) fn file(&self, name: &str) -> Result<&[u8]> {
        let bytes = self
            .files
            .get(name)
            .with_context(|| format!("the checkpoint is damaged: it has no {name}"))?;
        Ok(bytes)
    }
}
