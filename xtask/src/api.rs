//! `cargo xtask api`: has rustdoc describe each crate as JSON, and hands that to `api-check`.

use std::ffi::OsString;
use std::process::Command;

use crate::Result;
use crate::shell::{Run, cargo};
use crate::workspace::{self, CRATES};

/// Set while this program stands in for rustdoc.
pub(crate) const STAND_IN: &str = "SAMESTEP_RUSTDOC_STAND_IN";

pub(crate) fn run(flags: &[OsString]) -> Result {
    let everything = workspace::everything(true);
    cargo(&format!("doc --locked --no-deps --lib {everything}"))
        .env("RUSTDOC", std::env::current_exe()?)
        .env(STAND_IN, "1")
        .run()?;

    let mut check = cargo("run --locked --quiet --package api-check --");
    check.args(flags).arg(workspace::root());
    check.arg(workspace::target().join("doc"));
    check.args(CRATES.map(|published| published.name)).run()
}

/// Runs rustdoc with JSON as its output.
///
/// A stable toolchain allows that only under `RUSTC_BOOTSTRAP`. Set for cargo as a whole, that
/// variable would make it build most dependencies again, and once more when it is gone.
pub(crate) fn stand_in_for_rustdoc(arguments: &[OsString]) -> Result {
    Command::new("rustdoc")
        .args(arguments)
        .args(["-Z", "unstable-options", "--output-format", "json"])
        .env("RUSTC_BOOTSTRAP", "1")
        .replace_process()
}
