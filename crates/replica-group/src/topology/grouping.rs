//! Ranks in groups of one size.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use det_rng::Key;

use crate::error::ensure;
use crate::topology::radix::{Radix, Ranks};
use crate::{MAX_RANKS, Result};

/// Ranks split into groups of one size. Groups are numbered by their lowest ranks, and a group's members rise.
///
/// Two groupings are equal when they have the same groups, however they were made. A strided or [mesh](crate::Mesh)
/// grouping takes constant memory, and every lookup takes constant time.
///
/// ```
/// use replica_group::Grouping;
///
/// let grouping = Grouping::strided(8, 2, 2)?;
/// assert_eq!(grouping.assignment(), [0, 1, 0, 1, 2, 3, 2, 3]);
/// assert_eq!((grouping.group_of(6)?, grouping.index_in_group(6)?), (2, 1));
/// assert!(grouping.members(2)?.eq([4, 6]));
/// assert_eq!(grouping.to_string(), "8 ranks in 4 groups of 2, stride 2: [0, 2] [1, 3] [4, 6] [5, 7]");
/// # Ok::<(), replica_group::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Grouping {
    pub(crate) ranks: Ranks,
    pub(crate) shape: Shape,
}

/// The groups, over the places `0..n` of the ranks. Whatever can be `Regular` is, so equal groups have equal shapes.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Shape {
    /// A place is its group's offset plus its offset as a member.
    Regular {
        groups: Radix,
        members: Radix,
    },
    Listed(Arc<Table>),
}

#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Table {
    size: usize,
    /// The places, group by group.
    places: Vec<u32>,
    /// The inverse of `places`.
    slots: Vec<u32>,
}

impl Grouping {
    /// `world_size` ranks in groups of `group_size` whose members lie `stride` apart. With `None` for the size, the
    /// groups are as large as the stride allows.
    ///
    /// # Errors
    /// Unless all three are positive and `stride * group_size` divides `world_size`, or if that is over [`MAX_RANKS`].
    pub fn strided(
        world_size: usize,
        stride: usize,
        group_size: impl Into<Option<usize>>,
    ) -> Result<Grouping> {
        let ranks = Ranks::new(world_size)?;
        let size = group_size
            .into()
            .unwrap_or((world_size / stride.max(1)).max(1));
        let tiles = stride
            .checked_mul(size)
            .is_some_and(|extent| world_size.is_multiple_of(extent));
        ensure!(
            tiles,
            InvalidInput,
            "the stride {stride} times the group size {size} does not divide {world_size} ranks"
        );
        Ok(Grouping::regular(ranks, Radix::run(size, stride)))
    }

    /// `world_size` ranks, of which rank `r` is in group `assignment[r]`.
    ///
    /// # Errors
    /// If there are no ranks or too many, there is not one entry for each, the groups differ in size, or they are not
    /// numbered from 0 in order of first use.
    pub fn from_assignment(world_size: usize, assignment: &[usize]) -> Result<Grouping> {
        let len = assignment.len();
        ensure!(
            len == world_size,
            Mismatch,
            "the assignment has {len} entries for {world_size} ranks"
        );
        let (ranks, mut sizes) = (Ranks::new(assignment.len())?, Vec::new());
        for (rank, &group) in assignment.iter().enumerate() {
            ensure!(
                group <= sizes.len(),
                InvalidInput,
                "rank {rank} is in group {group} before any is in group {}; number the groups in order of first use",
                sizes.len()
            );
            sizes.resize(sizes.len().max(group + 1), 0);
            sizes[group] += 1;
        }
        let size = sizes[0];
        for (group, &other) in sizes.iter().enumerate() {
            ensure!(
                other == size,
                InvalidInput,
                "group {group} has {other} ranks, but group 0 has {size}"
            );
        }

        let (mut places, mut slots) = (vec![0; assignment.len()], vec![0; assignment.len()]);
        for (place, &group) in assignment.iter().enumerate() {
            let slot = (group + 1) * size - sizes[group];
            (places[slot], slots[place]) = (place as u32, slot as u32);
            sizes[group] -= 1;
        }
        let regular = Radix::guess(&places[..size], assignment.len())
            .map(|members| Grouping::regular(ranks.clone(), members));
        let matches = |grouping: &Grouping| {
            (0..assignment.len()).all(|place| grouping.locate(place).0 == assignment[place])
        };
        Ok(regular.filter(matches).unwrap_or_else(|| Grouping {
            ranks,
            shape: Shape::Listed(Arc::new(Table {
                size,
                places,
                slots,
            })),
        }))
    }

    pub(crate) fn regular(ranks: Ranks, members: Radix) -> Grouping {
        Grouping {
            shape: Shape::Regular {
                groups: members.complement(ranks.len()),
                members,
            },
            ranks,
        }
    }

    /// The number of ranks in all the groups.
    pub fn world_size(&self) -> usize {
        self.ranks.len()
    }

    /// The number of ranks in each group.
    pub fn group_size(&self) -> usize {
        match &self.shape {
            Shape::Regular { members, .. } => members.len(),
            Shape::Listed(table) => table.size,
        }
    }

    /// The number of groups.
    pub fn num_groups(&self) -> usize {
        self.world_size() / self.group_size()
    }

    /// The stride, if this is a [strided](Grouping::strided) grouping: 1 where every rank is alone. In a sub-mesh it
    /// counts the sub-mesh's own ranks.
    pub fn stride(&self) -> Option<usize> {
        match &self.shape {
            Shape::Regular { members, .. } if members.0.len() <= 1 => {
                Some(members.0.first().map_or(1, |digit| digit.stride))
            }
            _ => None,
        }
    }

    /// The ranks, rising: `0..world_size` unless the grouping comes from a sub-mesh or a mesh with an offset.
    pub fn ranks(&self) -> impl ExactSizeIterator<Item = usize> + Clone {
        (0..self.world_size()).map(|place| self.ranks.at(place))
    }

    /// The group of each of the [ranks](Grouping::ranks).
    pub fn assignment(&self) -> Vec<usize> {
        (0..self.world_size())
            .map(|place| self.locate(place).0)
            .collect()
    }

    /// The group that `rank` is in.
    ///
    /// # Errors
    /// If it is not one of the ranks.
    pub fn group_of(&self, rank: usize) -> Result<usize> {
        Ok(self.locate(self.ranks.place_of(rank)?).0)
    }

    /// How many members of its group come before `rank`.
    ///
    /// # Errors
    /// As [`Grouping::group_of`].
    pub fn index_in_group(&self, rank: usize) -> Result<usize> {
        Ok(self.locate(self.ranks.place_of(rank)?).1)
    }

    /// The ranks of a group, rising.
    ///
    /// # Errors
    /// If there is no such group.
    pub fn members(&self, group: usize) -> Result<impl ExactSizeIterator<Item = usize> + Clone> {
        ensure!(
            group < self.num_groups(),
            InvalidInput,
            "there is no group {group} among {}",
            self.num_groups()
        );
        Ok(self.places(group).map(|place| self.ranks.at(place)))
    }

    /// Every group's [members](Grouping::members).
    pub fn groups(&self) -> impl ExactSizeIterator<Item = Vec<usize>> + Clone {
        (0..self.num_groups()).map(|group| {
            self.places(group)
                .map(|place| self.ranks.at(place))
                .collect()
        })
    }

    /// The grouping whose group `j` holds member `j` of each of these groups. Transposing a strided or mesh grouping
    /// twice gives it back; in general it does not.
    #[must_use]
    pub fn transpose(&self) -> Grouping {
        match &self.shape {
            Shape::Regular { groups, .. } => Grouping::regular(self.ranks.clone(), groups.clone()),
            Shape::Listed(_) => {
                let indices: Vec<usize> = (0..self.world_size())
                    .map(|place| self.locate(place).1)
                    .collect();
                let transposed = Grouping::from_assignment(indices.len(), &indices)
                    .expect("each index comes once in each group, in order");
                Grouping {
                    ranks: self.ranks.clone(),
                    ..transposed
                }
            }
        }
    }

    /// Which of `shards` logical shards `rank` holds, when this is the data-parallel grouping: a contiguous run, chosen
    /// by its index in its group. The group size need not divide the shards.
    ///
    /// ```
    /// let data_parallel = replica_group::Grouping::strided(3, 1, None)?;
    /// assert_eq!([0, 1, 2].map(|rank| data_parallel.shards_of(rank, 8).unwrap()), [0..2, 2..5, 5..8]);
    /// # Ok::<(), replica_group::Error>(())
    /// ```
    ///
    /// # Errors
    /// If it is not one of the ranks, or a group has more ranks than there are shards.
    pub fn shards_of(&self, rank: usize, shards: usize) -> Result<Range<usize>> {
        shard_run(self.index_in_group(rank)?, self.group_size(), shards)
    }

    /// A child of `key` that is equal inside a group and differs between groups, for variables such as experts.
    /// Keys for data and dropout should come from the step and the logical shard instead.
    ///
    /// # Errors
    /// As [`Grouping::group_of`].
    pub fn key_of(&self, rank: usize, key: Key) -> Result<Key> {
        Ok(key.child("group").child(self.group_of(rank)?))
    }

    /// A place's group, and its index there.
    pub(crate) fn locate(&self, place: usize) -> (usize, usize) {
        match &self.shape {
            Shape::Regular { groups, members } => (groups.index(place), members.index(place)),
            Shape::Listed(table) => (
                table.slots[place] as usize / table.size,
                table.slots[place] as usize % table.size,
            ),
        }
    }

    #[inline]
    pub(crate) fn places(&self, group: usize) -> impl ExactSizeIterator<Item = usize> + Clone {
        let start = match &self.shape {
            Shape::Regular { groups, .. } => groups.offset(group),
            Shape::Listed(table) => group * table.size,
        };
        (0..self.group_size()).map(move |index| match &self.shape {
            Shape::Regular { members, .. } => start + members.offset(index),
            Shape::Listed(table) => table.places[start + index] as usize,
        })
    }
}

/// The shards of the rank at `index` among `ranks`.
pub(crate) fn shard_run(index: usize, ranks: usize, shards: usize) -> Result<Range<usize>> {
    ensure!(
        shards <= MAX_RANKS,
        TooLarge,
        "{shards} shards are over the limit of {MAX_RANKS}"
    );
    ensure!(
        ranks <= shards,
        InvalidInput,
        "{ranks} ranks are more than the {shards} logical shards, so some would have nothing to do"
    );
    let start = |index: usize| (index as u64 * shards as u64 / ranks as u64) as usize;
    Ok(start(index)..start(index + 1))
}

/// The sizes, the stride if there is one, and the first few groups.
impl fmt::Display for Grouping {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 4;
        let more = |len: usize, text| if len > SHOWN { text } else { "" };
        let counted =
            |count: usize, noun| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
        write!(
            f,
            "{} in {} of {}",
            counted(self.world_size(), "rank"),
            counted(self.num_groups(), "group"),
            self.group_size()
        )?;
        self.stride()
            .map_or(Ok(()), |stride| write!(f, ", stride {stride}"))?;
        f.write_str(":")?;
        for group in 0..self.num_groups().min(SHOWN) {
            let ranks: Vec<String> = self
                .places(group)
                .take(SHOWN)
                .map(|place| self.ranks.at(place).to_string())
                .collect();
            write!(
                f,
                " [{}{}]",
                ranks.join(", "),
                more(self.group_size(), ", …")
            )?;
        }
        f.write_str(more(self.num_groups(), " …"))
    }
}

impl fmt::Debug for Grouping {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Grouping({self})")
    }
}
