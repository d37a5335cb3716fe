//! Saving a set of files so that a kill or a power cut at any moment leaves the previous set or the new one.
//!
//! A save writes and syncs a hidden folder, renames it to `step-N`, and only then removes the older ones. Loading takes
//! the highest step, and checks every file against the manifest beside it.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use det_rng::frame::Format;
use sha1::{Digest, Sha1};

const MANIFEST: Format = Format::new("manifest", 1);
const MANIFEST_FILE: &str = "manifest";
/// Where a checkpoint is while it is being written or removed.
const PARTIAL: &str = ".partial";

/// The step, the settings, and each file's hash.
type Manifest = (u64, BTreeMap<String, String>, BTreeMap<String, [u8; 20]>);

pub(crate) struct Checkpoint {
    pub(crate) step: u64,
    /// Whatever a run has to share with this one to resume from it.
    pub(crate) settings: BTreeMap<String, String>,
    pub(crate) files: BTreeMap<String, Vec<u8>>,
}

impl Checkpoint {
    /// Refuses other settings, naming each difference.
    pub(crate) fn check(&self, settings: &BTreeMap<String, String>) -> Result<()> {
        let difference = |(name, ours): (&String, &String)| {
            let saved = self.settings.get(name).map_or("nothing", String::as_str);
            (saved != ours).then(|| format!("another {name}: {saved}, not {ours}"))
        };
        let differences: Vec<String> = settings.iter().filter_map(difference).collect();
        ensure!(
            differences.is_empty(),
            "the checkpoint comes from {}",
            differences.join("; ")
        );
        Ok(())
    }

    pub(crate) fn file(&self, name: &str) -> Result<&[u8]> {
        Ok(self
            .files
            .get(name)
            .with_context(|| format!("the checkpoint is damaged: it has no {name}"))?)
    }
}

/// The newest checkpoint in a folder, if there is any. This changes nothing.
pub(crate) fn latest(folder: &Path) -> Result<Option<Checkpoint>> {
    let Some((named_step, path)) = saved_steps(folder)?.pop_last() else {
        return Ok(None);
    };
    let read =
        |name: &str| fs::read(path.join(name)).with_context(|| format!("cannot read {name}"));
    let load = || {
        let (step, settings, hashes): Manifest = MANIFEST.read(&read(MANIFEST_FILE)?)?.body()?;
        ensure!(step == named_step, "it holds step {step}");
        let mut files = BTreeMap::new();
        for (name, hash) in hashes {
            let bytes = read(&name)?;
            ensure!(Sha1::digest(&bytes) == hash, "{name} fails its checksum");
            files.insert(name, bytes);
        }
        Ok(Some(Checkpoint {
            step,
            settings,
            files,
        }))
    };
    load().with_context(|| format!("the checkpoint {} is damaged", path.display()))
}

fn saved_steps(folder: &Path) -> Result<BTreeMap<u64, PathBuf>> {
    let mut steps = BTreeMap::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        let step = path
            .file_name()
            .and_then(|name| name.to_str()?.strip_prefix("step-")?.parse().ok());
        steps.extend(step.map(|step: u64| (step, path)));
    }
    Ok(steps)
}

/// A folder that this process alone saves to.
pub(crate) struct Folder {
    path: PathBuf,
    /// Holds the lock, which ends with the process however that ends. Only Unix can open a folder.
    handle: Option<File>,
}

impl Folder {
    pub(crate) fn open(path: &Path) -> Result<Folder> {
        let open = || {
            ensure!(
                !path.join(MANIFEST_FILE).exists(),
                "it is one checkpoint itself; name the folder above it"
            );
            fs::create_dir_all(path)?;
            // So that a folder made just now survives a power cut too.
            path.canonicalize()?
                .ancestors()
                .skip(1)
                .for_each(|parent| _ = sync_folder(parent));
            let handle = cfg!(unix).then(|| File::open(path)).transpose()?;
            // A run that has just been killed may take a moment to go. A file system without locks goes without.
            let start = Instant::now();
            while let Some(Err(TryLockError::WouldBlock)) = handle.as_ref().map(File::try_lock) {
                if start.elapsed() > Duration::from_secs(5) {
                    bail!("another run is saving there");
                }
                std::thread::sleep(Duration::from_millis(50));
            }
            Ok(Folder {
                path: path.into(),
                handle,
            })
        };
        open().with_context(|| format!("cannot keep checkpoints in {}", path.display()))
    }

    /// Finds out before any training that a save would fail, as in a read-only folder.
    pub(crate) fn check_writable(&self) -> Result<()> {
        let probe = || fs::create_dir(self.path.join(PARTIAL)).and_then(|()| self.remove_partial());
        self.remove_partial()
            .and_then(|()| probe())
            .with_context(|| format!("cannot save in {}", self.path.display()))
    }

    pub(crate) fn save(&self, checkpoint: &Checkpoint) -> Result<()> {
        let saved = self.write(checkpoint);
        if saved.is_err() {
            // On a full disk, give the room back.
            let _ = self.remove_partial();
        }
        saved.with_context(|| {
            format!(
                "cannot save step {} in {}",
                checkpoint.step,
                self.path.display()
            )
        })
    }

    fn write(
        &self,
        Checkpoint {
            step,
            settings,
            files,
        }: &Checkpoint,
    ) -> Result<()> {
        let partial = self.path.join(PARTIAL);
        self.remove_partial()?;
        fs::create_dir(&partial)?;
        let hashes = files
            .iter()
            .map(|(name, bytes)| (name.clone(), Sha1::digest(bytes).into()))
            .collect();
        let manifest: Manifest = (*step, settings.clone(), hashes);
        for (name, bytes) in files
            .iter()
            .chain([(&MANIFEST_FILE.into(), &MANIFEST.write(&manifest)?)])
        {
            let mut file = File::create_new(partial.join(name))?;
            file.write_all(bytes)?;
            file.sync_all()?;
        }
        sync_folder(&partial)?;
        fs::rename(&partial, self.path.join(format!("step-{step:08}")))?;
        self.handle.as_ref().map_or(Ok(()), File::sync_all)?;

        for older in saved_steps(&self.path)?
            .range(..step)
            .map(|(_, path)| path)
            .filter(|path| path.join(MANIFEST_FILE).exists())
        {
            fs::rename(older, &partial)?;
            self.remove_partial()?;
        }
        Ok(())
    }

    fn remove_partial(&self) -> std::io::Result<()> {
        fs::remove_dir_all(self.path.join(PARTIAL)).or_else(|error| {
            if error.kind() == ErrorKind::NotFound {
                Ok(())
            } else {
                Err(error)
            }
        })
    }
}

fn sync_folder(path: &Path) -> std::io::Result<()> {
    if cfg!(unix) {
        File::open(path)?.sync_all()
    } else {
        Ok(())
    }
}
