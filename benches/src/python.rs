//! The peers that are written in Python.
//!
//! One process runs `peers/serve.py` for all the rows. It reads a line of JSON that names a job,
//! and answers with another. It times the job itself, so the pipe costs the peer nothing.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::memory::Peak;

/// The interpreter of the workspace's virtual environment, from this package's folder.
const INTERPRETER: &str = if cfg!(windows) {
    "../.venv/Scripts/python"
} else {
    "../.venv/bin/python"
};

/// The Python peers, which run only under `--peers`.
pub(crate) struct Python {
    process: Option<Process>,
}

struct Process {
    child: Child,
    answers: BufReader<ChildStdout>,
}

/// What a job reports.
pub(crate) struct Answer {
    pub(crate) seconds: f64,
    /// The job's result, or a summary of it, for the benchmark to check.
    pub(crate) result: Value,
    /// Only if the request asked for it.
    pub(crate) peak: Option<Peak>,
}

impl Python {
    /// Peers that answer nothing.
    pub(crate) fn absent() -> Python {
        Python { process: None }
    }

    /// Starts the peers, and waits until they are ready.
    pub(crate) fn start() -> Result<Python> {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR"));
        let mut child = Command::new(folder.join(INTERPRETER))
            .arg(folder.join("peers/serve.py"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .context("cannot start the Python peers; `cargo xtask bench --peers` installs them")?;
        let mut answers = BufReader::new(child.stdout.take().context("no pipe from Python")?);

        // Importing torch takes a core for seconds, which must not fall inside a timing.
        let greeting_len = answers.read_line(&mut String::new())?;
        ensure!(greeting_len > 0, "the Python peers failed to start");

        Ok(Python {
            process: Some(Process { child, answers }),
        })
    }

    pub(crate) fn is_present(&self) -> bool {
        self.process.is_some()
    }

    /// Runs the job that `request` names. There is no answer if the peers are absent.
    pub(crate) fn ask(&mut self, request: &Value) -> Result<Option<Answer>> {
        let Some(process) = &mut self.process else {
            return Ok(None);
        };
        let requests = process.child.stdin.as_mut().context("no pipe to Python")?;
        writeln!(requests, "{request}")?;

        let mut line = String::new();
        process.answers.read_line(&mut line)?;
        // If the process has died, the line is empty and fails here. Its traceback goes straight to
        // our standard error.
        let mut answer: Value = serde_json::from_str(&line).context("the Python peer failed")?;
        let seconds = answer["seconds"].as_f64();
        Ok(Some(Answer {
            seconds: seconds.context("the Python peer gave no time")?,
            result: answer["result"].take(),
            peak: read_peak(&answer["peak"]),
        }))
    }
}

fn read_peak(peak: &Value) -> Option<Peak> {
    Some(Peak {
        whole: peak["whole"].as_f64()?,
        rise: peak["rise"].as_f64()?,
    })
}

impl Drop for Process {
    fn drop(&mut self) {
        // Waiting closes the child's input, which ends it.
        let _ = self.child.wait();
    }
}
