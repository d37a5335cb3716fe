//! A checkpoint on its way: gathering its files, and sealing them with a manifest.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::contribution::{Contribution, write_new};
use super::disk;
use super::manifest::{MANIFEST_FILE, Manifest, Receipt};
use super::turn::Turn;
use crate::error::ensure;
use crate::{Error, Result, Settings};

/// A checkpoint that is being written. No reader sees it until it is [committed](Draft::commit),
/// and dropping it before then removes it.
///
/// ```
/// use train_state::{Folder, Settings};
///
/// # let out = tempfile::tempdir()?;
/// let folder = Folder::new(&out);
/// let mut draft = folder.lock()?.begin(50)?;
/// draft.write("cursor", b"epoch 3")?;
/// draft.write_with("log/losses", |out| writeln!(out, "2.5"))?;
/// std::fs::write(draft.path().join("model.bin"), "by other code")?;
/// draft.commit(&Settings::new())?;
///
/// assert!(folder.load(50)?.files().eq(["cursor", "log/losses", "model.bin"]));
/// # Ok::<(), train_state::Error>(())
/// ```
#[derive(Debug)]
#[must_use = "a draft is removed unless it is committed"]
pub struct Draft {
    turn: Turn,
    own: Contribution,
    spared: BTreeSet<u64>,
}

/// A save that has succeeded. [`Saver`](crate::Saver) has an example.
#[derive(Debug, Clone)]
pub struct Saved {
    path: PathBuf,
    warnings: Vec<Error>,
}

impl Draft {
    pub(super) fn new(turn: Turn, own: Contribution) -> Draft {
        Draft {
            turn,
            own,
            spared: BTreeSet::new(),
        }
    }

    /// The files that this process writes.
    #[cfg(feature = "candle")]
    pub(crate) fn own(&mut self) -> &mut Contribution {
        &mut self.own
    }

    /// The step that it is of.
    pub fn step(&self) -> u64 {
        self.own.step
    }

    /// Its folder, for code that writes to a path. The folder already has the checkpoint's name,
    /// so code that makes up that name itself can be given the parent.
    pub fn path(&self) -> &Path {
        self.own.path()
    }

    /// Writes a small file.
    ///
    /// # Errors
    /// As [`Contribution::write_with`].
    pub fn write(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        self.own.write(name, bytes)
    }

    /// Writes a file as a stream.
    ///
    /// # Errors
    /// As [`Contribution::write_with`].
    pub fn write_with(
        &mut self,
        name: &str,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<()> {
        self.own.write_with(name, fill)
    }

    /// Adds the files of another process's [`Contribution`], without reading them.
    ///
    /// # Errors
    /// If the bytes are not a receipt for this step, or give a listed file other contents.
    pub fn add_receipt(&mut self, receipt: &[u8]) -> Result<()> {
        self.merge(receipt)
            .map_err(|error| self.own.cannot_save(error))
    }

    fn merge(&mut self, receipt: &[u8]) -> Result<()> {
        let Receipt { step, files } = Receipt::from_bytes(receipt)?;
        ensure!(
            step == self.step(),
            Mismatch,
            "a receipt is for step {step}"
        );
        for (name, contents) in &files {
            let listed = self.own.files.get(name);
            ensure!(
                listed.is_none_or(|listed| listed == contents),
                Mismatch,
                "two processes have written {name}, with different contents"
            );
        }
        self.own.files.extend(files);
        Ok(())
    }

    /// Keeps this save from removing the checkpoint of `step`, such as the best so far. It is kept
    /// whether or not it is among the newest.
    pub fn spare(&mut self, step: u64) {
        self.spared.insert(step);
    }

    /// Makes the draft a checkpoint, and then removes those that are no longer kept.
    ///
    /// Every file in the draft's folder becomes part of it. Those that other code wrote, and that
    /// no receipt covers, are synced and hashed now. So every writer has to have finished.
    ///
    /// # Errors
    /// If a write has failed, a listed file is gone or has another length, something cannot be
    /// [taken in](Contribution::take_in), or the disk fails. The older checkpoints are then all
    /// still there. Failing to remove one is no error, but a [warning](Saved::warnings).
    pub fn commit(mut self, settings: &Settings) -> Result<Saved> {
        let step = self.step();
        let published = self.seal(settings).and_then(|()| self.turn.publish(step));
        let path = published.map_err(|error| self.own.cannot_save(error))?;
        let warnings = self.turn.tidy(step, &self.spared);
        Ok(Saved { path, warnings })
    }

    /// Lists every file in a manifest, and waits until all of the draft is on the disk.
    fn seal(&mut self, settings: &Settings) -> Result<()> {
        self.own.check_none_failed()?;
        self.check_listed_files()?;
        self.own.take_in_folder("")?;

        let mut manifest = Manifest {
            step: self.step(),
            settings: BTreeMap::new(),
            hashes: BTreeMap::new(),
        };
        for (name, value) in settings.iter() {
            manifest.settings.insert(name.into(), value.into());
        }
        for (name, contents) in &self.own.files {
            manifest.hashes.insert(name.clone(), contents.hash);
        }
        let bytes = manifest.to_bytes()?;
        write_new(&self.path().join(MANIFEST_FILE), |out| {
            out.write_all(&bytes)
        })?;

        // The files and their names have to reach the disk before the rename does. Otherwise a
        // power cut could leave a folder that is named as complete, and is not.
        Ok(disk::sync_folder(self.path())?)
    }

    /// Catches a process that wrote to a disk of its own, or hashed a file before its end.
    fn check_listed_files(&self) -> Result<()> {
        for (name, contents) in &self.own.files {
            // Under NFS only opening a file makes sure of its length.
            let metadata = File::open(self.path().join(name)).and_then(|file| file.metadata());
            let metadata = metadata.map_err(|cause| {
                let context = format!("{name} was written, but this process cannot open it");
                Error::from(cause).during(context)
            })?;
            ensure!(
                metadata.len() == contents.len,
                Mismatch,
                "{name} has changed since it was hashed: it has {} bytes, not {}",
                metadata.len(),
                contents.len
            );
        }
        Ok(())
    }
}

impl Saved {
    /// The new checkpoint's folder.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// What the user should hear of, though the run can go on: an old checkpoint that could not be
    /// removed, or a damaged one that was set aside.
    pub fn warnings(&self) -> &[Error] {
        &self.warnings
    }
}
