//! `cargo xtask cuda`: what can be checked of CUDA on a machine with no GPU and no toolkit.
//!
//! It type-checks the `cuda` feature. candle's build script compiles its kernels with `nvcc`. A
//! type check never looks at them, so this program stands in for `nvcc` and writes empty files.
//!
//! Then it tests det-rng's own kernel, which is compiled both with NVRTC and as C++ for the host.

use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::process::Command;

use crate::Result;
use crate::python::Environment;
use crate::shell::{Run, cargo};
use crate::workspace::{self, CRATES, target};

/// Set while this program stands in for `nvcc`.
pub(crate) const STAND_IN: &str = "SAMESTEP_NVCC_STAND_IN";

/// Its value when only candle's library of quantised kernels is to be empty. Those are most of a
/// real build's time and size. A program that called one would fail to link.
pub(crate) const ONLY_QUANTISED: &str = "quantised";

/// NVIDIA's own wheel, for the oldest CUDA that the GPU tests are built with.
const NVRTC: &str = "nvidia-cuda-nvrtc==13.0.88";

pub(crate) fn run() -> Result {
    type_check()?;
    if cfg!(target_os = "linux") {
        test_kernel()
    } else {
        eprintln!("The fill kernel was not tested: that needs Linux.");
        Ok(())
    }
}

fn test_kernel() -> Result {
    let environment = Environment::at(target().join("nvrtc"))?;
    let mut install = environment.command("pip install --quiet");
    install.arg(NVRTC).run()?;
    let script = "import nvidia.cu13; print(*nvidia.cu13.__path__)";
    let folder = environment.command("python -c").arg(script).read()?;

    // These packages are the last that `cargo xtask ci` tests, so nothing is built again.
    let mut test = cargo(&format!("test --locked --lib {}", workspace::published()));
    test.args(["--", "--ignored", "fill::device::"]);
    test.env("SAMESTEP_NVRTC", folder.trim()).run()
}

fn type_check() -> Result {
    let mut command = cargo("clippy --locked --workspace --all-targets");
    command.args([
        "--features",
        "train/cuda,fine-tune/cuda,samestep-tests/cuda",
    ]);
    for published in CRATES {
        command.arg(format!("--features={}/cuda", published.name));
    }
    command
        .args(["--", "--deny", "warnings"])
        // A folder of its own, or a real build would find the empty kernels cached.
        .env("CARGO_TARGET_DIR", target().join("cuda-check"))
        .env("NVCC", std::env::current_exe()?)
        .env(STAND_IN, "1")
        // The build scripts would otherwise ask the toolkit and the GPU for these.
        .env("CUDARC_CUDA_VERSION", "13000")
        .env("CUDA_COMPUTE_CAP", "90")
        .run()
}

/// Writes empty files where `nvcc` would write its outputs.
pub(crate) fn stand_in_for_nvcc(arguments: &[OsString]) -> Result {
    if let Some(library) = value_after(arguments, "-o") {
        let empty_archive = "!<arch>\n";
        return Ok(fs::write(library, empty_archive)?);
    }
    if std::env::var_os(STAND_IN).is_some_and(|value| value == ONLY_QUANTISED) {
        return Command::new("nvcc").args(arguments).replace_process();
    }

    // The last argument is a kernel's source, NAME.cu, which would become NAME.ptx.
    if let Some(folder) = value_after(arguments, "--output-directory")
        && let Some(source) = arguments.last()
        && let Some(name) = Path::new(source).file_name()
    {
        fs::write(Path::new(folder).join(name).with_extension("ptx"), "")?;
    }
    Ok(())
}

fn value_after<'a>(arguments: &'a [OsString], flag: &str) -> Option<&'a OsString> {
    let index = arguments.iter().position(|argument| argument == flag)?;
    arguments.get(index + 1)
}
