//! Iterators over steps.

use std::iter::FusedIterator;
use std::sync::Arc;

use crate::epoch::Source;
use crate::sizes::schedule::Block;
use crate::{Epoch, Step};

/// Steps through one epoch after another, from [`Sampler::steps`](crate::Sampler::steps).
///
/// It never ends unless epochs have no steps, as when the dataset is empty or its tail is dropped and it is smaller
/// than a step. Where that depends on what is drawn, it ends after 10,000 such epochs in a row (16 under a token
/// budget).
#[derive(Debug, Clone)]
#[must_use = "iterators are lazy"]
pub struct Steps {
    epoch: Epoch,
    offset: u64,
    cache: Option<Arc<Block>>,
    ended: bool,
}

impl Steps {
    pub(crate) fn new(epoch: Epoch) -> Steps {
        Steps {
            epoch,
            offset: 0,
            cache: None,
            ended: false,
        }
    }

    /// Skips `skip` steps and gives the next, looking through at most `patience` empty epochs in a row.
    fn advance(&mut self, skip: u64, patience: u64) -> Option<Step> {
        let (mut skip, mut empty) = (skip, 0);
        while !self.ended && skip >= self.epoch.len() - self.offset {
            skip -= self.epoch.len() - self.offset;
            let next = self
                .epoch
                .number()
                .checked_add(1)
                .filter(|_| empty < patience);
            self.ended = next.is_none();
            *self = Steps::new(self.epoch.0.sampler.epoch(next?));
            empty = if self.epoch.is_empty() { empty + 1 } else { 0 };
        }
        if self.ended {
            return None;
        }
        self.offset += skip + 1;
        self.epoch.step_with(self.offset - 1, &mut self.cache)
    }
}

impl Iterator for Steps {
    type Item = Step;

    fn next(&mut self) -> Option<Step> {
        self.nth(0)
    }

    fn nth(&mut self, n: usize) -> Option<Step> {
        let patience = match self.epoch.0.source {
            Source::Fixed(_) => 1,
            Source::Cut(_) => 16,
            Source::Drawn(_) => 10_000,
        };
        self.advance(n as u64, patience)
    }
}

impl FusedIterator for Steps {}

/// A known number of steps, from an [`Epoch`] or [`Sampler::steps_until`](crate::Sampler::steps_until).
#[derive(Debug, Clone)]
#[must_use = "iterators are lazy"]
pub struct BoundedSteps {
    steps: Steps,
    left: u64,
}

impl BoundedSteps {
    pub(crate) fn new(first: Epoch, left: u64) -> BoundedSteps {
        BoundedSteps {
            steps: Steps::new(first),
            left,
        }
    }
}

impl Iterator for BoundedSteps {
    type Item = Step;

    fn next(&mut self) -> Option<Step> {
        self.nth(0)
    }

    fn nth(&mut self, n: usize) -> Option<Step> {
        let exists = (n as u64) < self.left;
        self.left = self.left.saturating_sub(n as u64).saturating_sub(1);
        exists.then(|| self.steps.advance(n as u64, u64::MAX))?
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (0..self.left).size_hint()
    }
}

#[cfg(target_pointer_width = "64")]
impl ExactSizeIterator for BoundedSteps {}
impl FusedIterator for BoundedSteps {}
