//! The trainer as a real process: stopped, killed, resumed and refused.

mod golden;
#[cfg(feature = "mpi")]
mod ranks;
mod refusals;
mod resuming;

use std::process::{Child, Command, Output, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use det_rng::Key;
use tempfile::TempDir;

const TRAIN: &str = env!("CARGO_BIN_EXE_train");
/// A short run on the file `text`.
const RUN: &str = "--text text --steps 16 --seed 7";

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

/// The last line of [`RUN`], unbroken.
static UNBROKEN: LazyLock<String> = LazyLock::new(|| weights(train(&workspace(), RUN)));

fn workspace() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("text"), &*TEXT).unwrap();
    folder
}

fn train(folder: &TempDir, arguments: &str) -> Command {
    let mut command = Command::new(TRAIN);
    command
        .current_dir(folder)
        .args(arguments.split_whitespace());
    command
}

fn text(bytes: &[u8]) -> &str {
    str::from_utf8(bytes).unwrap()
}

#[track_caller]
fn last_line(output: &Output) -> String {
    let digest = text(&output.stdout)
        .lines()
        .last()
        .and_then(|line| line.strip_prefix("weights "));
    assert!(
        output.status.success() && digest.is_some_and(|digest| digest.len() == 40),
        "{output:?}"
    );
    digest.unwrap().into()
}

#[track_caller]
fn weights(mut command: Command) -> String {
    last_line(&command.output().unwrap())
}

/// The step of the newest checkpoint in the folder `saved`.
fn saved_step(folder: &TempDir) -> u64 {
    let names = folder
        .path()
        .join("saved")
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.file_name());
    names
        .filter_map(|name| name.to_str()?.strip_prefix("step-")?.parse().ok())
        .max()
        .unwrap_or(0)
}

/// Starts a run, and returns once `ready` holds or the run has ended.
fn run_until(mut command: Command, mut ready: impl FnMut() -> bool) -> Child {
    let (mut child, start) = (
        command
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap(),
        Instant::now(),
    );
    while !ready() && child.try_wait().unwrap().is_none() {
        assert!(start.elapsed() < Duration::from_secs(300), "the run hangs");
        std::thread::sleep(Duration::from_micros(200));
    }
    child
}
