//! The trainer as a real process: stopped, killed, resumed and refused.

mod golden;
#[cfg(feature = "mpi")]
mod ranks;
mod refusals;
mod resuming;

use std::path::Path;
use std::process::{Child, Command, Output, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use tempfile::TempDir;

const TRAIN: &str = env!("CARGO_BIN_EXE_train");
/// A short run on the file `text`.
const RUN: &str = "--text text --steps 16 --seed 7";

/// Over 40 kB of real prose: the built-in text, the licence and the manual.
static TEXT: LazyLock<String> = LazyLock::new(|| {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let mut files = vec![
        root.join("examples/train/src/built_in.txt"),
        root.join("LICENSE-APACHE"),
        root.join("README.md"),
    ];
    files.extend(
        root.join("docs")
            .read_dir()
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .filter(|path| path.is_file()),
    );
    files.sort();
    let text = Vec::from_iter(
        files
            .iter()
            .map(|path| std::fs::read_to_string(path).unwrap()),
    )
    .join("\n");
    assert!(
        text.len() >= 40_000,
        "the text has only {} bytes",
        text.len()
    );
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
