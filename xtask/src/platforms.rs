//! Checks for other hardware than this machine's: CUDA with no toolkit, and Arm under an emulator.

use std::ffi::OsString;
use std::path::Path;

use crate::Result;
use crate::shell::{CRATES, Run, cargo, target};

/// Set while this program stands in for `nvcc`.
pub(crate) const STAND_IN: &str = "SAMESTEP_NVCC_STAND_IN";

pub(crate) fn check_cuda() -> Result {
    let features = CRATES.map(|(name, _)| format!("{name}/cuda")).join(",")
        + ",train/cuda,samestep-tests/cuda";
    cargo(&format!(
        "clippy --locked --workspace --all-targets --features {features} -- --deny warnings"
    ))
    // A folder of its own, or the empty kernels would be cached for a real build.
    .env("CARGO_TARGET_DIR", target().join("cuda-check"))
    .env("NVCC", std::env::current_exe()?)
    .envs([
        (STAND_IN, "1"),
        ("CUDARC_CUDA_VERSION", "13000"),
        ("CUDA_COMPUTE_CAP", "90"),
    ])
    .run()
}

/// The pinned values and the vectors.
pub(crate) fn test_on_arm() -> Result {
    let on_arm = |command: &str| {
        cargo(&format!(
            "{command} --locked --target aarch64-unknown-linux-gnu"
        ))
        .env("CARGO_TARGET_DIR", target().join("arm"))
        .env(
            "CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER",
            "aarch64-linux-gnu-gcc",
        )
        .env(
            "CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER",
            "qemu-aarch64 -L /usr/aarch64-linux-gnu",
        )
        .run()
    };
    on_arm(&format!(
        "test --test all {} pinned",
        CRATES
            .map(|(name, _)| format!("--package {name}"))
            .join(" ")
    ))?;
    on_arm("run --package samestep-tests")
}

/// Writes empty files where `nvcc` would write its outputs.
pub(crate) fn stand_in_for_nvcc(arguments: &[OsString]) -> Result {
    let after = |flag: &str| {
        arguments
            .iter()
            .skip_while(|argument| *argument != flag)
            .nth(1)
    };
    if let Some(output) = after("-o") {
        std::fs::write(output, "!<arch>\n")?;
    }
    if let Some((folder, name)) = after("--output-directory").zip(
        arguments
            .last()
            .and_then(|source| Path::new(source).file_name()),
    ) {
        std::fs::write(Path::new(folder).join(name).with_extension("ptx"), "")?;
    }
    Ok(())
}
