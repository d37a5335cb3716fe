//! Samplers, their cursors and their sources. Whatever may take a sampler's locks releases the
//! interpreter through [`fork::detach`].

use dyn_sampler::Tail;
use pyo3::prelude::*;

use crate::error::{Result, choose};
use crate::fork;
use crate::key::Key;
use crate::sampler_settings::{Files, Mixture, Pool, Sizing, Stored};
use crate::steps::{Epoch, Steps};

const TAILS: &[(&str, Tail)] = &[
    ("keep", Tail::Keep),
    ("drop", Tail::Drop),
    ("fill", Tail::Fill),
];

#[derive(FromPyObject)]
enum Data<'py> {
    Mixture(Bound<'py, Mixture>),
    Dataset(Stored),
}

/// Those attributes of Python's `Sampler` that need no converting.
#[derive(FromPyObject)]
struct Options {
    shards: usize,
    tail: String,
    shuffle: bool,
    features_per_shard: bool,
}

#[pyclass(frozen, module = "samestep._native")]
pub(crate) struct Sampler(dyn_sampler::Sampler);

#[pymethods]
impl Sampler {
    #[new]
    fn new(
        py: Python<'_>,
        key: &Key,
        data: Data<'_>,
        sizing: &Sizing,
        pools: Vec<Pool>,
        options: Options,
    ) -> Result<Sampler> {
        use dyn_sampler::Sampler as Inner;

        let sizing = sizing.0.clone();
        let mut builder = match data {
            Data::Mixture(mixture) => Inner::over_mixture(key.0, mixture.get().0.clone(), sizing),
            Data::Dataset(Stored::Files(Files(files))) => Inner::over_files(key.0, files, sizing),
            Data::Dataset(Stored::Whole(len)) => Inner::builder(key.0, len, sizing),
        };
        for Pool(pool) in pools {
            builder = builder.pool(pool);
        }
        builder = builder
            .shards(options.shards)
            .tail(choose("tail", &options.tail, TAILS)?)
            .shuffle(options.shuffle)
            .features_per_shard(options.features_per_shard);
        Ok(Sampler(py.detach(|| builder.build())?))
    }

    fn dataset_len(&self) -> usize {
        self.0.dataset_len()
    }

    fn sources(&self) -> Vec<Source> {
        self.0.sources().map(Source).collect()
    }

    fn source(&self, name: &str) -> Result<Source> {
        Ok(Source(self.0.source(name)?))
    }

    fn start_of(&self, epoch: u64) -> Cursor {
        Cursor(self.0.start_of(epoch))
    }

    fn adopt(&self, cursor: &Cursor) -> Result<Cursor> {
        Ok(Cursor(self.0.adopt(&cursor.0)?))
    }

    fn rest_of_epoch(&self, py: Python<'_>, cursor: &Cursor) -> Result<Epoch> {
        Ok(Epoch(fork::detach(py, || self.0.rest_of_epoch(&cursor.0))?))
    }

    fn steps(&self, py: Python<'_>, cursor: &Cursor, end: Option<u64>) -> Result<Steps> {
        fork::detach(py, || match end {
            Some(end) => Ok(Steps::new(self.0.steps_until(&cursor.0, end)?)),
            None => Ok(Steps::new(self.0.steps(&cursor.0)?)),
        })
    }

    fn sample_key(&self, epoch: u64, sample: usize) -> Key {
        Key(self.0.sample_key(epoch, sample))
    }
}

#[pyclass(frozen, module = "samestep._native")]
pub(crate) struct Cursor(pub(crate) dyn_sampler::Cursor);

#[pymethods]
impl Cursor {
    #[staticmethod]
    fn from_bytes(data: &[u8]) -> Result<Cursor> {
        Ok(Cursor(dyn_sampler::Cursor::from_bytes(data)?))
    }

    fn to_bytes(&self) -> Vec<u8> {
        self.0.to_bytes()
    }

    fn epoch(&self) -> u64 {
        self.0.epoch()
    }

    fn step_index(&self) -> u64 {
        self.0.step_index()
    }

    fn samples_left(&self) -> u64 {
        self.0.samples_left()
    }

    fn position(&self) -> u64 {
        self.0.position()
    }

    fn settled(&self) -> u64 {
        self.0.settled()
    }
}

#[pyclass(frozen, module = "samestep._native")]
pub(crate) struct Source(dyn_sampler::Source);

#[pymethods]
impl Source {
    fn number(&self) -> usize {
        self.0.number()
    }

    fn name(&self) -> &str {
        self.0.name()
    }

    fn indices(&self) -> (usize, usize) {
        let indices = self.0.indices();
        (indices.start, indices.end)
    }

    fn count_before(&self, position: u64) -> u64 {
        self.0.count_before(position)
    }

    fn passes_before(&self, position: u64) -> f64 {
        self.0.passes_before(position)
    }

    fn runs_out_at(&self) -> Option<u64> {
        self.0.runs_out_at()
    }

    fn position_of(&self, py: Python<'_>, index: usize, in_pass: u64) -> Result<Option<u64>> {
        Ok(fork::detach(py, || self.0.position_of(index, in_pass))?)
    }
}
