//! Packing a histogram without expanding it.

use std::collections::BTreeMap;

use super::{Packer, Summary};
use crate::binpack::best_fit::Class;
use crate::error::ensure;
use crate::{Length, Result, length};

/// The packs of a histogram: each different mix of lengths once, with how many packs hold it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Patterns {
    patterns: Vec<Pattern>,
    summary: Summary,
}

/// One mix of lengths.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Pattern {
    /// Each length, after alignment, and how many sequences of it are in one pack; the longest first.
    pub lens: Vec<(usize, u64)>,
    /// How many packs hold this mix.
    pub count: u64,
}

impl Patterns {
    /// The number of patterns.
    pub fn len(&self) -> usize {
        self.patterns.len()
    }

    /// Whether there are no patterns.
    pub fn is_empty(&self) -> bool {
        self.patterns.is_empty()
    }

    /// A pattern by its number, or `None` past the last.
    pub fn get(&self, index: usize) -> Option<&Pattern> {
        self.patterns.get(index)
    }

    /// The patterns, those with the longest sequences first.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Pattern> + Clone {
        self.patterns.iter()
    }

    /// The efficiency, the lower bound and the other figures.
    pub fn summary(&self) -> &Summary {
        &self.summary
    }
}

impl Packer {
    /// Packs a histogram of `(length, count)`, in any order, into the same packs as [`Packer::pack`] would make of it.
    /// Time and memory follow the number of different lengths, so the counts may run to billions.
    ///
    /// ```
    /// let patterns = seq_pack::Packer::new(10).pack_histogram(&[(7, 4_000_000_000), (3, 4_000_000_000)])?;
    /// assert_eq!(patterns.get(0).unwrap().lens, [(7, 1), (3, 1)]);
    /// assert_eq!(patterns.summary().packs, 4_000_000_000);
    /// # Ok::<(), seq_pack::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`Packer::pack`], with rows numbered as if expanded and a limit of 2^64 tokens; or if a shuffle was asked
    /// for.
    pub fn pack_histogram(&self, histogram: &[(impl Length, u64)]) -> Result<Patterns> {
        let limits = self.limits()?;
        ensure!(
            self.shuffle.is_none(),
            InvalidInput,
            "a histogram's patterns have no order to shuffle"
        );
        let mut summary = Summary::new(self.capacity);
        let mut counts = BTreeMap::new();
        for &(len, count) in histogram.iter().filter(|(_, count)| *count > 0) {
            let row = summary.sequences;
            summary.count(self, row, length::check(row, len)?, count, |len, count| {
                *counts.entry(len).or_insert(0) += count
            })?;
        }
        let classes: Vec<Class> = counts
            .into_iter()
            .rev()
            .map(|(len, count)| Class { len, count })
            .collect();
        let mut placements = Vec::new();
        self.solve(&classes, limits, &mut summary, |placement| {
            placements.push(placement)
        });

        // Between two neighbouring ends of placements, all packs are alike.
        let mut ends: Vec<u64> = placements
            .iter()
            .flat_map(|placed| [placed.packs.start, placed.packs.end])
            .collect();
        ends.sort_unstable();
        ends.dedup();
        let mut mixes: Vec<Vec<(usize, u64)>> = vec![Vec::new(); ends.len().saturating_sub(1)];
        for placed in placements {
            let (len, index) = (classes[placed.class].len as usize * self.align, |end| {
                ends.partition_point(|&other| other < end)
            });
            for mix in &mut mixes[index(placed.packs.start)..index(placed.packs.end)] {
                let earlier = mix
                    .pop_if(|(last, _)| *last == len)
                    .map_or(0, |(_, copies)| copies);
                mix.push((len, earlier + placed.copies));
            }
        }
        let mut merged = BTreeMap::new();
        mixes
            .into_iter()
            .zip(ends.windows(2))
            .for_each(|(mix, ends)| *merged.entry(mix).or_insert(0) += ends[1] - ends[0]);
        Ok(Patterns {
            patterns: merged
                .into_iter()
                .rev()
                .map(|(lens, count)| Pattern { lens, count })
                .collect(),
            summary,
        })
    }
}
