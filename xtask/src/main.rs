//! The workspace's commands. This links no workspace crate, so it builds in a second and builds only what is asked for.

mod api;
mod ci;
mod launch;
mod package;
mod platforms;
mod shell;

use std::ffi::OsString;
use std::process::ExitCode;

use xtask::mpirun;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

const USAGE: &str = "\
usage: cargo xtask COMMAND

  demo [--ranks N] [OPTIONS]   train a small transformer; --help lists the options
  ci [--mpi]                   format, lints, tests and docs; with --mpi, the tests on real ranks too
  conformance [DIR]            replay the recorded outputs of the Python originals
  bench [PREFIX] [OPTIONS]     time the crates beside their peers; --help lists the options
  hunt [--cases N] [--seed S]  fuzz candle's own operations
  api [--write]                compare the public API with the listings in docs/api, or rewrite them
  cuda                         type-check the cuda feature, with no toolkit
  arm                          check the pinned values and the vectors on Arm, under qemu
  package                      build the five .crate files, and use them from outside the checkout";

fn main() -> ExitCode {
    if std::env::var_os(platforms::STAND_IN).is_some() {
        return ExitCode::from(u8::from(
            platforms::stand_in_for_nvcc(&Vec::from_iter(std::env::args_os())).is_err(),
        ));
    }
    let mut arguments = std::env::args_os().skip(1);
    let (command, rest): (_, Vec<OsString>) =
        (arguments.next().unwrap_or_default(), arguments.collect());
    let is = |flag: &str| rest == [flag];
    let result = match command.to_str().unwrap_or_default() {
        "demo" => launch::demo(rest),
        "bench" => launch::bench(rest),
        "hunt" => launch::run(&["--release", "--package", "hunt"], &rest),
        "conformance" => launch::run(&["--package", "samestep-tests"], &rest),
        "ci" if rest.is_empty() || is("--mpi") => ci::run(is("--mpi")),
        "api" if rest.is_empty() || is("--write") => api::run(is("--write")),
        "cuda" if rest.is_empty() => platforms::check_cuda(),
        "arm" if rest.is_empty() => platforms::test_on_arm(),
        "package" if rest.is_empty() => package::run(),
        "help" | "--help" | "-h" => {
            println!("{USAGE}");
            Ok(())
        }
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    };
    if let Err(error) = &result {
        eprintln!("error: {error}");
    }
    ExitCode::from(u8::from(result.is_err()))
}
