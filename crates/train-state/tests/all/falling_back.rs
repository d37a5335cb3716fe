//! Damaged checkpoints, and going on from the one before.

use std::collections::BTreeMap;
use std::fs;

use det_rng::frame::Format;
use train_state::{ErrorKind, Folder, Result};

use crate::{assert_fails, names_in, new_folder, resumed, save};

/// Saves steps 50 and 100, and damages the second.
fn save_and_damage(folder: &Folder) -> Result<()> {
    let saver = folder.lock()?;
    save(&saver, 50, "good")?;
    let newest = save(&saver, 100, "good")?;
    Ok(fs::write(newest.path().join("weights"), "gold")?)
}

#[test]
fn any_change_to_any_file_is_damage() -> Result<()> {
    let (_temporary, folder) = new_folder();
    let saved = save(&folder.lock()?, 1, "1 2 3")?;

    for name in ["weights", "manifest"] {
        let path = saved.path().join(name);
        let bytes = fs::read(&path)?;
        let mut changes = vec![[&bytes[..], &[0]].concat(), vec![0; bytes.len()]];
        for index in 0..bytes.len() {
            let mut flipped = bytes.clone();
            flipped[index] ^= 1;
            changes.extend([flipped, bytes[..index].to_vec()]);
        }
        for changed in changes {
            fs::write(&path, changed)?;
            assert_fails(folder.latest(), ErrorKind::Damaged, name);
        }
        fs::remove_file(&path)?;
        assert_fails(folder.latest(), ErrorKind::Damaged, name);
        fs::write(&path, bytes)?;
    }

    fs::rename(saved.path(), folder.path().join("step-2"))?;
    assert_fails(folder.latest(), ErrorKind::Damaged, "it holds step 1");
    Ok(())
}

#[test]
fn a_peek_leaves_the_files_to_the_caller() -> Result<()> {
    let (_temporary, folder) = new_folder();
    save_and_damage(&folder)?;
    let checkpoint = folder.peek(100)?;
    assert_eq!(checkpoint.settings().get("seed"), Some("7"));
    assert_fails(checkpoint.verify("weights"), ErrorKind::Damaged, "checksum");
    assert_fails(checkpoint.read("weights"), ErrorKind::Damaged, "checksum");
    Ok(())
}

#[test]
fn a_manifest_cannot_name_a_file_outside() -> Result<()> {
    let (_temporary, folder) = new_folder();
    let saved = save(&folder.lock()?, 1, "w")?;
    let settings = BTreeMap::<String, String>::new();
    let body = (1u64, settings, BTreeMap::from([("../.lock", [0u8; 20])]));
    let manifest = Format::new("manifest", 1).write(&body)?;
    fs::write(saved.path().join("manifest"), manifest)?;
    assert_fails(folder.peek(1), ErrorKind::Damaged, "does not stay inside");
    Ok(())
}

#[test]
fn a_later_version_is_not_damage_and_is_not_passed_over() -> Result<()> {
    let (_temporary, folder) = new_folder();
    let saver = folder.lock()?;
    save(&saver, 50, "w")?;
    let manifest = save(&saver, 100, "w")?.path().join("manifest");
    fs::write(manifest, Format::new("manifest", 2).write(&"new fields")?)?;

    assert!(!folder.latest().unwrap_err().to_string().contains("damaged"));
    assert_fails(folder.latest(), ErrorKind::LaterVersion, "later release");
    assert_fails(saver.fall_back(), ErrorKind::LaterVersion, "later release");
    assert_fails(saver.begin(100), ErrorKind::LaterVersion, "later release");
    assert_eq!(names_in(folder.path()), ["step-00000050", "step-00000100"]);
    Ok(())
}

#[test]
fn after_falling_back_any_step_can_be_saved_and_nothing_is_lost() -> Result<()> {
    for next in [75, 100, 150] {
        for tells_the_saver in [false, true] {
            let (_temporary, folder) = new_folder();
            save_and_damage(&folder)?;
            let saver = folder.lock()?;

            let mut reports = Vec::new();
            if tells_the_saver {
                reports = saver.fall_back()?;
                assert_eq!(resumed(&folder)?.0, 50);
            }
            reports.extend_from_slice(save(&saver, next, "new")?.warnings());

            assert_eq!(reports.len(), 1);
            assert!(
                reports[0]
                    .to_string()
                    .contains("weights fails its checksum")
            );
            assert_eq!(resumed(&folder)?, (next, "new".into()));
            assert_eq!(folder.steps()?, [50, next]);
            let aside = folder.path().join("set-aside-1-step-00000100/weights");
            assert_eq!(fs::read(aside)?, b"gold");
        }
    }
    Ok(())
}

#[test]
fn falling_back_never_starts_a_run_again() -> Result<()> {
    let (_temporary, folder) = new_folder();
    assert_eq!(folder.lock()?.fall_back()?, []);

    save_and_damage(&folder)?;
    fs::remove_file(folder.load(50)?.file("weights")?)?;
    let outcome = folder.lock()?.fall_back();
    assert_fails(outcome, ErrorKind::Damaged, "no checkpoint is whole");
    assert_eq!(folder.steps()?, [50, 100]);
    Ok(())
}

#[test]
fn going_back_past_a_whole_checkpoint_has_to_be_asked_for() -> Result<()> {
    let (_temporary, folder) = new_folder();
    let saver = folder.lock()?;
    for number in 1..=2 {
        save(&saver, 100, "later")?;
        assert_fails(saver.begin(75), ErrorKind::Mismatch, "the later step 100");

        let aside = saver.set_aside(100)?;
        assert!(aside.ends_with(format!("set-aside-{number}-step-00000100")));
        save(&saver, 75, "again")?;
        assert_eq!(resumed(&folder)?, (75, "again".into()));
    }
    Ok(())
}
