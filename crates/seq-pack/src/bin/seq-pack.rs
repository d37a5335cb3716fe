//! The `seq-pack` command. All of its work is in [`seq_pack::cli`].

use std::env;
use std::process::ExitCode;

fn main() -> ExitCode {
    ExitCode::from(seq_pack::cli::run(env::args_os()))
}
