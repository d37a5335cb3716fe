//! PopXL's own refinement, for variables that are stored in its layout.

use crate::topology::{Partition, Strided, gcd};
use crate::{Grouping, Refinement};

/// `ReplicaGrouping.const_rg` and its two maps. It is valid, but not always as coarse as
/// [`Grouping::refinement`].
///
/// Its stride is the smallest gap between neighbouring members of any group. It cuts the groups at
/// every larger gap, and its size is the greatest common divisor of the runs between the cuts.
///
/// ```
/// use replica_group::{Grouping, compat::popxl};
///
/// // The smallest gap is 1, which cuts the group [0, 3, 4, 7] into runs of 1, 2 and 1.
/// let grouping = Grouping::from_assignment(8, &[0, 1, 1, 0, 0, 1, 1, 0])?;
/// assert_eq!(popxl::refinement(&grouping).grouping.group_size(), 1);
/// assert_eq!(grouping.refinement().grouping.group_size(), 2);
/// # Ok::<(), replica_group::Error>(())
/// ```
pub fn refinement(grouping: &Grouping) -> Refinement {
    grouping.refine_with(cut_at_larger_gaps)
}

fn cut_at_larger_gaps(partition: &Partition) -> Strided {
    let all_gaps = (0..partition.num_groups()).flat_map(|group| gaps(partition, group));
    // Only groups of one have no gaps. Those are strided already, and never get here.
    let stride = all_gaps.min().unwrap_or(1);

    // A size divides every run just when it divides the number of members before every cut, and
    // the whole group.
    let mut group_size = partition.group_size();
    for group in 0..partition.num_groups() {
        for (index, gap) in gaps(partition, group).enumerate() {
            if gap > stride {
                // Gap `index` comes after `index + 1` members.
                group_size = gcd(group_size, index + 1);
            }
        }
    }
    // The runs tile the ordinals that share a remainder modulo the stride. So either the size is 1,
    // or the stride times the size divides the length, as a strided partition needs.
    Strided { group_size, stride }
}

/// The distance from each member of a group to the next.
fn gaps(partition: &Partition, group: usize) -> impl Iterator<Item = usize> {
    let members = partition.members(group);
    let neighbours = members.clone().zip(members.skip(1));
    neighbours.map(|(member, next)| next - member)
}
