//! Groupings and meshes in the saved-state frame.
//!
//! The types here are the format, so the order of their fields and variants is frozen. They are
//! apart from the working types so that those are free to change. Every number is at most
//! [`MAX_RANKS`], and so fits 32 bits.
//!
//! A checksum shows only that the bytes are as someone wrote them. So loading checks every
//! invariant of the working types again.

use det_rng::frame::Format;
use serde::{Deserialize, Serialize};

use super::axes::Axes;
use super::partition::Partition;
use super::radix::{Digit, Radix};
use super::ranks::Ranks;
use crate::error::ensure;
use crate::{Error, ErrorKind, MAX_RANKS, Result};

const GROUPING: Format = Format::new("grouping", 1);
const MESH: Format = Format::new("mesh", 1);

#[derive(Serialize, Deserialize)]
struct SavedGrouping {
    ranks: SavedRanks,
    partition: SavedPartition,
}

#[derive(Serialize, Deserialize)]
enum SavedPartition {
    /// A regular partition's first group.
    Members(Vec<SavedDigit>),
    /// The group of each ordinal.
    Assignment(Vec<u32>),
}

#[derive(Serialize, Deserialize)]
struct SavedMesh<'a> {
    ranks: SavedRanks,
    /// The slowest first.
    #[serde(borrow)]
    axes: Vec<SavedAxis<'a>>,
}

#[derive(Serialize, Deserialize)]
struct SavedAxis<'a> {
    name: &'a str,
    size: u32,
}

#[derive(Serialize, Deserialize)]
struct SavedRanks {
    first: u32,
    /// How far each lies from the first.
    offsets: Vec<SavedDigit>,
}

#[derive(Serialize, Deserialize)]
struct SavedDigit {
    size: u32,
    stride: u32,
}

pub(super) fn write_grouping(ranks: &Ranks, partition: &Partition) -> Vec<u8> {
    let partition = match partition {
        // The starts are not saved, since they follow from the members and the number of ranks.
        Partition::Regular { members, .. } => SavedPartition::Members(save_radix(members)),
        Partition::Listed(_) => {
            let groups = partition.assignment().into_iter();
            SavedPartition::Assignment(groups.map(|group| group as u32).collect())
        }
    };
    let saved = SavedGrouping {
        ranks: save_ranks(ranks),
        partition,
    };
    GROUPING
        .write(&saved)
        .expect("the limit on ranks keeps the body within a frame")
}

pub(super) fn read_grouping(bytes: &[u8]) -> Result<(Ranks, Partition)> {
    let saved = GROUPING.read(bytes)?.body()?;
    load_grouping(saved).map_err(|cause| damaged("grouping", &cause))
}

fn load_grouping(saved: SavedGrouping) -> Result<(Ranks, Partition)> {
    let ranks = load_ranks(&saved.ranks)?;
    let partition = match saved.partition {
        SavedPartition::Members(digits) => load_members(&digits, ranks.len())?,
        SavedPartition::Assignment(groups) => load_assignment(groups, ranks.len())?,
    };
    Ok((ranks, partition))
}

/// The regular partition of `len` ordinals whose first group has these digits.
fn load_members(digits: &[SavedDigit], len: usize) -> Result<Partition> {
    let extent = checked_extent(digits)?;
    ensure!(
        len.is_multiple_of(extent),
        Damaged,
        "groups that span {extent} do not divide {len} ranks"
    );
    Ok(Partition::regular(load_radix(digits)?, len))
}

fn load_assignment(groups: Vec<u32>, len: usize) -> Result<Partition> {
    ensure!(
        groups.len() == len,
        Damaged,
        "it assigns {} of {len} ranks",
        groups.len()
    );
    let assignment: Vec<usize> = groups.into_iter().map(|group| group as usize).collect();
    // This needs from 1 to `MAX_RANKS` entries, which `len` is. It checks the groups itself.
    Partition::from_assignment(&assignment)
}

pub(super) fn write_mesh(ranks: &Ranks, axes: &Axes) -> Vec<u8> {
    let axes = axes.list().iter().map(|axis| SavedAxis {
        name: &axis.name,
        size: axis.size as u32,
    });
    let saved = SavedMesh {
        ranks: save_ranks(ranks),
        axes: axes.collect(),
    };
    MESH.write(&saved).expect("a few names fit a frame")
}

pub(super) fn read_mesh(bytes: &[u8]) -> Result<(Ranks, Axes)> {
    let saved = MESH.read(bytes)?.body()?;
    load_mesh(saved).map_err(|cause| damaged("mesh", &cause))
}

fn load_mesh(saved: SavedMesh<'_>) -> Result<(Ranks, Axes)> {
    let axes = saved.axes.into_iter();
    let axes = Axes::new(axes.map(|axis| (axis.name, axis.size as usize)))?;
    let ranks = load_ranks(&saved.ranks)?;
    ensure!(
        lie_along(&ranks, &axes),
        Damaged,
        "its {} ranks do not lie along {axes}",
        ranks.len()
    );
    Ok((ranks, axes))
}

/// Whether `ranks` could be those of a mesh with these axes. Ranks are evenly spaced along an axis,
/// so each of their digits has to end where an axis does.
fn lie_along(ranks: &Ranks, axes: &Axes) -> bool {
    if ranks.len() != axes.world_size() {
        return false;
    }

    // Both kinds of end are counted in ordinals. The axes 2 × 3 end at 3 and 6, so digits of sizes
    // 3 and then 2 lie along them, but 2 and then 3 do not.
    let axis_ends: Vec<usize> = (0..axes.list().len())
        .map(|index| axes.digit(index).extent())
        .collect();
    let mut digit_end = 1;
    for digit in ranks.offsets.digits() {
        digit_end *= digit.size;
        if !axis_ends.contains(&digit_end) {
            return false;
        }
    }
    true
}

fn save_ranks(ranks: &Ranks) -> SavedRanks {
    SavedRanks {
        first: ranks.first as u32,
        offsets: save_radix(&ranks.offsets),
    }
}

fn load_ranks(saved: &SavedRanks) -> Result<Ranks> {
    let first = saved.first as usize;
    let offsets = load_radix(&saved.offsets)?;

    // A subtraction, since `first` may be large enough to overflow a sum. The last offset is below
    // an extent that has been checked, so it cannot underflow.
    let last_offset = offsets.offset(offsets.len() - 1);
    ensure!(
        first < MAX_RANKS - last_offset,
        Damaged,
        "its ranks from {first} pass the limit"
    );
    Ok(Ranks { first, offsets })
}

fn save_radix(radix: &Radix) -> Vec<SavedDigit> {
    let digits = radix.digits().iter().map(|digit| SavedDigit {
        size: digit.size as u32,
        stride: digit.stride as u32,
    });
    digits.collect()
}

fn load_radix(digits: &[SavedDigit]) -> Result<Radix> {
    // `Radix::new` trusts its digits, and multiplies their sizes unchecked.
    checked_extent(digits)?;
    Ok(Radix::new(digits.iter().map(|digit| Digit {
        size: digit.size as usize,
        stride: digit.stride as usize,
    })))
}

/// The last digit's extent, if no digit is empty, overlaps the one before or passes the limit.
fn checked_extent(digits: &[SavedDigit]) -> Result<usize> {
    let mut extent = 1;
    for &SavedDigit { size, stride } in digits {
        let follows_on = u64::from(stride).is_multiple_of(extent);
        // Two 32-bit numbers cannot overflow this. A size or a stride of 0 makes it 0.
        extent = u64::from(size) * u64::from(stride);
        ensure!(
            follows_on && (1..=MAX_RANKS as u64).contains(&extent),
            Damaged,
            "{size} ranks cannot lie {stride} apart"
        );
    }
    Ok(extent as usize)
}

/// Whatever a constructor would call a bad argument is damage when it comes from saved bytes.
fn damaged(what: &str, cause: &Error) -> Error {
    let message = format!("the saved {what} is damaged: {cause}");
    Error::new(ErrorKind::Damaged, message)
}
