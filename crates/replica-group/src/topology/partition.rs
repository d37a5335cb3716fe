//! The ordinals `0..n` in groups of one size.
//!
//! Groups are numbered by their lowest ordinals, and a group's members rise. Most partitions are
//! *regular*: every group is the first one, shifted. Two [radixes](super::radix) then say it all.
//!
//! ```text
//! ordinal  0 1 2 3 4 5 6 7       starts   0 1 4 5
//! group    0 1 0 1 2 3 2 3       members  0 2
//! ```
//!
//! Ordinal 6 is start 4 plus member 2, so it is in group 2, at index 1. Any other partition, such
//! as `0 1 1 0`, is *listed* in a table.
//!
//! **Whatever can be regular is**, however it was made. So equal partitions are equal field by
//! field, and have the same hash and the same saved bytes.

use std::sync::Arc;

use super::radix::Radix;
use crate::Result;
use crate::error::ensure;

/// The groups of a grouping, over the ordinals of its ranks.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Partition {
    /// Each ordinal is one of the starts plus one of the members.
    Regular {
        /// The lowest ordinal of each group.
        starts: Radix,
        /// How far a group's members lie from its start.
        members: Radix,
    },
    /// Shared, so that a clone is cheap.
    Listed(Arc<Table>),
}

/// Any partition. Member `i` of group `g` has the *slot* `g * group_size + i`.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Table {
    group_size: usize,
    /// The ordinal in each slot.
    ordinals: Vec<u32>,
    /// The slot of each ordinal.
    slots: Vec<u32>,
}

impl Partition {
    /// The partition of `0..len` whose first group is `members`.
    pub(super) fn regular(members: Radix, len: usize) -> Partition {
        Partition::Regular {
            starts: members.complement(len),
            members,
        }
    }

    /// The partition that has ordinal `i` in group `assignment[i]`. There have to be from 1 to
    /// [`MAX_RANKS`](crate::MAX_RANKS) entries.
    pub(super) fn from_assignment(assignment: &[usize]) -> Result<Partition> {
        let table = Table::new(assignment)?;

        // If it is regular, its first group says how. That group starts at ordinal 0, so its
        // ordinals are offsets as they stand.
        let first_group = &table.ordinals[..table.group_size];
        if let Some(members) = Radix::guess(first_group, assignment.len()) {
            let regular = Partition::regular(members, assignment.len());
            // The other groups may still differ: `0 0 1 2 1 2` starts as `0 0 1 1 2 2` does.
            if regular.has_assignment(assignment) {
                return Ok(regular);
            }
        }
        Ok(Partition::Listed(Arc::new(table)))
    }

    fn has_assignment(&self, assignment: &[usize]) -> bool {
        let mut entries = assignment.iter().enumerate();
        entries.all(|(ordinal, &group)| self.group_of(ordinal) == group)
    }

    /// The number of ordinals.
    pub(super) fn len(&self) -> usize {
        match self {
            Partition::Regular { starts, members } => starts.len() * members.len(),
            Partition::Listed(table) => table.slots.len(),
        }
    }

    pub(crate) fn group_size(&self) -> usize {
        match self {
            Partition::Regular { members, .. } => members.len(),
            Partition::Listed(table) => table.group_size,
        }
    }

    pub(crate) fn num_groups(&self) -> usize {
        self.len() / self.group_size()
    }

    /// The distance between a group's members, if it is regular and they are evenly spaced.
    pub(super) fn stride(&self) -> Option<usize> {
        let Partition::Regular { members, .. } = self else {
            return None;
        };
        match members.digits() {
            // No digits means groups of one, whose stride is 1 by convention.
            [] => Some(1),
            [digit] => Some(digit.stride),
            _ => None,
        }
    }

    pub(super) fn group_of(&self, ordinal: usize) -> usize {
        match self {
            // The starts and the members are complements, so each reads only its own share of the
            // ordinal.
            Partition::Regular { starts, .. } => starts.index(ordinal),
            Partition::Listed(table) => table.slots[ordinal] as usize / table.group_size,
        }
    }

    /// How many members of its group come before `ordinal`.
    pub(crate) fn index_in_group(&self, ordinal: usize) -> usize {
        match self {
            Partition::Regular { members, .. } => members.index(ordinal),
            Partition::Listed(table) => table.slots[ordinal] as usize % table.group_size,
        }
    }

    /// The group of each ordinal.
    pub(super) fn assignment(&self) -> Vec<usize> {
        let ordinals = 0..self.len();
        ordinals.map(|ordinal| self.group_of(ordinal)).collect()
    }

    /// The lowest ordinal in a group.
    pub(crate) fn first_member(&self, group: usize) -> usize {
        match self {
            Partition::Regular { starts, .. } => starts.offset(group),
            Partition::Listed(table) => table.ordinals[group * table.group_size] as usize,
        }
    }

    /// The ordinals in a group, rising.
    #[inline]
    pub(crate) fn members(&self, group: usize) -> impl ExactSizeIterator<Item = usize> + Clone {
        // The group's first ordinal or first slot, worked out once for all its members.
        let start = match self {
            Partition::Regular { starts, .. } => starts.offset(group),
            Partition::Listed(table) => group * table.group_size,
        };
        (0..self.group_size()).map(move |index| match self {
            Partition::Regular { members, .. } => start + members.offset(index),
            Partition::Listed(table) => table.ordinals[start + index] as usize,
        })
    }

    /// The partition whose group `j` holds member `j` of each of these groups.
    pub(super) fn transpose(&self) -> Partition {
        // Member `j` of every group is the starts, shifted. So the two radixes change roles.
        if let Partition::Regular { starts, .. } = self {
            return Partition::regular(starts.clone(), self.len());
        }

        // An ordinal's index is its new group. Index `j` first comes before index `j + 1` does, so
        // these groups are numbered in order of first use.
        let indices: Vec<usize> = (0..self.len())
            .map(|ordinal| self.index_in_group(ordinal))
            .collect();
        Partition::from_assignment(&indices).expect("each index comes once in each group, in order")
    }
}

impl Table {
    /// A counting sort of the ordinals by their groups.
    fn new(assignment: &[usize]) -> Result<Table> {
        let mut unfilled = equal_group_sizes(assignment)?;
        let group_size = unfilled[0];

        let mut ordinals = vec![0; assignment.len()];
        let mut slots = vec![0; assignment.len()];
        for (ordinal, &group) in assignment.iter().enumerate() {
            // A group's slots fill from its first, and the ordinals come in order, so its members
            // rise.
            let end_of_group = (group + 1) * group_size;
            let slot = end_of_group - unfilled[group];
            unfilled[group] -= 1;

            // Both are below `MAX_RANKS`, and so fit 32 bits.
            ordinals[slot] = ordinal as u32;
            slots[ordinal] = slot as u32;
        }
        Ok(Table {
            group_size,
            ordinals,
            slots,
        })
    }
}

/// The size of each group, if they are numbered in order of first use and the sizes are equal.
fn equal_group_sizes(assignment: &[usize]) -> Result<Vec<usize>> {
    let mut sizes = Vec::new();
    for (rank, &group) in assignment.iter().enumerate() {
        let next_group = sizes.len();
        ensure!(
            group <= next_group,
            InvalidInput,
            "rank {rank} is in group {group} before any is in group {next_group}; \
             number the groups in order of first use"
        );
        if group == next_group {
            sizes.push(0);
        }
        sizes[group] += 1;
    }

    let first_size = sizes[0];
    for (group, &size) in sizes.iter().enumerate() {
        ensure!(
            size == first_size,
            InvalidInput,
            "group {group} has {size} ranks, but group 0 has {first_size}"
        );
    }
    Ok(sizes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_worked_example() -> Result<()> {
        let partition = Partition::from_assignment(&[0, 1, 0, 1, 2, 3, 2, 3])?;
        let Partition::Regular { starts, members } = &partition else {
            panic!("it should be regular");
        };
        assert_eq!([0, 1, 2, 3].map(|group| starts.offset(group)), [0, 1, 4, 5]);
        assert_eq!([0, 1].map(|index| members.offset(index)), [0, 2]);
        assert_eq!(partition.group_of(6), 2);
        assert_eq!(partition.index_in_group(6), 1);

        let irregular = Partition::from_assignment(&[0, 1, 1, 0])?;
        assert!(matches!(irregular, Partition::Listed(_)));
        Ok(())
    }
}
