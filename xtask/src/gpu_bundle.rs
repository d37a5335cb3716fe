//! `cargo xtask gpu-bundle`: packs the GPU tests for a machine that has a GPU and torch, but no
//! network, no Rust and no CUDA toolkit.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::Result;
use crate::cuda::{ONLY_QUANTISED, STAND_IN};
use crate::python::{Environment, REQUIREMENTS};
use crate::shell::{Run, cargo, is_installed};
use crate::workspace::{root, target};

const MAX_BYTES: u64 = 60_000_000;

/// The oldest GPUs that have all of candle's kernels. The driver compiles those for any later one.
const COMPUTE_CAPABILITY: &str = "80";

const SCRIPTS: [&str; 2] = ["run.py", "timings.py"];

/// The wheel's GPU tests, and what they import.
const PYTHON_TESTS: [&str; 6] = [
    "conftest.py",
    "jobs/gpu.py",
    "launching.py",
    "test_gpu.py",
    "tiny.py",
    "tiny_trainers.py",
];

pub(crate) fn run() -> Result {
    if !is_installed("nvcc") {
        return Err("`nvcc` is not on the PATH; docs/cuda.md says how to get the toolkit".into());
    }
    let bundle = target().join("gpu-bundle");
    if bundle.exists() {
        fs::remove_dir_all(&bundle)?;
    }
    fs::create_dir_all(bundle.join("tests/jobs"))?;

    add_rust_tests(&bundle)?;
    add_python_packages(&bundle)?;
    for name in SCRIPTS {
        fs::copy(root().join("tests/gpu").join(name), bundle.join(name))?;
    }
    for name in PYTHON_TESTS {
        let source = root().join("bindings/python/tests").join(name);
        fs::copy(source, bundle.join("tests").join(name))?;
    }

    let bytes = bytes_under(&bundle)?;
    let folder = bundle.display();
    if bytes >= MAX_BYTES {
        return Err(format!("{folder} has {bytes} bytes, and must be under {MAX_BYTES}").into());
    }
    let megabytes = bytes.div_ceil(1_000_000);
    eprintln!("Copy {folder} ({megabytes} MB) to the GPU's machine, and run `python3 run.py`.");
    Ok(())
}

fn add_rust_tests(bundle: &Path) -> Result {
    let mut build = cargo("test --locked --no-run --package samestep-tests --features cuda");
    build.args(["--test", "all", "--message-format=json-render-diagnostics"]);
    build.env("NVCC", std::env::current_exe()?);
    build.env(STAND_IN, ONLY_QUANTISED);
    // A folder of its own, or another build would find the empty library cached.
    build.env("CARGO_TARGET_DIR", target().join("cuda"));
    if std::env::var_os("CUDA_COMPUTE_CAP").is_none() {
        build.env("CUDA_COMPUTE_CAP", COMPUTE_CAPABILITY);
    }
    let built = test_binary(&build.read()?).ok_or("cargo did not say where the tests are")?;

    let binary = bundle.join("rust-tests");
    let mut strip = Command::new("strip");
    strip.arg("-o").arg(&binary).arg(built).run()?;
    Command::new("gzip").arg(&binary).run()
}

/// The test's path, from cargo's messages. The package's program has one too.
fn test_binary(messages: &str) -> Option<PathBuf> {
    let mut lines = messages.lines();
    let message = lines.find(|line| line.contains(r#""kind":["test"]"#))?;
    let (_, rest) = message.split_once(r#""executable":""#)?;
    let (path, _) = rest.split_once('"')?;
    Some(path.into())
}

/// The wheel, and pytest in case the machine has none. That is pure Python.
fn add_python_packages(bundle: &Path) -> Result {
    let tools = Environment::at(target().join("gpu-tools"))?;
    let install = format!("pip install --quiet --constraint {REQUIREMENTS}");
    tools.command(&install).arg("maturin").run()?;
    let wheel = tools.build_wheel()?;
    let name = wheel.file_name().ok_or("the wheel has no name")?;
    fs::copy(&wheel, bundle.join(name))?;

    let mut pytest = tools.command(&install);
    pytest.args(["pytest", "--no-compile", "--target"]);
    pytest.arg(bundle.join("site")).run()
}

fn bytes_under(folder: &Path) -> Result<u64> {
    let mut bytes = 0;
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            bytes += bytes_under(&path)?;
        } else {
            bytes += path.metadata()?.len();
        }
    }
    Ok(bytes)
}
