//! The shape of replica-group's sum, for Python to follow with torch's tensors.

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use crate::error::Result;

/// Each addition of the tree, after those of its halves: `start..middle` plus `middle..end`.
#[pyfunction]
pub(crate) fn tree_additions(shards: usize) -> Vec<(usize, usize, usize)> {
    let mut additions = Vec::new();
    let leaves = (0..shards).map(|shard| shard..shard + 1);
    replica_group::tree_sum(leaves, |left, right| {
        additions.push((left.start, left.end, right.end));
        left.start..right.end
    });
    additions
}

/// Rust's own sum of a row for each shard. The tests hold Python's to it.
#[pyfunction]
pub(crate) fn sum_rows<'py>(rows: PyReadonlyArray2<'py, f32>) -> Result<Bound<'py, PyArray1<f32>>> {
    let py = rows.py();
    let rows = rows.as_array();
    let sum = replica_group::Communicator::alone().sum_shards(rows.nrows(), |shard| {
        Ok::<_, replica_group::Error>(rows.row(shard).to_vec())
    })?;
    Ok(sum.into_pyarray(py))
}
