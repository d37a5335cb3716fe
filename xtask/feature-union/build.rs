//! Does nothing. Without a build script, cargo would ignore the manifest's build dependencies.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
}
