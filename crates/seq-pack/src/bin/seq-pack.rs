//! The `seq-pack` command.

fn main() -> std::process::ExitCode {
    seq_pack::cli::main()
}
