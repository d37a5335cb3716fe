//! One rank: what changes the weights, and what does not.

use std::fs;

use train_state::Folder;

use crate::{
    RUN, RUN_SAVING_EVERY_STEP, TEXT, UNBROKEN, assert_said, run_until, saved_step, stdout, train,
    weights, weights_in, workspace,
};

#[test]
fn the_seed_matters() {
    let folder = workspace();
    let other_seed = train(&folder, "--text text --steps 16 --seed 8");
    assert_ne!(weights(other_seed), *UNBROKEN);
}

#[test]
fn the_encoding_and_the_number_of_threads_do_not_matter() {
    let folder = workspace();
    let from_windows = format!("\u{feff}{}", TEXT.replace('\n', "\r\n"));
    let utf16 = Vec::from_iter(from_windows.encode_utf16().flat_map(u16::to_le_bytes));
    fs::write(folder.path().join("text"), utf16).unwrap();

    let mut command = train(&folder, RUN);
    command.env("RAYON_NUM_THREADS", "1");
    assert_eq!(weights(command), *UNBROKEN);
}

#[test]
fn stopping_and_resuming_changes_nothing() {
    let folder = workspace();
    for (start, flags, is_finished) in [
        (0, "--stop-after 5", false),
        (5, "--stop-after 3", false),
        (5, "--stop-after 11 --checkpoint-every 4", false),
        (11, "", true),
        (16, "--stop-after 99", true),
    ] {
        let arguments = format!("{RUN} --checkpoint new/saved {flags}");
        let output = train(&folder, &arguments).output().unwrap();
        assert_said(&output, &format!("starting at step {start}\n"));
        assert_eq!(weights_in(&output) == *UNBROKEN, is_finished);
    }

    let saved = Folder::new(folder.path().join("new/saved"));
    assert_eq!(saved.steps().unwrap(), [16], "older ones are removed");
}

#[test]
fn being_killed_in_the_middle_of_saves_changes_nothing() {
    let folder = workspace();

    // The moments of a save, each known by a path that exists then: its folder has appeared, its
    // files are written one by one, and it has just been renamed.
    for sign in [
        "saved/.partial",
        "saved/.partial/DRAFT/cursor",
        "saved/.partial/DRAFT/moments.safetensors",
        "saved/.partial/DRAFT/manifest",
        "saved",
    ] {
        let start = saved_step(&folder);
        let sign = sign.replace("DRAFT", &format!("step-{:08}", start + 2));
        let mut child = run_until(train(&folder, RUN_SAVING_EVERY_STEP), || {
            match saved_step(&folder).saturating_sub(start) {
                0 => false,
                1 => folder.path().join(&sign).exists(),
                // The moment slipped by between two looks. Waiting on would use up the run.
                _ => true,
            }
        });
        child.kill().unwrap();

        assert!(!child.wait().unwrap().success(), "it should be killed");
        assert!(saved_step(&folder) > start, "it should have resumed");
    }

    assert_eq!(weights(train(&folder, RUN_SAVING_EVERY_STEP)), *UNBROKEN);
}

#[test]
fn it_learns_more_than_the_frequencies_of_bytes() {
    let output = train(&workspace(), "--steps 40").output().unwrap();
    let first_line = stdout(&output).lines().next().unwrap();
    let figures: Vec<f64> = first_line
        .split(' ')
        .filter_map(|word| word.parse().ok())
        .collect();

    let [loss, entropy] = figures[..] else {
        panic!("the report should start with two figures: {output:?}");
    };
    assert!(loss < entropy - 0.2, "{first_line}");
}
