//! What the `seq-pack` command's plan does to descriptors and links, and what a signal leaves.

use std::os::unix::fs::symlink;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, ExitStatus, Output, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{env, fs, io, thread};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::{flag, low_level};
use tempfile::TempDir;

const PROGRAM: &str = env!("CARGO_BIN_EXE_seq-pack");

/// The plan of the file `in`.
const PLAN: &str = "[0,1]\n";

/// What the file `log` holds at first.
const EARLIER: &str = "earlier\n";

/// A folder with the files `in` and `log`.
struct Folder(TempDir);

impl Folder {
    fn new() -> io::Result<Folder> {
        let folder = Folder(tempfile::tempdir()?);
        fs::write(folder.at("in"), "6\n4\n")?;
        fs::write(folder.at("log"), EARLIER)?;
        Ok(folder)
    }

    fn at(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: &str) -> io::Result<String> {
        fs::read_to_string(self.at(name))
    }

    /// `program`, to be run in this folder with no signal ignored, whatever started the tests.
    fn command(&self, program: &str) -> Command {
        let mut command = Command::new("env");
        command.args(["--default-signal", program]);
        command.current_dir(self.0.path());
        command
    }

    /// Runs a shell's `script`, in which `plan_to PATH` writes the plan of `in` there.
    fn run(&self, script: &str) -> io::Result<Output> {
        let script = format!(r#"plan_to() {{ "$0" in --capacity 10 --output "$1"; }}; {script}"#);
        self.command("sh").args(["-c", &script, PROGRAM]).output()
    }

    #[track_caller]
    fn assert_succeeds(&self, script: &str) -> io::Result<Output> {
        let output = self.run(script)?;
        assert!(output.status.success(), "{script}: {output:?}");
        Ok(output)
    }

    #[track_caller]
    fn assert_fails(&self, script: &str, expected: &str) -> io::Result<()> {
        let output = self.run(script)?;
        assert_eq!(output.status.code(), Some(1), "{script}: {output:?}");
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(message.contains(expected), "{script}: {message}");
        Ok(())
    }

    /// The size of the temporary file, if there is one.
    fn temporary_len(&self) -> io::Result<Option<u64>> {
        for entry in fs::read_dir(self.0.path())? {
            let entry = entry?;
            if entry.file_name().to_string_lossy().starts_with('.') {
                // It may have gone since it was listed.
                return Ok(entry.metadata().ok().map(|metadata| metadata.len()));
            }
        }
        Ok(None)
    }
}

#[test]
fn a_descriptor_keeps_what_its_file_holds() -> io::Result<()> {
    let scripts = [
        "plan_to /dev/stderr 2>> log",
        "plan_to /dev/stdout >> log",
        "plan_to /dev/fd/1 >> log",
        "plan_to /dev/fd/2 2>> log",
        "plan_to /dev/fd/7 7>> log",
        "plan_to /dev/./fd//7 7>> log",
        "plan_to /proc/self/fd/7 7>> log",
        "plan_to /proc/thread-self/fd/7 7>> log",
        "exec 7>> log; plan_to /proc/$$/fd/7",
        "ln -s /dev/stdout link; plan_to link >> log",
        "ln -s /dev/stderr near; ln -s near far; plan_to far 2>> log",
        "ln -s /dev/fd folder; plan_to folder/7 7>> log",
    ];
    for script in scripts {
        let folder = Folder::new()?;
        folder.assert_succeeds(script)?;
        assert_eq!(folder.read("log")?, [EARLIER, PLAN].concat(), "{script}");
    }
    Ok(())
}

#[test]
fn a_standard_stream_goes_on_after_the_plan() -> io::Result<()> {
    let scripts = [
        "{ echo before >&2; plan_to /dev/stderr; echo after >&2; } 2> log",
        "{ echo before; plan_to /dev/fd/7 7>&1; echo after; } > log",
    ];
    for script in scripts {
        let folder = Folder::new()?;
        folder.assert_succeeds(script)?;
        let expected = ["before\n", PLAN, "after\n"].concat();
        assert_eq!(folder.read("log")?, expected, "{script}");
    }
    Ok(())
}

#[test]
fn a_descriptor_may_be_a_pipe() -> io::Result<()> {
    let output = Folder::new()?.assert_succeeds("plan_to /dev/fd/7 7>&1 > /dev/null")?;
    assert_eq!(output.stdout, PLAN.as_bytes());
    Ok(())
}

#[test]
fn a_descriptor_that_cannot_take_the_plan_is_refused() -> io::Result<()> {
    let folder = Folder::new()?;
    folder.assert_fails("plan_to /dev/fd/7 7>&-", "cannot write /dev/fd/7")?;
    folder.assert_fails("plan_to /dev/fd/7 7< log", "not open for writing")?;
    folder.assert_fails("plan_to /dev/stdin < log", "not open for writing")?;
    folder.assert_fails("plan_to /dev/fd/7 7>> in", "is the input")?;
    assert_eq!(folder.read("log")?, EARLIER);
    Ok(())
}

#[test]
fn links_stay_whether_or_not_their_file_exists() -> io::Result<()> {
    for end in ["log", "new"] {
        let folder = Folder::new()?;
        fs::create_dir(folder.at("inner"))?;
        symlink("inner/near", folder.at("far"))?;
        symlink(format!("../{end}"), folder.at("inner/near"))?;

        folder.assert_succeeds("plan_to far")?;
        assert!(folder.at("far").is_symlink() && folder.at("inner/near").is_symlink());
        assert_eq!(folder.read(end)?, PLAN);
    }
    Ok(())
}

#[test]
fn a_link_that_leads_nowhere_is_refused_and_stays() -> io::Result<()> {
    for (target, expected) in [
        ("gone/plan", "cannot write link, a link to gone/plan"),
        ("link", "cannot write link: it leads through more than 40"),
    ] {
        let folder = Folder::new()?;
        symlink(target, folder.at("link"))?;
        folder.assert_fails("plan_to link", expected)?;
        assert!(folder.at("link").is_symlink());
    }
    Ok(())
}

/// Runs `command`, which replaces `log` with a long plan, and sends it `signal` as it writes.
fn signalled(folder: &Folder, mut command: Command, signal: i32) -> io::Result<ExitStatus> {
    fs::write(folder.at("many"), "length,count\n5,1000000\n")?;
    command.args("many --capacity 9 --output log".split(' '));
    command.stdout(Stdio::null());

    // Only a process that is stopped with its plan unfinished is sure to get the signal in time. On
    // a busy machine that can take several tries.
    for _ in 0..50 {
        fs::write(folder.at("log"), EARLIER)?;
        let mut child = command.spawn()?;
        while folder.temporary_len()?.unwrap_or(0) == 0 && child.try_wait()?.is_none() {
            thread::sleep(Duration::from_micros(200));
        }
        if child.try_wait()?.is_some() {
            continue;
        }

        let id = child.id();
        folder.run(&format!("kill -STOP {id}"))?;
        // The whole plan has over 8 MB.
        let is_in_time = folder.temporary_len()?.is_some_and(|len| len < 7_000_000);
        folder.run(&format!("kill -{signal} {id}; kill -CONT {id}"))?;
        let status = child.wait()?;
        if is_in_time {
            return Ok(status);
        }
    }
    panic!("the command was never caught writing");
}

#[test]
fn a_signal_ends_the_command_and_leaves_only_the_earlier_file() -> io::Result<()> {
    for signal in [SIGTERM, SIGINT, SIGHUP] {
        let folder = Folder::new()?;
        let status = signalled(&folder, folder.command(PROGRAM), signal)?;
        assert_eq!(status.signal(), Some(signal));
        assert_eq!(folder.temporary_len()?, None);
        assert_eq!(folder.read("log")?, EARLIER);
    }
    Ok(())
}

#[test]
fn a_limit_on_the_size_of_files_leaves_only_the_earlier_file() -> io::Result<()> {
    let folder = Folder::new()?;
    let script = r#"ulimit -c 0; ulimit -f 0; exec "$0" in --capacity 10 --output log"#;
    assert_eq!(folder.run(script)?.status.signal(), Some(SIGXFSZ));
    assert_eq!(folder.temporary_len()?, None);
    assert_eq!(folder.read("log")?, EARLIER);
    Ok(())
}

#[test]
fn an_ignored_signal_stays_ignored() -> io::Result<()> {
    let folder = Folder::new()?;
    let mut as_under_nohup = folder.command("env");
    as_under_nohup.args(["--ignore-signal=HUP", PROGRAM]);

    assert!(signalled(&folder, as_under_nohup, SIGHUP)?.success());
    assert_eq!(folder.read("log")?.lines().count(), 1_000_000);
    Ok(())
}

/// Set in the process that plays a program with the command inside it.
const HOST: &str = "SAMESTEP_HOST";

/// Like Python, it handles SIGINT and leaves SIGTERM to its default.
fn host() -> io::Result<()> {
    let was_interrupted = Arc::new(AtomicBool::new(false));
    flag::register(SIGINT, Arc::clone(&was_interrupted))?;
    for _ in 0..2 {
        let command = "seq-pack in --capacity 10 --output log";
        assert_eq!(seq_pack::cli::run(command.split(' ')), 0);
        low_level::raise(SIGINT)?;
        assert!(was_interrupted.swap(false, Ordering::SeqCst));
    }
    low_level::raise(SIGTERM)
}

#[test]
fn a_program_that_runs_the_command_keeps_its_signals() -> io::Result<()> {
    if env::var_os(HOST).is_some() {
        return host();
    }
    let folder = Folder::new()?;
    let this_test = "destinations::a_program_that_runs_the_command_keeps_its_signals";
    let mut command = folder.command(&env::current_exe()?.to_string_lossy());
    let output = command
        .args(["--exact", this_test])
        .env(HOST, "1")
        .output()?;

    assert_eq!(output.status.signal(), Some(SIGTERM), "{output:?}");
    assert_eq!(folder.read("log")?, PLAN);
    Ok(())
}
