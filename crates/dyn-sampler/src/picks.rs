//! A list of samples on its way into a batch.

use std::ops::Range;

use crate::Result;
use crate::memory::reserve;

/// Samples, and in a mixture where each comes from.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Picks {
    pub(crate) indices: Vec<usize>,
    /// One for each index in a mixture. A lone dataset has none, and so pays nothing for them.
    pub(crate) origins: Vec<Origin>,
}

/// Where one of a mixture's samples comes from.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Origin {
    pub(crate) source: usize,
    pub(crate) index_in_source: usize,
    pub(crate) pass: u64,
}

impl Picks {
    /// An empty list with room for so many indices and origins.
    #[inline(always)]
    pub(crate) fn reserve(indices: u64, origins: u64) -> Result<Picks> {
        Ok(Picks {
            indices: reserve(indices)?,
            origins: reserve(origins)?,
        })
    }

    pub(crate) fn len(&self) -> usize {
        self.indices.len()
    }

    /// The source of the sample with this number, and its index there.
    #[inline]
    pub(crate) fn source_of(&self, number: usize) -> (usize, usize) {
        match self.origins.get(number) {
            Some(origin) => (origin.source, origin.index_in_source),
            None => (0, self.indices[number]),
        }
    }

    /// Adds `count` of a mixture's samples, which the caller fills in.
    pub(crate) fn grow(&mut self, count: usize) -> (&mut [usize], &mut [Origin]) {
        let start = self.len();
        self.indices.resize(start + count, 0);
        self.origins.resize(start + count, Origin::default());
        (&mut self.indices[start..], &mut self.origins[start..])
    }

    /// Keeps the first `len` samples.
    pub(crate) fn truncate(&mut self, len: usize) {
        self.indices.truncate(len);
        self.origins.truncate(len);
    }

    /// A copy of some consecutive samples.
    pub(crate) fn slice(&self, range: Range<usize>) -> Picks {
        Picks {
            indices: self.indices[range.clone()].to_vec(),
            origins: self.origins.get(range).unwrap_or_default().to_vec(),
        }
    }

    /// The samples with these numbers in this list.
    pub(crate) fn select(&self, numbers: &[u32]) -> Picks {
        let mut selected = Picks {
            indices: Vec::with_capacity(numbers.len()),
            origins: Vec::with_capacity(numbers.len().min(self.origins.len())),
        };
        for &number in numbers {
            selected.indices.push(self.indices[number as usize]);
            selected.origins.extend(self.origins.get(number as usize));
        }
        selected
    }
}

impl From<Vec<usize>> for Picks {
    fn from(indices: Vec<usize>) -> Picks {
        Picks {
            indices,
            origins: Vec::new(),
        }
    }
}
