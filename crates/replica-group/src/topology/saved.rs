//! Groupings and meshes in the saved-state frame.

use det_rng::frame::Format;
use serde::{Deserialize, Serialize};

use crate::error::ensure;
use crate::topology::grouping::Shape;
use crate::topology::radix::{Digit, Radix, Ranks};
use crate::{Error, ErrorKind, Grouping, MAX_RANKS, Mesh, Result};

const GROUPING: Format = Format::new("grouping", 1);
const MESH: Format = Format::new("mesh", 1);

/// Sizes and strides.
type Digits = Vec<(u32, u32)>;
/// The first rank, and the digits of the others' distances from it.
type SavedRanks = (u32, Digits);

/// The order of the variants is saved. Append only.
#[derive(Serialize, Deserialize)]
enum SavedShape {
    Members(Digits),
    Assignment(Vec<u32>),
}

fn save_radix(radix: &Radix) -> Digits {
    radix
        .0
        .iter()
        .map(|digit| (digit.size as u32, digit.stride as u32))
        .collect()
}

fn save_ranks(ranks: &Ranks) -> SavedRanks {
    (ranks.first as u32, save_radix(&ranks.radix))
}

/// The radix, and its extent.
fn load_radix(digits: &Digits) -> Result<(Radix, usize)> {
    let mut extent = 1;
    for &(size, stride) in digits {
        let fits = u64::from(stride).is_multiple_of(extent);
        extent = u64::from(size) * u64::from(stride);
        ensure!(
            fits && (1..=MAX_RANKS as u64).contains(&extent),
            Damaged,
            "{size} ranks cannot lie {stride} apart"
        );
    }
    Ok((
        Radix::new(digits.iter().map(|&(size, stride)| Digit {
            size: size as usize,
            stride: stride as usize,
        })),
        extent as usize,
    ))
}

fn load_ranks((first, digits): &SavedRanks) -> Result<Ranks> {
    let ranks = Ranks {
        first: *first as usize,
        radix: load_radix(digits)?.0,
    };
    ensure!(
        ranks.first < MAX_RANKS - ranks.radix.offset(ranks.len() - 1),
        Damaged,
        "its ranks from {first} pass the limit"
    );
    Ok(ranks)
}

fn damaged(kind: &str) -> impl Fn(Error) -> Error {
    move |cause| {
        Error::new(
            ErrorKind::Damaged,
            format!("the saved {kind} is damaged: {cause}"),
        )
    }
}

impl Grouping {
    /// The grouping in the [saved-state frame](det_rng::frame). Equal groupings give equal bytes.
    pub fn to_bytes(&self) -> Vec<u8> {
        let shape = match &self.shape {
            Shape::Regular { members, .. } => SavedShape::Members(save_radix(members)),
            Shape::Listed(_) => SavedShape::Assignment(
                self.assignment()
                    .into_iter()
                    .map(|group| group as u32)
                    .collect(),
            ),
        };
        GROUPING
            .write(&(save_ranks(&self.ranks), shape))
            .expect("the limit on ranks keeps the body within a frame")
    }

    /// Loads what [`Grouping::to_bytes`] saved.
    ///
    /// # Errors
    /// If the bytes are not a whole saved grouping.
    pub fn from_bytes(bytes: &[u8]) -> Result<Grouping> {
        let (ranks, shape) = GROUPING.read(bytes)?.body()?;
        Grouping::load(&ranks, shape).map_err(damaged("grouping"))
    }

    fn load(ranks: &SavedRanks, shape: SavedShape) -> Result<Grouping> {
        let ranks = load_ranks(ranks)?;
        match shape {
            SavedShape::Members(digits) => {
                let (members, extent) = load_radix(&digits)?;
                ensure!(
                    ranks.len().is_multiple_of(extent),
                    Damaged,
                    "groups that span {extent} do not divide {} ranks",
                    ranks.len()
                );
                Ok(Grouping::regular(ranks, members))
            }
            SavedShape::Assignment(groups) => {
                ensure!(
                    groups.len() == ranks.len(),
                    Damaged,
                    "it assigns {} of {} ranks",
                    groups.len(),
                    ranks.len()
                );
                let assignment: Vec<usize> =
                    groups.into_iter().map(|group| group as usize).collect();
                Ok(Grouping {
                    shape: Grouping::from_assignment(ranks.len(), &assignment)?.shape,
                    ranks,
                })
            }
        }
    }
}

impl Mesh {
    /// The mesh in the [saved-state frame](det_rng::frame).
    pub fn to_bytes(&self) -> Vec<u8> {
        let axes: Vec<(&str, u32)> = self
            .axes()
            .map(|(name, size)| (name, size as u32))
            .collect();
        MESH.write(&(save_ranks(&self.ranks), axes))
            .expect("a few names fit a frame")
    }

    /// Loads what [`Mesh::to_bytes`] saved.
    ///
    /// # Errors
    /// If the bytes are not a whole saved mesh.
    pub fn from_bytes(bytes: &[u8]) -> Result<Mesh> {
        let (ranks, axes) = MESH.read(bytes)?.body()?;
        Mesh::load(&ranks, axes).map_err(damaged("mesh"))
    }

    fn load(ranks: &SavedRanks, axes: Vec<(&str, u32)>) -> Result<Mesh> {
        let mesh = Mesh::new(axes.into_iter().map(|(name, size)| (name, size as usize)))?;
        let ranks = load_ranks(ranks)?;
        // Each run of ranks has to end where an axis does.
        let axis_ends: Vec<usize> = (0..mesh.axes.len())
            .map(|axis| mesh.digit(axis))
            .map(|digit| digit.size * digit.stride)
            .collect();
        let run_end = |digits: usize| {
            ranks.radix.0[..=digits]
                .iter()
                .map(|digit| digit.size)
                .product()
        };
        let fits = ranks.len() == mesh.world_size()
            && (0..ranks.radix.0.len()).all(|digits| axis_ends.contains(&run_end(digits)));
        ensure!(
            fits,
            Damaged,
            "its {} ranks do not lie along {mesh}",
            ranks.len()
        );
        Ok(Mesh { ranks, ..mesh })
    }
}

impl serde::Serialize for Grouping {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        det_rng::frame::serialize(&self.to_bytes(), serializer)
    }
}

impl<'de> serde::Deserialize<'de> for Grouping {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Grouping, D::Error> {
        let bytes = det_rng::frame::deserialize(deserializer)?;
        Grouping::from_bytes(&bytes).map_err(serde::de::Error::custom)
    }
}

impl serde::Serialize for Mesh {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        det_rng::frame::serialize(&self.to_bytes(), serializer)
    }
}

impl<'de> serde::Deserialize<'de> for Mesh {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Mesh, D::Error> {
        let bytes = det_rng::frame::deserialize(deserializer)?;
        Mesh::from_bytes(&bytes).map_err(serde::de::Error::custom)
    }
}
