//! One process's files in a draft. A file is listed here only once all of it is on the disk.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::disk::{self, Contents};
use super::manifest::{Receipt, check_name};
use crate::error::ensure;
use crate::{Error, ErrorKind, Result};

/// The files that one process adds to another's [`Draft`](crate::Draft). Each process writes,
/// syncs and hashes its own, and sends the draft's owner a receipt of a few dozen bytes a file. How
/// that travels is up to the caller.
///
/// ```
/// use train_state::{Folder, Settings};
///
/// # let out = tempfile::tempdir()?;
/// let folder = Folder::new(&out);
/// let mut draft = folder.lock()?.begin(50)?;
///
/// // In another process, once the draft has been begun:
/// let mut contribution = folder.join(50)?;
/// contribution.write("rank-1/cursor", b"epoch 3")?;
/// std::fs::write(contribution.path().join("rank-1/slices"), "by other code")?;
/// contribution.take_in("rank-1")?;
/// let receipt = contribution.finish()?;
///
/// draft.add_receipt(&receipt)?;
/// draft.commit(&Settings::new())?;
/// assert!(folder.load(50)?.files().eq(["rank-1/cursor", "rank-1/slices"]));
/// # Ok::<(), train_state::Error>(())
/// ```
#[derive(Debug)]
#[must_use]
pub struct Contribution {
    path: PathBuf,
    pub(super) step: u64,
    pub(super) files: BTreeMap<String, Contents>,
    /// The first file whose writing failed. A checkpoint without it would pass for a whole one.
    failed: Option<String>,
}

impl Contribution {
    pub(super) fn new(path: PathBuf, step: u64) -> Contribution {
        Contribution {
            path,
            step,
            files: BTreeMap::new(),
            failed: None,
        }
    }

    /// The draft's folder, for code that writes to a path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Writes a small file.
    ///
    /// # Errors
    /// As [`Contribution::write_with`].
    pub fn write(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        self.write_with(name, |out| out.write_all(bytes))
    }

    /// Writes a file as a stream, which is buffered and hashed on its way to the disk. `name` has
    /// a `/` after each subfolder.
    ///
    /// # Errors
    /// If the name leads out of the draft or is `manifest`. Also if it is in use, or if `fill` or
    /// the disk fails, after which these files can no longer be committed.
    pub fn write_with(
        &mut self,
        name: &str,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<()> {
        check_name(name)?;

        // It counts as failed until it has ended, since `fill` may panic.
        let failed_before = self.failed.clone();
        self.failed.get_or_insert_with(|| name.into());
        let contents = write_new(&self.path.join(name), fill).map_err(|cause| {
            let error = Error::from(cause).during(format_args!("cannot write {name}"));
            self.cannot_save(error)
        })?;
        self.failed = failed_before;

        self.files.insert(name.into(), contents);
        Ok(())
    }

    /// Syncs and hashes a file that other code has written into the draft's folder, or every file
    /// below a subfolder. They must be closed, and must not change afterwards.
    ///
    /// # Errors
    /// If the name is invalid or leads to nothing, a file cannot be read, or something there is a
    /// link or has a name that is not Unicode.
    pub fn take_in(&mut self, name: &str) -> Result<()> {
        self.take_in_entry(name)
            .map_err(|error| self.cannot_save(error))
    }

    /// The receipt for these files, for [`Draft::add_receipt`](crate::Draft::add_receipt).
    ///
    /// # Errors
    /// If the writing of a file has failed.
    pub fn finish(self) -> Result<Vec<u8>> {
        self.check_none_failed()
            .map_err(|error| self.cannot_save(error))?;
        let receipt = Receipt {
            step: self.step,
            files: self.files,
        };
        receipt.to_bytes()
    }

    fn take_in_entry(&mut self, name: &str) -> Result<()> {
        check_name(name)?;
        let path = self.path.join(name);
        let metadata = path.symlink_metadata();
        let metadata = metadata.map_err(|cause| cannot_take_in(name, cause))?;
        if metadata.is_dir() {
            return self.take_in_folder(&format!("{name}/"));
        }

        // What a link leads to could change or go, and a pipe would never end.
        ensure!(
            metadata.is_file(),
            InvalidInput,
            "{name} is a link or a special file, but a checkpoint holds only regular files"
        );
        if !self.files.contains_key(name) {
            let contents = disk::sync_and_hash(&path);
            let contents = contents.map_err(|cause| cannot_take_in(name, cause))?;
            self.files.insert(name.into(), contents);
        }
        Ok(())
    }

    /// Takes in what is not yet listed below `prefix`, which is empty or ends in `/`, and syncs
    /// every folder on the way.
    pub(super) fn take_in_folder(&mut self, prefix: &str) -> Result<()> {
        let folder = self.path.join(prefix);
        for entry in fs::read_dir(&folder)? {
            let name = entry?.file_name().into_string().map_err(|name| {
                let message = format!("the name {name:?} is not Unicode");
                Error::new(ErrorKind::InvalidInput, message)
            })?;
            self.take_in_entry(&format!("{prefix}{name}"))?;
        }
        Ok(disk::sync_folder(&folder)?)
    }

    pub(super) fn check_none_failed(&self) -> Result<()> {
        match &self.failed {
            Some(name) => {
                let message = format!("{name} was not written to its end");
                Err(Error::new(ErrorKind::InvalidInput, message))
            }
            None => Ok(()),
        }
    }

    pub(super) fn cannot_save(&self, error: Error) -> Error {
        // A draft lies two levels down in the run's folder.
        let folder = self.path.ancestors().nth(2).unwrap_or(&self.path).display();
        error.during(format_args!("cannot save step {} in {folder}", self.step))
    }
}

/// Writes a new file, and waits until its contents are on the disk.
pub(super) fn write_new(
    path: &Path,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<Contents> {
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder)?;
    }
    let file = File::create_new(path)?;
    let contents = disk::write_and_hash(&file, fill)?;
    file.sync_all()?;
    Ok(contents)
}

fn cannot_take_in(name: &str, cause: io::Error) -> Error {
    Error::from(cause).during(format_args!("cannot take in {name}"))
}
