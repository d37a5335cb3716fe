//! `cargo xtask cuda`: type-checks the `cuda` feature on a machine with no CUDA toolkit.
//!
//! candle's build script compiles its kernels with `nvcc`. A type check never looks at them, so
//! this program stands in for `nvcc` and writes empty files.

use std::ffi::OsString;
use std::fs;
use std::path::Path;

use crate::Result;
use crate::shell::{Run, cargo};
use crate::workspace::{CRATES, target};

/// Set while this program stands in for `nvcc`.
pub(crate) const STAND_IN: &str = "SAMESTEP_NVCC_STAND_IN";

pub(crate) fn type_check() -> Result {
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
        fs::write(library, empty_archive)?;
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
