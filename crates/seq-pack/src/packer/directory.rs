//! Numbering the lengths that occur, where a table of all possible lengths would be too large.
//!
//! A length's number is its index among the sorted lengths. A binary search of them all would touch
//! memory all over the list, once for every row. So the lengths are put into buckets by their high
//! bits, and a search looks only inside one bucket.
//!
//! # Example
//!
//! The lengths `[5, 9, 70, 300, 310]` are bucketed by all but their low 7 bits. Bucket 0 holds the
//! first three, bucket 1 none, and bucket 2 the last two. A search for 310 looks only at those two,
//! and finds the index 4.

use super::arrays::accumulate;
use crate::binpack::Class;
use crate::memory::{self, NoRoom};

/// Free: a bucket holds up to about this many lengths, where they are evenly spread.
const LENS_PER_BUCKET: u32 = 4;

pub(super) struct Directory {
    /// Each length once, rising.
    lens: Vec<u32>,
    /// A length's bucket is the length shifted right by this.
    shift: u32,
    /// Where each bucket starts in `lens`, and then where the last one ends.
    starts: Vec<u32>,
}

impl Directory {
    pub(super) fn new(classes: &[Class]) -> Result<Directory, NoRoom> {
        let lens = memory::collect(classes.iter().rev().map(|class| class.len))?;
        let longest = lens.last().copied().unwrap_or(0);

        // A bucket's width is rounded down to a power of two, so that a shift finds the bucket. The
        // 1 added to the width keeps it from being 0. In the example, 310 / 2 + 1 is 156, which
        // becomes 2^7.
        let wanted_buckets = lens.len() as u32 / LENS_PER_BUCKET + 1;
        let shift = (longest / wanted_buckets + 1).ilog2();
        let buckets = (longest >> shift) as usize + 1;

        // Each bucket's size goes one entry on, so that the running sums are the starts.
        let mut starts = memory::filled(0, buckets + 1)?;
        for len in &lens {
            starts[(len >> shift) as usize + 1] += 1;
        }
        accumulate(&mut starts);

        Ok(Directory {
            lens,
            shift,
            starts,
        })
    }

    /// How many of the lengths are shorter than `len`, which must be one of them.
    #[inline]
    pub(super) fn index_of(&self, len: u32) -> usize {
        let bucket = (len >> self.shift) as usize;
        let start = self.starts[bucket] as usize;
        let end = self.starts[bucket + 1] as usize;
        start + self.lens[start..end].partition_point(|&other| other < len)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::binpack::fixtures::classes;

    #[test]
    fn the_worked_example() {
        let classes = classes(&[(310, 1), (300, 1), (70, 1), (9, 1), (5, 1)]);
        let directory = Directory::new(&classes).unwrap();
        assert_eq!(directory.shift, 7);
        assert_eq!(directory.starts, [0, 3, 3, 5]);

        let indices = [5, 9, 70, 300, 310].map(|len| directory.index_of(len));
        assert_eq!(indices, [0, 1, 2, 3, 4]);
    }
}
