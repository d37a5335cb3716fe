//! Meshes and groupings of ranks.

use pyo3::prelude::*;

use crate::arrays::{self, Array};
use crate::error::Result;
use crate::key::Key;

#[pyclass(frozen, module = "samestep._native")]
pub(crate) struct Mesh(replica_group::Mesh);

#[pymethods]
impl Mesh {
    #[new]
    fn new(axes: Vec<(String, usize)>) -> Result<Mesh> {
        Ok(Mesh(replica_group::Mesh::new(axes)?))
    }

    #[staticmethod]
    fn for_world(world_size: usize, axes: Vec<(String, Option<usize>)>) -> Result<Mesh> {
        Ok(Mesh(replica_group::Mesh::for_world(world_size, axes)?))
    }

    #[staticmethod]
    fn megatron(order: &str, sizes: Vec<(String, usize)>) -> Result<Mesh> {
        Ok(Mesh(replica_group::Mesh::megatron(order, sizes)?))
    }

    #[staticmethod]
    fn from_bytes(data: &[u8]) -> Result<Mesh> {
        Ok(Mesh(replica_group::Mesh::from_bytes(data)?))
    }

    fn to_bytes(&self) -> Vec<u8> {
        self.0.to_bytes()
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }

    fn with_offset(&self, offset: usize) -> Result<Mesh> {
        Ok(Mesh(self.0.clone().with_offset(offset)?))
    }

    fn world_size(&self) -> usize {
        self.0.world_size()
    }

    fn axes(&self) -> Vec<(&str, usize)> {
        self.0.axes().collect()
    }

    fn coords(&self, rank: usize) -> Result<Vec<usize>> {
        Ok(self.0.coords(rank)?)
    }

    fn coord(&self, rank: usize, axis: &str) -> Result<usize> {
        Ok(self.0.coord(rank, axis)?)
    }

    fn rank_at(&self, coords: Vec<usize>) -> Result<usize> {
        Ok(self.0.rank_at(&coords)?)
    }

    fn along(&self, axes: Vec<String>) -> Result<Grouping> {
        Ok(Grouping(self.0.along(axes)?))
    }

    fn submesh(&self, rank: usize, axes: Vec<String>) -> Result<Mesh> {
        Ok(Mesh(self.0.submesh(rank, axes)?))
    }
}

#[pyclass(frozen, module = "samestep._native")]
pub(crate) struct Grouping(replica_group::Grouping);

#[pymethods]
impl Grouping {
    #[staticmethod]
    fn strided(world_size: usize, stride: usize, group_size: Option<usize>) -> Result<Grouping> {
        let grouping = replica_group::Grouping::strided(world_size, stride, group_size)?;
        Ok(Grouping(grouping))
    }

    #[staticmethod]
    fn from_assignment(assignment: Vec<usize>) -> Result<Grouping> {
        let grouping = replica_group::Grouping::from_assignment(assignment.len(), &assignment)?;
        Ok(Grouping(grouping))
    }

    #[staticmethod]
    fn from_bytes(data: &[u8]) -> Result<Grouping> {
        Ok(Grouping(replica_group::Grouping::from_bytes(data)?))
    }

    fn to_bytes(&self) -> Vec<u8> {
        self.0.to_bytes()
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }

    fn world_size(&self) -> usize {
        self.0.world_size()
    }

    fn group_size(&self) -> usize {
        self.0.group_size()
    }

    fn num_groups(&self) -> usize {
        self.0.num_groups()
    }

    fn stride(&self) -> Option<usize> {
        self.0.stride()
    }

    fn ranks<'py>(&self, py: Python<'py>) -> Result<Array<'py>> {
        arrays::array(py, self.0.ranks())
    }

    fn assignment<'py>(&self, py: Python<'py>) -> Result<Array<'py>> {
        arrays::copy(py, &self.0.assignment())
    }

    fn group_of(&self, rank: usize) -> Result<usize> {
        Ok(self.0.group_of(rank)?)
    }

    fn index_in_group(&self, rank: usize) -> Result<usize> {
        Ok(self.0.index_in_group(rank)?)
    }

    fn members<'py>(&self, py: Python<'py>, group: usize) -> Result<Array<'py>> {
        arrays::array(py, self.0.members(group)?)
    }

    fn transpose(&self) -> Grouping {
        Grouping(self.0.transpose())
    }

    fn shards_of(&self, rank: usize, shards: usize) -> Result<(usize, usize)> {
        let held = self.0.shards_of(rank, shards)?;
        Ok((held.start, held.end))
    }

    fn key_of(&self, rank: usize, key: &Key) -> Result<Key> {
        Ok(Key(self.0.key_of(rank, key.0)?))
    }
}
