//! The commands that build one of the workspace's programs, and then become it.

use std::ffi::OsString;
use std::process::Command;

use crate::Result;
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

fn install_python_peers() -> Result {
    let environment = root().join(".venv");
    let python = if cfg!(windows) {
        environment.join("Scripts/python.exe")
    } else {
        environment.join("bin/python")
    };
    if !python.exists() {
        let mut create = Command::new("python3");
        create.args(["-m", "venv"]).arg(&environment).run()?;
    }

    let requests = [
        "numpy==2.4.6 torch==2.16.0 pyarrow==27.0.0",
        // Only one function of each is used, and their dependencies are a whole GPU stack.
        "--no-deps verl==0.9.1 megatron-core==0.16.1",
    ];
    for request in requests {
        let mut pip = Command::new(&python);
        pip.args(["-m", "pip", "install", "--quiet"]);
        pip.args(request.split(' ')).run()?;
    }
    Ok(())
}
