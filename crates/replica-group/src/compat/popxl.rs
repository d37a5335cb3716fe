//! PopXL's own refinement, for variables that are stored in its layout.

use crate::topology::refinement::gcd;
use crate::{Grouping, Refinement};

/// `ReplicaGrouping.const_rg` and its two maps. It is valid, but not always as coarse as [`Grouping::refinement`].
///
/// Its stride is the smallest gap between neighbouring members of any group. It cuts the groups at every larger gap,
/// and its size is the greatest common divisor of the pieces.
///
/// ```
/// use replica_group::{Grouping, compat::popxl};
///
/// let grouping = Grouping::from_assignment(8, &[0, 1, 1, 0, 0, 1, 1, 0])?;
/// assert_eq!(popxl::refinement(&grouping).grouping.group_size(), 1);
/// # Ok::<(), replica_group::Error>(())
/// ```
pub fn refinement(grouping: &Grouping) -> Refinement {
    grouping.refine(|| {
        // Each gap, with the number of members before it.
        let gaps = || {
            let within = |group| {
                grouping
                    .places(group)
                    .zip(grouping.places(group).skip(1))
                    .map(|(a, b)| b - a)
                    .zip(1..)
            };
            (0..grouping.num_groups()).flat_map(within)
        };
        let stride = gaps().map(|(gap, _)| gap).min().unwrap_or(1);
        let cuts = gaps()
            .filter(|&(gap, _)| gap > stride)
            .map(|(_, before)| before);
        (cuts.fold(grouping.group_size(), gcd), stride)
    })
}
