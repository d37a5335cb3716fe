//! Batches of similar lengths under a token budget. They are cut without regard to the shard count, so the ones that
//! have been trained on are always a prefix.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use det_rng::Key;

use crate::error::ensure;
use crate::memory::check_room;
use crate::{Error, ErrorKind, Result};

/// How far a length may be stretched for sorting. More mixes the batches better and pads them more.
const JITTER: f32 = 0.02;

/// What a token budget counts.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Counting {
    Packed,
    Padded,
}

pub(crate) struct Budget {
    pub(crate) lens: Arc<Vec<u32>>,
    pub(crate) budget: u64,
    pub(crate) counting: Counting,
    latest: Mutex<Option<(Option<Key>, Arc<Batches>)>>,
}

/// One epoch's batches, in order.
pub(crate) struct Batches {
    samples: Vec<u32>,
    ranges: Vec<Range<u32>>,
    /// The samples before each batch, and after the last.
    before: Vec<u32>,
}

impl Budget {
    pub(crate) fn new(lens: Arc<Vec<u32>>, budget: u64, counting: Counting) -> Result<Budget> {
        ensure!(
            budget > 0,
            InvalidInput,
            "the token budget is 0, but must be at least 1"
        );
        ensure!(
            u32::try_from(lens.len()).is_ok(),
            TooLarge,
            "{} lengths are over the limit of {}",
            lens.len(),
            u32::MAX
        );
        if let Some(sample) = lens.iter().position(|&len| u64::from(len) > budget) {
            let message = format!(
                "sample {sample} has {} tokens, over the budget of {budget}",
                lens[sample]
            );
            return Err(Error::new(ErrorKind::TooLong, message));
        }
        // Later epochs are cut inside an iterator, which could not report that they do not fit.
        check_room(lens.len() as u64, 16)?;
        Ok(Budget {
            lens,
            budget,
            counting,
            latest: Mutex::new(None),
        })
    }

    /// The batches for an epoch's key, or unshuffled for none. The latest are kept, so an epoch is cut once.
    pub(crate) fn batches(&self, key: Option<Key>) -> Arc<Batches> {
        let mut latest = self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        latest.take_if(|(other, _)| *other != key);
        latest
            .get_or_insert_with(|| (key, Arc::new(self.cut(key))))
            .1
            .clone()
    }

    fn cut(&self, key: Option<Key>) -> Batches {
        let mut stream = key.map(|key| key.stream());
        // A positive float's bits sort as the float does.
        let mut rank = |len: u32| {
            stream.as_mut().map_or(len, |stream| {
                (len.max(1) as f32 * (1.0 + JITTER * stream.unit::<f32>())).to_bits()
            })
        };
        let mut ranked: Vec<u64> = self
            .lens
            .iter()
            .zip(0..)
            .map(|(&len, sample)| u64::from(rank(len)) << 32 | sample)
            .collect();
        ranked.sort_unstable();
        let samples: Vec<u32> = ranked.iter().map(|&ranked| ranked as u32).collect();
        // In a loop of its own, many of these scattered reads are under way at once.
        ranked
            .iter_mut()
            .for_each(|entry| *entry = self.lens[*entry as u32 as usize].max(1).into());

        let (mut ranges, mut sum, mut longest) = (Vec::<Range<u32>>::new(), 0, 0);
        for (len, at) in ranked.into_iter().zip(0..u32::MAX) {
            (sum, longest) = (sum + len, longest.max(len));
            let load = |range: &Range<u32>| {
                if self.counting == Counting::Packed {
                    sum
                } else {
                    longest * u64::from(at + 1 - range.start)
                }
            };
            match ranges.last_mut().filter(|range| load(range) <= self.budget) {
                Some(range) => range.end += 1,
                None => {
                    ranges.push(at..at + 1);
                    (sum, longest) = (len, len);
                }
            }
        }
        if let Some(stream) = &mut stream {
            stream.shuffle(&mut ranges);
        }
        let mut before = vec![0];
        ranges
            .iter()
            .for_each(|range| before.push(before[before.len() - 1] + (range.end - range.start)));
        Batches {
            samples,
            ranges,
            before,
        }
    }
}

impl Batches {
    pub(crate) fn len(&self) -> u64 {
        self.ranges.len() as u64
    }

    pub(crate) fn get(&self, batch: u64) -> &[u32] {
        let range = &self.ranges[batch as usize];
        &self.samples[range.start as usize..range.end as usize]
    }

    /// The samples in the batches before this one; all of them past the end.
    pub(crate) fn before(&self, batch: u64) -> u64 {
        self.before[batch.min(self.len()) as usize].into()
    }
}

impl fmt::Debug for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Budget")
            .field("budget", &self.budget)
            .field("counting", &self.counting)
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for Batches {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batches")
            .field("len", &self.len())
            .finish_non_exhaustive()
    }
}
