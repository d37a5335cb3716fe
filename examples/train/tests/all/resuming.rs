use crate::{
    RUN, TEXT, UNBROKEN, last_line, run_until, saved_step, text, train, weights, workspace,
};

#[test]
fn the_seed_matters_and_threads_and_encodings_do_not() {
    let folder = workspace();
    assert_ne!(
        weights(train(&folder, "--text text --steps 16 --seed 8")),
        *UNBROKEN
    );
    let windows = format!("\u{feff}{}", TEXT.replace('\n', "\r\n"));
    std::fs::write(
        folder.path().join("text"),
        Vec::from_iter(windows.encode_utf16().flat_map(u16::to_le_bytes)),
    )
    .unwrap();
    let mut command = train(&folder, RUN);
    command.env("RAYON_NUM_THREADS", "1");
    assert_eq!(weights(command), *UNBROKEN);
}

#[test]
fn stopping_and_resuming_changes_nothing() {
    let folder = workspace();
    for (start, flags) in [
        (0, "--stop-after 5"),
        (5, "--stop-after 3"),
        (5, "--stop-after 11 --checkpoint-every 4"),
        (11, ""),
        (16, "--stop-after 99"),
    ] {
        let output = train(&folder, &format!("{RUN} --checkpoint new/saved {flags}"))
            .output()
            .unwrap();
        assert!(
            text(&output.stderr).contains(&format!("starting at step {start}\n")),
            "{output:?}"
        );
        assert_eq!(last_line(&output) == *UNBROKEN, start >= 11);
    }
    assert_eq!(
        folder.path().join("new/saved").read_dir().unwrap().count(),
        1,
        "older checkpoints are removed"
    );
}

#[test]
fn being_killed_in_the_middle_of_saves_changes_nothing() {
    let (folder, arguments) = (
        workspace(),
        format!("{RUN} --checkpoint saved --checkpoint-every 1"),
    );
    // The moments of a save: its folder appears, its files are written one by one, and it has just been renamed.
    for moment in ["", "cursor", "moments.safetensors", "manifest", ".."] {
        let (before, path) = (
            saved_step(&folder),
            folder.path().join("saved/.partial").join(moment),
        );
        let mut child = run_until(train(&folder, &arguments), || {
            saved_step(&folder) > before + 1
                || (saved_step(&folder) > before && (moment == ".." || path.exists()))
        });
        child.kill().unwrap();
        assert!(
            !child.wait().unwrap().success() && saved_step(&folder) > before,
            "it should have resumed, and then been killed"
        );
    }
    assert_eq!(weights(train(&folder, &arguments)), *UNBROKEN);
}

#[test]
fn it_learns_more_than_the_frequencies_of_bytes() {
    let output = train(&workspace(), "--steps 40").output().unwrap();
    let figures: Vec<f64> = text(&output.stdout)
        .lines()
        .next()
        .unwrap()
        .split(' ')
        .filter_map(|word| word.parse().ok())
        .collect();
    assert!(
        matches!(figures[..], [loss, entropy] if loss < entropy - 0.2),
        "{output:?}"
    );
}
