//! The commands that build one program and then become it, so that a signal sent to the command reaches the program.

use std::ffi::OsString;
use std::process::Command;

use crate::shell::{Run, cargo, root};
use crate::{Result, mpirun};

/// The trainer checks this too, but only after a long build and after all the processes have started.
const TRAINER_SHARDS: usize = 8;

fn command(cargo_options: &[&str], arguments: &[OsString]) -> Result<Command> {
    let mut command = cargo("run --locked --manifest-path");
    // Paths among the arguments are relative to where the user stands.
    command
        .current_dir(std::env::current_dir()?)
        .arg(root().join("Cargo.toml"))
        .args(cargo_options)
        .arg("--")
        .args(arguments);
    Ok(command)
}

fn replace_process(mut command: Command) -> Result {
    #[cfg(unix)]
    return Err(std::os::unix::process::CommandExt::exec(&mut command).into());
    #[cfg(not(unix))]
    std::process::exit(command.status()?.code().unwrap_or(1));
}

pub(crate) fn run(cargo_options: &[&str], arguments: &[OsString]) -> Result {
    replace_process(command(cargo_options, arguments)?)
}

/// The value of `--name VALUE` or `--name=VALUE`, and which arguments those are.
fn option(arguments: &[OsString], name: &str) -> Option<(String, std::ops::Range<usize>)> {
    arguments.iter().enumerate().find_map(|(at, argument)| {
        match argument.to_str()?.strip_prefix(name)? {
            "" => Some((
                arguments
                    .get(at + 1)
                    .map_or(String::new(), |value| value.to_string_lossy().into()),
                at..at + 2,
            )),
            rest => Some((rest.strip_prefix('=')?.into(), at..at + 1)),
        }
    })
}

pub(crate) fn demo(mut arguments: Vec<OsString>) -> Result {
    let mut options = vec!["--release", "--package", "train"];
    if option(&arguments, "--device").is_some_and(|(device, _)| device == "cuda") {
        let has_toolkit = std::env::var_os("NVCC").is_some()
            || Command::new("nvcc").arg("--version").output().is_ok();
        has_toolkit.then_some(()).ok_or(
            "--device cuda needs an NVIDIA GPU and the CUDA toolkit, but nvcc is not on the PATH",
        )?;
        options.extend(["--features", "cuda"]);
    }
    let Some((ranks, at)) = option(&arguments, "--ranks") else {
        return run(&options, &arguments);
    };
    let count = ranks
        .parse()
        .ok()
        .filter(|count| (1..=TRAINER_SHARDS).contains(count));
    let count = count.ok_or(format!(
        "--ranks is {ranks:?}, but must be from 1 to {TRAINER_SHARDS}, the number of logical shards"
    ))?;
    arguments.drain(at);
    let runner = format!("target.'cfg(all())'.runner = {:?}", mpirun::words(count)?);
    let mut command = command(
        &[&options[..], &["--features", "mpi", "--config", &runner]].concat(),
        &arguments,
    )?;
    if std::env::var_os("RAYON_NUM_THREADS").is_none() {
        command.env(
            "RAYON_NUM_THREADS",
            (std::thread::available_parallelism()?.get() / count)
                .max(1)
                .to_string(),
        );
    }
    replace_process(command)
}

pub(crate) fn bench(arguments: Vec<OsString>) -> Result {
    if arguments.iter().any(|argument| argument == "--peers") {
        let python = root().join(if cfg!(windows) {
            ".venv/Scripts/python.exe"
        } else {
            ".venv/bin/python"
        });
        if !python.exists() {
            Command::new("python3")
                .args(["-m", "venv"])
                .arg(root().join(".venv"))
                .run()?;
        }
        let install = |packages: &[&str]| {
            Command::new(&python)
                .args(["-m", "pip", "install", "--quiet"])
                .args(packages)
                .run()
        };
        install(&["numpy==2.4.6", "torch==2.16.0"])?;
        // Only one function of each is used, and their dependencies are a whole GPU stack.
        install(&["--no-deps", "verl==0.9.1", "megatron-core==0.16.1"])?;
    }
    run(&["--release", "--package", "samestep-benches"], &arguments)
}
