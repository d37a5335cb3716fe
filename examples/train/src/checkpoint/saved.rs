//! The manifest: the file that says what a checkpoint is, and vouches for its other files.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use det_rng::frame::Format;
use serde::{Deserialize, Serialize};
use sha1::{Digest, Sha1};

use super::Checkpoint;

/// The frame has checksums of its own, so nothing else has to vouch for the manifest.
const FORMAT: Format = Format::new("manifest", 1);

/// Version 1 of the manifest. The types and the order of its fields are the saved format, so any
/// change to them is a new version.
#[derive(Serialize, Deserialize)]
pub(super) struct Manifest {
    step: u64,
    settings: BTreeMap<String, String>,
    /// The SHA-1 of each file, by its name. It is there to catch damage, not forgery.
    hashes: BTreeMap<String, [u8; 20]>,
}

impl Manifest {
    pub(super) fn of(checkpoint: &Checkpoint) -> Manifest {
        let mut hashes = BTreeMap::new();
        for (name, bytes) in &checkpoint.files {
            hashes.insert(name.clone(), Sha1::digest(bytes).into());
        }
        Manifest {
            step: checkpoint.step,
            settings: checkpoint.settings.clone(),
            hashes,
        }
    }

    pub(super) fn to_bytes(&self) -> Result<Vec<u8>> {
        Ok(FORMAT.write(self)?)
    }

    pub(super) fn from_bytes(bytes: &[u8]) -> Result<Manifest> {
        Ok(FORMAT.read(bytes)?.body()?)
    }

    /// The checkpoint that this describes, if it is of `expected_step` and every file that `read`
    /// gives is the one that was saved.
    pub(super) fn into_checkpoint(
        self,
        expected_step: u64,
        read: impl Fn(&str) -> Result<Vec<u8>>,
    ) -> Result<Checkpoint> {
        ensure!(self.step == expected_step, "it holds step {}", self.step);

        let mut files = BTreeMap::new();
        for (name, hash) in self.hashes {
            let bytes = read(&name)?;
            ensure!(Sha1::digest(&bytes) == hash, "{name} fails its checksum");
            files.insert(name, bytes);
        }
        Ok(Checkpoint {
            step: self.step,
            settings: self.settings,
            files,
        })
    }
}
