//! Finding the open packs with the least room that is still enough.

use std::collections::BTreeMap;

/// No group.
pub(super) const NONE: u32 = u32::MAX;

/// For each amount of room, the first of a linked list of groups.
pub(super) trait Rooms {
    /// The least room of at least `len` that has a group, and that group.
    fn at_least(&self, len: u32) -> Option<(u32, u32)>;
    /// Sets a room's first group, and returns the one before.
    fn replace(&mut self, room: u32, group: u32) -> u32;
}

/// Takes memory by the number of groups, for a capacity that dwarfs the input.
impl Rooms for BTreeMap<u32, u32> {
    fn at_least(&self, len: u32) -> Option<(u32, u32)> {
        self.range(len..)
            .next()
            .map(|(&room, &group)| (room, group))
    }

    fn replace(&mut self, room: u32, group: u32) -> u32 {
        if group == NONE {
            self.remove(&room)
        } else {
            self.insert(room, group)
        }
        .unwrap_or(NONE)
    }
}

/// An array by room, under a tree of bitsets in which each bit says that a word below it has some bit set.
pub(super) struct DenseRooms {
    groups: Vec<u32>,
    levels: Vec<Vec<u64>>,
}

impl DenseRooms {
    pub(super) fn new(capacity: u32) -> DenseRooms {
        let widths = std::iter::successors(Some(capacity as usize / 64 + 1), |&words| {
            (words > 1).then(|| words.div_ceil(64))
        });
        DenseRooms {
            groups: vec![NONE; capacity as usize + 1],
            levels: widths.map(|words| vec![0; words]).collect(),
        }
    }
}

impl Rooms for DenseRooms {
    #[inline]
    fn at_least(&self, len: u32) -> Option<(u32, u32)> {
        let (mut level, mut bit) = (0, len as usize);
        loop {
            let later = self.levels.get(level)?.get(bit / 64)? >> (bit % 64);
            if later != 0 {
                bit += later.trailing_zeros() as usize;
                break;
            }
            (level, bit) = (level + 1, bit / 64 + 1);
        }
        let room = self.levels[..level].iter().rev().fold(bit, |word, bits| {
            word * 64 + bits[word].trailing_zeros() as usize
        });
        Some((room as u32, self.groups[room]))
    }

    #[inline]
    fn replace(&mut self, room: u32, group: u32) -> u32 {
        let (mut bit, mut set) = (room as usize, group != NONE);
        for bits in &mut self.levels {
            let word = &mut bits[bit / 64];
            *word = *word & !(1 << (bit % 64)) | u64::from(set) << (bit % 64);
            (bit, set) = (bit / 64, *word != 0);
        }
        std::mem::replace(&mut self.groups[room as usize], group)
    }
}
