//! Ranks arranged along named axes.

use std::collections::BTreeSet;
use std::fmt;

use crate::error::ensure;
use crate::topology::radix::{Digit, Radix, Ranks};
use crate::{Error, ErrorKind, Grouping, MAX_RANKS, Result};

/// Enough for 2^24 ranks and many axes of size 1, and few enough that nothing is slow.
const MAX_AXES: usize = 64;

/// Ranks arranged along named axes, the last varying fastest, as in torch's `DeviceMesh`.
///
/// ```
/// use replica_group::Mesh;
///
/// let mesh = Mesh::new([("pp", 2), ("dp", 2), ("tp", 2)])?;
/// assert_eq!(mesh.coords(6)?, [1, 1, 0]);
/// let data_parallel = mesh.along(["dp"])?;
/// assert!(data_parallel.members(data_parallel.group_of(6)?)?.eq([4, 6]));
/// assert_eq!(data_parallel.shards_of(6, 8)?, 4..8);
/// # Ok::<(), replica_group::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Mesh {
    pub(crate) axes: Vec<(String, usize)>,
    pub(crate) ranks: Ranks,
}

impl Mesh {
    /// A mesh with these names and sizes, over the ranks from 0.
    ///
    /// # Errors
    /// If a name is empty, over 255 bytes or repeated, a size is 0, or there are over 64 axes or [`MAX_RANKS`] ranks.
    pub fn new(axes: impl IntoIterator<Item = (impl Into<String>, usize)>) -> Result<Mesh> {
        let axes: Vec<(String, usize)> = axes
            .into_iter()
            .take(MAX_AXES + 1)
            .map(|(name, size)| (name.into(), size))
            .collect();
        ensure!(
            axes.len() <= MAX_AXES,
            TooLarge,
            "the mesh has over {MAX_AXES} axes"
        );
        let mut names = BTreeSet::new();
        for (name, size) in &axes {
            ensure!(
                (1..=255).contains(&name.len()),
                InvalidInput,
                "the name {name:?} of an axis is not 1 to 255 bytes long"
            );
            ensure!(
                names.insert(name),
                InvalidInput,
                "the axis {name:?} comes twice"
            );
            ensure!(*size > 0, InvalidInput, "the axis {name:?} has size 0");
        }
        let len = axes
            .iter()
            .fold(1usize, |len, (_, size)| len.saturating_mul(*size));
        ensure!(
            len <= MAX_RANKS,
            TooLarge,
            "{} is over the limit of {MAX_RANKS} ranks",
            product(&axes)
        );
        Ok(Mesh {
            axes,
            ranks: Ranks::new(len)?,
        })
    }

    /// The same from two lists, as torch's `init_device_mesh` takes them.
    ///
    /// # Errors
    /// If their lengths differ, or as [`Mesh::new`].
    pub fn from_shape(shape: &[usize], names: &[impl AsRef<str>]) -> Result<Mesh> {
        ensure!(
            names.len() == shape.len(),
            Mismatch,
            "there are {} names for the shape {shape:?}",
            names.len()
        );
        Mesh::new(names.iter().map(AsRef::as_ref).zip(shape.iter().copied()))
    }

    /// A mesh that has to cover `world_size` ranks. One size may be `None`, to be inferred.
    ///
    /// ```
    /// let mesh = replica_group::Mesh::for_world(8, [("dp", None), ("tp", Some(2))])?;
    /// assert_eq!(mesh.axis_size("dp")?, 4);
    /// # Ok::<(), replica_group::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the sizes cannot multiply to `world_size`, two are left out, or as [`Mesh::new`].
    pub fn for_world(
        world_size: usize,
        axes: impl IntoIterator<Item = (impl Into<String>, impl Into<Option<usize>>)>,
    ) -> Result<Mesh> {
        Ranks::new(world_size)?;
        let axes: Vec<(String, Option<usize>)> = axes
            .into_iter()
            .take(MAX_AXES + 1)
            .map(|(name, size)| (name.into(), size.into()))
            .collect();
        let open: Vec<&String> = axes
            .iter()
            .filter(|(_, size)| size.is_none())
            .map(|(name, _)| name)
            .collect();
        ensure!(
            open.len() <= 1,
            InvalidInput,
            "only one size can be inferred, not those of {open:?}"
        );
        let known = Mesh::new(
            axes.iter()
                .filter_map(|(name, size)| Some((name, (*size)?))),
        )?;
        let (len, sizes) = (known.world_size(), product(&known.axes));
        ensure!(
            !open.is_empty() || len == world_size,
            Mismatch,
            "{sizes} makes {len} ranks, but the world has {world_size}"
        );
        ensure!(
            world_size.is_multiple_of(len),
            Mismatch,
            "{sizes} does not divide the world's {world_size} ranks"
        );
        Mesh::new(
            axes.iter()
                .map(|(name, size)| (name, size.unwrap_or(world_size / len))),
        )
    }

    /// The mesh of Megatron's `RankGenerator`. In `order`, such as `"tp-cp-ep-dp-pp"`, the *first* name varies fastest,
    /// and an axis of size 1 may be left out. Its `get_ranks("tp-dp")` is `along("tp-dp".split('-'))`.
    ///
    /// # Errors
    /// If `order` has an unknown or repeated name or leaves out a larger axis, or as [`Mesh::new`].
    pub fn megatron(
        order: &str,
        sizes: impl IntoIterator<Item = (impl Into<String>, usize)>,
    ) -> Result<Mesh> {
        let unordered = Mesh::new(sizes)?;
        let ordered = order
            .rsplit('-')
            .map(|name| Ok((name, unordered.axis_size(name)?)));
        let mut axes = ordered.collect::<Result<Vec<_>>>()?;
        for (name, size) in unordered
            .axes()
            .filter(|(name, _)| !order.split('-').any(|listed| listed == *name))
        {
            ensure!(
                size == 1,
                InvalidInput,
                "the order {order:?} leaves out {name:?}, which has size {size}"
            );
            axes.insert(0, (name, size));
        }
        Mesh::new(axes)
    }

    /// The same mesh with `offset` added to every rank, as Megatron's `rank_offset` does.
    ///
    /// # Errors
    /// If a rank would reach [`MAX_RANKS`].
    pub fn with_offset(mut self, offset: usize) -> Result<Mesh> {
        let last = self.ranks.at(self.world_size() - 1);
        ensure!(
            offset < MAX_RANKS - last,
            TooLarge,
            "rank {last} plus {offset} is past the limit of {MAX_RANKS} ranks"
        );
        self.ranks.first += offset;
        Ok(self)
    }

    /// The number of ranks.
    pub fn world_size(&self) -> usize {
        self.ranks.len()
    }

    /// Each axis's name and size, the slowest first.
    pub fn axes(&self) -> impl ExactSizeIterator<Item = (&str, usize)> + Clone {
        self.axes.iter().map(|(name, size)| (name.as_str(), *size))
    }

    /// The size of an axis.
    ///
    /// # Errors
    /// If there is none of that name.
    pub fn axis_size(&self, axis: &str) -> Result<usize> {
        Ok(self.axes[self.find(axis)?].1)
    }

    /// A rank's coordinate on each axis.
    ///
    /// # Errors
    /// If the rank is outside the mesh.
    pub fn coords(&self, rank: usize) -> Result<Vec<usize>> {
        let place = self.ranks.place_of(rank)?;
        Ok((0..self.axes.len())
            .map(|axis| self.digit(axis))
            .map(|digit| place / digit.stride % digit.size)
            .collect())
    }

    /// A rank's coordinate on one axis.
    ///
    /// # Errors
    /// If the rank is outside the mesh, or there is no such axis.
    pub fn coord(&self, rank: usize, axis: &str) -> Result<usize> {
        Ok(self.coords(rank)?[self.find(axis)?])
    }

    /// The inverse of [`Mesh::coords`].
    ///
    /// # Errors
    /// Unless there is one coordinate for each axis, below its size.
    pub fn rank_at(&self, coords: &[usize]) -> Result<usize> {
        let inside = coords.len() == self.axes.len()
            && coords
                .iter()
                .zip(self.axes())
                .all(|(&coord, (_, size))| coord < size);
        ensure!(
            inside,
            InvalidInput,
            "the coordinates {coords:?} are outside {self}"
        );
        Ok(self.ranks.at(coords
            .iter()
            .zip(self.axes())
            .fold(0, |place, (coord, (_, size))| place * size + coord)))
    }

    /// The groups of ranks that differ only on these axes, which may come in any order.
    ///
    /// # Errors
    /// If a name is unknown or repeated.
    pub fn along(&self, axes: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Grouping> {
        let digits = self
            .select(axes)?
            .into_iter()
            .rev()
            .map(|axis| self.digit(axis));
        Ok(Grouping::regular(self.ranks.clone(), Radix::new(digits)))
    }

    /// The mesh of just these axes that `rank` lies in. It keeps this mesh's order of axes and numbers of ranks.
    ///
    /// # Errors
    /// If the rank is outside the mesh, or as [`Mesh::along`].
    pub fn submesh(
        &self,
        rank: usize,
        axes: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Mesh> {
        let (kept, mut corner) = (self.select(axes)?, self.coords(rank)?);
        kept.iter().for_each(|&axis| corner[axis] = 0);
        let in_ranks = |digit: Digit| Digit {
            stride: self.ranks.radix.offset(digit.stride),
            ..digit
        };
        let ranks = Ranks {
            first: self.rank_at(&corner)?,
            radix: Radix::new(kept.iter().rev().map(|&axis| in_ranks(self.digit(axis)))),
        };
        Ok(Mesh {
            axes: kept.iter().map(|&axis| self.axes[axis].clone()).collect(),
            ranks,
        })
    }

    pub(crate) fn digit(&self, axis: usize) -> Digit {
        Digit {
            size: self.axes[axis].1,
            stride: self.axes[axis + 1..].iter().map(|(_, size)| size).product(),
        }
    }

    fn find(&self, axis: &str) -> Result<usize> {
        let unknown = || {
            Error::new(
                ErrorKind::InvalidInput,
                format!("there is no axis {axis:?} in {self}"),
            )
        };
        self.axes()
            .position(|(name, _)| name == axis)
            .ok_or_else(unknown)
    }

    fn select(&self, axes: impl IntoIterator<Item = impl AsRef<str>>) -> Result<BTreeSet<usize>> {
        let mut selected = BTreeSet::new();
        for axis in axes {
            ensure!(
                selected.insert(self.find(axis.as_ref())?),
                InvalidInput,
                "the axis {:?} comes twice",
                axis.as_ref()
            );
        }
        Ok(selected)
    }
}

fn product(axes: &[(String, usize)]) -> String {
    let factors: Vec<String> = axes
        .iter()
        .map(|(name, size)| format!("{name} {size}"))
        .collect();
    if factors.is_empty() {
        "no axes".into()
    } else {
        factors.join(" × ")
    }
}

/// Such as `dp 4 × tp 2`.
impl fmt::Display for Mesh {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&product(&self.axes))
    }
}
