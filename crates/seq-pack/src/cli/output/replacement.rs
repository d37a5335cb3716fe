//! A file that takes another's place at one stroke, or else leaves no trace.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use tempfile::NamedTempFile;

use super::links::folder_of;
use super::signals::Hold;

/// A temporary file that can take over from `path`. Dropping it removes it.
pub(super) struct Replacement<'a> {
    path: &'a Path,
    temporary: NamedTempFile,
    /// Fields are dropped in order, so the file is gone before this lets a signal through.
    hold: Hold,
}

impl Replacement<'_> {
    /// An empty file. It is in the folder of `path`, since a rename cannot cross file systems.
    pub(super) fn beside(path: &Path) -> io::Result<Replacement<'_>> {
        let hold = Hold::new()?;
        // A signal from just before the hold may be ending the process on another thread.
        hold.check()?;

        // Made by hand, so that it gets the usual permissions and not a temporary file's private
        // ones.
        let temporary = tempfile::Builder::new()
            .prefix(".seq-pack-")
            .make_in(folder_of(path), |path| File::create_new(path))?;
        if let Ok(earlier) = fs::metadata(path) {
            temporary.as_file().set_permissions(earlier.permissions())?;
        }
        Ok(Replacement {
            path,
            temporary,
            hold,
        })
    }

    /// Gives the path what has been written.
    pub(super) fn finish(self) -> io::Result<()> {
        // Without this, a power cut could keep the rename and lose the contents.
        self.temporary.as_file().sync_all()?;
        // That can take long, and a command that is stopped meanwhile keeps the earlier file.
        self.hold.check()?;
        self.temporary.persist(self.path)?;
        Ok(())
    }
}

impl Write for Replacement<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.hold.check()?;
        self.temporary.as_file().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.temporary.as_file().flush()
    }
}
