//! Sets of ranks that are a product of evenly spaced runs.

use crate::error::ensure;
use crate::{MAX_RANKS, Result};

/// The offsets `Σ digit * stride`, where each digit runs below its size. Strides rise, each a multiple of the extent of
/// the one before. Digits of size 1 are left out and touching ones are joined, so equal sets have equal digits.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Radix(pub(crate) Vec<Digit>);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Digit {
    pub(crate) size: usize,
    pub(crate) stride: usize,
}

impl Radix {
    pub(crate) fn new(digits: impl IntoIterator<Item = Digit>) -> Radix {
        let mut joined: Vec<Digit> = Vec::new();
        for digit in digits.into_iter().filter(|digit| digit.size > 1) {
            match joined
                .last_mut()
                .filter(|last| last.size * last.stride == digit.stride)
            {
                Some(last) => last.size *= digit.size,
                None => joined.push(digit),
            }
        }
        Radix(joined)
    }

    pub(crate) fn run(size: usize, stride: usize) -> Radix {
        Radix::new([Digit { size, stride }])
    }

    pub(crate) fn len(&self) -> usize {
        self.0.iter().map(|digit| digit.size).product()
    }

    /// The offset that is number `index` in rising order.
    #[inline]
    pub(crate) fn offset(&self, mut index: usize) -> usize {
        let Some((last, earlier)) = self.0.split_last() else {
            return 0;
        };
        let mut offset = 0;
        for digit in earlier {
            offset += index % digit.size * digit.stride;
            index /= digit.size;
        }
        offset + index * last.stride
    }

    /// The inverse of [`Radix::offset`]. It reads only its own digits of `offset`.
    pub(crate) fn index(&self, offset: usize) -> usize {
        self.0.iter().rev().fold(0, |index, digit| {
            index * digit.size + offset / digit.stride % digit.size
        })
    }

    /// The digits of `0..len` that these leave out.
    pub(crate) fn complement(&self, len: usize) -> Radix {
        let starts = [1]
            .into_iter()
            .chain(self.0.iter().map(|digit| digit.size * digit.stride));
        let ends = self.0.iter().map(|digit| digit.stride).chain([len]);
        Radix::new(starts.zip(ends).map(|(start, end)| Digit {
            size: end / start,
            stride: start,
        }))
    }

    /// The digits whose offsets might be `offsets`, which rise from 0, within `0..len`. Only a few offsets are read, so
    /// the caller has to check the rest.
    pub(crate) fn guess(offsets: &[u32], len: usize) -> Option<Radix> {
        let (mut digits, mut covered, mut extent) = (Vec::new(), 1, 1);
        while covered < offsets.len() {
            let stride = offsets[covered] as usize;
            let size = offsets
                .iter()
                .step_by(covered)
                .zip(0..)
                .take_while(|&(&offset, step)| offset as usize == step * stride)
                .count();
            (covered, extent) = (
                covered * size,
                stride.is_multiple_of(extent).then_some(size * stride)?,
            );
            digits.push(Digit { size, stride });
        }
        (covered == offsets.len() && len.is_multiple_of(extent)).then(|| Radix::new(digits))
    }
}

/// The ranks that a mesh or a grouping covers. They are `0..n` unless there is an offset or it is a sub-mesh.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Ranks {
    pub(crate) first: usize,
    pub(crate) radix: Radix,
}

impl Ranks {
    pub(crate) fn new(len: usize) -> Result<Ranks> {
        ensure!(
            len > 0,
            InvalidInput,
            "there are 0 ranks, but must be at least 1"
        );
        ensure!(
            len <= MAX_RANKS,
            TooLarge,
            "{len} ranks are over the limit of {MAX_RANKS}"
        );
        Ok(Ranks {
            first: 0,
            radix: Radix::run(len, 1),
        })
    }

    pub(crate) fn len(&self) -> usize {
        self.radix.len()
    }

    #[inline]
    pub(crate) fn at(&self, place: usize) -> usize {
        self.first + self.radix.offset(place)
    }

    /// Whether they are `0..n`.
    pub(crate) fn is_world(&self) -> bool {
        self.at(self.len() - 1) == self.len() - 1
    }

    /// The number of these ranks below `rank`, which has to be one of them.
    pub(crate) fn place_of(&self, rank: usize) -> Result<usize> {
        let (place, len) = (
            self.radix.index(rank.saturating_sub(self.first)),
            self.len(),
        );
        ensure!(
            self.at(place) == rank,
            InvalidInput,
            "rank {rank} is not one of the {len} ranks from {} to {}",
            self.first,
            self.at(len - 1)
        );
        Ok(place)
    }
}
