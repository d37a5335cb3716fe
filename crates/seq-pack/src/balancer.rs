//! A fixed number of parts with even loads.

use crate::binpack::even;
use crate::error::ensure;
use crate::length::{self, check_setting};
use crate::plan::Padding;
use crate::{Length, Plan, Result};

/// Deals rows into a fixed number of parts with even loads, as for data-parallel ranks. The same lengths give the same
/// plan on every rank and platform, and in every later release.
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
    pub fn equal_counts(self, equal_counts: bool) -> Balancer {
        Balancer {
            equal_counts,
            ..self
        }
    }

    /// Allows empty parts when there are fewer rows than parts.
    pub fn fillers(self, fillers: bool) -> Balancer {
        Balancer { fillers, ..self }
    }

    /// Evens out the tokens.
    ///
    /// # Errors
    /// If a length is out of range, there are no parts, or there are too few rows and no fillers.
    pub fn plan(&self, lens: &[impl Length]) -> Result<Plan> {
        self.plan_by_cost(lens, |_, len| len)
    }

    /// Evens out `cost(row, len)`, such as `len * (len + 6 * hidden)` for a transformer, whose attention is quadratic.
    ///
    /// # Errors
    /// As [`Balancer::plan`], or if the costs' sum overflows.
    pub fn plan_by_cost(
        &self,
        lens: &[impl Length],
        mut cost: impl FnMut(usize, u64) -> u64,
    ) -> Result<Plan> {
        let (lens, rows, parts) = (length::check_all(lens)?, lens.len(), self.parts);
        check_setting("number of parts", parts)?;
        ensure!(
            self.fillers || rows >= parts,
            TooFewRows,
            "{rows} rows cannot fill {parts} parts; allow fillers"
        );
        let costs: Vec<u64> = lens
            .iter()
            .enumerate()
            .map(|(row, &len)| cost(row, len as u64))
            .collect();
        let total: u128 = costs.iter().map(|&cost| u128::from(cost)).sum();
        ensure!(
            total <= u64::MAX.into(),
            TooLarge,
            "the costs sum to {total}, which is over 64 bits"
        );
        let sizes = if self.equal_counts {
            (rows / parts).max(1)..=rows.div_ceil(parts)
        } else {
            1..=rows
        };
        Ok(Plan::new(
            lens,
            even::deal(&costs, parts.min(rows), sizes),
            parts,
            Padding::NONE,
        ))
    }
}
