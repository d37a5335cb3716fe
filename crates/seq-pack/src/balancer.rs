//! A fixed number of parts with even loads.
//!
//! This module only checks the input and turns it into costs. The method is in [`even`].

use std::ops::RangeInclusive;

use crate::binpack::even::{self, Ranking};
use crate::error::ensure;
use crate::length::{self, check_setting};
use crate::plan::Padding;
use crate::{Length, Plan, Result, memory};

/// Deals rows into a fixed number of parts with even loads, as for data-parallel ranks.
///
/// The same lengths give the same plan on every rank and platform, and in every later release.
///
/// ```
/// let plan = seq_pack::Balancer::new(2).plan(&[10, 1, 1, 1, 1, 1])?;
/// assert!(plan.tokens().eq([10, 5]));
/// # Ok::<(), seq_pack::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct Balancer {
    parts: usize,
    equal_counts: bool,
    fillers: bool,
}

impl Balancer {
    /// Deals into `parts` parts, none of them empty.
    pub fn new(parts: usize) -> Balancer {
        Balancer {
            parts,
            equal_counts: false,
            fillers: false,
        }
    }

    /// Gives every part the same number of rows, or one more where they do not divide evenly.
    pub fn equal_counts(mut self, equal_counts: bool) -> Balancer {
        self.equal_counts = equal_counts;
        self
    }

    /// Allows empty parts when there are fewer rows than parts.
    pub fn fillers(mut self, fillers: bool) -> Balancer {
        self.fillers = fillers;
        self
    }

    /// Evens out the tokens.
    ///
    /// # Errors
    /// If a length is out of range, there are no parts, there are too few rows and no fillers, or
    /// memory runs out.
    pub fn plan(&self, lens: &[impl Length]) -> Result<Plan> {
        self.plan_by_cost(lens, |_, len| len)
    }

    /// Evens out `cost(row, len)`, such as `len * (len + 6 * hidden)` for a transformer, whose
    /// attention is quadratic.
    ///
    /// ```
    /// // Squared, one row of 4 tokens costs as much as four rows of 2.
    /// let lens = [4, 2, 2, 2, 2];
    /// let plan = seq_pack::Balancer::new(2).plan_by_cost(&lens, |_row, len| len * len)?;
    /// assert!(plan.iter().eq([vec![0], vec![1, 2, 3, 4]]));
    /// # Ok::<(), seq_pack::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`Balancer::plan`], or if the costs' sum overflows.
    pub fn plan_by_cost(
        &self,
        lens: &[impl Length],
        mut cost: impl FnMut(usize, u64) -> u64,
    ) -> Result<Plan> {
        let lens = length::check_all(lens)?;
        let rows = lens.len();
        check_setting("number of parts", self.parts)?;
        ensure!(
            self.fillers || rows >= self.parts,
            TooFewRows,
            "{rows} rows cannot fill {} parts; allow fillers",
            self.parts
        );

        let mut costs = memory::with_capacity(rows)?;
        for (row, &len) in lens.iter().enumerate() {
            costs.push(cost(row, len as u64));
        }

        // If the whole sum fits, so does every load.
        let total: u128 = costs.iter().map(|&cost| u128::from(cost)).sum();
        ensure!(
            total <= u128::from(u64::MAX),
            TooLarge,
            "the costs sum to {total}, which is over 64 bits"
        );

        let ranking = Ranking::new(&costs)?;
        // Trading takes the most memory, and can have theirs.
        drop(costs);

        // Fillers are left to the plan, where they take no memory.
        let filled = self.parts.min(rows);
        let parts = even::share(&ranking, filled, self.part_sizes(rows))?;
        Ok(Plan::new(lens, parts, self.parts, Padding::NONE)?)
    }

    /// How many of `rows` rows a part may get, unless it is a filler.
    fn part_sizes(&self, rows: usize) -> RangeInclusive<usize> {
        if !self.equal_counts {
            return 1..=rows;
        }

        // With fewer rows than parts the quotient is 0, but each part that is dealt to gets one
        // row.
        let fewest = (rows / self.parts).max(1);
        let most = rows.div_ceil(self.parts);
        fewest..=most
    }
}
