//! What a cursor saves.

pub(crate) mod identity;
