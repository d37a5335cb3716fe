//! One dataset, alone or as a mixture's source, and the order of one pass over it.

use std::ops::Range;
use std::sync::Arc;

use det_rng::Key;

use super::files::{Files, Reading, Tape};
use super::shuffle::Shuffle;
use crate::Result;

/// A dataset as the caller describes it.
#[derive(Debug, Clone)]
pub(crate) enum Stored {
    /// A number of samples, which can be read in any order.
    Whole(usize),
    Files(Files),
}

impl Stored {
    pub(crate) fn len(&self) -> usize {
        match self {
            Stored::Whole(len) => *len,
            Stored::Files(files) => files.samples(),
        }
    }
}

/// A dataset of at most 2^63 samples, ready to be read.
#[derive(Debug)]
pub(crate) struct Dataset {
    pub(crate) len: u64,
    /// Boxed, since a mixture may have very many datasets without files.
    pub(crate) reading: Option<Box<Reading>>,
}

impl Dataset {
    /// `in_chunks` says that a token budget will rearrange stretches of the order.
    pub(crate) fn new(stored: Stored, in_chunks: bool) -> Result<Dataset> {
        let len = stored.len() as u64;
        let reading = match stored {
            Stored::Whole(_) => None,
            Stored::Files(files) => Some(Box::new(Reading::new(files, in_chunks)?)),
        };
        Ok(Dataset { len, reading })
    }

    /// Whether its files can end a token budget's chunk early.
    pub(crate) fn limits_chunks(&self) -> bool {
        matches!(&self.reading, Some(reading) if reading.chunk_limit().is_some())
    }

    /// The pass that `key` gives, or the samples in their own order if there is no key.
    pub(crate) fn pass(&self, key: Option<Key>) -> Pass {
        match (&self.reading, key) {
            (Some(reading), Some(key)) => Pass::Files(reading.tape(key)),
            // Unshuffled, files are read one after the other, which meets any limit.
            _ => Pass::Whole(Shuffle::new(key, self.len)),
        }
    }
}

/// Every sample of one dataset, once.
#[derive(Debug)]
pub(crate) enum Pass {
    Whole(Shuffle),
    Files(Arc<Tape>),
}

impl Pass {
    pub(crate) fn len(&self) -> u64 {
        match self {
            Pass::Whole(shuffle) => shuffle.len(),
            Pass::Files(tape) => tape.len(),
        }
    }

    /// Appends the samples at `positions`, which have to lie within the pass, to `samples`.
    #[inline]
    pub(crate) fn append(&self, positions: Range<u64>, samples: &mut Vec<usize>) {
        match self {
            // The dataset's length was given as a `usize`, so every sample's index fits one.
            Pass::Whole(shuffle) => shuffle.visit(positions, |index| samples.push(index as usize)),
            Pass::Files(tape) => tape.append(positions, samples),
        }
    }

    /// The position of a sample that exists.
    pub(crate) fn position_of(&self, sample: u64) -> u64 {
        match self {
            Pass::Whole(shuffle) => shuffle.position_of(sample),
            Pass::Files(tape) => tape.position_of(sample),
        }
    }
}
