//! Writing the plan: a line of JSON for each pack.
//!
//! A file is never written where it stands. The plan goes to a temporary file beside it, which is
//! synced and then renamed. So whatever fails, the path holds a whole plan or what it held before.
//!
//! A descriptor, such as `/dev/stderr`, is never replaced or emptied, even if it is open on a file.
//! Whoever opened it has decided what that file keeps, and the plan comes after that.

mod links;
mod replacement;
mod signals;

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use indicatif::ProgressBar;

use super::stop::Stop;
use crate::{Packing, Piece};
use links::End;
use replacement::Replacement;

/// Free: the bytes of the plan that are gathered for each write.
const BUFFER_LEN: usize = 1 << 16;
/// Free: the packs that are written between updates of the progress bar.
const PACKS_PER_UPDATE: usize = 1 << 16;

/// Where the plan goes.
pub(super) enum Destination {
    Stdout,
    Stderr,
    /// Any other descriptor that is open for writing. The plan is appended.
    Descriptor(PathBuf),
    /// A pipe or a device, which must not be replaced by a file.
    Stream(PathBuf),
    /// A file, replaced at one stroke once the whole plan is on the disk.
    File(PathBuf),
}

impl Destination {
    /// Finds out what `path` is, and whether a plan of the lengths in `inputs` can be written
    /// there. It leaves the path as it is.
    pub(super) fn check(path: &Path, inputs: &[PathBuf]) -> Result<Destination, Stop> {
        if path == Path::new("-") || path == Path::new("/dev/stdout") {
            return Ok(Destination::Stdout);
        }
        if inputs.iter().any(|input| is_input(path, input)) {
            return Err(Stop::Failed(format!(
                "--output {} is the input, which the plan would replace",
                path.display()
            )));
        }

        match links::follow(path) {
            Ok(End::Descriptor(descriptor)) => Destination::of_descriptor(descriptor)
                .map_err(|cause| Stop::cannot_write(path.display(), cause)),
            Ok(End::Name(name)) => Destination::of_name(path, &name)
                .map_err(|cause| Stop::cannot_write(describe(path, &name), cause)),
            Err(cause) => Err(Stop::cannot_write(path.display(), cause)),
        }
    }

    fn of_descriptor(descriptor: PathBuf) -> io::Result<Destination> {
        // On Linux this is a link, whose own permissions say how the descriptor was opened.
        if fs::symlink_metadata(&descriptor)?.permissions().readonly() {
            return Err(io::Error::other("it is not open for writing"));
        }

        // Opening it by name gives it a position of its own, where the report could write over the
        // plan. So the standard streams are written as they are, by whatever number they come.
        let file = identity(&descriptor);
        if file == identity(Path::new("/dev/stdout")) {
            Ok(Destination::Stdout)
        } else if file == identity(Path::new("/dev/stderr")) {
            Ok(Destination::Stderr)
        } else {
            Ok(Destination::Descriptor(descriptor))
        }
    }

    /// For a `path` whose links, if it has any, end at `name`. They stay, and `name` is written.
    fn of_name(path: &Path, name: &Path) -> io::Result<Destination> {
        // Asked through the links, since the system may forbid following another user's.
        match fs::metadata(path) {
            Ok(metadata) if metadata.is_dir() => return Err(io::ErrorKind::IsADirectory.into()),
            Ok(metadata) if !metadata.is_file() => return Ok(Destination::Stream(path.into())),
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => return Err(cause),
            _ => {}
        }

        // Making a file is the one sure test that a file can be made. Dropping it removes it.
        Replacement::beside(name)?;
        Ok(Destination::File(name.into()))
    }

    pub(super) fn write(&self, packing: &Packing, bar: &ProgressBar) -> Result<(), Stop> {
        match self {
            Destination::Stdout => write_plan(io::stdout().lock(), packing, bar)
                .map_err(|cause| Stop::cannot_write("the plan to standard output", cause)),
            // Not locked: the bar's thread draws there while it holds the bar, which this updates.
            Destination::Stderr => write_plan(io::stderr(), packing, bar)
                .map_err(|cause| Stop::cannot_write("the plan to standard error", cause)),
            Destination::Descriptor(path) => append(path, packing, bar)
                .map_err(|cause| Stop::cannot_write(path.display(), cause)),
            Destination::Stream(path) => write_stream(path, packing, bar)
                .map_err(|cause| Stop::cannot_write(path.display(), cause)),
            Destination::File(path) => replace_file(path, packing, bar)
                .map_err(|cause| Stop::cannot_write(path.display(), cause)),
        }
    }
}

/// What a message calls `path`, whose links end at `name`.
fn describe(path: &Path, name: &Path) -> String {
    if path == name {
        return path.display().to_string();
    }
    format!("{}, a link to {}", path.display(), name.display())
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

fn append(path: &Path, packing: &Packing, bar: &ProgressBar) -> io::Result<()> {
    write_plan(File::options().append(true).open(path)?, packing, bar)
}

fn write_stream(path: &Path, packing: &Packing, bar: &ProgressBar) -> io::Result<()> {
    write_plan(File::create(path)?, packing, bar)
}

fn replace_file(path: &Path, packing: &Packing, bar: &ProgressBar) -> io::Result<()> {
    let mut replacement = Replacement::beside(path)?;
    write_plan(&mut replacement, packing, bar)?;
    replacement.finish()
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
