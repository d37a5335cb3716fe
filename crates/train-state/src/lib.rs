#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

// `checkpoint` keeps folders of named files, and knows nothing of what is in them. Its `mod.rs` is
// the file to read first.
//
// A number or a method marked "Frozen" decides values that every release promises, and must not
// change. One marked "Free" may be tuned.

mod checkpoint;
mod error;
mod settings;

pub use checkpoint::{Checkpoint, Contribution, Draft, Folder, Saved, Saver};
pub use error::{Error, ErrorKind, Result};
pub use settings::Settings;
