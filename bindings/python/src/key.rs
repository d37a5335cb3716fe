//! Keys and permutations.

use numpy::IntoPyArray;
use pyo3::prelude::*;

use crate::arrays::{self, Array};
use crate::error::Result;
use crate::fill::Fill;

#[pyclass(frozen, module = "samestep._native")]
pub(crate) struct Key(pub(crate) det_rng::Key);

#[pymethods]
impl Key {
    #[new]
    fn new(seed: u64) -> Key {
        Key(det_rng::Key::new(seed))
    }

    #[staticmethod]
    fn from_os() -> Result<Key> {
        Ok(Key(det_rng::Key::from_os()?))
    }

    #[staticmethod]
    fn parse(text: &str) -> Result<Key> {
        Ok(Key(text.parse()?))
    }

    #[staticmethod]
    fn from_bytes(data: &[u8]) -> Result<Key> {
        Ok(Key(det_rng::Key::from_bytes(data)?))
    }

    fn to_bytes(&self) -> Vec<u8> {
        self.0.to_bytes()
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }

    fn text_child(&self, label: &str) -> Key {
        Key(self.0.child(label))
    }

    fn signed_child(&self, label: i64) -> Key {
        Key(self.0.child(label))
    }

    fn unsigned_child(&self, label: u64) -> Key {
        Key(self.0.child(label))
    }

    fn uniform(&self, low: f64, high: f64) -> Fill {
        Fill(self.0.uniform(low, high))
    }

    fn normal(&self, mean: f64, std: f64) -> Fill {
        Fill(self.0.normal(mean, std))
    }

    fn truncated_normal(&self, mean: f64, std: f64, low: f64, high: f64) -> Fill {
        Fill(self.0.truncated_normal(mean, std, low, high))
    }

    /// No `high` stands for 2^63.
    fn integers(&self, low: i64, high: Option<i64>) -> Fill {
        match high {
            Some(high) => Fill(self.0.integers(low..high)),
            None => Fill(self.0.integers(low..)),
        }
    }

    fn bernoulli(&self, probability: f64) -> Fill {
        Fill(self.0.bernoulli(probability))
    }

    fn dropout(&self, probability: f64) -> Fill {
        Fill(self.0.dropout(probability))
    }
}

#[pyclass(frozen, module = "samestep._native")]
pub(crate) struct Permutation(det_rng::Permutation);

#[pymethods]
impl Permutation {
    #[new]
    fn new(key: &Key, length: u64) -> Result<Permutation> {
        Ok(Permutation(det_rng::Permutation::new(key.0, length)?))
    }

    fn get(&self, position: u64) -> Option<u64> {
        self.0.get(position)
    }

    fn position_of(&self, value: u64) -> Option<u64> {
        self.0.position_of(value)
    }

    /// The values at `count` positions that lie `step` apart, and within the permutation.
    fn slice<'py>(
        &self,
        py: Python<'py>,
        start: u64,
        step: i64,
        count: usize,
    ) -> Result<Array<'py>> {
        let mut values = arrays::reserve(count)?;
        py.detach(|| -> Result<()> {
            if step == 1 {
                let run = self.0.range(start..start + count as u64)?;
                values.extend(run.map(u64::cast_signed));
                return Ok(());
            }
            let mut position = start;
            for _ in 0..count {
                values.extend(self.0.get(position).map(u64::cast_signed));
                position = position.wrapping_add_signed(step);
            }
            Ok(())
        })?;
        Ok(values.into_pyarray(py))
    }
}
