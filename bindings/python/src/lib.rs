//! `samestep._native`: the crates, as the Python modules beside it call them.
//!
//! Nothing here is public, and nothing here decides a value. Python checks the types of the
//! arguments, and has the documentation, the reprs and the pickling. A function here converts,
//! releases the interpreter if it can take long, and calls a crate. `_native.pyi` lists them all.

mod arrays;
mod checkpoint;
#[cfg(feature = "cli")]
mod command;
mod error;
mod fill;
mod fork;
mod gather;
mod key;
mod launch;
mod layout;
mod packer;
mod plan;
mod sampler;
mod sampler_settings;
mod steps;
mod topology;
mod tree;
mod windows;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::checkpoint::{Folder, Saver};
    #[cfg(feature = "cli")]
    #[pymodule_export]
    use crate::command::run_command;
    #[pymodule_export]
    use crate::fill::Fill;
    #[pymodule_export]
    use crate::fork::{after_fork_in_child, after_fork_in_parent, before_fork};
    #[pymodule_export]
    use crate::gather::Gatherer;
    #[pymodule_export]
    use crate::key::{Key, Permutation};
    #[pymodule_export]
    use crate::launch::read_launch;
    #[pymodule_export]
    use crate::layout::Layout;
    #[pymodule_export]
    use crate::packer::{Packer, StreamPacker};
    #[pymodule_export]
    use crate::plan::{Plan, Splitter, balance};
    #[pymodule_export]
    use crate::sampler::{Cursor, Sampler, Source};
    #[pymodule_export]
    use crate::sampler_settings::{Files, Mixture, Pool, Sizing};
    #[pymodule_export]
    use crate::steps::{Epoch, Step, Steps};
    #[pymodule_export]
    use crate::topology::{Grouping, Mesh};
    #[pymodule_export]
    use crate::tree::{sum_rows, tree_additions};
    #[pymodule_export]
    use crate::windows::Windows;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
