//! A mixture's weights over time.
//!
//! A *phase* is a range of positions with one set of weights, and so one [`Tree`]. Each source
//! counts on from where the phase before left it. The invariant is that a phase is built from the
//! earlier ones alone. So adding a phase never changes a position before its start.
//!
//! A phase ends with each source up to a sample or so from its ideal count. Left alone, those
//! errors would add up over many phases, and a source whose share of each phase is under half a
//! sample would never come. So each source's debt is carried into the next tree. That is frozen.
//!
//! # Example
//!
//! The weights of A and B go back and forth between 1 : 3 and 1 : 4 at every position. A tree by
//! itself always starts with B. With the debts, A gets 9 of 40 positions, which is its share.

use std::ops::Range;

use super::sources::Sources;
use super::tree::{DEBT_BITS, Tree};
use super::weights::to_lowest_terms;
use crate::Result;
use crate::error::ensure;
use crate::order::corpus::MAX_POSITIONS;

/// All the phases, in order. The first starts at position 0.
#[derive(Debug)]
pub(crate) struct Phases {
    list: Vec<Phase>,
}

/// One set of weights, from its start up to the next phase's.
pub(crate) struct Phase {
    pub(crate) start: u64,
    /// Each source's weight, in lowest terms.
    pub(crate) weights: Vec<u64>,
    pub(super) tree: Tree,
    /// Each source's count before the start. It is empty in the first phase, where all are 0.
    counts: Vec<u64>,
}

impl Phase {
    /// How many of a source's samples come before this phase.
    #[inline]
    pub(super) fn count_at_start(&self, source: usize) -> u64 {
        self.counts.get(source).copied().unwrap_or(0)
    }
}

impl std::fmt::Debug for Phase {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Phase")
            .field("start", &self.start)
            .finish_non_exhaustive()
    }
}

impl Phases {
    /// Starts with these weights at position 0.
    pub(super) fn builder(sources: &Sources, mut weights: Vec<u64>) -> PhasesBuilder<'_> {
        to_lowest_terms(&mut weights);
        PhasesBuilder {
            sources,
            changes: vec![(0, weights)],
        }
    }

    pub(crate) fn list(&self) -> &[Phase] {
        &self.list
    }

    /// The phase that a position lies in, and all of that phase's positions.
    pub(super) fn at(&self, position: u64) -> (&Phase, Range<u64>) {
        let next = self.list.partition_point(|phase| phase.start <= position);
        let phase = &self.list[next - 1];
        let end = match self.list.get(next) {
            Some(next_phase) => next_phase.start,
            None => MAX_POSITIONS,
        };
        (phase, phase.start..end)
    }

    /// How many of the positions before `position` belong to a source.
    pub(crate) fn count_before(&self, source: usize, position: u64) -> u64 {
        let position = position.min(MAX_POSITIONS);
        let (phase, _) = self.at(position);
        phase.count_at_start(source) + phase.tree.count(source, position - phase.start)
    }

    /// The source's position that has `count` of its others before it, if there ever is one.
    pub(crate) fn position_of(&self, source: usize, count: u64) -> Option<u64> {
        // Every later phase starts with more than `count`, so it has come by then.
        let next = self
            .list
            .partition_point(|phase| phase.count_at_start(source) <= count);
        let phase = &self.list[next - 1];

        let count_in_phase = count - phase.count_at_start(source);
        let arrival = phase.tree.arrival_of(source, count_in_phase)?;
        let position = phase.start.saturating_add(arrival);
        (position < MAX_POSITIONS).then_some(position)
    }
}

/// Gathers the changes of weights, and then builds their trees.
pub(super) struct PhasesBuilder<'a> {
    sources: &'a Sources,
    /// Each start, in rising order, with its weights.
    changes: Vec<(u64, Vec<u64>)>,
}

impl PhasesBuilder<'_> {
    pub(super) fn change(&mut self, position: u64, mut weights: Vec<u64>) -> Result<()> {
        let &(previous, _) = self.changes.last().expect("there is one at position 0");
        ensure!(
            position >= previous,
            InvalidInput,
            "it is listed after the one at {previous}, but changes must be in order"
        );
        ensure!(
            position < MAX_POSITIONS,
            TooLarge,
            "a mixture has only 2^63 positions"
        );

        if position == previous {
            self.changes.pop();
        }
        to_lowest_terms(&mut weights);
        self.changes.push((position, weights));
        Ok(())
    }

    pub(super) fn finish(mut self) -> Phases {
        // A change to the same weights changes nothing: neither the order, nor a cursor's past.
        self.changes
            .dedup_by(|(_, later), (_, first)| later == first);

        let mut debts = vec![0; self.sources.count()];
        let mut list: Vec<Phase> = Vec::with_capacity(self.changes.len());
        for (start, weights) in self.changes {
            let counts = match list.last() {
                Some(previous) => close(previous, start, &mut debts),
                None => Vec::new(),
            };
            list.push(Phase {
                start,
                tree: Tree::new(self.sources.by_name(), &weights, &debts),
                weights,
                counts,
            });
        }
        Phases { list }
    }
}

/// Ends a phase at `end`. Adds to the debts what it left owing, and gives each source's count.
fn close(phase: &Phase, end: u64, debts: &mut [i128]) -> Vec<u64> {
    let len = end - phase.start;
    let total = i128::from(phase.weights.iter().sum::<u64>());
    let mut counts = vec![0; debts.len()];
    phase.tree.add_counts(len, &mut counts);

    for (source, count) in counts.iter_mut().enumerate() {
        // Both terms are in units of one `total`th of a sample. They may be vast, but they differ
        // by only a few samples, which leaves room for the fixed point.
        let ideal = i128::from(len) * i128::from(phase.weights[source]);
        let real = i128::from(*count) * total;
        debts[source] += ((ideal - real) << DEBT_BITS).div_euclid(total);
        *count += phase.count_at_start(source);
    }
    counts
}

#[cfg(test)]
mod tests {
    use crate::{Key, Mixture, Result, Sampler, Sizing};

    #[test]
    fn the_worked_example() -> Result<()> {
        let mut mixture = Mixture::by_weights()
            .source("A", 100, 1.0)
            .source("B", 100, 3.0);
        for position in 1..40 {
            let weight_of_b = [3.0, 4.0][position % 2];
            mixture = mixture.then_at(position as u64, [("A", 1.0), ("B", weight_of_b)]);
        }
        let sampler = Sampler::over_mixture(Key::new(0), mixture, Sizing::fixed(1)).build()?;
        assert_eq!(sampler.source("A")?.count_before(40), 9);
        Ok(())
    }
}
