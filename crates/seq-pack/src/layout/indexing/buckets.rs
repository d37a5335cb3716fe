//! Which sequences of a packed batch the composed form of attention runs together.
//!
//! Attention on a sequence of `n` tokens has `n * n` scores. Padding every sequence to the longest
//! would waste most of them, and running each alone would take many small operations. So the
//! sequences are sorted, longest first, and cut into buckets: a bucket takes the longest sequence
//! that is left, and all that are at least four fifths as long. Its sequences are stacked, each
//! padded to the bucket's width.
//!
//! No sequence is padded to more than 5/4 of its length, so the scores take at most 25/16 of the
//! memory that they must. And each width is under four fifths of the one before, so the number of
//! buckets grows only with the logarithm of the longest length.
//!
//! ```text
//! lengths    4, 10, 7, 8, 0
//! bucket 0   width 10, down to 8:  the sequences of 10 and 8
//! bucket 1   width 7, down to 6:   the sequence of 7
//! bucket 2   width 4, down to 4:   the sequence of 4
//! ```

use std::cmp::Reverse;
use std::ops::Range;

use super::runs::{self, Run};
use crate::Layout;

/// Free: a sequence's padding is at most its bucket's width divided by this. A larger number saves
/// memory and makes more buckets. The last bits of attention may depend on it, but they are
/// promised only within a release.
const WIDTH_PER_PADDING: usize = 5;

/// Sequences of similar length, to be stacked as `[sequences, width]`.
#[derive(Debug)]
pub(crate) struct Bucket {
    /// Their places in the packed batch, longest first. There is at least one, and none is empty.
    spans: Vec<Range<usize>>,
}

impl Bucket {
    /// The buckets of a layout's sequences, widest first. Empty sequences are in none.
    pub(crate) fn all(layout: &Layout) -> Vec<Bucket> {
        // An empty sequence has no queries, and would make a bucket of width 0.
        let mut spans: Vec<_> = layout.spans().filter(|span| !span.is_empty()).collect();
        spans.sort_by_key(|span| Reverse(span.len()));

        let mut buckets = Vec::new();
        let mut remaining = spans.as_slice();
        while let Some(longest) = remaining.first() {
            let width = longest.len();
            // Four fifths of the width, rounded up: 7 gives 6.
            let least_len = width - width / WIDTH_PER_PADDING;
            // The longest always passes, so no bucket is empty and the loop ends.
            let count = remaining.partition_point(|span| span.len() >= least_len);

            let (similar, shorter) = remaining.split_at(count);
            buckets.push(Bucket {
                spans: similar.to_vec(),
            });
            remaining = shorter;
        }
        buckets
    }

    /// A stand-in for a batch that has places but no tokens: it treats the first place as a
    /// sequence of one token.
    pub(crate) fn of_first_place() -> Bucket {
        let first_place = 0..1;
        Bucket {
            spans: vec![first_place],
        }
    }

    /// The number of sequences.
    pub(crate) fn sequences(&self) -> usize {
        self.spans.len()
    }

    /// The length that each sequence is padded to.
    pub(crate) fn width(&self) -> usize {
        self.spans[0].len()
    }

    /// The real length of each sequence.
    pub(crate) fn lens(&self) -> Vec<usize> {
        self.spans.iter().map(Range::len).collect()
    }

    /// The runs from the packed batch to this bucket's stack.
    pub(crate) fn stacking_runs(&self) -> Vec<Run> {
        let mut runs = Vec::with_capacity(self.sequences());
        for (sequence, span) in self.spans.iter().enumerate() {
            runs.push(Run {
                source: 0,
                from: span.start,
                to: sequence * self.width(),
                len: span.len(),
            });
        }
        runs
    }
}

/// The runs back to the packed batch, where source `b` is the stack of `buckets[b]`.
pub(crate) fn unstacking_runs(buckets: &[Bucket]) -> Vec<Run> {
    let mut runs = Vec::new();
    for (source, bucket) in buckets.iter().enumerate() {
        for (sequence, span) in bucket.spans.iter().enumerate() {
            runs.push(Run {
                source,
                from: sequence * bucket.width(),
                to: span.start,
                len: span.len(),
            });
        }
    }
    // Buckets go by length, and not in the order of the batch.
    runs::sort(&mut runs);
    runs
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Result;

    #[test]
    fn the_worked_example_has_three_buckets() -> Result<()> {
        let buckets = Bucket::all(&Layout::new(&[4, 10, 7, 8, 0])?);
        let lens: Vec<_> = buckets.iter().map(Bucket::lens).collect();
        assert_eq!(lens, [vec![10, 8], vec![7], vec![4]]);
        Ok(())
    }

    #[test]
    fn unstacking_undoes_stacking() -> Result<()> {
        let packed = b"aBBBBccccc";
        let buckets = Bucket::all(&Layout::new(&[1, 4, 5])?);

        let wide = runs::copy(&buckets[0].stacking_runs(), &[packed], 10, 1, b'.')?;
        let narrow = runs::copy(&buckets[1].stacking_runs(), &[packed], 1, 1, b'.')?;
        assert_eq!(wide, b"cccccBBBB.");
        assert_eq!(narrow, b"a");

        let back = runs::copy(&unstacking_runs(&buckets), &[&wide, &narrow], 10, 1, b'.')?;
        assert_eq!(back, packed);
        Ok(())
    }
}
