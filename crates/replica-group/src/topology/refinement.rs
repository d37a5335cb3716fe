//! A strided grouping that fits inside another.

use crate::Grouping;
use crate::topology::radix::Radix;

/// A strided grouping each of whose groups lies inside one group of another, for hardware that knows only strides.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Refinement {
    /// The strided grouping.
    pub grouping: Grouping,
    /// For each strided group, the original group that holds it. `None` if the original is strided itself.
    pub to_device_map: Option<Vec<usize>>,
    /// For each original group, the strided group that holds its lowest rank. `None` if the original is strided itself.
    pub to_host_map: Option<Vec<usize>>,
}

impl Grouping {
    /// The coarsest strided refinement: the one with the largest groups, and then the smallest stride.
    ///
    /// ```
    /// let refinement = replica_group::Grouping::from_assignment(8, &[0, 1, 1, 0, 0, 1, 1, 0])?.refinement();
    /// assert_eq!((refinement.grouping.stride(), refinement.grouping.group_size()), (Some(4), 2));
    /// assert_eq!(refinement.to_device_map, Some(vec![0, 1, 1, 0]));
    /// # Ok::<(), replica_group::Error>(())
    /// ```
    pub fn refinement(&self) -> Refinement {
        self.refine(|| {
            let (assignment, len, mut best) = (self.assignment(), self.world_size(), (1, 1));
            // Rank 0 shares a strided group with the rank one stride on, so that is one of its own group.
            for stride in self.places(0).filter(|&stride| len.is_multiple_of(stride)) {
                // A strided group has to end wherever the next row of ranks is grouped differently.
                let mut size = gcd(len / stride, self.group_size());
                let rows = assignment.chunks(stride);
                for ((row, next), rows_so_far) in rows.clone().zip(rows.skip(1)).zip(1..) {
                    if size <= best.0 {
                        break;
                    }
                    if row != next {
                        size = gcd(size, rows_so_far);
                    }
                }
                if size > best.0 {
                    best = (size, stride);
                }
            }
            best
        })
    }

    /// The refinement of the size and stride that `choose` gives, which is asked only if this is not strided.
    pub(crate) fn refine(&self, choose: impl FnOnce() -> (usize, usize)) -> Refinement {
        if self.stride().is_some() {
            return Refinement {
                grouping: self.clone(),
                to_device_map: None,
                to_host_map: None,
            };
        }
        let (size, stride) = choose();
        let grouping = Grouping::regular(self.ranks.clone(), Radix::run(size, stride));
        let map = |from: &Grouping, to: &Grouping| {
            Some(
                (0..from.num_groups())
                    .flat_map(|group| from.places(group).next())
                    .map(|place| to.locate(place).0)
                    .collect(),
            )
        };
        Refinement {
            to_device_map: map(&grouping, self),
            to_host_map: map(self, &grouping),
            grouping,
        }
    }
}

pub(crate) fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}
