//! A sampler's epochs, steps and batches. Any of them may have to cut a token budget's chunk, so
//! they release the interpreter, through [`fork::detach`].

use std::sync::{Mutex, MutexGuard, PoisonError};

use numpy::IntoPyArray;
use pyo3::prelude::*;

use crate::arrays::{self, Array};
use crate::error::Result;
use crate::fork;
use crate::key::Key;
use crate::sampler::Cursor;

#[pyclass(frozen, module = "samestep._native")]
pub(crate) struct Epoch(pub(crate) dyn_sampler::Epoch);

#[pymethods]
impl Epoch {
    fn count(&self, py: Python<'_>) -> u64 {
        fork::detach(py, || self.0.len())
    }

    fn get(&self, py: Python<'_>, offset: u64) -> Option<Step> {
        fork::detach(py, || self.0.get(offset)).map(Step)
    }

    fn steps(&self, py: Python<'_>) -> Steps {
        Steps::new(fork::detach(py, || self.0.iter()))
    }
}

/// An iterator that threads can share.
#[pyclass(frozen, module = "samestep._native")]
pub(crate) struct Steps(Mutex<Progress>);

struct Progress {
    coming: Box<dyn Iterator<Item = dyn_sampler::Step> + Send>,
    /// The last step that was given. A pickled iterator, or step, goes on from its cursor.
    latest: Option<dyn_sampler::Step>,
}

impl Steps {
    pub(crate) fn new(steps: impl Iterator<Item = dyn_sampler::Step> + Send + 'static) -> Steps {
        Steps(Mutex::new(Progress {
            coming: Box::new(steps),
            latest: None,
        }))
    }

    fn progress(&self) -> MutexGuard<'_, Progress> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[pymethods]
impl Steps {
    /// The next step, with the one before it.
    fn advance(&self, py: Python<'_>) -> Option<(Step, Option<Step>)> {
        fork::detach(py, || {
            let mut progress = self.progress();
            let step = progress.coming.next()?;
            let previous = progress.latest.replace(step.clone());
            Some((Step(step), previous.map(Step)))
        })
    }

    fn latest(&self) -> Option<Step> {
        self.progress().latest.clone().map(Step)
    }

    /// The number of steps to come, of an iterator that knows it.
    fn left(&self) -> usize {
        let (at_least, _) = self.progress().coming.size_hint();
        at_least
    }
}

#[pyclass(frozen, module = "samestep._native")]
pub(crate) struct Step(dyn_sampler::Step);

#[pymethods]
impl Step {
    fn epoch(&self) -> u64 {
        self.0.epoch()
    }

    fn index(&self) -> u64 {
        self.0.index()
    }

    fn key(&self) -> Key {
        Key(self.0.key())
    }

    fn resume_at(&self, py: Python<'_>) -> Cursor {
        Cursor(fork::detach(py, || self.0.resume_at()))
    }

    /// The source and the file of each, end to end.
    fn files<'py>(&self, py: Python<'py>, shard: usize) -> Result<Array<'py>> {
        let mut numbers = Vec::new();
        for id in fork::detach(py, || self.0.files(shard))? {
            numbers.extend([id.source, id.file]);
        }
        arrays::copy(py, &numbers)
    }

    /// The arrays of Python's `Batch`, in its order, and the number of real samples.
    fn batch<'py>(&self, py: Python<'py>, shard: usize) -> Result<([Array<'py>; 5], usize)> {
        let (columns, real) = fork::detach(py, || -> Result<_> {
            let batch = self.0.batch(shard)?;
            let columns = [
                arrays::collect(batch.indices().iter().copied())?,
                arrays::collect(batch.features().iter().copied())?,
                arrays::collect(batch.sources())?,
                arrays::collect(batch.samples().map(|sample| sample.index_in_source))?,
                arrays::collect(batch.samples().map(|sample| sample.pass as usize))?,
            ];
            Ok((columns, batch.real().len()))
        })?;
        Ok((columns.map(|column| column.into_pyarray(py)), real))
    }

    fn sample_keys(&self, py: Python<'_>, shard: usize) -> Result<Vec<Key>> {
        fork::detach(py, || {
            let batch = self.0.batch(shard)?;
            let keys = batch.samples().map(|sample| Key(self.0.key_of(sample)));
            Ok(keys.collect())
        })
    }
}
