//! What the workspace's commands share with its tests.

pub mod mpirun;
