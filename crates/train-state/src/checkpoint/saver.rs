//! Every change to a run's folder: giving a draft its name, and removing or setting aside others.
//!
//! Two rules keep work from being lost. A checkpoint is removed only after a newer one is on the
//! disk. And one that is damaged or in the way is renamed, for a person to look at.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::{fs, io, mem};

use super::folder::REPLACED;
use super::lock::Lock;
use super::manifest::MANIFEST_FILE;
use super::{Checkpoint, Contribution, Draft, Folder, disk};
use crate::error::ensure;
use crate::{Error, ErrorKind, Result};

/// The right to save in a [`Folder`], which one run has at a time.
///
/// ```
/// use train_state::{ErrorKind, Folder, Settings};
///
/// # let out = tempfile::tempdir()?;
/// let folder = Folder::new(&out);
/// let saver = folder.lock()?;
/// for step in [50, 100] {
///     let mut draft = saver.begin(step)?;
///     draft.write("weights", b"1 2 3")?;
///     for warning in draft.commit(&Settings::new())?.warnings() {
///         eprintln!("warning: {warning}");
///     }
/// }
///
/// // A disk spoils the newest, and the run takes the one before.
/// std::fs::write(folder.load(100)?.file("weights")?, "1 2 4")?;
/// assert_eq!(folder.latest().unwrap_err().kind(), ErrorKind::Damaged);
/// assert_eq!(saver.fall_back()?.len(), 1);
/// assert_eq!(folder.latest()?.unwrap().step(), 50);
/// # Ok::<(), train_state::Error>(())
/// ```
#[derive(Debug)]
pub struct Saver {
    shared: Arc<Shared>,
}

/// What a saver shares with its draft, so that the lock lasts as long as either.
#[derive(Debug)]
struct Shared {
    folder: Folder,
    lock: Lock,
    is_busy: AtomicBool,
    /// Whether the newest checkpoint is known to be whole.
    trusts_newest: AtomicBool,
}

impl Saver {
    pub(super) fn new(folder: &Folder) -> Result<Saver> {
        folder.check()?;
        fs::create_dir_all(folder.path())?;
        // A folder made just now survives a power cut only once its parents are synced. One that
        // we may not open is no reason to refuse the run.
        for parent in folder.path().canonicalize()?.ancestors().skip(1) {
            let _ = disk::sync_folder(parent);
        }

        let shared = Arc::new(Shared {
            folder: folder.clone(),
            lock: Lock::take(folder.path(), folder.patience)?,
            is_busy: AtomicBool::new(false),
            trusts_newest: AtomicBool::new(false),
        });
        Ok(Saver { shared })
    }

    /// The folder that it saves in.
    pub fn folder(&self) -> &Folder {
        &self.shared.folder
    }

    /// False on a file system that cannot lock, such as Lustre mounted without `flock`. Saving
    /// works there too, but nothing keeps a second run out.
    pub fn holds_lock(&self) -> bool {
        self.shared.lock.is_held()
    }

    /// Finds out before any training that a save would fail, as in a read-only folder.
    ///
    /// # Errors
    /// If nothing can be made in the folder, or a draft is open.
    pub fn check_writable(&self) -> Result<()> {
        let outcome = Turn::take(self).and_then(|turn| turn.make_empty_draft(0));
        outcome.map_err(|error| self.folder().cannot("save in", error))?;
        Ok(())
    }

    /// Begins the checkpoint of `step`. When that is committed it replaces any of the same step,
    /// and damaged ones of this or a later step are [set aside](Saver::set_aside).
    ///
    /// # Errors
    /// If another draft is open, or the folder cannot be written. [`ErrorKind::Mismatch`] if a
    /// later step has a whole checkpoint, since a resumed run would take that in place of this.
    pub fn begin(&self, step: u64) -> Result<Draft> {
        self.make_draft(step)
            .map_err(|error| self.folder().cannot(&format!("save step {step} in"), error))
    }

    fn make_draft(&self, step: u64) -> Result<Draft> {
        let mut turn = Turn::take(self)?;
        for (saved_step, path) in self.folder().paths()?.split_off(&step) {
            match damage_of(&path, saved_step)? {
                Some(damage) => turn.damaged.push((saved_step, damage)),
                None if saved_step == step => {}
                None => {
                    let message = format!(
                        "it holds the later step {saved_step}; resume from that, move it away, or \
                         save in another folder"
                    );
                    return Err(Error::new(ErrorKind::Mismatch, message));
                }
            }
        }
        let path = turn.make_empty_draft(step)?;
        Ok(Draft::new(turn, Contribution::new(path, step)))
    }

    /// Makes the newest whole checkpoint the [latest](Folder::latest), by setting aside the damaged
    /// ones after it. Returns what was wrong with each of those, for the caller to report.
    ///
    /// # Errors
    /// If there are checkpoints and none is whole, since the run would silently start again. Also
    /// if one is from a later release, or cannot be read. Nothing is then set aside.
    pub fn fall_back(&self) -> Result<Vec<Error>> {
        let folder = self.folder();
        let mut damaged: Vec<(u64, Error)> = Vec::new();
        let mut has_whole = false;
        for (step, path) in folder.paths()?.into_iter().rev() {
            let Some(damage) = damage_of(&path, step)? else {
                has_whole = true;
                break;
            };
            damaged.push((step, damage));
        }
        if !has_whole && let Some((_, damage)) = damaged.first() {
            return Err(damage.clone().during("no checkpoint is whole"));
        }

        let mut reports = Vec::new();
        for (step, damage) in damaged {
            reports.push(set_aside_damaged(folder, step, &damage)?);
        }
        self.shared.trusts_newest.store(true, SeqCst);
        Ok(reports)
    }

    /// Renames the checkpoint of `step` to `set-aside-1-NAME`, or the next free number, where
    /// nothing loads or removes it. Returns that path. To go back to an earlier step on purpose,
    /// set aside those after it.
    ///
    /// # Errors
    /// If there is no such checkpoint, or it cannot be renamed.
    pub fn set_aside(&self, step: u64) -> Result<PathBuf> {
        self.shared.trusts_newest.store(false, SeqCst);
        set_aside(self.folder(), step)
    }
}

/// The use of `.partial`, which one draft has at a time. Dropping it clears that folder away.
#[derive(Debug)]
pub(super) struct Turn {
    shared: Arc<Shared>,
    /// The damaged checkpoints that are in the draft's way, by their steps.
    damaged: Vec<(u64, Error)>,
    warnings: Vec<Error>,
}

impl Turn {
    fn take(saver: &Saver) -> Result<Turn> {
        let was_busy = saver.shared.is_busy.swap(true, SeqCst);
        ensure!(
            !was_busy,
            InvalidInput,
            "another draft is open; commit or drop it first"
        );
        Ok(Turn {
            shared: Arc::clone(&saver.shared),
            damaged: Vec::new(),
            warnings: Vec::new(),
        })
    }

    fn make_empty_draft(&self, step: u64) -> Result<PathBuf> {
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

/// What is wrong with the checkpoint at `path`, or `None` if it is whole. It is an error if that
/// cannot be known.
fn damage_of(path: &Path, step: u64) -> Result<Option<Error>> {
    match Checkpoint::load(path, step) {
        Ok(_) => Ok(None),
        Err(error) if error.kind() == ErrorKind::Damaged => Ok(Some(error)),
        Err(error) => Err(error),
    }
}

/// Sets a damaged checkpoint aside, and returns the report of that.
fn set_aside_damaged(folder: &Folder, step: u64, damage: &Error) -> Result<Error> {
    let path = set_aside(folder, step)?;
    let message = format!("{damage}; it is now {}", path.display());
    Ok(Error::new(ErrorKind::Damaged, message))
}

fn set_aside(folder: &Folder, step: u64) -> Result<PathBuf> {
    let path = folder.find(step)?;
    let aside = free_path(folder.path(), "set-aside", &folder.name_of(step));
    fs::rename(path, &aside)
        .and_then(|()| disk::sync_folder(folder.path()))
        .map_err(|cause| folder.cannot(&format!("set step {step} aside in"), cause))?;
    Ok(aside)
}

/// Moves `path` into `.partial`. Removing goes file by file, so a folder first gives up its name.
fn discard(folder: &Folder, path: &Path) -> io::Result<()> {
    fs::rename(path, free_path(&folder.partial(), "old", "files"))
}

/// The first `BEFORE-N-AFTER` that is not in use in `folder`.
fn free_path(folder: &Path, before: &str, after: &str) -> PathBuf {
    let mut number = 1u64;
    loop {
        let path = folder.join(format!("{before}-{number}-{after}"));
        if !disk::is_taken(&path) {
            return path;
        }
        number += 1;
    }
}

fn replaced_path(folder: &Folder, step: u64) -> PathBuf {
    let name = format!("{REPLACED}{}", folder.name_of(step));
    folder.path().join(name)
}

fn cannot_remove(path: &Path, cause: io::Error) -> Error {
    let context = format!("cannot remove the old files in {}", path.display());
    Error::from(cause).during(context)
}
