//! Keys and streams in the saved-state frame.
//!
//! postcard writes a struct's fields in their order, without their names. So the order and the
//! types here are frozen, and a new field is a new version.

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::frame::Format;

const KEY: Format = Format::new("key", 1);
const STREAM: Format = Format::new("stream", 1);

/// Version 1 of `key`. Any 32 bytes are a key.
#[derive(Serialize, Deserialize)]
pub(crate) struct SavedKey {
    /// Eight little-endian words.
    pub(crate) bytes: [u8; 32],
}

impl SavedKey {
    pub(crate) fn write(&self) -> Vec<u8> {
        KEY.write(self).expect("an array always serialises")
    }

    pub(crate) fn read(bytes: &[u8]) -> Result<SavedKey> {
        KEY.read(bytes)?.body()
    }
}

/// Version 1 of `stream`. A stream can be at any position.
#[derive(Serialize, Deserialize)]
pub(crate) struct SavedStream {
    /// Eight little-endian words.
    pub(crate) key: [u8; 32],
    /// How many words have been drawn.
    pub(crate) position: u64,
}

impl SavedStream {
    pub(crate) fn write(&self) -> Vec<u8> {
        STREAM.write(self).expect("integers always serialise")
    }

    pub(crate) fn read(bytes: &[u8]) -> Result<SavedStream> {
        STREAM.read(bytes)?.body()
    }
}
