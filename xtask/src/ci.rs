//! Everything that has to pass, with only a Rust toolchain.

use std::process::Command;

use crate::shell::{CRATES, Run, cargo, target};
use crate::{Result, mpirun};

/// Each ends in checks of its own. The two that only take timings are left out.
const EXAMPLES: [&str; 7] = [
    "data_and_tensor_parallel",
    "fine_tune",
    "fuzz_custom_op",
    "image_batches",
    "load_ahead",
    "python_streams",
    "sample_pack_resume",
];

/// Every feature but `cuda`, and `mpi` only if asked.
pub(crate) fn features(mpi: bool) -> String {
    let crates = CRATES.into_iter().chain([
        ("train", &["mpi"][..]),
        ("recipes", &["mpi"]),
        ("samestep-tests", &["mpi"]),
    ]);
    let all = crates.flat_map(|(name, features)| {
        features
            .iter()
            .map(move |feature| format!("{name}/{feature}"))
    });
    format!(
        "--features {}",
        Vec::from_iter(all.filter(|feature| mpi || !feature.ends_with("/mpi"))).join(",")
    )
}

pub(crate) fn run(mpi: bool) -> Result {
    if mpi {
        mpirun::words(1)?;
    }
    let (features, published) = (
        features(mpi),
        CRATES
            .map(|(name, _)| format!("--package {name}"))
            .join(" "),
    );
    cargo("fmt --all --check").run()?;
    cargo(&format!(
        "clippy --locked --workspace --all-targets {features} -- --deny warnings"
    ))
    .run()?;
    cargo(&format!("test --locked --workspace {features}")).run()?;
    examples(mpi)?;
    cargo(&format!(
        "doc --locked --workspace --no-deps --lib {features}"
    ))
    .env("RUSTDOCFLAGS", "--deny warnings")
    .run()?;

    // Each crate with no features. None turns on another's, so one run of the tests serves for all.
    for (name, _) in CRATES {
        cargo(&format!(
            "clippy --locked --package {name} --all-targets -- --deny warnings"
        ))
        .run()?;
    }
    cargo(&format!("test --locked {published}")).run()?;
    eprintln!(
        "All passed{}.",
        if mpi {
            ""
        } else {
            "; `cargo xtask ci --mpi` runs the tests on several ranks too"
        }
    );
    Ok(())
}

/// Runs what `cargo test` has just built.
fn examples(mpi: bool) -> Result {
    let built = |name| target().join("debug/examples").join(name);
    EXAMPLES
        .iter()
        .try_for_each(|name| Command::new(built(name)).read().map(drop))?;
    if mpi {
        let words = mpirun::words(8)?;
        Command::new(&words[0])
            .args(&words[1..])
            .arg(built(&EXAMPLES[0]))
            .env("RAYON_NUM_THREADS", "1")
            .run()?;
    }
    Ok(())
}
