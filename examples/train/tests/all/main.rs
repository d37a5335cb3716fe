//! The trainer as a real process: stopped, killed, resumed and refused.

mod golden;
#[cfg(feature = "mpi")]
mod ranks;
mod refusals;
mod resuming;
#[cfg(unix)]
mod terminating;
mod threads;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use det_rng::Key;
use tempfile::TempDir;

const TRAIN: &str = env!("CARGO_BIN_EXE_train");

/// A short run on the file `text`.
const RUN: &str = "--text text --steps 16 --seed 7";

/// [`RUN`], with a save in the folder `saved` after every step.
const RUN_SAVING_EVERY_STEP: &str =
    "--text text --steps 16 --seed 7 --checkpoint saved --checkpoint-every 1";

/// 48 kB of paragraphs, from one word to several times the model's context. Their words are drawn
/// with a fixed key from the built-in text, so they never change.
static TEXT: LazyLock<String> = LazyLock::new(|| {
    let words = Vec::from_iter(include_str!("../../src/built_in.txt").split_whitespace());
    let mut stream = Key::new(0).stream();

    // Characters of two, three and four bytes in UTF-8, for the tests of other encodings.
    let mut text = String::from("Naïve 一 😀\n\n");
    while text.len() < 48_000 {
        let word_count: usize = stream.integer(1..=80).unwrap();
        for written in 1..=word_count {
            text += words[stream.integer(0..words.len()).unwrap()];
            text += if written % 12 == 0 { "\n" } else { " " };
        }
        text += "\n\n";
    }
    text
});

/// The digest of the weights that [`RUN`] ends with, on one rank and with no stop.
static UNBROKEN: LazyLock<String> = LazyLock::new(|| weights(train(&workspace(), RUN)));

/// A fresh folder that holds [`TEXT`] as the file `text`.
fn workspace() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("text"), &*TEXT).unwrap();
    folder
}

/// The trainer, ready to start in `folder`.
fn train(folder: &TempDir, arguments: &str) -> Command {
    let mut command = Command::new(TRAIN);
    command.current_dir(folder);
    command.args(arguments.split_whitespace());
    command
}

fn stdout(output: &Output) -> &str {
    str::from_utf8(&output.stdout).unwrap()
}

/// Asserts that a run wrote `expected` to standard error.
#[track_caller]
fn assert_said(output: &Output, expected: &str) {
    let stderr = str::from_utf8(&output.stderr).unwrap();
    assert!(stderr.contains(expected), "no {expected:?} in {output:?}");
}

/// The digest on the last line of a run, which has to have succeeded.
#[track_caller]
fn weights_in(output: &Output) -> String {
    assert!(output.status.success(), "{output:?}");
    let last_line = stdout(output).lines().last().unwrap_or_default();
    let digest = last_line.strip_prefix("weights ").unwrap_or_default();
    assert_eq!(digest.len(), 40, "{output:?}");
    digest.into()
}

/// Runs `command` to its end, and returns the digest of its weights.
#[track_caller]
fn weights(mut command: Command) -> String {
    weights_in(&command.output().unwrap())
}

/// The contents of every file at or below `path`.
fn snapshot(path: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    if !path.is_dir() {
        return BTreeMap::from([(path.into(), fs::read(path).unwrap())]);
    }
    let mut files = BTreeMap::new();
    for entry in path.read_dir().unwrap() {
        files.extend(snapshot(&entry.unwrap().path()));
    }
    files
}

/// Asserts that `command` fails with this message, reports nothing and changes no file.
#[track_caller]
fn assert_run_refused(mut command: Command, expected: &str) -> Output {
    let folder = command.get_current_dir().unwrap().to_owned();
    let before = snapshot(&folder);
    let output = command.output().unwrap();

    assert_eq!(output.status.code(), Some(1), "{output:?}");
    assert_eq!(stdout(&output), "");
    assert_said(&output, expected);
    assert!(snapshot(&folder) == before, "it changed a file");
    output
}

/// The step of the newest checkpoint in the folder `saved`, or 0 if there is none yet.
fn saved_step(folder: &TempDir) -> u64 {
    let Ok(entries) = folder.path().join("saved").read_dir() else {
        return 0;
    };
    let mut newest = 0;
    for entry in entries.flatten() {
        if let Some(step) = entry.file_name().to_string_lossy().strip_prefix("step-") {
            newest = newest.max(step.parse().unwrap());
        }
    }
    newest
}

/// Starts a run, and returns once `is_ready` holds or the run has ended.
fn run_until(mut command: Command, mut is_ready: impl FnMut() -> bool) -> Child {
    command.stdout(Stdio::null()).stderr(Stdio::null());
    let mut child = command.spawn().unwrap();

    let start = Instant::now();
    while !is_ready() && child.try_wait().unwrap().is_none() {
        assert!(start.elapsed() < Duration::from_secs(300), "the run hangs");
        // Short enough to catch a save between two of its files.
        std::thread::sleep(Duration::from_micros(200));
    }
    child
}
