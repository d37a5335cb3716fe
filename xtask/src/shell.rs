//! Running other programs.

use std::path::Path;
use std::process::{Command, Stdio};

use crate::Result;
use crate::workspace::root;

/// cargo, in the workspace, with arguments that are split at spaces.
pub(crate) fn cargo(arguments: &str) -> Command {
    let program = std::env::var_os("CARGO").unwrap_or("cargo".into());
    let mut command = Command::new(program);
    command.current_dir(root());
    command.args(arguments.split_whitespace());
    command
}

/// Whether `program` is on the PATH.
pub(crate) fn is_installed(program: &str) -> bool {
    Command::new(program).arg("--version").output().is_ok()
}

/// Ways to run a command, in which any status but success is an error.
pub(crate) trait Run {
    /// Shows the command, and runs it.
    fn run(&mut self) -> Result;

    /// Shows the command, runs it, and returns its standard output.
    fn read(&mut self) -> Result<String>;

    /// Becomes the command, so that a signal sent to this process reaches it. Returns only if it
    /// cannot start.
    fn replace_process(&mut self) -> Result;
}

impl Run for Command {
    fn run(&mut self) -> Result {
        self.stdout(Stdio::inherit()).read()?;
        Ok(())
    }

    fn read(&mut self) -> Result<String> {
        let line = describe(self);
        eprintln!("$ {line}");
        let output = self
            .stderr(Stdio::inherit())
            .output()
            .map_err(|cause| format!("cannot run `{line}`: {cause}"))?;
        if !output.status.success() {
            return Err(format!("`{line}` failed ({})", output.status).into());
        }
        Ok(String::from_utf8(output.stdout)?)
    }

    #[cfg(unix)]
    fn replace_process(&mut self) -> Result {
        use std::os::unix::process::CommandExt;
        Err(self.exec().into())
    }

    #[cfg(not(unix))]
    fn replace_process(&mut self) -> Result {
        let status = self.status()?;
        std::process::exit(status.code().unwrap_or(1))
    }
}

/// The command as somebody would type it.
fn describe(command: &Command) -> String {
    let program = Path::new(command.get_program()).file_name();
    let mut words = vec![program.unwrap_or_default().to_string_lossy()];
    for argument in command.get_args() {
        words.push(argument.to_string_lossy());
    }
    words.join(" ")
}
