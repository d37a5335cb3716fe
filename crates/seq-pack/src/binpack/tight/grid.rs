//! Keeping the programme small, by measuring lengths in a larger unit.
//!
//! The knapsack's table grows with the capacity, and the simplex's with the square of the number of
//! classes. A unit that divides every length shrinks the first, and loses nothing. If either is
//! still too large, a coarser unit is taken, and neighbouring classes merge.
//!
//! Lengths are rounded up and the capacity is rounded down, so a mix that fits on the grid also
//! fits with the real lengths. The reverse does not hold, so a rounded grid proves no lower bound.
//!
//! # Example
//!
//! Lengths of 600 and 400 under a capacity of 1,100 become 3 and 2 under 5, in units of 200. That
//! is exact. Lengths of 9,001, 9,000 and 8,999 under 32,768 have no common divisor, and take units
//! of 2. They become 4,501 and 4,500 under 16,384, and the class of 4,500 stands for two lengths.

use crate::binpack::{Class, Limits};

/// Free: the greatest capacity on a grid.
const MAX_CAPACITY: u32 = 16_384;

/// Free: the most classes on an exact grid.
const MAX_EXACT_CLASSES: usize = 1600;

/// Free: the most classes on a rounded grid. A programme that has lost some precision anyway is
/// worth less time than one that has every length.
const MAX_ROUNDED_CLASSES: usize = 1024;

/// Free: a unit that leaves too many classes grows by `unit / GROWTH_RATIO`, rounded up.
const GROWTH_RATIO: u32 = 8;

/// Classes and limits in the grid's unit.
pub(super) struct Grid {
    pub(super) classes: Vec<Class>,
    pub(super) limits: Limits,
    /// For each class, the longest real length that it stands for.
    pub(super) real_lens: Vec<u32>,
    /// Whether no length was rounded, so that a lower bound holds for the real lengths too.
    pub(super) is_exact: bool,
}

impl Grid {
    /// A grid that is small enough to solve on, or `None` if no piece takes any room.
    pub(super) fn over(classes: &[Class], limits: Limits) -> Option<Grid> {
        // The programme needs positive lengths. Empty pieces are still packed: by best fit, or as
        // stand-ins in a settled pack.
        let mut classes = classes.to_vec();
        classes.retain(|class| class.len > 0);
        let divisor = classes.iter().map(|class| class.len).reduce(gcd)?;

        // Start from the exact unit if that will do, and else from one that just brings the
        // capacity within its limit.
        let mut unit = if limits.capacity / divisor <= MAX_CAPACITY {
            divisor
        } else {
            limits.capacity.div_ceil(MAX_CAPACITY)
        };

        // A grid has no more classes than its capacity has units. So this ends long before the unit
        // passes the real capacity.
        loop {
            let is_exact = unit == divisor;
            let max_classes = if is_exact {
                MAX_EXACT_CLASSES
            } else {
                MAX_ROUNDED_CLASSES
            };

            let grid = Grid::in_units(&classes, limits, unit, is_exact);
            if grid.classes.len() <= max_classes {
                return Some(grid);
            }

            // Rounding up makes even a unit of 1 grow: 1, 2, 3 and so on to 9, and then 11, 13, 15.
            unit += unit.div_ceil(GROWTH_RATIO);
        }
    }

    fn in_units(real_classes: &[Class], limits: Limits, unit: u32, is_exact: bool) -> Grid {
        let capacity = limits.capacity / unit;
        let mut classes: Vec<Class> = Vec::new();
        let mut real_lens = Vec::new();

        for real in real_classes {
            // Rounding can push a length over the capacity. Such a piece gets a pack to itself.
            let len = real.len.div_ceil(unit).min(capacity);

            // The classes fall, so those that merge are neighbours, and the first is the longest.
            match classes.last_mut() {
                Some(class) if class.len == len => class.count += real.count,
                _ => {
                    classes.push(Class { len, ..*real });
                    real_lens.push(real.len);
                }
            }
        }

        Grid {
            classes,
            limits: Limits { capacity, ..limits },
            real_lens,
            is_exact,
        }
    }
}

/// The greatest common divisor, by Euclid's algorithm.
fn gcd(a: u32, b: u32) -> u32 {
    if b == 0 { a } else { gcd(b, a % b) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::binpack::fixtures::{classes, limits};

    #[test]
    fn a_common_divisor_is_exact() {
        let grid = Grid::over(&classes(&[(600, 1), (400, 1)]), limits(1100)).unwrap();
        assert_eq!(grid.classes, classes(&[(3, 1), (2, 1)]));
        assert_eq!(grid.limits.capacity, 5);
        assert!(grid.is_exact);
    }

    #[test]
    fn a_large_capacity_merges_neighbours() {
        let real = classes(&[(9001, 1), (9000, 1), (8999, 1)]);
        let grid = Grid::over(&real, limits(32_768)).unwrap();
        assert_eq!(grid.classes, classes(&[(4501, 1), (4500, 2)]));
        assert_eq!(grid.real_lens, [9001, 9000]);
        assert_eq!(grid.limits.capacity, 16_384);
        assert!(!grid.is_exact);
    }
}
