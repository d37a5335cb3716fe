//! How the `seq-pack` command writes, and fails to.

use std::path::Path;
use std::process::{Output, Stdio};
use std::{fs, io};

use tempfile::TempDir;

use crate::command::{assert_failed, command};

/// Its title would pass for JSON but for the file's extension, which is in capitals.
const INPUT: &str = "[draft]\nlength\n6\n4\n";

/// A folder with an input, `IN.CSV`, a hard link to it, `link`, and a plan of it, `plan`.
struct Folder(TempDir);

impl Folder {
    fn new() -> io::Result<Folder> {
        let folder = Folder(tempfile::tempdir()?);
        fs::write(folder.path().join("IN.CSV"), INPUT)?;
        fs::hard_link(folder.path().join("IN.CSV"), folder.path().join("link"))?;

        let output = folder.run("IN.CSV --capacity 10 --output plan")?;
        assert!(output.status.success(), "{output:?}");
        Ok(folder)
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    fn run(&self, arguments: &str) -> io::Result<Output> {
        command(self.path(), arguments).output()
    }

    #[track_caller]
    fn assert_unchanged(&self) -> io::Result<()> {
        assert_eq!(fs::read_to_string(self.path().join("IN.CSV"))?, INPUT);
        assert_eq!(fs::read_to_string(self.path().join("plan"))?, "[0,1]\n");
        let files = fs::read_dir(self.path())?.count();
        assert_eq!(files, 3, "no temporary file is left");
        Ok(())
    }
}

#[test]
fn a_failure_leaves_the_last_plan() -> io::Result<()> {
    let folder = Folder::new()?;
    let cases = [
        ("IN.CSV --capacity 5 --output plan", "over the capacity"),
        ("gone --capacity 5 --output plan", "gone: "),
        ("IN.CSV --capacity 9 --output no/plan", "cannot write"),
    ];
    for (arguments, expected) in cases {
        assert_failed(&folder.run(arguments)?, expected);
    }
    folder.assert_unchanged()
}

#[cfg(target_os = "linux")]
#[test]
fn a_failed_write_leaves_the_last_plan() -> io::Result<()> {
    let folder = Folder::new()?;

    // A limit on the size of files fails a write just as a full disk does.
    let script = "trap '' XFSZ; ulimit -f 0; exec \"$0\" IN.CSV --capacity 9 --output plan";
    let output = std::process::Command::new("sh")
        .args(["-c", script, env!("CARGO_BIN_EXE_seq-pack")])
        .current_dir(folder.path())
        .output()?;

    assert_failed(&output, "cannot write");
    folder.assert_unchanged()
}

#[test]
fn the_plan_never_replaces_the_input() -> io::Result<()> {
    let folder = Folder::new()?;
    let by_another_path = folder.run("IN.CSV --capacity 9 --output ./IN.CSV")?;
    assert_failed(&by_another_path, "is the input");

    if cfg!(target_os = "linux") {
        let by_a_link = folder.run("IN.CSV --capacity 9 --output link")?;
        assert_failed(&by_a_link, "is the input");

        let as_standard_input = command(folder.path(), "- --capacity 9 --output link")
            .stdin(fs::File::open(folder.path().join("IN.CSV"))?)
            .output()?;
        assert_failed(&as_standard_input, "is the input");
    }
    folder.assert_unchanged()
}

#[test]
fn a_closed_pipe_is_no_failure() -> io::Result<()> {
    // The plan is far more than a pipe holds, so a write is sure to find it closed.
    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("many"), "length,count\n5,1000000\n")?;

    let mut child = command(folder.path(), "many --capacity 9 --output -")
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    drop(child.stdout.take());

    let output = child.wait_with_output()?;
    assert!(output.status.success(), "{output:?}");
    assert!(output.stderr.is_empty(), "{output:?}");
    Ok(())
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_or_a_read_only_folder_is_named() -> io::Result<()> {
    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("in"), "6\n4\n")?;
    fs::write(folder.path().join("plan"), "earlier")?;
    let program = env!("CARGO_BIN_EXE_seq-pack").as_ref();
    let read_only = test_support::ReadOnly::new(folder.path(), program)?;

    let cases = [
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
    ];
    for (flags, expected) in cases {
        let output = read_only
            .command(&format!("in --capacity 10 {flags}"))
            .stdout(fs::File::create("/dev/full")?)
            .output()?;
        assert_failed(&output, expected);
    }
    assert_eq!(fs::read_to_string(folder.path().join("plan"))?, "earlier");
    Ok(())
}
