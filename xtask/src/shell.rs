//! Running other programs.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::Result;

/// Each published crate and its features, other than `cuda`.
pub(crate) const CRATES: [(&str, &[&str]); 5] = [
    ("det-rng", &["candle", "nn"]),
    ("dyn-sampler", &["candle"]),
    ("replica-group", &["candle", "mpi"]),
    ("seq-pack", &["candle", "cli"]),
    ("tensor-fuzz", &["candle", "ndarray", "proptest"]),
];

pub(crate) fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .parent()
        .expect("xtask is inside the workspace")
}

pub(crate) fn target() -> PathBuf {
    std::env::var_os("CARGO_TARGET_DIR")
        .and_then(|path| std::path::absolute(path).ok())
        .unwrap_or(root().join("target"))
}

/// cargo, in the workspace, with arguments that are split at spaces.
pub(crate) fn cargo(arguments: &str) -> Command {
    let mut command = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    command
        .current_dir(root())
        .args(arguments.split_whitespace());
    command
}

pub(crate) trait Run {
    fn run(&mut self) -> Result;
    /// Runs it, and returns its standard output.
    fn read(&mut self) -> Result<String>;
}

impl Run for Command {
    fn run(&mut self) -> Result {
        let line = describe(self);
        eprintln!("$ {line}");
        let status = self
            .status()
            .map_err(|cause| format!("cannot run `{line}`: {cause}"))?;
        if status.success() {
            Ok(())
        } else {
            Err(format!("`{line}` failed ({status})").into())
        }
    }

    fn read(&mut self) -> Result<String> {
        let (line, output) = (
            describe(self),
            self.stderr(std::process::Stdio::inherit()).output(),
        );
        eprintln!("$ {line}");
        let output = output.map_err(|cause| format!("cannot run `{line}`: {cause}"))?;
        if output.status.success() {
            Ok(String::from_utf8(output.stdout)?)
        } else {
            Err(format!("`{line}` failed ({})", output.status).into())
        }
    }
}

fn describe(command: &Command) -> String {
    let program = Path::new(command.get_program()).file_name().into_iter();
    program
        .chain(command.get_args())
        .map(|word| word.to_string_lossy())
        .collect::<Vec<_>>()
        .join(" ")
}
