//! The commands that build one of the workspace's programs, and then become it.

use std::ffi::OsString;
use std::process::Command;

use crate::Result;
use crate::python::Environment;
use crate::shell::{Run, cargo};
use crate::workspace::root;

/// `cargo run`, with `cargo_options` to choose the program and `arguments` for it.
pub(crate) fn cargo_run(cargo_options: &[&str], arguments: &[OsString]) -> Result<Command> {
    let mut command = cargo("run --locked --manifest-path");
    command.arg(root().join("Cargo.toml"));
    command.args(cargo_options).arg("--").args(arguments);
    // Paths among the arguments are relative to where the user stands.
    command.current_dir(std::env::current_dir()?);
    Ok(command)
}

pub(crate) fn run(cargo_options: &[&str], arguments: &[OsString]) -> Result {
    cargo_run(cargo_options, arguments)?.replace_process()
}

pub(crate) fn bench(arguments: &[OsString]) -> Result {
    if arguments.iter().any(|argument| argument == "--peers") {
        install_python_peers()?;
    }
    run(&["--release", "--package", "samestep-benches"], arguments)
}

/// The package itself goes in too, since some rows time it.
fn install_python_peers() -> Result {
    let environment = Environment::with_requirements_at(root().join(".venv"))?;
    // It has no wheels, and takes a C++ compiler with OpenMP.
    let lightbinpack = "uv pip install --quiet lightbinpack==0.1.1";
    environment.command(lightbinpack).run()?;
    // Only one function of each is used, and their dependencies are a whole GPU stack.
    let excerpts = "uv pip install --quiet --no-deps verl==0.9.1 megatron-core==0.16.1";
    environment.command(excerpts).run()?;
    if cfg!(all(
        target_arch = "x86_64",
        any(target_os = "linux", windows)
    )) {
        // It has wheels for no other platform, and its dependencies serve only its threads.
        let mkl = "uv pip install --quiet --no-deps mkl==2026.2.0";
        environment.command(mkl).run()?;
    }
    environment.install_samestep()
}
