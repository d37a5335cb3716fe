//! Writing the plan: a line of JSON for each pack.
//!
//! A file is never written where it stands. The plan goes to a temporary file beside it, which is
//! synced and then renamed. So whatever fails, the path holds a whole plan or what it held before.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use indicatif::ProgressBar;
use tempfile::NamedTempFile;

use super::stop::Stop;
use crate::{Packing, Piece};

/// Free: the bytes of the plan that are gathered for each write.
const BUFFER_LEN: usize = 1 << 16;
/// Free: the packs that are written between updates of the progress bar.
const PACKS_PER_UPDATE: usize = 1 << 16;

/// Where the plan goes.
pub(super) enum Destination {
    Stdout,
    /// A pipe or a device, which must not be replaced by a file.
    Stream(PathBuf),
    /// A file, replaced at one stroke once the whole plan is on the disk.
    File(PathBuf),
}

impl Destination {
    /// Finds out what `path` is, and whether a plan of the lengths in `input` can be written
    /// there. It leaves the path as it is.
    pub(super) fn check(path: &Path, input: &Path) -> Result<Destination, Stop> {
        if path == Path::new("-") || path == Path::new("/dev/stdout") {
            return Ok(Destination::Stdout);
        }
        if is_input(path, input) {
            return Err(Stop::Failed(format!(
                "--output {} is the input, which the plan would replace",
                path.display()
            )));
        }
        if let Ok(metadata) = fs::metadata(path) {
            if metadata.is_dir() {
                let cause = io::ErrorKind::IsADirectory.into();
                return Err(Stop::cannot_write(path.display(), cause));
            }
            if !metadata.is_file() {
                return Ok(Destination::Stream(path.into()));
            }
        }

        // A link stays, and what it points to is replaced.
        let path = path.canonicalize().unwrap_or(path.into());
        // Making a file is the one sure test that a file can be made. Dropping it removes it.
        match temporary_beside(&path) {
            Ok(_) => Ok(Destination::File(path)),
            Err(cause) => Err(Stop::cannot_write(path.display(), cause)),
        }
    }

    pub(super) fn write(&self, packing: &Packing, bar: &ProgressBar) -> Result<(), Stop> {
        match self {
            Destination::Stdout => write_plan(io::stdout().lock(), packing, bar)
                .map_err(|cause| Stop::cannot_write("the plan to standard output", cause)),
            Destination::Stream(path) => write_stream(path, packing, bar)
                .map_err(|cause| Stop::cannot_write(path.display(), cause)),
            Destination::File(path) => replace_file(path, packing, bar)
                .map_err(|cause| Stop::cannot_write(path.display(), cause)),
        }
    }
}

/// Whether `output` is the input, by any name or as standard input.
fn is_input(output: &Path, input: &Path) -> bool {
    let input = if input == Path::new("-") {
        Path::new("/dev/stdin")
    } else {
        input
    };
    output.is_file() && identity(output) == identity(input)
}

/// What all the names of one file share, hard links included.
#[cfg(unix)]
fn identity(path: &Path) -> Option<(u64, u64)> {
    use std::os::unix::fs::MetadataExt;

    let metadata = fs::metadata(path).ok()?;
    Some((metadata.dev(), metadata.ino()))
}

/// What all the names of one file share, but for hard links.
#[cfg(not(unix))]
fn identity(path: &Path) -> Option<PathBuf> {
    path.canonicalize().ok()
}

/// An empty file that can take over from `path`. It is in the same folder, since a rename cannot
/// cross file systems.
fn temporary_beside(path: &Path) -> io::Result<NamedTempFile> {
    let folder = match path.parent() {
        Some(folder) if !folder.as_os_str().is_empty() => folder,
        _ => Path::new("."),
    };

    // Made by hand, so that it gets the usual permissions and not a temporary file's private ones.
    let temporary = tempfile::Builder::new()
        .prefix(".seq-pack-")
        .make_in(folder, |path| File::create_new(path))?;
    if let Ok(earlier) = fs::metadata(path) {
        temporary.as_file().set_permissions(earlier.permissions())?;
    }
    Ok(temporary)
}

fn write_stream(path: &Path, packing: &Packing, bar: &ProgressBar) -> io::Result<()> {
    write_plan(File::create(path)?, packing, bar)
}

fn replace_file(path: &Path, packing: &Packing, bar: &ProgressBar) -> io::Result<()> {
    let temporary = temporary_beside(path)?;
    write_plan(temporary.as_file(), packing, bar)?;

    // Without this, a power cut could keep the rename and lose the contents.
    temporary.as_file().sync_all()?;
    temporary.persist(path)?;
    Ok(())
}

fn write_plan(out: impl Write, packing: &Packing, bar: &ProgressBar) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(BUFFER_LEN, out);
    for (index, pack) in packing.iter().enumerate() {
        // No pack is empty, so its first piece can open the array.
        let mut before_piece = b"[";
        for piece in pack.pieces() {
            out.write_all(before_piece)?;
            write_piece(&mut out, piece)?;
            before_piece = b",";
        }
        out.write_all(b"]\n")?;

        if index % PACKS_PER_UPDATE == 0 {
            bar.set_position(index as u64);
        }
    }
    out.flush()
}

/// A whole row is just its number, and a part of one is an object.
#[inline]
fn write_piece(out: &mut impl Write, piece: Piece) -> io::Result<()> {
    let row = piece.row;
    let Some(range) = piece.range else {
        // Nearly all of a plan is these numbers, which serde_json writes without going through
        // `std::fmt`.
        return Ok(serde_json::to_writer(out, &row)?);
    };
    let start = range.start;
    let length = range.len();
    write!(out, r#"{{"row":{row},"start":{start},"length":{length}}}"#)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Oversize, Packer};

    #[test]
    fn a_whole_row_is_a_number_and_a_part_of_one_is_an_object() {
        let packer = Packer::new(10).oversize(Oversize::Cut);
        let packing = packer.pack(&[15, 4]).unwrap();

        let mut plan = Vec::new();
        write_plan(&mut plan, &packing, &ProgressBar::hidden()).unwrap();

        let lines: Vec<&str> = str::from_utf8(&plan).unwrap().lines().collect();
        let expected = [
            r#"[{"row":0,"start":0,"length":10}]"#,
            r#"[{"row":0,"start":10,"length":5},1]"#,
        ];
        assert_eq!(lines, expected);
    }
}
