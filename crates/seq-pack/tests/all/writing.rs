//! How the `seq-pack` command writes, and fails to.

use std::fs;
use std::process::{Command, Stdio};

use crate::command::{command, text};

#[test]
fn the_plan_never_replaces_the_input_and_a_failure_leaves_the_last_one() -> std::io::Result<()> {
    let folder = tempfile::tempdir()?;
    let (path, run) = (
        |name| folder.path().join(name),
        |arguments| command(folder.path(), arguments).output().unwrap(),
    );
    fs::write(path("IN.CSV"), "[draft]\nlength\n6\n4\n")?;
    fs::hard_link(path("IN.CSV"), path("link"))?;
    assert!(run("IN.CSV --capacity 10 --output plan").status.success());
    for arguments in [
        "IN.CSV --capacity 5 --output plan",
        "gone --capacity 5 --output plan",
        "IN.CSV --capacity 9 --output ./IN.CSV",
        "IN.CSV --capacity 9 --output no/plan",
    ] {
        assert_eq!(run(arguments).status.code(), Some(1), "{arguments}");
    }
    #[cfg(target_os = "linux")]
    {
        assert!(text(&run("IN.CSV --capacity 9 --output link").stderr).contains("is the input"));
        let redirected = command(folder.path(), "- --capacity 9 --output link")
            .stdin(fs::File::open(path("IN.CSV"))?)
            .output()?;
        assert!(text(&redirected.stderr).contains("is the input"));
        // A limit on the size of files fails a write just as a full disk does.
        let script = "trap '' XFSZ; ulimit -f 0; exec \"$0\" IN.CSV --capacity 9 --output plan";
        let full = Command::new("sh")
            .args(["-c", script, env!("CARGO_BIN_EXE_seq-pack")])
            .current_dir(folder.path())
            .output()?;
        assert!(
            full.status.code() == Some(1) && text(&full.stderr).contains("cannot write"),
            "{full:?}"
        );
    }
    assert_eq!(
        (
            fs::read_to_string(path("plan"))?,
            fs::read(path("IN.CSV"))?.len()
        ),
        ("[0,1]\n".into(), 19)
    );
    assert_eq!(
        fs::read_dir(folder.path())?.count(),
        3,
        "no temporary file is left"
    );

    fs::write(path("many"), "length,count\n5,1000000\n")?;
    let mut child = command(folder.path(), "many --capacity 9 --output -")
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    drop(child.stdout.take());
    let closed = child.wait_with_output()?;
    assert!(
        closed.status.success() && closed.stderr.is_empty(),
        "{closed:?}"
    );
    Ok(())
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_or_a_read_only_folder_is_named() -> std::io::Result<()> {
    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("in"), "6\n4\n")?;
    fs::write(folder.path().join("plan"), "earlier")?;
    let read_only =
        test_support::ReadOnly::new(folder.path(), env!("CARGO_BIN_EXE_seq-pack").as_ref())?;
    for (flags, expected) in [
        ("--output plan", "plan: Permission denied"),
        ("--output new", "cannot write new: Permission denied"),
        (
            "--output /dev/full",
            "cannot write /dev/full: No space left",
        ),
        (
            "--output -",
            "cannot write the plan to standard output: No space left",
        ),
        ("--json", "cannot write the report: No space left"),
    ] {
        let mut command = read_only.command(&format!("in --capacity 10 {flags}"));
        let output = command.stdout(fs::File::create("/dev/full")?).output()?;
        assert!(
            output.status.code() == Some(1) && text(&output.stderr).contains(expected),
            "{flags}: {output:?}"
        );
    }
    assert_eq!(fs::read_to_string(folder.path().join("plan"))?, "earlier");
    Ok(())
}
