//! What a sampler is made from: its data, its sizing and its pools.

use pyo3::prelude::*;

use crate::arrays::{self, Given};
use crate::error::Result;

#[pyclass(frozen, from_py_object, module = "samestep._native")]
#[derive(Clone)]
pub(crate) struct Files(pub(crate) dyn_sampler::Files);

#[pymethods]
impl Files {
    #[new]
    fn new(sizes: Given<'_>, max_open: usize, shuffle_within: bool) -> Result<Files> {
        let files = dyn_sampler::Files::new(arrays::slice(&sizes)?, max_open)?;
        Ok(Files(files.shuffle_within(shuffle_within)))
    }

    fn samples(&self) -> usize {
        self.0.samples()
    }

    fn locate(&self, sample: usize) -> Result<(usize, usize)> {
        Ok(self.0.locate(sample)?)
    }
}

/// One dataset, alone or as a mixture's source.
#[derive(FromPyObject)]
pub(crate) enum Stored {
    Whole(usize),
    Files(Files),
}

#[pyclass(frozen, module = "samestep._native")]
pub(crate) struct Mixture(pub(crate) dyn_sampler::Mixture);

#[pymethods]
impl Mixture {
    #[new]
    fn new(
        sources: Vec<(String, Stored, f64)>,
        by_repeats: bool,
        changes: Vec<(u64, Vec<(String, f64)>)>,
        epoch_len: Option<u64>,
        endless: bool,
    ) -> Mixture {
        let mut mixture = if by_repeats {
            dyn_sampler::Mixture::by_repeats()
        } else {
            dyn_sampler::Mixture::by_weights()
        };
        for (name, stored, amount) in sources {
            mixture = match stored {
                Stored::Whole(len) => mixture.source(name, len, amount),
                Stored::Files(Files(files)) => mixture.source_in_files(name, files, amount),
            };
        }
        for (position, weights) in changes {
            mixture = mixture.then_at(position, weights);
        }
        if let Some(len) = epoch_len {
            mixture = mixture.epoch_len(len);
        }
        if endless {
            mixture = mixture.endless();
        }
        Mixture(mixture)
    }
}

#[pyclass(frozen, module = "samestep._native")]
pub(crate) struct Sizing(pub(crate) dyn_sampler::Sizing);

#[pymethods]
impl Sizing {
    #[staticmethod]
    fn fixed(size: usize) -> Sizing {
        Sizing(dyn_sampler::Sizing::fixed(size))
    }

    #[staticmethod]
    fn ramp(sizes: Vec<(u64, usize)>) -> Sizing {
        Sizing(dyn_sampler::Sizing::ramp(sizes))
    }

    #[staticmethod]
    fn by_feature(sizes: Vec<usize>, feature: usize) -> Sizing {
        Sizing(dyn_sampler::Sizing::by_feature(sizes).of_feature(feature))
    }

    #[staticmethod]
    fn by_feature_map(sizes: Vec<(usize, usize)>, feature: usize) -> Sizing {
        Sizing(dyn_sampler::Sizing::by_feature_map(sizes).of_feature(feature))
    }

    #[staticmethod]
    fn tokens(
        lengths: Given<'_>,
        budget: usize,
        padded: bool,
        sort_epochs: bool,
        max_samples: Option<usize>,
    ) -> Result<Sizing> {
        let py = lengths.py();
        let lengths = arrays::slice(&lengths)?;
        let mut sizing = py.detach(|| match (padded, sort_epochs) {
            (false, false) => dyn_sampler::Sizing::packed_tokens(lengths, budget),
            (true, false) => dyn_sampler::Sizing::padded_tokens(lengths, budget),
            (false, true) => dyn_sampler::Sizing::packed_budget(lengths, budget),
            (true, true) => dyn_sampler::Sizing::padded_budget(lengths, budget),
        });
        if let Some(max_samples) = max_samples {
            sizing = sizing.max_samples(max_samples);
        }
        Ok(Sizing(sizing))
    }
}

#[pyclass(frozen, from_py_object, module = "samestep._native")]
#[derive(Clone)]
pub(crate) struct Pool(pub(crate) dyn_sampler::Pool);

#[pymethods]
impl Pool {
    /// With weights, `entries` is not used.
    #[new]
    fn new(entries: usize, weights: Option<Vec<f64>>, values: Option<Vec<usize>>) -> Pool {
        let mut pool = match weights {
            Some(weights) => dyn_sampler::Pool::weighted(weights),
            None => dyn_sampler::Pool::uniform(entries),
        };
        if let Some(values) = values {
            pool = pool.values(values);
        }
        Pool(pool)
    }
}
