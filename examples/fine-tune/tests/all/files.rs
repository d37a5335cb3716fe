//! Files as people really have them give the clean file's run.

use std::fs;

use serde_json::json;

use crate::tiny::edit_json;
use crate::{DATA, FINE_TUNE, Finished, Workspace};

const RUN: &str = "--steps 1";

#[test]
fn however_the_data_is_saved_it_is_the_same() {
    let workspace = Workspace::new();
    let clean = workspace.run(RUN);

    let utf16 = format!("\u{feff}{DATA}");
    let forms: [Vec<u8>; 7] = [
        format!("\u{feff}{}", DATA.replace('\n', "\r\n")).into(),
        DATA.replace('\n', "\r").into(),
        DATA.replace('\n', "\n \n\u{feff}").into(),
        DATA.trim_end().into(),
        DATA.replace('{', r#"  {"id": [1], "#).into(),
        DATA.replace('ï', "\\u00ef").into(),
        utf16.encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ];
    for form in forms {
        workspace.write("data.jsonl", form);
        assert_eq!(workspace.run(RUN).weights(), clean.weights());
    }
}

#[test]
fn the_end_token_is_the_tokenisers_or_else_the_models() {
    let workspace = Workspace::new();
    let clean = workspace.run(RUN);
    let config = workspace.path("model/config.json");

    edit_json(&config, &json!({"eos_token_id": 0}));
    workspace.write(
        "model/tokenizer_config.json",
        r#"{"eos_token": {"content": "</s>"}}"#,
    );
    assert_eq!(workspace.run(RUN).weights(), clean.weights());

    fs::remove_file(workspace.path("model/tokenizer_config.json")).unwrap();
    assert_ne!(workspace.run(RUN).weights(), clean.weights());
    edit_json(&config, &json!({"eos_token_id": [2, 0]}));
    assert_eq!(workspace.run(RUN).weights(), clean.weights());

    edit_json(&config, &json!({"eos_token_id": null}));
    workspace.assert_refused(RUN, "nor config.json an eos_token_id");
}

#[test]
fn a_moved_model_resumes() {
    let workspace = Workspace::new();
    workspace.run("--steps 2 --checkpoint saved --stop-after 1");
    fs::rename(workspace.path("model"), workspace.path("moved")).unwrap();
    let resumed = workspace.run("--steps 2 --checkpoint saved --model moved");
    resumed.assert_said("starting at step 1\n");
}

#[test]
fn there_are_built_in_samples() {
    let workspace = Workspace::new();
    let mut command = std::process::Command::new(FINE_TUNE);
    command.current_dir(workspace.path(""));
    command.args(["--model", "model", "--steps", "2"]);
    let run = Finished::from(command);
    run.assert_said("36 samples");
    assert_eq!(run.losses().len(), 2);
}
