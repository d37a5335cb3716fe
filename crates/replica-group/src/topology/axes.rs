//! A mesh's named axes, which give each ordinal its coordinates.
//!
//! The last axis varies fastest. So each axis is one [`Digit`] of an ordinal, whose stride is the
//! product of the later sizes. In `pp 2 × dp 3 × tp 4` the strides are 12, 4 and 1, so ordinal
//! 23 has the coordinates 1, 2 and 3.

use std::collections::BTreeSet;
use std::fmt;

use super::radix::Digit;
use crate::error::ensure;
use crate::{Error, ErrorKind, MAX_RANKS, Result};

/// Free: enough for 2^24 ranks and many axes of size 1, and few enough that nothing is slow.
pub(super) const MAX_AXES: usize = 64;

/// Free: it keeps a saved mesh small.
const MAX_NAME_BYTES: usize = 255;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Axis {
    pub(super) name: String,
    pub(super) size: usize,
}

/// Axes with different names, whose sizes multiply to a valid number of ranks.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Axes {
    /// The slowest first.
    list: Vec<Axis>,
}

impl Axes {
    pub(super) fn new(axes: impl IntoIterator<Item = (impl Into<String>, usize)>) -> Result<Axes> {
        // One more than the limit is enough to refuse, even an iterator that never ends.
        let mut list = Vec::new();
        for (name, size) in axes.into_iter().take(MAX_AXES + 1) {
            let name = name.into();
            list.push(Axis { name, size });
        }
        let axes = Axes { list };
        axes.check()?;
        Ok(axes)
    }

    fn check(&self) -> Result<()> {
        ensure!(
            self.list.len() <= MAX_AXES,
            TooLarge,
            "the mesh has over {MAX_AXES} axes"
        );

        let mut names = BTreeSet::new();
        let mut ranks = 1usize;
        for Axis { name, size } in &self.list {
            ensure!(
                (1..=MAX_NAME_BYTES).contains(&name.len()),
                InvalidInput,
                "the name {name:?} of an axis is not 1 to {MAX_NAME_BYTES} bytes long"
            );
            let is_new = names.insert(name);
            ensure!(is_new, InvalidInput, "the axis {name:?} comes twice");
            ensure!(*size > 0, InvalidInput, "the axis {name:?} has size 0");
            // A product that saturates is over the limit too, and is refused below.
            ranks = ranks.saturating_mul(*size);
        }

        ensure!(
            ranks <= MAX_RANKS,
            TooLarge,
            "{self} is over the limit of {MAX_RANKS} ranks"
        );
        Ok(())
    }

    pub(super) fn list(&self) -> &[Axis] {
        &self.list
    }

    /// The product of the sizes.
    pub(super) fn world_size(&self) -> usize {
        self.list.iter().map(|axis| axis.size).product()
    }

    /// The digit of an ordinal that is its coordinate on the axis at `index`.
    pub(super) fn digit(&self, index: usize) -> Digit {
        let faster_axes = &self.list[index + 1..];
        Digit {
            size: self.list[index].size,
            stride: faster_axes.iter().map(|axis| axis.size).product(),
        }
    }

    /// An ordinal's coordinate on each axis.
    pub(super) fn coords(&self, ordinal: usize) -> Vec<usize> {
        (0..self.list.len())
            .map(|index| self.digit(index).value_in(ordinal))
            .collect()
    }

    /// The inverse of [`Axes::coords`]. `None` unless there is one coordinate for each axis, below
    /// its size.
    pub(super) fn ordinal_at(&self, coords: &[usize]) -> Option<usize> {
        if coords.len() != self.list.len() {
            return None;
        }
        let mut ordinal = 0;
        for (&coord, axis) in coords.iter().zip(&self.list) {
            if coord >= axis.size {
                return None;
            }
            // The slowest axis first: in 2 × 3 × 4, the coordinates 1, 2 and 3 give
            // (1 × 3 + 2) × 4 + 3 = 23.
            ordinal = ordinal * axis.size + coord;
        }
        Some(ordinal)
    }

    /// The index of the axis of this name.
    pub(super) fn index_of(&self, name: &str) -> Result<usize> {
        let found = self.list.iter().position(|axis| axis.name == name);
        found.ok_or_else(|| {
            let message = format!("there is no axis {name:?} in {self}");
            Error::new(ErrorKind::InvalidInput, message)
        })
    }

    /// The indices of the axes of these names, in the mesh's order and not that of the names.
    pub(super) fn indices_of(
        &self,
        names: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<BTreeSet<usize>> {
        let mut indices = BTreeSet::new();
        for name in names {
            let name = name.as_ref();
            let is_new = indices.insert(self.index_of(name)?);
            ensure!(is_new, InvalidInput, "the axis {name:?} comes twice");
        }
        Ok(indices)
    }

    /// Just the axes at these indices.
    pub(super) fn keep(&self, indices: &BTreeSet<usize>) -> Axes {
        let kept = indices.iter().map(|&index| self.list[index].clone());
        // Leaving axes out keeps a list valid, so there is nothing to check.
        Axes {
            list: kept.collect(),
        }
    }
}

/// Such as `dp 4 × tp 2`.
impl fmt::Display for Axes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.list.is_empty() {
            return f.pad("no axes");
        }
        let factors: Vec<String> = self
            .list
            .iter()
            .map(|Axis { name, size }| format!("{name} {size}"))
            .collect();
        f.pad(&factors.join(" × "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_worked_example() {
        let axes = Axes::new([("pp", 2), ("dp", 3), ("tp", 4)]).unwrap();
        assert_eq!([0, 1, 2].map(|index| axes.digit(index).stride), [12, 4, 1]);
        assert_eq!(axes.coords(23), [1, 2, 3]);
        assert_eq!(axes.ordinal_at(&[1, 2, 3]), Some(23));
    }
}
