//! Checkpoints on disk: finding the newest, keeping other runs out, and saving atomically.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::Checkpoint;
use super::saved::Manifest;

const MANIFEST_FILE: &str = "manifest";

/// A complete checkpoint's folder is called this, and then its step.
const STEP_PREFIX: &str = "step-";

/// Where a checkpoint is while it is being written or removed. Nothing is ever loaded from there.
const PARTIAL: &str = ".partial";

/// Free: how long to wait for a lock. A run that has just been killed may take a moment to go.
const LOCK_PATIENCE: Duration = Duration::from_secs(5);

/// Free: the pause between two tries at the lock.
const LOCK_RETRY: Duration = Duration::from_millis(50);

/// The newest checkpoint in `folder`, if there is any. This changes nothing, and takes no lock.
pub(crate) fn latest(folder: &Path) -> Result<Option<Checkpoint>> {
    let Some((step, path)) = saved_steps(folder)?.pop_last() else {
        return Ok(None);
    };
    let checkpoint = load(&path, step)
        .with_context(|| format!("the checkpoint {} is damaged", path.display()))?;
    Ok(Some(checkpoint))
}

/// Reads and checks the checkpoint at `path`, whose name says that it is of `step`.
fn load(path: &Path, step: u64) -> Result<Checkpoint> {
    let manifest = Manifest::from_bytes(&read_file(path, MANIFEST_FILE)?)?;
    manifest.into_checkpoint(step, |name| read_file(path, name))
}

/// The path of each `step-N` in `folder`, by its step.
fn saved_steps(folder: &Path) -> Result<BTreeMap<u64, PathBuf>> {
    let mut paths = BTreeMap::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if let Some(step) = step_in_name(&path) {
            paths.insert(step, path);
        }
    }
    Ok(paths)
}

fn step_in_name(path: &Path) -> Option<u64> {
    let name = path.file_name()?.to_str()?;
    name.strip_prefix(STEP_PREFIX)?.parse().ok()
}

/// A folder that this run alone saves to.
pub(crate) struct Folder {
    path: PathBuf,
    /// The folder itself, open and locked. The lock ends with the process, however that ends, so a
    /// killed run leaves no stale lock. Only Unix can open a folder, so elsewhere this is `None`.
    handle: Option<File>,
}

impl Folder {
    /// Makes the folder if it is missing, and locks it until this is dropped.
    pub(crate) fn open(path: &Path) -> Result<Folder> {
        Folder::create_and_lock(path)
            .with_context(|| format!("cannot keep checkpoints in {}", path.display()))
    }

    fn create_and_lock(path: &Path) -> Result<Folder> {
        // A run would find no `step-N` in there, and would start again from nothing.
        ensure!(
            !path.join(MANIFEST_FILE).exists(),
            "it is one checkpoint itself; name the folder above it"
        );

        fs::create_dir_all(path)?;
        // A folder made just now survives a power cut only once its parents are synced. One that
        // we may not open is no reason to refuse the run.
        for parent in path.canonicalize()?.ancestors().skip(1) {
            let _ = sync_folder(parent);
        }

        let handle = if cfg!(unix) { Some(lock(path)?) } else { None };
        Ok(Folder {
            path: path.into(),
            handle,
        })
    }

    /// Finds out before any training that a save would fail, as in a read-only folder.
    pub(crate) fn check_writable(&self) -> Result<()> {
        self.create_empty_partial()
            .and_then(|_| self.remove_partial())
            .with_context(|| format!("cannot save in {}", self.path.display()))
    }

    /// Saves `checkpoint`, and then removes the older ones.
    pub(crate) fn save(&self, checkpoint: &Checkpoint) -> Result<()> {
        let step = checkpoint.step;
        let outcome = self
            .write(checkpoint)
            .and_then(|()| self.remove_older_than(step));
        if outcome.is_err() {
            // The disk may be full, so give the space back. The first error is the one to report.
            let _ = self.remove_partial();
        }
        outcome.with_context(|| format!("cannot save step {step} in {}", self.path.display()))
    }

    fn write(&self, checkpoint: &Checkpoint) -> Result<()> {
        let partial = self.create_empty_partial()?;
        for (name, bytes) in &checkpoint.files {
            write_file(&partial, name, bytes)?;
        }
        let manifest = Manifest::of(checkpoint).to_bytes()?;
        write_file(&partial, MANIFEST_FILE, &manifest)?;

        // The files and their names have to reach the disk before the rename does. Otherwise a
        // power cut could leave a folder that is named as complete, and is not.
        sync_folder(&partial)?;
        let name = format!("{STEP_PREFIX}{:08}", checkpoint.step);
        fs::rename(&partial, self.path.join(name))?;

        // And the rename has to reach it before an older checkpoint is removed.
        if let Some(handle) = &self.handle {
            handle.sync_all()?;
        }
        Ok(())
    }

    fn remove_older_than(&self, step: u64) -> Result<()> {
        for (saved_step, path) in saved_steps(&self.path)? {
            // Without a manifest it only looks like a checkpoint, and is not ours to remove.
            if saved_step < step && path.join(MANIFEST_FILE).exists() {
                // Removing goes file by file, so the folder first gives up its name.
                fs::rename(path, self.path.join(PARTIAL))?;
                self.remove_partial()?;
            }
        }
        Ok(())
    }

    /// Makes `.partial`, after clearing away any that a killed run has left, and returns its path.
    fn create_empty_partial(&self) -> io::Result<PathBuf> {
        self.remove_partial()?;
        let partial = self.path.join(PARTIAL);
        fs::create_dir(&partial)?;
        Ok(partial)
    }

    fn remove_partial(&self) -> io::Result<()> {
        match fs::remove_dir_all(self.path.join(PARTIAL)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            outcome => outcome,
        }
    }
}

/// Opens a folder and locks it, for as long as the returned file stays open.
fn lock(folder: &Path) -> Result<File> {
    let handle = File::open(folder)?;
    let start = Instant::now();
    // Any other error comes from a file system that cannot lock, where we go without.
    while let Err(TryLockError::WouldBlock) = handle.try_lock() {
        ensure!(
            start.elapsed() <= LOCK_PATIENCE,
            "another run is saving there"
        );
        thread::sleep(LOCK_RETRY);
    }
    Ok(handle)
}

fn read_file(folder: &Path, name: &str) -> Result<Vec<u8>> {
    fs::read(folder.join(name)).with_context(|| format!("cannot read {name}"))
}

/// Writes a new file, and waits until its contents are on the disk.
fn write_file(folder: &Path, name: &str, bytes: &[u8]) -> io::Result<()> {
    let mut file = File::create_new(folder.join(name))?;
    file.write_all(bytes)?;
    file.sync_all()
}

/// Waits until a folder's list of names is on the disk, where the system offers that.
fn sync_folder(folder: &Path) -> io::Result<()> {
    if cfg!(unix) {
        File::open(folder)?.sync_all()?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn checkpoint_of(step: u64) -> Checkpoint {
        Checkpoint {
            step,
            settings: BTreeMap::from([("seed".into(), "7".into())]),
            files: BTreeMap::from([("weights".into(), step.to_le_bytes().into())]),
        }
    }

    /// The table in the documentation of the parent module, line by line.
    #[test]
    fn every_state_of_a_save_resumes() -> Result<()> {
        let temporary = tempfile::tempdir()?;
        let path = temporary.path();
        let folder = Folder::open(path)?;
        folder.save(&checkpoint_of(50))?;

        write_file(&folder.create_empty_partial()?, "weights", b"half")?;
        assert_eq!(latest(path)?, Some(checkpoint_of(50)));

        folder.write(&checkpoint_of(100))?;
        assert!(path.join("step-00000050").exists());
        assert_eq!(latest(path)?, Some(checkpoint_of(100)));

        fs::rename(path.join("step-00000050"), path.join(PARTIAL))?;
        assert_eq!(latest(path)?, Some(checkpoint_of(100)));

        folder.remove_partial()?;
        assert_eq!(latest(path)?, Some(checkpoint_of(100)));
        assert_eq!(path.read_dir()?.count(), 1);
        Ok(())
    }
}
