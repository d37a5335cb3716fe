//! Where a run's checkpoints are, what they are called, and finding them. Nothing here writes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use super::manifest::MANIFEST_FILE;
use super::{Checkpoint, Contribution, Saver};
use crate::error::ensure;
use crate::{Error, ErrorKind, Result};

/// Where a checkpoint is while it is being written or removed. Nothing is ever loaded from there.
const PARTIAL: &str = ".partial";

/// Frozen: what goes before a checkpoint's name while another of its step takes its place.
pub(super) const REPLACED: &str = ".replaced-";

/// The digits of the largest step.
const MAX_DIGITS: usize = 20;

/// Free: the default wait for a lock. A run that has just been killed may take a moment to go.
const PATIENCE: Duration = Duration::from_secs(5);

/// The folder of one run's checkpoints. Every process may read it, and the one that
/// [locks](Folder::lock) it may save.
///
/// ```
/// use train_state::{Folder, Settings};
///
/// # let out = tempfile::tempdir()?;
/// let folder = Folder::new(&out).prefix("checkpoint-").digits(1).keep(2);
/// let saver = folder.lock()?;
/// for step in [10, 20, 30] {
///     saver.begin(step)?.commit(&Settings::new())?;
/// }
/// assert_eq!(folder.steps()?, [20, 30]);
/// assert!(folder.load(20)?.path().ends_with("checkpoint-20"));
/// # Ok::<(), train_state::Error>(())
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Folder {
    path: PathBuf,
    prefix: String,
    digits: usize,
    pub(super) keep: usize,
    pub(super) patience: Duration,
}

impl Folder {
    /// The folder at `path`, which need not exist yet. Its options are checked when it is used.
    pub fn new(path: impl AsRef<Path>) -> Folder {
        Folder {
            path: path.as_ref().into(),
            prefix: "step-".into(),
            digits: 8,
            keep: 2,
            patience: PATIENCE,
        }
    }

    /// What comes before the step in a checkpoint's name: `step-` by default.
    pub fn prefix(mut self, prefix: impl Into<String>) -> Folder {
        self.prefix = prefix.into();
        self
    }

    /// Pads the step in a new checkpoint's name with zeros to this many digits: 8 by default, and
    /// at most 20.
    pub fn digits(mut self, digits: usize) -> Folder {
        self.digits = digits;
        self
    }

    /// How many checkpoints a save leaves, its own among them: 2 by default, so that there is one
    /// to fall back on. `usize::MAX` keeps them all.
    pub fn keep(mut self, checkpoints: usize) -> Folder {
        self.keep = checkpoints;
        self
    }

    /// How long [`Folder::lock`] waits for another run to end: 5 seconds by default.
    pub fn patience(mut self, patience: Duration) -> Folder {
        self.patience = patience;
        self
    }

    /// Where the folder is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The steps that have a checkpoint, whole or not, from the oldest. A missing folder has none.
    ///
    /// # Errors
    /// If an option is invalid, or the folder cannot be listed or is one checkpoint itself.
    pub fn steps(&self) -> Result<Vec<u64>> {
        Ok(self.paths()?.into_keys().collect())
    }

    /// The newest checkpoint, if there is any, with every file verified.
    ///
    /// # Errors
    /// As [`Folder::load`]. After [`ErrorKind::Damaged`] the caller may load an earlier one of the
    /// [steps](Folder::steps), or let [`Saver::fall_back`] find it.
    pub fn latest(&self) -> Result<Option<Checkpoint>> {
        loop {
            let Some((step, path)) = self.paths()?.pop_last() else {
                return Ok(None);
            };
            let outcome = Checkpoint::load(&path, step);
            // A run that is saving here may have removed it while it was being read.
            if outcome.is_ok() || self.paths()?.get(&step) == Some(&path) {
                return outcome.map(Some);
            }
        }
    }

    /// The checkpoint of `step`, with every file verified. That reads them all, as streams.
    ///
    /// # Errors
    /// [`ErrorKind::Damaged`] names a file that is missing or has changed.
    /// [`ErrorKind::LaterVersion`] and [`ErrorKind::Io`] are not damage: the checkpoint may well be
    /// whole. A step without a checkpoint is [`ErrorKind::InvalidInput`].
    pub fn load(&self, step: u64) -> Result<Checkpoint> {
        Checkpoint::load(&self.find(step)?, step)
    }

    /// The checkpoint of `step`, with only its manifest verified. It is for a process that knows
    /// that another has verified the files, or that [verifies](Checkpoint::verify) only its own.
    ///
    /// # Errors
    /// As [`Folder::load`], for the manifest.
    pub fn peek(&self, step: u64) -> Result<Checkpoint> {
        Checkpoint::peek(&self.find(step)?, step)
    }

    /// Makes the folder if it is missing, and keeps other runs from saving in it until the saver
    /// and its draft are dropped. Lock before loading, or another run could save in between.
    ///
    /// # Errors
    /// [`ErrorKind::Locked`] if another run is saving there. Also as [`Folder::steps`], or if the
    /// folder cannot be made.
    pub fn lock(&self) -> Result<Saver> {
        Saver::new(self).map_err(|error| self.cannot("keep checkpoints in", error))
    }

    /// Joins the draft of `step`, which another process has [begun](Saver::begin). This takes no
    /// lock. [`Contribution`] has an example.
    ///
    /// # Errors
    /// If an option is invalid, or there is no such draft.
    pub fn join(&self, step: u64) -> Result<Contribution> {
        self.check()?;
        let path = self.draft_path(step);
        ensure!(
            path.is_dir(),
            InvalidInput,
            "there is no draft of step {step} in {}: it has not been begun, or the processes do \
             not share that folder",
            self.path.display()
        );
        Ok(Contribution::new(path, step))
    }

    pub(super) fn check(&self) -> Result<()> {
        let Folder { prefix, digits, .. } = self;
        let is_plain = !prefix.starts_with('.') && !prefix.contains(['/', '\\', ':', '\0']);
        ensure!(
            is_plain && prefix.ends_with(|last: char| !last.is_ascii_digit()),
            InvalidInput,
            "the prefix {prefix:?} is empty, starts with a dot, ends with a digit or is a path"
        );
        ensure!(
            *digits <= MAX_DIGITS,
            InvalidInput,
            "a step has at most {MAX_DIGITS} digits, not {digits}"
        );
        ensure!(
            self.keep > 0,
            InvalidInput,
            "keep is 0, but a save has to leave at least its own checkpoint"
        );
        ensure!(
            !self.path.as_os_str().is_empty(),
            InvalidInput,
            "the folder's path is empty"
        );
        // A run would find no checkpoint in there, and would start again from nothing.
        ensure!(
            !self.path.join(MANIFEST_FILE).is_file(),
            InvalidInput,
            "it is one checkpoint itself; name the folder above it"
        );
        Ok(())
    }

    /// The path of each checkpoint, by its step.
    pub(super) fn paths(&self) -> Result<BTreeMap<u64, PathBuf>> {
        self.list()
            .map_err(|error| self.cannot("look for checkpoints in", error))
    }

    fn list(&self) -> Result<BTreeMap<u64, PathBuf>> {
        self.check()?;
        let entries = match fs::read_dir(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(BTreeMap::new()),
            entries => entries?,
        };
        let mut names = Vec::new();
        for entry in entries {
            names.extend(entry?.file_name().into_string());
        }
        // Where several names have one step, the last wins: the one that a save would give it, and
        // failing that any other before a replaced one, whose dot sorts first.
        names.sort();

        let mut paths = BTreeMap::new();
        for name in names {
            let Some(step) = self.step_in(name.strip_prefix(REPLACED).unwrap_or(&name)) else {
                continue;
            };
            if paths.get(&step) != Some(&self.path_of(step)) {
                paths.insert(step, self.path.join(name));
            }
        }
        Ok(paths)
    }

    fn step_in(&self, name: &str) -> Option<u64> {
        let digits = name.strip_prefix(&self.prefix)?;
        // `parse` would take a sign.
        if digits.starts_with('+') {
            return None;
        }
        digits.parse().ok()
    }

    pub(super) fn find(&self, step: u64) -> Result<PathBuf> {
        self.paths()?.remove(&step).ok_or_else(|| {
            let message = format!("{} has no checkpoint of step {step}", self.path.display());
            Error::new(ErrorKind::InvalidInput, message)
        })
    }

    /// The name that a save gives the checkpoint of `step`.
    pub(super) fn name_of(&self, step: u64) -> String {
        format!("{}{step:0width$}", self.prefix, width = self.digits)
    }

    pub(super) fn path_of(&self, step: u64) -> PathBuf {
        self.path.join(self.name_of(step))
    }

    pub(super) fn partial(&self) -> PathBuf {
        self.path.join(PARTIAL)
    }

    pub(super) fn draft_path(&self, step: u64) -> PathBuf {
        self.partial().join(self.name_of(step))
    }

    /// `error`, as "cannot `action` FOLDER: ...".
    pub(super) fn cannot(&self, action: &str, error: impl Into<Error>) -> Error {
        let context = format!("cannot {action} {}", self.path.display());
        error.into().during(context)
    }
}
