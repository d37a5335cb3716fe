//! The process that runs `peers.py`. It times itself, so the pipe costs nothing.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::harness::Bench;

pub(crate) struct Python {
    child: Child,
    answers: BufReader<ChildStdout>,
}

impl Python {
    pub(crate) fn start() -> Result<Python> {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR"));
        let mut child = Command::new(folder.join(if cfg!(windows) {
            "../.venv/Scripts/python"
        } else {
            "../.venv/bin/python"
        }))
        .arg(folder.join("peers.py"))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .context("cannot start the Python peers; `cargo xtask bench --peers` installs them")?;
        let mut answers = BufReader::new(child.stdout.take().context("no pipe from Python")?);
        // Importing torch takes a core for seconds, which must not fall inside a timing.
        ensure!(
            answers.read_line(&mut String::new())? > 0,
            "the Python peers failed to start"
        );
        Ok(Python { child, answers })
    }
}

impl Drop for Python {
    fn drop(&mut self) {
        // Waiting closes its input, which ends it.
        let _ = self.child.wait();
    }
}

impl Bench {
    /// Runs a job of `peers.py` and checks its result. `None` without `--peers`.
    pub(crate) fn python(
        &mut self,
        request: Value,
        check: impl FnOnce(Value) -> Result<()>,
    ) -> Result<Option<f64>> {
        let Some(python) = &mut self.python else {
            return Ok(None);
        };
        writeln!(
            python.child.stdin.as_mut().context("no pipe to Python")?,
            "{request}"
        )?;
        let mut line = String::new();
        python.answers.read_line(&mut line)?;
        let mut answer: Value = serde_json::from_str(&line).context("the Python peer failed")?;
        check(answer["result"].take())?;
        Ok(answer["seconds"].as_f64())
    }
}
