//! The two saved formats. A manifest says what a checkpoint is, and vouches for its other files. A
//! receipt vouches for one process's files, on their way into a manifest.
//!
//! The types and the order of their fields are the formats, so any change to them is a new version.
//! A frame has checksums of its own, so nothing else has to vouch for either.

use std::collections::BTreeMap;

use det_rng::frame::Format;
use serde::{Deserialize, Serialize};

use super::disk::{Contents, Hash};
use crate::error::ensure;
use crate::{Error, ErrorKind, Result};

/// Frozen: the manifest's name in its checkpoint.
pub(super) const MANIFEST_FILE: &str = "manifest";

const MANIFEST: Format = Format::new("manifest", 1);
const RECEIPT: Format = Format::new("receipt", 1);

/// Version 1 of the manifest.
#[derive(Serialize, Deserialize)]
pub(super) struct Manifest {
    pub(super) step: u64,
    pub(super) settings: BTreeMap<String, String>,
    /// The hash of each file, by its name.
    pub(super) hashes: BTreeMap<String, Hash>,
}

impl Manifest {
    pub(super) fn to_bytes(&self) -> Result<Vec<u8>> {
        Ok(MANIFEST.write(self)?)
    }

    pub(super) fn from_bytes(bytes: &[u8]) -> Result<Manifest> {
        let manifest: Manifest = MANIFEST.read(bytes)?.body()?;
        check_saved_names(manifest.hashes.keys())?;
        Ok(manifest)
    }
}

/// Version 1 of the receipt.
#[derive(Serialize, Deserialize)]
pub(super) struct Receipt {
    pub(super) step: u64,
    pub(super) files: BTreeMap<String, Contents>,
}

impl Receipt {
    pub(super) fn to_bytes(&self) -> Result<Vec<u8>> {
        Ok(RECEIPT.write(self)?)
    }

    pub(super) fn from_bytes(bytes: &[u8]) -> Result<Receipt> {
        let receipt: Receipt = RECEIPT.read(bytes)?.body()?;
        check_saved_names(receipt.files.keys())?;
        Ok(receipt)
    }
}

/// Refuses a name that does not lead to a file of its own inside a checkpoint, on every system.
pub(super) fn check_name(name: &str) -> Result<()> {
    for part in name.split('/') {
        ensure!(
            !matches!(part, "" | "." | ".."),
            InvalidInput,
            "the name {name:?} does not stay inside the checkpoint: \
             no part of it may be empty, \".\" or \"..\""
        );
    }
    // On Windows a backslash separates folders, and a colon names a drive.
    let has_drive = cfg!(windows) && name.contains(':');
    ensure!(
        !name.contains(['\\', '\0']) && !has_drive,
        InvalidInput,
        "the name {name:?} has a backslash, a zero byte or a drive; separate folders with \"/\""
    );
    ensure!(
        name.split('/').next() != Some(MANIFEST_FILE),
        InvalidInput,
        "the name {name:?} is taken by the checkpoint's own {MANIFEST_FILE}"
    );
    Ok(())
}

/// No save writes a bad name, so one that is read back is damage.
fn check_saved_names<'a>(names: impl Iterator<Item = &'a String>) -> Result<()> {
    for name in names {
        check_name(name).map_err(|error| Error::wrap(ErrorKind::Damaged, error))?;
    }
    Ok(())
}
