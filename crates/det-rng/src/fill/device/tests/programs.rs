//! Builds and runs the C++ programs in `tests/kernel`.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::fill::device::{Launch, OPTIONS, THREADS, Variant, source};

/// Names the folder that has NVRTC's `include` and `lib`.
const NVRTC: &str = "SAMESTEP_NVRTC";

/// The kernels, compiled for the host.
pub(super) struct Host {
    program: PathBuf,
}

impl Host {
    /// Compiles `variants` in a folder called `name`, with more `options` for the compiler.
    pub(super) fn build(name: &str, variants: &[Variant], options: &str) -> Host {
        let folder = folder_with_source(name, variants);
        let mut compiler = compiler("host", &folder);
        // The program finds a kernel by its name, and a store of a quad is of several elements.
        compiler.args(["-rdynamic", "-ldl", "-fno-strict-aliasing"]);
        output_of(compiler.args(options.split_whitespace()));
        Host {
            program: folder.join("host"),
        }
    }

    /// The bits of each element that the kernel makes, where those are of type `T`.
    pub(super) fn run<T>(&self, variant: Variant, launch: &Launch) -> Vec<u64> {
        let bytes = launch.len * size_of::<T>() as u64;
        let mut numbers = vec![launch.blocks.into(), THREADS.into(), bytes];
        numbers.extend(launch.key.map(u64::from));
        numbers.extend(launch.runs);
        numbers.extend(launch.constants);

        let mut command = Command::new(&self.program);
        command.arg(variant.name());
        command.args(numbers.iter().map(u64::to_string));

        let mut elements = Vec::new();
        for element in output_of(&mut command).chunks_exact(size_of::<T>()) {
            let mut bytes = [0; 8];
            bytes[..element.len()].copy_from_slice(element);
            elements.push(u64::from_le_bytes(bytes));
        }
        elements
    }
}

/// What NVRTC makes of `variants`, with the options that a device's kernels get.
pub(super) fn ptx(variants: &[Variant]) -> String {
    let nvrtc = std::env::var(NVRTC).expect("`cargo xtask cuda` installs NVRTC and says where");
    let folder = folder_with_source("nvrtc", variants);
    let mut compiler = compiler("nvrtc", &folder);
    compiler.arg(format!("-I{nvrtc}/include"));
    output_of(compiler.arg(format!("{nvrtc}/lib/libnvrtc.so.13")));

    let mut command = Command::new(folder.join("nvrtc"));
    command.args(OPTIONS);
    command.env("LD_LIBRARY_PATH", format!("{nvrtc}/lib"));
    command.stdin(File::open(folder.join("kernels.cu")).unwrap());
    String::from_utf8(output_of(&mut command)).unwrap()
}

/// A folder beside this test's own program, which holds the source as `kernels.cu`.
fn folder_with_source(name: &str, variants: &[Variant]) -> PathBuf {
    let program = std::env::current_exe().unwrap();
    let folder = program.with_extension("kernels").join(name);
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("kernels.cu"), source(variants)).unwrap();
    folder
}

/// The command that compiles `tests/kernel/NAME.cpp` into `folder`.
fn compiler(name: &str, folder: &Path) -> Command {
    let mut command = Command::new(std::env::var_os("CXX").unwrap_or("c++".into()));
    let package = env!("CARGO_MANIFEST_DIR");
    command.arg(format!("{package}/tests/kernel/{name}.cpp"));
    command.args(["-std=c++17", "-I"]).arg(folder);
    command.arg("-o").arg(folder.join(name));
    command
}

fn output_of(command: &mut Command) -> Vec<u8> {
    let output = match command.output() {
        Ok(output) => output,
        Err(cause) => panic!("cannot run {command:?}: {cause}"),
    };
    let status = output.status;
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(status.success(), "{command:?} failed ({status}):\n{errors}");
    output.stdout
}
