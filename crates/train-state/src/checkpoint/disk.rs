//! Hashing files as streams, and waiting for the disk.

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha1::{Digest, Sha1};

/// Free: the bytes of a file that are in memory at once.
const BUFFER_LEN: usize = 256 << 10;

/// A file's SHA-1. It is there to catch damage, not forgery.
pub(super) type Hash = [u8; 20];

/// What is known of a file once it is on the disk. Its fields are part of a receipt's format.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Contents {
    pub(super) len: u64,
    pub(super) hash: Hash,
}

/// Hashes what passes through it.
struct Hashing<W> {
    destination: W,
    hasher: Sha1,
    len: u64,
}

impl<W: Write> Write for Hashing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.destination.write(bytes)?;
        self.hasher.update(&bytes[..written]);
        self.len += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.destination.flush()
    }
}

/// Sends what `fill` writes to `destination`, and says what that was.
pub(super) fn write_and_hash(
    destination: impl Write,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<Contents> {
    let hashing = Hashing {
        destination,
        hasher: Sha1::new(),
        len: 0,
    };
    let mut buffered = BufWriter::with_capacity(BUFFER_LEN, hashing);
    fill(&mut buffered)?;

    let hashing = buffered.into_inner().map_err(|error| error.into_error())?;
    Ok(Contents {
        len: hashing.len,
        hash: hashing.hasher.finalize().into(),
    })
}

/// Reads `source` to its end, and says what it held.
pub(super) fn hash(source: impl Read) -> io::Result<Contents> {
    let mut buffered = BufReader::with_capacity(BUFFER_LEN, source);
    write_and_hash(io::sink(), |out| io::copy(&mut buffered, out).map(drop))
}

/// Waits until a file that other code wrote is on the disk, and says what it holds.
pub(super) fn sync_and_hash(path: &Path) -> io::Result<Contents> {
    // Windows syncs only a file that is open for writing. Unix does not ask for that, and the
    // file may be read-only.
    let file = File::options().read(true).write(cfg!(windows)).open(path)?;
    file.sync_all()?;
    hash(&file)
}

/// Waits until a folder's list of names is on the disk, where the system offers that.
pub(super) fn sync_folder(folder: &Path) -> io::Result<()> {
    if cfg!(unix) {
        File::open(folder)?.sync_all()?;
    }
    Ok(())
}

/// Removes a folder with all that is in it, if it is there.
pub(super) fn remove_folder(folder: &Path) -> io::Result<()> {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        outcome => outcome,
    }
}

/// Whether a name is in use, even if only by a link that leads nowhere.
pub(super) fn is_taken(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

/// The first `BEFORE-N-AFTER` that is not in use in `folder`.
pub(super) fn free_path(folder: &Path, before: &str, after: &str) -> PathBuf {
    let mut number = 1u64;
    loop {
        let path = folder.join(format!("{before}-{number}-{after}"));
        if !is_taken(&path) {
            return path;
        }
        number += 1;
    }
}
