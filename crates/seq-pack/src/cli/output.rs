//! Writing the plan.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use crate::Packing;
use indicatif::ProgressBar;
use tempfile::NamedTempFile;

use super::Result;

pub(crate) enum Destination {
    Stdout,
    /// A pipe or a device, which must not be replaced by a file.
    Stream(PathBuf),
    /// A file, replaced at one stroke once the whole plan is on the disk.
    File(PathBuf),
}

/// Whether `output` is the input, by any name or as standard input.
fn is_input(output: &Path, input: &Path) -> bool {
    let input = if input == Path::new("-") {
        Path::new("/dev/stdin")
    } else {
        input
    };
    #[cfg(unix)]
    let identity = |path: &Path| {
        fs::metadata(path).ok().map(|file| {
            (
                std::os::unix::fs::MetadataExt::dev(&file),
                std::os::unix::fs::MetadataExt::ino(&file),
            )
        })
    };
    #[cfg(not(unix))]
    let identity = |path: &Path| path.canonicalize().ok();
    output.is_file() && identity(output) == identity(input)
}

/// Keeps the kind, since a closed pipe is no failure.
pub(crate) fn failure(what: impl Display, cause: io::Error) -> io::Error {
    io::Error::new(cause.kind(), format!("cannot write {what}: {cause}"))
}

fn temporary_beside(path: &Path) -> io::Result<NamedTempFile> {
    // Made by hand, so that it gets the usual permissions and not a temporary file's private ones.
    let folder = path
        .parent()
        .filter(|folder| !folder.as_os_str().is_empty())
        .unwrap_or(Path::new("."));
    let file = tempfile::Builder::new()
        .prefix(".seq-pack-")
        .make_in(folder, |path| File::create_new(path))?;
    fs::metadata(path).map_or(Ok(()), |earlier| {
        file.as_file().set_permissions(earlier.permissions())
    })?;
    Ok(file)
}

impl Destination {
    /// Finds out now, before any long work, whether the plan can be written.
    pub(crate) fn open(path: &Path, input: &Path) -> Result<Destination> {
        if path == Path::new("-") || path == Path::new("/dev/stdout") {
            return Ok(Destination::Stdout);
        }
        if is_input(path, input) {
            return Err(format!(
                "--output {} is the input, which the plan would replace",
                path.display()
            )
            .into());
        }
        match fs::metadata(path) {
            Ok(found) if found.is_dir() => {
                Err(failure(path.display(), io::ErrorKind::IsADirectory.into()).into())
            }
            Ok(found) if !found.is_file() => Ok(Destination::Stream(path.into())),
            _ => {
                // A link stays, and what it points to is replaced.
                let path = path.canonicalize().unwrap_or(path.into());
                temporary_beside(&path).map_err(|cause| failure(path.display(), cause))?;
                Ok(Destination::File(path))
            }
        }
    }

    pub(crate) fn write(&self, packing: &Packing, bar: &ProgressBar) -> io::Result<()> {
        let replace = |path: &Path| {
            let file = temporary_beside(path)?;
            write_lines(file.as_file(), packing, bar)?;
            file.as_file().sync_all()?;
            file.persist(path).map(drop).map_err(|failed| failed.error)
        };
        match self {
            Destination::Stdout => write_lines(io::stdout().lock(), packing, bar)
                .map_err(|cause| failure("the plan to standard output", cause)),
            Destination::Stream(path) => File::create(path)
                .and_then(|stream| write_lines(stream, packing, bar))
                .map_err(|cause| failure(path.display(), cause)),
            Destination::File(path) => {
                replace(path).map_err(|cause| failure(path.display(), cause))
            }
        }
    }
}

fn write_lines(out: impl Write, packing: &Packing, bar: &ProgressBar) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, out);
    for (index, pack) in packing.iter().enumerate() {
        for (place, piece) in pack.pieces().enumerate() {
            out.write_all(if place == 0 { b"[" } else { b"," })?;
            match piece.range {
                None => serde_json::to_writer(&mut out, &piece.row)?,
                Some(part) => write!(
                    out,
                    r#"{{"row":{},"start":{},"length":{}}}"#,
                    piece.row,
                    part.start,
                    part.len()
                )?,
            }
        }
        out.write_all(b"]\n")?;
        if index % (1 << 16) == 0 {
            bar.set_position(index as u64);
        }
    }
    out.flush()
}
