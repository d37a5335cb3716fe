//! The `seq-pack` command.

use std::ffi::OsString;
use std::io::{self, Write};

use pyo3::prelude::*;

/// Runs the command, and returns its exit status.
#[pyfunction]
pub(crate) fn run_command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| {
        let status = seq_pack::cli::run(arguments);
        // Only a Rust program does this as it ends, and it too lets a failure go.
        let _ = io::stdout().flush();
        status
    })
}
