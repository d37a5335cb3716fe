//! Where a path leads, through any chain of links.
//!
//! `canonicalize` cannot say. It fails on a link to a file that is yet to be made. And on Linux an
//! open descriptor is itself a link, to the file that it was opened on, which is not ours to
//! replace:
//!
//! ```text
//! /dev/stderr  ->  /proc/self/fd/2  ->  /home/me/log
//!                  the walk ends here
//! ```

use std::path::{Path, PathBuf};
use std::{fs, io};

/// Free: the most links in one chain. It is Linux's own limit.
const MAX_LINKS: usize = 40;

/// The end of a chain of links.
pub(super) enum End {
    /// The name of a process's descriptor, such as `/dev/fd/3`. It may not be open.
    Descriptor(PathBuf),
    /// Any other name that is no link. There may be nothing of that name yet.
    Name(PathBuf),
}

pub(super) fn follow(path: &Path) -> io::Result<End> {
    let mut path = path.to_owned();
    for _ in 0..=MAX_LINKS {
        if holds_descriptors(folder_of(&path)) {
            return Ok(End::Descriptor(path));
        }
        if !path.is_symlink() {
            return Ok(End::Name(path));
        }
        // A relative target starts from its link's folder, and an absolute one replaces the path.
        let target = fs::read_link(&path)?;
        path.pop();
        path.push(target);
    }
    let message = format!("it leads through more than {MAX_LINKS} links");
    Err(io::Error::other(message))
}

/// The folder in which `path` is a name.
pub(super) fn folder_of(path: &Path) -> &Path {
    match path.parent() {
        Some(folder) if !folder.as_os_str().is_empty() => folder,
        _ => Path::new("."),
    }
}

/// Whether the names in `folder` are descriptors.
fn holds_descriptors(folder: &Path) -> bool {
    let Ok(folder) = folder.canonicalize() else {
        return false;
    };
    // Linux has a folder for each process and for each thread, and `/dev/fd` is a link to one.
    let is_linuxs = folder.starts_with("/proc") && folder.ends_with("fd");
    is_linuxs || folder == Path::new("/dev/fd")
}
