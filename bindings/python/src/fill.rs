//! Fills, written into numpy's arrays.
//!
//! A large fill runs on rayon's current pool. The global one would hang in a forked child, which
//! inherits the pool without its threads. So each fill has a pool of its own, whose threads have
//! ended when it returns.

use std::num::NonZero;
use std::{env, thread};

use det_rng::half::f16;
use numpy::{PyArray1, PyArrayMethods};
use pyo3::exceptions::PyOSError;
use pyo3::prelude::*;
use rayon::{ThreadBuilder, ThreadPoolBuilder};

use crate::error::Result;

/// Free: the most elements that are written without a pool. det-rng must write that many without
/// asking rayon, as the tests of forked workers check.
const MAX_UNPOOLED_LEN: usize = 1 << 16;

/// Free: the elements that make another thread worth starting.
const LEN_PER_THREAD: usize = 1 << 18;

#[pyclass(frozen, module = "samestep._native")]
pub(crate) struct Fill(pub(crate) det_rng::Fill);

/// A flat array of one of the types that a fill can write.
#[derive(FromPyObject)]
enum Out<'py> {
    F32(Bound<'py, PyArray1<f32>>),
    I64(Bound<'py, PyArray1<i64>>),
    F64(Bound<'py, PyArray1<f64>>),
    U8(Bound<'py, PyArray1<u8>>),
    U32(Bound<'py, PyArray1<u32>>),
    I32(Bound<'py, PyArray1<i32>>),
    F16(Bound<'py, PyArray1<f16>>),
    I16(Bound<'py, PyArray1<i16>>),
}

#[pymethods]
impl Fill {
    fn write_from(&self, start: u64, out: Out<'_>) -> Result<()> {
        match out {
            Out::F32(out) => write(&self.0, start, &out),
            Out::I64(out) => write(&self.0, start, &out),
            Out::F64(out) => write(&self.0, start, &out),
            Out::U8(out) => write(&self.0, start, &out),
            Out::U32(out) => write(&self.0, start, &out),
            Out::I32(out) => write(&self.0, start, &out),
            Out::F16(out) => write(&self.0, start, &out),
            Out::I16(out) => write(&self.0, start, &out),
        }
    }
}

fn write<T>(fill: &det_rng::Fill, start: u64, array: &Bound<'_, PyArray1<T>>) -> Result<()>
where
    T: det_rng::Element + numpy::Element,
{
    let mut borrowed = array.try_readwrite().map_err(PyErr::from)?;
    let out = borrowed.as_slice_mut().map_err(PyErr::from)?;
    let len = out.len();
    if len <= MAX_UNPOOLED_LEN {
        return Ok(fill.write_from(start, out)?);
    }
    let threads = threads_for(len);
    let py = array.py();
    py.detach(|| on_own_pool(threads, &mut || fill.write_from(start, out)))
}

/// Runs `work` on a new pool. It is not generic, so that the pool's code is compiled once.
fn on_own_pool(
    threads: usize,
    work: &mut (dyn FnMut() -> det_rng::Result<()> + Send),
) -> Result<()> {
    let builder = ThreadPoolBuilder::new().num_threads(threads);
    match builder.build_scoped(ThreadBuilder::run, |pool| pool.install(work)) {
        Ok(written) => Ok(written?),
        Err(cause) => Err(PyOSError::new_err(format!("cannot start a thread: {cause}")).into()),
    }
}

/// As many threads as rayon's global pool would have, if `len` elements can keep them busy.
fn threads_for(len: usize) -> usize {
    let asked = env::var("RAYON_NUM_THREADS").unwrap_or_default();
    let limit = asked.parse().or_else(|_| thread::available_parallelism());
    len.div_ceil(LEN_PER_THREAD)
        .min(limit.map_or(1, NonZero::get))
}
