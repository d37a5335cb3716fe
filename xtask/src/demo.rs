//! `cargo xtask demo` and `cargo xtask fine-tune`: the two trainers, each built with the features
//! that its arguments call for.

use std::ffi::OsString;
use std::ops::Range;
use std::path::Path;

use xtask::mpirun;

use crate::shell::{Run, is_installed};
use crate::{Result, programs};

/// Each trainer's number of logical shards. It checks `--ranks` against this too, but only after a
/// long build.
const TRAINER_SHARDS: usize = 8;

pub(crate) fn run(arguments: &[OsString]) -> Result {
    run_trainer(vec!["--package", "train"], arguments)
}

pub(crate) fn fine_tune(arguments: &[OsString]) -> Result {
    let mut cargo_options = vec!["--package", "fine-tune"];
    if may_download(arguments) {
        cargo_options.extend(["--features", "hub"]);
    }
    run_trainer(cargo_options, arguments)
}

/// The hub's client takes minutes to build, so it is left out where the model is plainly a path.
fn may_download(arguments: &[OsString]) -> bool {
    if arguments
        .iter()
        .any(|word| word == "--help" || word == "-h")
    {
        return false;
    }
    let Some(model) = find_option(arguments, "--model") else {
        return true;
    };
    !Path::new(&model.value).exists() && !model.value.starts_with(['.', '/'])
}

fn run_trainer(mut cargo_options: Vec<&str>, arguments: &[OsString]) -> Result {
    cargo_options.push("--release");
    if find_option(arguments, "--device").is_some_and(|device| device.value == "cuda") {
        check_cuda_toolkit()?;
        cargo_options.extend(["--features", "cuda"]);
    }

    let Some(option) = find_option(arguments, "--ranks") else {
        return programs::run(&cargo_options, arguments);
    };
    let ranks = parse_ranks(&option.value)?;

    let Ok(launcher) = mpirun::words(ranks) else {
        // The trainer's own `--ranks` starts threads.
        eprintln!("MPI is not installed, so each rank will be a thread of one process.");
        return programs::run(&cargo_options, arguments);
    };

    // Under mpirun each process is one rank, so the trainer must not see the option.
    let mut arguments = arguments.to_vec();
    arguments.drain(option.indices);
    run_under_mpirun(&launcher, ranks, &cargo_options, &arguments)
}

fn run_under_mpirun(
    launcher: &[String],
    ranks: usize,
    cargo_options: &[&str],
    arguments: &[OsString],
) -> Result {
    // cargo builds the trainer once, and then starts it through its "runner".
    let runner = format!("target.'cfg(all())'.runner = {launcher:?}");
    let mut cargo_options = cargo_options.to_vec();
    cargo_options.extend(["--features", "mpi", "--config", &runner]);
    let mut command = programs::cargo_run(&cargo_options, arguments)?;

    // Each process would otherwise start a thread for every core.
    if std::env::var_os("RAYON_NUM_THREADS").is_none() {
        let cores = std::thread::available_parallelism()?.get();
        let threads = (cores / ranks).max(1);
        command.env("RAYON_NUM_THREADS", threads.to_string());
    }
    command.replace_process()
}

fn check_cuda_toolkit() -> Result {
    if std::env::var_os("NVCC").is_some() || is_installed("nvcc") {
        return Ok(());
    }
    Err(
        "--device cuda needs an NVIDIA GPU and the CUDA toolkit, but nvcc is not on the PATH"
            .into(),
    )
}

fn parse_ranks(text: &str) -> Result<usize> {
    if let Ok(ranks @ 1..=TRAINER_SHARDS) = text.parse() {
        return Ok(ranks);
    }
    let message = format!(
        "--ranks is {text:?}, but must be from 1 to {TRAINER_SHARDS}, the number of logical shards"
    );
    Err(message.into())
}

/// An option among a program's arguments.
#[derive(Debug, PartialEq)]
struct FoundOption {
    /// Empty if the option is the last argument.
    value: String,
    /// The one or two arguments that it takes up.
    indices: Range<usize>,
}

/// Finds `--name VALUE` or `--name=VALUE`.
fn find_option(arguments: &[OsString], name: &str) -> Option<FoundOption> {
    let joined_prefix = format!("{name}=");
    for (index, argument) in arguments.iter().enumerate() {
        if argument == name {
            let value = arguments.get(index + 1).cloned().unwrap_or_default();
            return Some(FoundOption {
                value: value.to_string_lossy().into_owned(),
                indices: index..arguments.len().min(index + 2),
            });
        }
        if let Some(value) = argument.to_string_lossy().strip_prefix(&joined_prefix) {
            return Some(FoundOption {
                value: value.into(),
                indices: index..index + 1,
            });
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(line: &str) -> Vec<OsString> {
        line.split(' ').map(OsString::from).collect()
    }

    fn find_ranks(line: &str) -> Option<(String, Range<usize>)> {
        let option = find_option(&words(line), "--ranks")?;
        Some((option.value, option.indices))
    }

    #[test]
    fn only_a_model_that_is_no_path_needs_the_hub() {
        for line in ["--steps 3", "--model owner/name", "--model=gpt2"] {
            assert!(may_download(&words(line)), "{line}");
        }
        for line in ["--model src", "--model ./mistyped", "--help"] {
            assert!(!may_download(&words(line)), "{line}");
        }
    }

    #[test]
    fn an_option_is_found_in_either_form() {
        assert_eq!(find_ranks("--seed 1 --ranks 3"), Some(("3".into(), 2..4)));
        assert_eq!(find_ranks("--ranks=3 --seed 1"), Some(("3".into(), 0..1)));
        assert_eq!(find_ranks("--seed 1 --ranks"), Some((String::new(), 2..3)));
        assert_eq!(find_ranks("--ranks-of 3"), None);
    }

    #[test]
    fn there_are_no_more_ranks_than_shards() {
        assert_eq!(parse_ranks("8").unwrap(), 8);
        for text in ["0", "9", "-1", "three", ""] {
            let message = parse_ranks(text).unwrap_err().to_string();
            assert!(message.contains("from 1 to 8"), "{message}");
        }
    }
}
