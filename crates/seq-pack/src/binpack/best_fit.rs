//! Best-fit decreasing over a histogram. Packs that hold the same lengths so far are handled as one range of pack
//! numbers, so the work follows the number of different packs and not the number of sequences.

use std::collections::BTreeMap;
use std::ops::Range;

use super::rooms::{DenseRooms, NONE, Rooms};

/// The sequences of one length. Classes are always listed longest first.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Class {
    pub(crate) len: u32,
    pub(crate) count: u64,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Limits {
    pub(crate) capacity: u32,
    pub(crate) max_sequences: u64,
}

/// `copies` sequences of one class go into each of `packs`.
#[derive(Debug, Clone)]
pub(crate) struct Placement {
    pub(crate) class: usize,
    pub(crate) packs: Range<u64>,
    pub(crate) copies: u64,
}

/// Packs that each have `room` tokens and `slots` sequences to spare.
#[derive(Debug, Clone)]
pub(crate) struct Open {
    pub(crate) packs: Range<u64>,
    pub(crate) room: u32,
    pub(crate) slots: u64,
}

/// Whether arrays indexed by length are in proportion to an input of this size.
pub(crate) fn is_dense(capacity: u32, size: u64) -> bool {
    u64::from(capacity) <= 4096 + size / 4
}

/// Packs `classes` into `open` and then into new packs numbered from `packs`. It reports placements in class order,
/// and returns the number of packs in all.
pub(crate) fn pack(
    classes: &[Class],
    limits: Limits,
    open: &[Open],
    packs: u64,
    place: impl FnMut(Placement),
) -> u64 {
    if is_dense(limits.capacity, 32 * classes.len() as u64) {
        pack_in(
            DenseRooms::new(limits.capacity),
            classes,
            limits,
            open,
            packs,
            place,
        )
    } else {
        pack_in(BTreeMap::new(), classes, limits, open, packs, place)
    }
}

struct Group {
    packs: Range<u64>,
    slots: u64,
    next: u32,
}

/// The open packs, in one list for each amount of room, the latest first.
struct Shelf<R> {
    rooms: R,
    groups: Vec<Group>,
    /// The first of a list of groups to reuse.
    unused: u32,
    shortest: u32,
}

impl<R: Rooms> Shelf<R> {
    #[inline]
    fn put(&mut self, Open { packs, room, slots }: Open) {
        if room < self.shortest || slots == 0 {
            return;
        }
        if self.unused == NONE {
            self.unused = self.groups.len() as u32;
            self.groups.push(Group {
                packs: 0..0,
                slots: 0,
                next: NONE,
            });
        }
        let group = Group {
            packs,
            slots,
            next: self.rooms.replace(room, self.unused),
        };
        self.unused = std::mem::replace(&mut self.groups[self.unused as usize], group).next;
    }
}

fn pack_in(
    rooms: impl Rooms,
    classes: &[Class],
    limits: Limits,
    open: &[Open],
    mut total: u64,
    mut place: impl FnMut(Placement),
) -> u64 {
    let mut shelf = Shelf {
        rooms,
        groups: Vec::new(),
        unused: NONE,
        shortest: classes.last().map_or(0, |class| class.len),
    };
    open.iter().cloned().for_each(|open| shelf.put(open));
    for (class, &Class { len, count }) in classes.iter().enumerate() {
        let mut left = count;
        // The pack that fits best still does after it takes one, so it takes all that it can.
        let copies_in = |room: u32, slots: u64, left: u64| {
            room.checked_div(len)
                .map_or(left, u64::from)
                .min(slots)
                .min(left)
        };
        while left > 0 {
            let (packs, room, slots, copies);
            if let Some((found, index)) = shelf.rooms.at_least(len) {
                let group = &mut shelf.groups[index as usize];
                (room, slots, copies) = (found, group.slots, copies_in(found, group.slots, left));
                let available = group.packs.end - group.packs.start;
                packs = group.packs.start
                    ..group.packs.start
                        + if available == 1 {
                            1
                        } else {
                            available.min(left / copies)
                        };
                group.packs.start = packs.end;
                if group.packs.is_empty() {
                    shelf.rooms.replace(room, group.next);
                    group.next = std::mem::replace(&mut shelf.unused, index);
                }
            } else {
                (room, slots) = (limits.capacity, limits.max_sequences);
                copies = copies_in(room, slots, left);
                packs = total..total + left / copies;
                total = packs.end;
            }
            left -= (packs.end - packs.start) * copies;
            shelf.put(Open {
                packs: packs.clone(),
                room: room - (copies * u64::from(len)) as u32,
                slots: slots - copies,
            });
            place(Placement {
                class,
                packs,
                copies,
            });
        }
    }
    total
}
