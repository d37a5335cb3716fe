use std::path::Path;
use std::process::Command;

use serde_json::json;

#[test]
fn every_recorded_output_is_reproduced() {
    let tally = samestep_tests::replay(&Path::new(env!("CARGO_MANIFEST_DIR")).join("vectors"));
    assert!(tally.failures.is_empty() && tally.passed >= 780, "{tally}");
}

#[test]
fn the_runner_fails_just_the_cases_that_are_wrong() -> std::io::Result<()> {
    let round = |input: serde_json::Value, outcome: &str, value| json!({ "op": "round_by", "input": input, outcome: value });
    let (fine, zero) = (
        || json!({ "total": 7, "multiple": 2, "up": true }),
        || json!({ "total": 7, "multiple": 0 }),
    );
    let draws = |result| json!({ "op": "py_random", "input": { "seed": "0", "calls": [{ "fn": "getrandbits", "k": 0, "size": 17 }] }, "expect": { "results": [result] } });
    let right = [
        round(fine(), "expect", json!({ "value": 8 })),
        round(zero(), "error", json!(true)),
        draws(json!({ "head": ["0", "0", "0"] })),
    ];
    let wrong = [
        round(fine(), "expect", json!({ "value": 6 })),
        round(fine(), "expect", json!({ "value": 8, "another": 1 })),
        round(fine(), "expect", json!({})),
        round(fine(), "error", json!(true)),
        round(zero(), "expect", json!({ "value": 8 })),
        round(json!({ "total": "seven" }), "error", json!(true)),
        draws(json!({ "head": ["0", "0", "0"], "sha1": "0" })),
        draws(json!({ "head": ["0", "0"] })),
        json!({ "op": "unknown", "input": {}, "error": true }),
        json!({ "op": "py_random", "input": { "seed": "0", "calls": [{ "fn": "shuffle", "n": u64::MAX }] }, "error": true }),
        json!(17),
    ];
    let folder = tempfile::tempdir()?;
    std::fs::create_dir(folder.path().join("any"))?;
    std::fs::write(
        folder.path().join("any/name.json"),
        json!({ "cases": ([&wrong[..], &right].concat()) }).to_string(),
    )?;
    std::fs::write(folder.path().join("broken.json"), "{")?;
    let output = Command::new(env!("CARGO_BIN_EXE_conformance"))
        .arg(folder.path())
        .output()?;
    assert!(
        output.status.code() == Some(1) && output.stdout.ends_with(b"\n3 passed, 12 failed\n"),
        "{output:?}"
    );
    assert_eq!(
        samestep_tests::replay(tempfile::tempdir()?.path())
            .failures
            .len(),
        1,
        "no cases is a failure"
    );
    Ok(())
}
