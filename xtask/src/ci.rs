//! Everything that has to pass, with only a Rust toolchain.

use crate::shell::{CRATES, Run, cargo};
use crate::{Result, mpirun};

/// The other features are turned on by the workspace's own packages. Never `--all-features`, which includes `cuda`.
pub(crate) fn features(mpi: bool) -> &'static str {
    if mpi { "--features seq-pack/cli,train/mpi,samestep-tests/mpi" } else { "--features seq-pack/cli" }
}

pub(crate) fn run(mpi: bool) -> Result {
    if mpi {
        mpirun::words(1)?;
    }
    let (features, published) = (features(mpi), CRATES.map(|(name, _)| format!("--package {name}")).join(" "));
    cargo("fmt --all --check").run()?;
    cargo(&format!("clippy --locked --workspace --all-targets {features} -- --deny warnings")).run()?;
    cargo(&format!("test --locked --workspace {features}")).run()?;
    cargo(&format!("doc --locked --workspace --no-deps --lib {features}"))
        .env("RUSTDOCFLAGS", "--deny warnings")
        .run()?;

    // Each crate with no features. None turns on another's, so one run of the tests serves for all.
    for (name, _) in CRATES {
        cargo(&format!("clippy --locked --package {name} --all-targets -- --deny warnings")).run()?;
    }
    cargo(&format!("test --locked {published}")).run()?;
    eprintln!("All passed{}.", if mpi { "" } else { "; `cargo xtask ci --mpi` runs the tests on several ranks too" });
    Ok(())
}
