//! A replay token: a case in the saved-state frame, as hexadecimal text.

use det_rng::frame::Format;
use serde::{Deserialize, Serialize};

use crate::{Error, ErrorKind, Result};

const FORMAT: Format = Format::new("case", 1);

/// The body of a token. Its fields are saved in this order, and a new field is a new version.
///
/// It holds no tensor. Replaying checks it against a description, and makes the case again.
#[derive(Serialize, Deserialize)]
pub(crate) struct SavedCase {
    /// Of the description that gives the recipe its meaning.
    pub(crate) fingerprint: u32,
    pub(crate) recipe: Vec<u64>,
}

impl SavedCase {
    pub(crate) fn to_token(&self) -> Result<String> {
        Ok(hex::encode(FORMAT.write(self)?))
    }

    pub(crate) fn from_token(token: &str) -> Result<SavedCase> {
        // A token that was pasted, or read from a file, often comes with a line break.
        let Ok(bytes) = hex::decode(token.trim()) else {
            let message = "the saved state is not pairs of hexadecimal digits";
            return Err(Error::new(ErrorKind::NotSavedState, message));
        };
        Ok(FORMAT.read(&bytes)?.body()?)
    }
}
