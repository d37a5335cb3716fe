//! What a cursor saves: which sampler it belongs to, and the bytes of that and of its position.
//!
//! Cursors load in every later release, so all that decides a byte here is frozen.

mod fingerprint;
mod format;
mod identity;

pub(crate) use fingerprint::Fingerprint;
pub(crate) use format::SavedCursor;
pub(crate) use identity::{Identity, SizingName};
