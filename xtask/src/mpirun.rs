//! How to start several ranks on this one machine.

use std::process::Command;

/// The words to put before a program, or what to install.
pub fn words(ranks: usize) -> Result<Vec<String>, String> {
    let output = |program: &str, argument| {
        Command::new(program)
            .arg(argument)
            .output()
            .ok()
            .map(|output| output.stdout)
    };
    let (Some(version), Some(_)) = (output("mpirun", "--version"), output("mpicc", "--version"))
    else {
        return Err(
            "several ranks need MPI, and mpirun or mpicc is missing. On Debian or Ubuntu, install libopenmpi-dev \
            openmpi-bin libclang-dev; on Fedora, openmpi-devel clang-devel; with Homebrew, open-mpi"
                .into(),
        );
    };
    let mut line = format!("mpirun -n {ranks}");
    if String::from_utf8_lossy(&version).contains("Open") {
        // More ranks than cores, which yield while they wait, over shared memory and loopback only.
        line += " --oversubscribe --bind-to none --mca mpi_yield_when_idle 1 --mca pml ob1 --mca btl self,vader \
            --mca btl_vader_single_copy_mechanism none";
        if cfg!(target_os = "linux") {
            line += " --mca oob_tcp_if_include lo";
        }
        if String::from_utf8_lossy(&version).contains(") 4.") {
            line += " --mca plm isolated";
        }
        if output("id", "-u").is_some_and(|id| id == b"0\n") {
            line += " --allow-run-as-root";
        }
    }
    Ok(line.split_whitespace().map(String::from).collect())
}
