//! Bad checkpoints, texts, folders and disks. Each is named, and nothing is changed.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use anyhow::Result;
use det_rng::frame::Format;
use tempfile::TempDir;

use crate::{RUN, TEXT, assert_run_refused, snapshot, train, weights, workspace};

/// `run`, with its checkpoints in the folder `saved`.
fn resume(folder: &TempDir, run: &str) -> Command {
    train(folder, &format!("{run} --checkpoint saved"))
}

/// Saves the first step of [`RUN`], and returns the digest of its weights.
fn save_first_step(folder: &TempDir) -> String {
    weights(resume(folder, &format!("{RUN} --stop-after 1")))
}

#[test]
fn another_runs_checkpoint_is_refused() -> Result<()> {
    let folder = workspace();
    save_first_step(&folder);
    fs::write(folder.path().join("other"), format!("{}.", *TEXT))?;

    for (run, message) in [
        ("--text text --steps 16 --seed 8", "another seed: 7, not 8"),
        (
            "--text text --steps 17 --seed 7",
            "another --steps: 16, not 17",
        ),
        ("--text other --steps 16 --seed 7", "another text"),
    ] {
        assert_run_refused(resume(&folder, run), message);
    }

    let one_checkpoint = train(&folder, "--checkpoint saved/step-00000001");
    assert_run_refused(one_checkpoint, "name the folder above it");
    Ok(())
}

#[test]
fn another_models_checkpoint_is_refused() -> Result<()> {
    /// The step, the settings and the hashes. Spelt out here, it also pins the saved format.
    type Manifest = (u64, BTreeMap<String, String>, BTreeMap<String, [u8; 20]>);

    let folder = workspace();
    save_first_step(&folder);

    // As a trainer with another model would have written it.
    let format = Format::new("manifest", 1);
    let path = folder.path().join("saved/step-00000001/manifest");
    let (step, mut settings, hashes): Manifest = format.read(&fs::read(&path)?)?.body()?;
    settings.insert("model".into(), "9 layers".into());
    fs::write(path, format.write(&(step, settings, hashes))?)?;

    let message = "another model: 9 layers, not 2 layers";
    assert_run_refused(resume(&folder, RUN), message);
    Ok(())
}

#[test]
fn a_damaged_checkpoint_is_refused() -> Result<()> {
    let folder = workspace();
    save_first_step(&folder);
    let files = snapshot(&folder.path().join("saved/step-00000001"));
    assert_eq!(files.len(), 4);

    for (path, bytes) in &files {
        let mut flipped = bytes.clone();
        flipped[bytes.len() / 2] ^= 1;
        let truncated = &bytes[..bytes.len() - 1];

        for contents in [Some(&flipped[..]), Some(truncated), None] {
            match contents {
                Some(contents) => fs::write(path, contents)?,
                None => fs::remove_file(path)?,
            }
            let name = path.file_name().unwrap().to_str().unwrap();
            assert_run_refused(resume(&folder, RUN), "is damaged");
            assert_run_refused(resume(&folder, RUN), name);
        }
        fs::write(path, bytes)?;
    }
    Ok(())
}

#[test]
fn a_run_with_no_step_still_claims_its_folder() {
    let folder = workspace();
    weights(resume(&folder, "--stop-after 0"));
    assert_run_refused(resume(&folder, "--seed 1"), "another seed");
}

#[test]
fn a_bad_text_or_folder_is_named() -> Result<()> {
    let folder = workspace();
    fs::write(folder.path().join("blank"), "\u{feff}\r\n")?;

    for (arguments, message) in [
        (
            "--text blank --checkpoint saved",
            "cannot train on blank: it is empty",
        ),
        ("--text gone", "cannot train on gone"),
        ("--checkpoint blank", "cannot keep checkpoints in blank"),
    ] {
        assert_run_refused(train(&folder, arguments), message);
    }
    Ok(())
}

#[cfg(unix)]
#[test]
fn a_save_that_fails_leaves_the_last_checkpoint() {
    let folder = workspace();
    save_first_step(&folder);

    // A limit on the size of files fails a write just as a full disk does.
    let script =
        format!("trap '' XFSZ; ulimit -f 9; exec \"$0\" {RUN} --checkpoint saved --stop-after 2");
    let mut command = Command::new("sh");
    command.current_dir(&folder);
    command.args(["-c", &script, crate::TRAIN]);

    assert_run_refused(command, "cannot save step 2");
    assert_eq!(crate::saved_step(&folder), 1);
}

#[cfg(target_os = "linux")]
#[test]
fn a_read_only_folder_is_refused_before_any_step_but_can_be_read() -> Result<()> {
    let folder = workspace();
    let saved = save_first_step(&folder);
    let read_only = test_support::ReadOnly::new(folder.path(), crate::TRAIN.as_ref())?;

    let go_on = read_only.command(&format!("{RUN} --checkpoint saved"));
    assert_run_refused(go_on, "cannot save in saved: Permission denied");

    let start_afresh = read_only.command(&format!("{RUN} --checkpoint new"));
    assert_run_refused(start_afresh, "in new: Permission denied");

    let only_load = read_only.command(&format!("{RUN} --checkpoint saved --stop-after 1"));
    assert_eq!(weights(only_load), saved);
    Ok(())
}

#[cfg(target_os = "linux")]
#[test]
fn an_old_checkpoint_that_cannot_be_removed_stops_nothing() -> Result<()> {
    use std::os::unix::fs::PermissionsExt;

    // The checkpoint either cannot be moved, or can but has a subfolder that cannot be emptied.
    for writable in [&["saved"][..], &["saved", "saved/step-00000001"]] {
        let folder = workspace();
        save_first_step(&folder);
        fs::create_dir_all(folder.path().join("saved/step-00000001/notes/stuck"))?;
        let read_only = test_support::ReadOnly::new(folder.path(), crate::TRAIN.as_ref())?;
        for path in writable {
            fs::set_permissions(folder.path().join(path), fs::Permissions::from_mode(0o777))?;
        }

        let run = format!("{} --stop-after 3", crate::RUN_SAVING_EVERY_STEP);
        let output = read_only.command(&run).output()?;
        crate::weights_in(&output);
        crate::assert_said(&output, "warning: cannot remove the old files in saved/");
        assert_eq!(crate::saved_step(&folder), 3);
        assert!(!folder.path().join("saved/step-00000002").exists());
    }
    Ok(())
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_log_stops_nothing_and_a_full_report_is_an_error() -> Result<()> {
    let folder = workspace();

    let mut full_log = train(&folder, "--stop-after 1");
    full_log.stderr(fs::File::create("/dev/full")?);
    weights(full_log);

    let mut full_report = train(&folder, "--stop-after 1");
    full_report.stdout(fs::File::create("/dev/full")?);
    assert_run_refused(full_report, "cannot write the report: No space left");
    Ok(())
}
