//! The crate from outside.

#[cfg(feature = "candle")]
mod adamw;
mod drafts;
mod falling_back;
mod folders;
#[cfg(feature = "candle")]
mod tensors;

use std::fs;
use std::path::Path;

use tempfile::TempDir;
use train_state::{Folder, Result, Saved, Saver, Settings};

/// A folder for checkpoints, which lasts as long as the first of the two.
fn new_folder() -> (TempDir, Folder) {
    let temporary = tempfile::tempdir().unwrap();
    let folder = Folder::new(temporary.path().join("run"));
    (temporary, folder)
}

/// Saves `step`, with the one file `weights`.
fn save(saver: &Saver, step: u64, weights: &str) -> Result<Saved> {
    let mut draft = saver.begin(step)?;
    draft.write("weights", weights.as_bytes())?;
    draft.commit(&Settings::new().with("seed", 7))
}

/// The step and the weights that a run would resume from.
fn resumed(folder: &Folder) -> Result<(u64, String)> {
    let checkpoint = folder.latest()?.expect("there is no checkpoint");
    let weights = String::from_utf8(checkpoint.read("weights")?).unwrap();
    Ok((checkpoint.step(), weights))
}

/// What `folder` holds beside the lock, in order.
fn names_in(folder: &Path) -> Vec<String> {
    let mut names = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        names.push(entry.unwrap().file_name().into_string().unwrap());
    }
    names.retain(|name| name != ".lock");
    names.sort();
    names
}

#[track_caller]
fn assert_fails<T>(result: Result<T>, kind: train_state::ErrorKind, expected: &str) {
    let error = result.err().expect("it should fail");
    assert_eq!(error.kind(), kind, "{error}");
    assert!(error.to_string().contains(expected), "{error}");
}
