//! The vector runner: replays the recorded outputs of the Python originals through the crates' public API.

mod fuzz;
mod group;
mod json;
mod pack;
mod rng;
mod sampler;

use std::fmt;
use std::panic::catch_unwind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use json::{Fields, OutOfRange};
use serde_json::Value;

/// The manual's Rust examples run with the other doctests.
#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/candle-faults.md")]
#[doc = include_str!("../../docs/from-python.md")]
struct Manual;

/// What a run found.
#[derive(Debug, Default)]
pub struct Tally {
    /// The cases that passed.
    pub passed: usize,
    /// A line for each case, or unreadable file, that failed.
    pub failures: Vec<String>,
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.failures
            .iter()
            .try_for_each(|failure| writeln!(f, "FAILED {failure}"))?;
        write!(f, "{} passed, {} failed", self.passed, self.failures.len())
    }
}

/// Replays every `*.json` under `folder`. Finding no case is a failure.
pub fn replay(folder: &Path) -> Tally {
    let (mut tally, mut files) = (Tally::default(), Vec::new());
    if let Err(error) = find(folder, &mut files) {
        tally.failures.push(format!("{error:#}"));
    }
    files.sort();
    for path in files {
        if let Err(error) = replay_file(&path, &mut tally) {
            tally
                .failures
                .push(format!("{}: {error:#}", path.display()));
        }
    }
    if tally.passed == 0 && tally.failures.is_empty() {
        tally
            .failures
            .push(format!("there are no cases under {}", folder.display()));
    }
    tally
}

fn find(path: &Path, files: &mut Vec<PathBuf>) -> Result<()> {
    if path
        .extension()
        .is_some_and(|extension| extension == "json")
        && !path.is_dir()
    {
        files.push(path.into());
    } else if !path.is_file() {
        for entry in path
            .read_dir()
            .with_context(|| format!("cannot read {}", path.display()))?
        {
            find(&entry?.path(), files)?;
        }
    }
    Ok(())
}

fn replay_file(path: &Path, tally: &mut Tally) -> Result<()> {
    let file: Value = serde_json::from_slice(&std::fs::read(path)?)?;
    for (index, case) in file.list("cases")?.iter().enumerate() {
        match catch_unwind(|| judge(case, &file["version"]))
            .unwrap_or_else(|_| Err(anyhow!("it panicked")))
        {
            Ok(()) => tally.passed += 1,
            Err(error) => {
                let name = case
                    .text("name")
                    .map_or(format!("case {index}"), String::from);
                tally
                    .failures
                    .push(format!("{}: {name}: {error:#}", path.display()));
            }
        }
    }
    Ok(())
}

fn judge(case: &Value, version: &Value) -> Result<()> {
    let actual = run(case.text("op")?, case.field("input")?, version);
    match (case.optional("expect"), case["error"] == true) {
        (Some(expected), false) => {
            ensure!(
                expected
                    .as_object()
                    .is_some_and(|fields| !fields.is_empty()),
                "`expect` expects nothing"
            );
            json::compare(expected, &actual?, "expect")
        }
        (None, true) => match actual {
            Err(error) if is_refusal(&error) => Ok(()),
            Err(malformed) => Err(malformed),
            Ok(_) => bail!("it should have been an error"),
        },
        _ => bail!("a case has either `expect` or `\"error\": true`"),
    }
}

/// Whether a crate said no, or its types did, as against the case being malformed.
fn is_refusal(error: &anyhow::Error) -> bool {
    error.is::<det_rng::Error>()
        || error.is::<dyn_sampler::Error>()
        || error.is::<replica_group::Error>()
        || error.is::<seq_pack::Error>()
        || error.is::<tensor_fuzz::Error>()
        || error.is::<OutOfRange>()
}

fn run(op: &str, input: &Value, version: &Value) -> Result<Value> {
    match op {
        "np_seed_sequence" => rng::seed_sequence(input),
        "np_generator" => rng::generator(input),
        "np_random_state" => rng::random_state(input),
        "torch" => rng::torch(input, version),
        "py_random" => rng::python(input),
        "energon" => rng::energon(input, version),
        "seed_from_args" => rng::seed_from_args(input),
        "batches" | "digest" => sampler::batches(input),
        "len" => sampler::len(input),
        "round_by" => sampler::round_by(input),
        "ffd" | "kk" | "balanced_greedy" => pack::allocate(op, input),
        "split" => pack::split(input),
        "synced" => pack::synced(input),
        "align" | "pad_to_length" => pack::pad(op, input),
        "pad_mb_list" => pack::pad_list(input),
        "strided" => group::strided(input),
        "from_assignment" | "transpose" | "const_refinement" | "popxl_refinement" => {
            group::assigned(op, input)
        }
        "megatron" => group::megatron(input),
        "mesh" => group::mesh(input),
        "take" => fuzz::take(input, version),
        "preset" => fuzz::preset(input),
        _ => bail!("the op {op:?} is unknown"),
    }
}
