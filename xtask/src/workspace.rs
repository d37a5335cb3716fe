//! What the workspace holds, and where.

use std::path::{Path, PathBuf};

/// A published crate.
pub(crate) struct Crate {
    pub(crate) name: &'static str,
    /// All but `cuda`, which each crate has, and which needs a toolkit to build.
    pub(crate) features: &'static [&'static str],
}

pub(crate) const CRATES: [Crate; 6] = [
    Crate {
        name: "det-rng",
        features: &["candle", "nn"],
    },
    Crate {
        name: "dyn-sampler",
        features: &["candle"],
    },
    Crate {
        name: "replica-group",
        features: &["candle", "mpi"],
    },
    Crate {
        name: "seq-pack",
        features: &["candle", "cli"],
    },
    Crate {
        name: "tensor-fuzz",
        features: &["candle", "ndarray", "proptest"],
    },
    Crate {
        name: "train-state",
        features: &["candle"],
    },
];

/// The unpublished packages that have an `mpi` feature.
const MPI_USERS: [&str; 4] = ["fine-tune", "recipes", "samestep-tests", "train"];

/// cargo's options for all the packages, with every feature but `cuda`, and `mpi` only if asked.
pub(crate) fn everything(mpi: bool) -> String {
    let mut features = Vec::new();
    for published in CRATES {
        for &feature in published.features {
            if mpi || feature != "mpi" {
                features.push(format!("{}/{feature}", published.name));
            }
        }
    }
    if mpi {
        for package in MPI_USERS {
            features.push(format!("{package}/mpi"));
        }
    }
    format!("--workspace --features {}", features.join(","))
}

/// cargo's options for the published crates, with no features.
pub(crate) fn published() -> String {
    let options = CRATES.map(|published| format!("--package {}", published.name));
    options.join(" ")
}

pub(crate) fn root() -> &'static Path {
    let xtask = Path::new(env!("CARGO_MANIFEST_DIR"));
    xtask.parent().expect("xtask is inside the workspace")
}

/// cargo's target folder.
pub(crate) fn target() -> PathBuf {
    match std::env::var_os("CARGO_TARGET_DIR").map(std::path::absolute) {
        Some(Ok(folder)) => folder,
        _ => root().join("target"),
    }
}
