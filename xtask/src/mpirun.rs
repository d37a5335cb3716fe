//! How to start several MPI ranks on this one machine.

use std::process::Command;

const MISSING: &str = "mpirun or mpicc is missing. On Debian or Ubuntu, install libopenmpi-dev \
    openmpi-bin libclang-dev; on Fedora, openmpi-devel clang-devel; with Homebrew, open-mpi";

/// The words to put before a program, to run it on `ranks` ranks.
///
/// # Errors
/// If MPI is not installed. The message says what to install.
pub fn words(ranks: usize) -> Result<Vec<String>, String> {
    let version = output_of("mpirun", "--version").ok_or(MISSING)?;
    output_of("mpicc", "--version").ok_or(MISSING)?;

    let mut line = format!("mpirun -n {ranks}");
    // Open MPI names itself "Open MPI" or "OpenRTE". Other MPIs need no options.
    if version.contains("Open") {
        line += &open_mpi_options(&version);
    }
    Ok(line.split_whitespace().map(String::from).collect())
}

fn open_mpi_options(version: &str) -> String {
    // There may be more ranks than cores, so a rank that waits has to give up its core.
    let mut options = String::from(" --oversubscribe --bind-to none --mca mpi_yield_when_idle 1");

    // Shared memory and loopback only, and no reading of another process's memory, which
    // containers forbid.
    options += " --mca pml ob1 --mca btl self,vader --mca btl_vader_single_copy_mechanism none";
    if cfg!(target_os = "linux") {
        options += " --mca oob_tcp_if_include lo";
    }

    // Version 4 would look for ssh, even to start ranks on this machine.
    if version.contains(") 4.") {
        options += " --mca plm isolated";
    }
    if output_of("id", "-u").as_deref() == Some("0\n") {
        options += " --allow-run-as-root";
    }
    options
}

/// What a program prints, or `None` if it is not installed.
fn output_of(program: &str, argument: &str) -> Option<String> {
    let output = Command::new(program).arg(argument).output().ok()?;
    Some(String::from_utf8_lossy(&output.stdout).into_owned())
}
