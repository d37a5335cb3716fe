use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{RUN, TEXT, TRAIN, saved_step, text, train, weights, workspace};

fn snapshot(path: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    match path.read_dir() {
        Ok(entries) => entries
            .flat_map(|entry| snapshot(&entry.unwrap().path()))
            .collect(),
        Err(_) => [(path.into(), fs::read(path).unwrap())].into(),
    }
}

/// Checks that the command fails with this message and changes no file.
#[track_caller]
fn assert_refused(mut command: Command, expected: &str) {
    let folder = command.get_current_dir().unwrap().to_owned();
    let (before, output) = (snapshot(&folder), command.output().unwrap());
    assert!(
        output.status.code() == Some(1)
            && output.stdout.is_empty()
            && text(&output.stderr).contains(expected),
        "{output:?}"
    );
    assert!(snapshot(&folder) == before, "it changed a file");
}

#[test]
fn a_foreign_or_damaged_checkpoint_is_refused_and_left_alone() -> std::io::Result<()> {
    let folder = workspace();
    let resume = |run: &str| train(&folder, &format!("{run} --checkpoint saved"));
    weights(resume(&format!("{RUN} --stop-after 1")));
    fs::write(folder.path().join("other"), format!("{}.", *TEXT))?;
    assert_refused(
        resume("--text text --steps 16 --seed 8"),
        "another seed: 7, not 8",
    );
    assert_refused(
        resume("--text text --steps 17 --seed 7"),
        "another --steps: 16, not 17",
    );
    assert_refused(resume("--text other --steps 16 --seed 7"), "another text");

    assert_refused(
        train(&folder, "--checkpoint saved/step-00000001"),
        "name the folder above it",
    );

    let files = snapshot(&folder.path().join("saved"));
    assert_eq!(files.len(), 4);
    for (path, bytes) in &files {
        let (mut flipped, name) = (bytes.clone(), path.file_name().unwrap().to_str().unwrap());
        flipped[bytes.len() / 2] ^= 1;
        for damaged in [Some(&flipped[..]), Some(&bytes[..bytes.len() - 1]), None] {
            damaged.map_or_else(|| fs::remove_file(path), |damaged| fs::write(path, damaged))?;
            assert_refused(resume(RUN), "is damaged");
            assert_refused(resume(RUN), name);
        }
        fs::write(path, bytes)?;
    }

    // As a trainer with another model would have written it.
    let (format, path) = (
        det_rng::frame::Format::new("manifest", 1),
        folder.path().join("saved/step-00000001/manifest"),
    );
    let mut manifest: (u64, BTreeMap<String, String>, BTreeMap<String, [u8; 20]>) =
        format.read(&files[&path]).unwrap().body().unwrap();
    manifest.1.insert("model".into(), "9 layers".into());
    fs::write(path, format.write(&manifest).unwrap())?;
    assert_refused(resume(RUN), "another model: 9 layers, not 2 layers");
    Ok(())
}

#[test]
fn a_bad_text_or_folder_is_named() -> std::io::Result<()> {
    let folder = workspace();
    fs::write(folder.path().join("blank"), "\u{feff}\r\n")?;
    assert_refused(
        train(&folder, "--text blank --checkpoint saved"),
        "cannot train on blank: it is empty",
    );
    weights(train(&folder, "--checkpoint unbegun --stop-after 0"));
    assert_refused(
        train(&folder, "--checkpoint unbegun --seed 1"),
        "another seed",
    );
    assert_refused(train(&folder, "--text gone"), "cannot train on gone");
    assert_refused(
        train(&folder, "--checkpoint blank"),
        "cannot keep checkpoints in blank",
    );
    Ok(())
}

#[cfg(unix)]
#[test]
fn a_save_that_fails_leaves_the_last_checkpoint() {
    let folder = workspace();
    weights(train(
        &folder,
        &format!("{RUN} --checkpoint saved --stop-after 1"),
    ));
    // A limit on the size of files fails a write just as a full disk does.
    let mut command = Command::new("sh");
    command.current_dir(&folder).args([
        "-c",
        &format!("trap '' XFSZ; ulimit -f 9; exec \"$0\" {RUN} --checkpoint saved --stop-after 2"),
        TRAIN,
    ]);
    assert_refused(command, "cannot save step 2");
    assert_eq!(saved_step(&folder), 1);
}

#[cfg(target_os = "linux")]
#[test]
fn a_read_only_folder_is_refused_before_any_step_but_can_be_read() -> std::io::Result<()> {
    let folder = workspace();
    let saved = weights(train(
        &folder,
        &format!("{RUN} --checkpoint saved --stop-after 1"),
    ));
    let read_only = test_support::ReadOnly::new(folder.path(), TRAIN.as_ref())?;
    assert_refused(
        read_only.command(&format!("{RUN} --checkpoint saved")),
        "cannot save in saved: Permission denied",
    );
    assert_refused(
        read_only.command(&format!("{RUN} --checkpoint new")),
        "in new: Permission denied",
    );
    assert_eq!(
        weights(read_only.command(&format!("{RUN} --checkpoint saved --stop-after 1"))),
        saved
    );
    Ok(())
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_log_stops_nothing_and_a_full_report_is_an_error() -> std::io::Result<()> {
    let folder = workspace();
    let (mut full_log, mut full_report) = (
        train(&folder, "--stop-after 1"),
        train(&folder, "--stop-after 1"),
    );
    full_log.stderr(fs::File::create("/dev/full")?);
    full_report.stdout(fs::File::create("/dev/full")?);
    weights(full_log);
    assert_refused(full_report, "cannot write the report: No space left");
    Ok(())
}
