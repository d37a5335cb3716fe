//! Copies along the first axis of a tensor, described as runs.
//!
//! A row's tokens mostly lie side by side, so one [`Run`] stands for many places, and carrying it
//! out is one copy of a slice. A list of runs keeps two invariants:
//!
//! - **The runs rise in `to`, and do not overlap there.** So the output is written once, from front
//!   to back, and the gaps between the runs are its padding.
//! - **No place of a source is read twice.** So the [`reversed`] runs keep the first invariant too.
//!
//! Here two runs fill an output of 6 places from one source, and their reverse brings the values
//! back:
//!
//! ```text
//! source     a b c d
//! runs       2 places from 2 to 1, and 1 place from 0 to 4
//! output     . c d . a .
//! reversed   1 place from 4 to 0, and 2 places from 1 to 2
//! gives      a . c d
//! ```

use std::ops::Range;
use std::slice;

use crate::Result;
use crate::memory::reserve;

/// `len` places of a source, from `from` on, go to the output from `to` on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Run {
    /// Which of the sources is read.
    pub(crate) source: usize,
    pub(crate) from: usize,
    pub(crate) to: usize,
    pub(crate) len: usize,
}

impl Run {
    /// A run, with its fields in the order in which they are declared.
    #[cfg(test)]
    pub(crate) fn new(source: usize, from: usize, to: usize, len: usize) -> Run {
        Run {
            source,
            from,
            to,
            len,
        }
    }
}

/// A walk over the places of some spans, in order.
pub(super) struct Walk<'a> {
    /// What is left of the span that the walk is in.
    current: Range<usize>,
    later: slice::Iter<'a, Range<usize>>,
}

impl Walk<'_> {
    pub(super) fn over(spans: &[Range<usize>]) -> Walk<'_> {
        Walk {
            current: 0..0,
            later: spans.iter(),
        }
    }

    /// A walk over the first `len` places, with no gap.
    pub(super) fn over_first(len: usize) -> Walk<'static> {
        Walk {
            current: 0..len,
            later: [].iter(),
        }
    }

    /// Leaves out the next place, if there is one.
    pub(super) fn skip_one(&mut self) {
        if self.ahead().is_some() {
            self.advance(1);
        }
    }

    /// The places that come next without a gap: at least one, or `None` at the end.
    fn ahead(&mut self) -> Option<Range<usize>> {
        // A loop, since the next span may be empty too.
        while self.current.is_empty() {
            self.current = self.later.next()?.clone();
        }
        Some(self.current.clone())
    }

    /// Passes `len` of the places that are [ahead](Walk::ahead).
    fn advance(&mut self, len: usize) {
        self.current.start += len;
    }
}

/// Appends the runs that copy each place of `reader`, in `source`, to the matching place of
/// `writer`, until either walk ends.
pub(super) fn pair_up(runs: &mut Vec<Run>, source: usize, mut reader: Walk, mut writer: Walk) {
    while let Some(from) = reader.ahead()
        && let Some(to) = writer.ahead()
    {
        // A gap on either side ends the run.
        let len = from.len().min(to.len());
        runs.push(Run {
            source,
            from: from.start,
            to: to.start,
            len,
        });
        reader.advance(len);
        writer.advance(len);
    }
}

/// Puts runs into the order of the output, as the first invariant needs.
pub(super) fn sort(runs: &mut [Run]) {
    runs.sort_unstable_by_key(|run| run.to);
}

/// The runs that copy an output back to its one source.
pub(crate) fn reversed(runs: &[Run]) -> Vec<Run> {
    let mut reversed = runs.to_vec();
    for run in &mut reversed {
        std::mem::swap(&mut run.from, &mut run.to);
    }
    sort(&mut reversed);
    reversed
}

/// Makes `runs` read from one source: the sources of these lengths, joined end to end.
pub(crate) fn join_sources(runs: &mut [Run], source_lens: impl Iterator<Item = usize>) {
    let mut starts = Vec::new();
    let mut end = 0;
    for len in source_lens {
        starts.push(end);
        end += len;
    }

    for run in runs {
        run.from += starts[run.source];
        run.source = 0;
    }
}

/// Carries the runs out on slices, for an output of `places` places with `pad` in the gaps. Each
/// place holds `values_per_place` values, side by side.
pub(crate) fn copy<T: Copy>(
    runs: &[Run],
    sources: &[&[T]],
    places: usize,
    values_per_place: usize,
    pad: T,
) -> Result<Vec<T>> {
    // The output grows as it is written. Filling it with `pad` first would write the tokens'
    // places twice.
    let mut output = reserve((places * values_per_place) as u64)?;
    for run in runs {
        let start = run.from * values_per_place;
        let len = run.len * values_per_place;
        // The runs rise in `to`, so this never shrinks the output: it pads the gap before the run.
        output.resize(run.to * values_per_place, pad);
        output.extend_from_slice(&sources[run.source][start..start + len]);
    }
    output.resize(places * values_per_place, pad);
    Ok(output)
}

/// For each of an output's `places`, the place of the runs' one source that it is read from, or
/// `pad_place` in a gap.
pub(crate) fn source_places(runs: &[Run], places: usize, pad_place: usize) -> Result<Vec<i64>> {
    // `i64` is the widest type of index that candle takes.
    let mut indices = reserve(places as u64)?;
    for run in runs {
        indices.resize(run.to, pad_place as i64);
        indices.extend(run.from as i64..(run.from + run.len) as i64);
    }
    indices.resize(places, pad_place as i64);
    Ok(indices)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_worked_example_goes_there_and_back() -> Result<()> {
        let runs = [Run::new(0, 2, 1, 2), Run::new(0, 0, 4, 1)];
        let output = copy(&runs, &[b"abcd"], 6, 1, b'.')?;
        assert_eq!(output, b".cd.a.");
        assert_eq!(source_places(&runs, 6, 9)?, [9, 2, 3, 9, 0, 9]);

        let back = reversed(&runs);
        assert_eq!(back, [Run::new(0, 4, 0, 1), Run::new(0, 1, 2, 2)]);
        assert_eq!(copy(&back, &[&output], 4, 1, b'.')?, b"a.cd");
        Ok(())
    }

    #[test]
    fn joined_sources_give_the_same_output() -> Result<()> {
        let mut runs = [Run::new(2, 1, 0, 1), Run::new(0, 0, 2, 1)];
        assert_eq!(copy(&runs, &[b"aA", b"", b"bBcC"], 3, 2, b'.')?, b"cC..aA");

        join_sources(&mut runs, [1, 0, 2].into_iter());
        assert_eq!(copy(&runs, &[b"aAbBcC"], 3, 2, b'.')?, b"cC..aA");
        Ok(())
    }

    #[test]
    fn a_gap_on_either_side_ends_a_run() {
        let reader = Walk::over(&[0..3, 4..4, 5..7]);
        let writer = Walk::over(&[10..11, 20..29]);
        let mut runs = Vec::new();
        pair_up(&mut runs, 7, reader, writer);

        let expected = [
            Run::new(7, 0, 10, 1),
            Run::new(7, 1, 20, 2),
            Run::new(7, 5, 22, 2),
        ];
        assert_eq!(runs, expected);
    }
}
