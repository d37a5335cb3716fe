//! What a cursor saves: which sampler it belongs to, and the bytes of that and of its position.
//!
//! Cursors load in every later release, so all that decides a byte here is frozen. A cursor is
//! written in the earliest version that can hold it, so that earlier releases read it too.

mod fingerprint;
mod history;
mod identity;
mod version_1;
mod version_2;

pub(crate) use fingerprint::Fingerprint;
pub(crate) use history::History;
pub(crate) use identity::{Identity, OrderName, SizingName};

use crate::Result;
use crate::cursor::Cursor;

/// A cursor's frame.
pub(crate) fn write(cursor: &Cursor) -> Vec<u8> {
    let frame = match version_1::Body::of(cursor) {
        Some(body) => version_1::FORMAT.write(&body),
        None => version_2::FORMAT.write(&version_2::Body::of(cursor)),
    };
    frame.expect("integers always serialise")
}

/// Checks the frame, and that some sampler could stand at the numbers in it.
pub(crate) fn read(bytes: &[u8]) -> Result<Cursor> {
    let frame = version_2::FORMAT.read(bytes)?;
    let cursor = match frame.version() {
        1 => frame.body::<version_1::Body>()?.cursor()?,
        _ => frame.body::<version_2::Body>()?.cursor()?,
    };
    cursor.check_possible()?;
    Ok(cursor)
}
