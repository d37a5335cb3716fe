//! A save's renames: giving a draft its name, and removing what that makes needless.
//!
//! A checkpoint is removed only after a newer one is on the disk, and nothing that goes wrong from
//! then on fails the save.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::{fs, io, mem};

use super::folder::REPLACED;
use super::manifest::MANIFEST_FILE;
use super::saver::{Shared, damage_of, set_aside_damaged};
use super::{Folder, disk};
use crate::error::ensure;
use crate::{Error, Result};

/// The use of `.partial`, which one draft has at a time. Dropping it clears that folder away.
#[derive(Debug)]
pub(super) struct Turn {
    shared: Arc<Shared>,
    /// The damaged checkpoints that are in the draft's way, by their steps.
    pub(super) damaged: Vec<(u64, Error)>,
    warnings: Vec<Error>,
}

impl Turn {
    pub(super) fn take(shared: &Arc<Shared>) -> Result<Turn> {
        let was_busy = shared.is_busy.swap(true, SeqCst);
        ensure!(
            !was_busy,
            InvalidInput,
            "another draft is open; commit or drop it first"
        );
        Ok(Turn {
            shared: Arc::clone(shared),
            damaged: Vec::new(),
            warnings: Vec::new(),
        })
    }

    pub(super) fn make_empty_draft(&self, step: u64) -> Result<PathBuf> {
        let folder = &self.shared.folder;
        // What a killed run has left goes first, to make room. What will not go only has to be out
        // of the way, and `tidy` reports it.
        let _ = disk::remove_folder(&folder.partial());
        fs::create_dir_all(folder.partial())?;
        let path = folder.draft_path(step);
        if disk::is_taken(&path) {
            discard(folder, &path)?;
        }
        fs::create_dir(&path)?;
        Ok(path)
    }

    /// Gives the finished draft of `step` its name, and returns its new path.
    pub(super) fn publish(&mut self, step: u64) -> Result<PathBuf> {
        let folder = &self.shared.folder;
        for (step, damage) in &self.damaged {
            let report = set_aside_damaged(folder, *step, damage)?;
            self.warnings.push(report);
        }

        let path = folder.path_of(step);
        if disk::is_taken(&path) {
            let replaced = replaced_path(folder, step);
            if disk::is_taken(&replaced) {
                discard(folder, &replaced)?;
            }
            fs::rename(&path, replaced)?;
        }
        fs::rename(folder.draft_path(step), &path)?;

        // The rename has to reach the disk before an older checkpoint is removed.
        disk::sync_folder(folder.path())?;
        Ok(path)
    }

    /// Removes what the new checkpoint of `step` makes needless, and returns the save's warnings.
    pub(super) fn tidy(&mut self, step: u64, spared: &BTreeSet<u64>) -> Vec<Error> {
        let shared = Arc::clone(&self.shared);
        let folder = &shared.folder;
        let needless = self.not_kept(step, spared).unwrap_or_else(|error| {
            self.warnings.push(error);
            Vec::new()
        });

        for path in needless {
            if let Err(cause) = discard(folder, &path) {
                self.warnings.push(cannot_remove(&path, cause));
            }
        }
        let partial = folder.partial();
        if let Err(cause) = disk::remove_folder(&partial) {
            self.warnings.push(cannot_remove(&partial, cause));
        }
        mem::take(&mut self.warnings)
    }

    /// The checkpoints before `newest` that are too old to keep, and those that were replaced.
    fn not_kept(&mut self, newest: u64, spared: &BTreeSet<u64>) -> Result<Vec<PathBuf>> {
        let folder = &self.shared.folder;
        let mut older = folder.paths()?;
        let mut paths = Vec::new();
        for (&step, path) in &older {
            let replaced = replaced_path(folder, step);
            if replaced != *path && disk::is_taken(&replaced) {
                paths.push(replaced);
            }
        }

        // Without a manifest it only looks like a checkpoint, and is not ours to remove.
        older.retain(|&step, path| step < newest && path.join(MANIFEST_FILE).exists());

        // The run may have passed over damaged checkpoints to resume. Those must not take the
        // places of whole ones, so its first save reads back as far as one that is whole.
        let is_trusted = self.shared.trusts_newest.swap(true, SeqCst);
        let keeps_some = folder.keep > 1 && folder.keep < usize::MAX;
        if !is_trusted && keeps_some {
            while let Some(entry) = older.last_entry()
                && let Some(damage) = damage_of(entry.get(), *entry.key())?
            {
                let report = set_aside_damaged(folder, *entry.key(), &damage)?;
                self.warnings.push(report);
                entry.remove();
            }
        }

        for (step, path) in older.into_iter().rev().skip(folder.keep - 1) {
            if !spared.contains(&step) {
                paths.push(path);
            }
        }
        Ok(paths)
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        // After a failure the disk may be full, so give the space back.
        if self.shared.lock.is_owner() {
            let _ = disk::remove_folder(&self.shared.folder.partial());
        }
        self.shared.is_busy.store(false, SeqCst);
    }
}

/// Moves `path` into `.partial`. Removing goes file by file, so a folder first gives up its name.
fn discard(folder: &Folder, path: &Path) -> io::Result<()> {
    fs::rename(path, disk::free_path(&folder.partial(), "old", "files"))
}

fn replaced_path(folder: &Folder, step: u64) -> PathBuf {
    let name = format!("{REPLACED}{}", folder.name_of(step));
    folder.path().join(name)
}

fn cannot_remove(path: &Path, cause: io::Error) -> Error {
    let context = format!("cannot remove the old files in {}", path.display());
    Error::from(cause).during(context)
}
