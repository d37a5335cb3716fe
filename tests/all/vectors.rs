//! The recorded outputs of the Python originals, and the runner that replays them.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

#[test]
fn every_recorded_output_is_reproduced() {
    let tally = samestep_tests::replay(&Path::new(env!("CARGO_MANIFEST_DIR")).join("vectors"));
    assert!(tally.failures.is_empty() && tally.passed >= 780, "{tally}");
}

/// A case that rounds 7 up to a multiple. `outcome` is "expect" or "error".
fn rounding(multiple: u64, outcome: &str, value: Value) -> Value {
    let input = json!({ "total": 7, "multiple": multiple, "up": true });
    json!({ "op": "round_by", "input": input, outcome: value })
}

/// A case that draws 17 zeros, which is enough for them to be recorded as a head and a hash.
fn zeros(expected: Value) -> Value {
    let input = json!({ "seed": "0", "calls": [{ "fn": "getrandbits", "k": 0, "size": 17 }] });
    json!({ "op": "py_random", "input": input, "expect": { "results": [expected] } })
}

#[test]
fn the_runner_fails_just_the_cases_that_are_wrong() -> std::io::Result<()> {
    let right = [
        rounding(2, "expect", json!({ "value": 8 })),
        rounding(0, "error", json!(true)),
        zeros(json!({ "head": ["0", "0", "0"] })),
    ];
    let vast_shuffle = json!({ "seed": "0", "calls": [{ "fn": "shuffle", "n": u64::MAX }] });
    let wrong = [
        rounding(2, "expect", json!({ "value": 6 })),
        rounding(2, "expect", json!({ "value": 8, "another": 1 })),
        rounding(2, "expect", json!({})),
        rounding(2, "error", json!(true)),
        rounding(0, "expect", json!({ "value": 8 })),
        zeros(json!({ "head": ["0", "0", "0"], "sha1": "0" })),
        zeros(json!({ "head": ["0", "0"] })),
        // A malformed case, an unknown op and a panic are not the refusal that these expect.
        json!({ "op": "round_by", "input": { "total": "seven" }, "error": true }),
        json!({ "op": "unknown", "input": {}, "error": true }),
        json!({ "op": "py_random", "input": vast_shuffle, "error": true }),
        json!(17),
    ];

    let folder = tempfile::tempdir()?;
    let file = json!({ "cases": ([&wrong[..], &right].concat()) });
    fs::create_dir(folder.path().join("any"))?;
    fs::write(folder.path().join("any/name.json"), file.to_string())?;
    // The twelfth failure.
    fs::write(folder.path().join("broken.json"), "{")?;

    let output = Command::new(env!("CARGO_BIN_EXE_conformance"))
        .arg(folder.path())
        .output()?;
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    let last_line = b"\n3 passed, 12 failed\n";
    assert!(output.stdout.ends_with(last_line), "{output:?}");
    Ok(())
}

#[test]
fn finding_no_case_is_a_failure() -> std::io::Result<()> {
    let empty = tempfile::tempdir()?;
    assert_eq!(samestep_tests::replay(empty.path()).failures.len(), 1);
    Ok(())
}
