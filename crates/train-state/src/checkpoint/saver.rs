//! The right to save in a folder, and the checkpoints that stand in a save's way.
//!
//! One that is damaged or in the way is never removed here. It is renamed, for a person to look at.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::lock::Lock;
use super::turn::Turn;
use super::{Checkpoint, Contribution, Draft, Folder, disk};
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
pub(super) struct Shared {
    pub(super) folder: Folder,
    pub(super) lock: Lock,
    /// Whether a turn has been taken.
    pub(super) is_busy: AtomicBool,
    /// Whether the newest checkpoint is known to be whole.
    pub(super) trusts_newest: AtomicBool,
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
        let outcome = Turn::take(&self.shared).and_then(|turn| turn.make_empty_draft(0));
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
        let mut turn = Turn::take(&self.shared)?;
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

/// What is wrong with the checkpoint at `path`, or `None` if it is whole. It is an error if that
/// cannot be known.
pub(super) fn damage_of(path: &Path, step: u64) -> Result<Option<Error>> {
    match Checkpoint::load(path, step) {
        Ok(_) => Ok(None),
        Err(error) if error.kind() == ErrorKind::Damaged => Ok(Some(error)),
        Err(error) => Err(error),
    }
}

/// Sets a damaged checkpoint aside, and returns the report of that.
pub(super) fn set_aside_damaged(folder: &Folder, step: u64, damage: &Error) -> Result<Error> {
    let path = set_aside(folder, step)?;
    let message = format!("{damage}; it is now {}", path.display());
    Ok(Error::new(ErrorKind::Damaged, message))
}

fn set_aside(folder: &Folder, step: u64) -> Result<PathBuf> {
    let path = folder.find(step)?;
    let aside = disk::free_path(folder.path(), "set-aside", &folder.name_of(step));
    fs::rename(path, &aside)
        .and_then(|()| disk::sync_folder(folder.path()))
        .map_err(|cause| folder.cannot(&format!("set step {step} aside in"), cause))?;
    Ok(aside)
}
