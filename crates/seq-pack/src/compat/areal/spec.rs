//! `MicroBatchSpec` and the splits that follow it.

use std::str::FromStr;

use super::{ffd, kk};
use crate::error::ensure;
use crate::plan::Padding;
use crate::{Error, ErrorKind, Length, Plan, Result, length};

/// What AReaL takes an unset budget to be.
pub(super) const NO_BUDGET: u64 = 1_000_000_000_000;

/// `packing_algorithm`. It parses from `"ffd"` and `"kk"`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Algorithm {
    /// [`ffd`].
    #[default]
    Ffd,
    /// [`kk`].
    Kk,
}

impl FromStr for Algorithm {
    type Err = Error;

    fn from_str(name: &str) -> Result<Algorithm> {
        match name {
            "ffd" => Ok(Algorithm::Ffd),
            "kk" => Ok(Algorithm::Kk),
            _ => Err(Error::new(
                ErrorKind::InvalidInput,
                format!("the algorithm {name:?} is not \"ffd\" or \"kk\""),
            )),
        }
    }
}

/// AReaL's `MicroBatchSpec`, with its names and defaults.
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct MicroBatchSpec {
    n_mbs: usize,
    granularity: usize,
    pub(super) max_tokens_per_mb: u64,
    n_mbs_divisor: usize,
    packing_algorithm: Algorithm,
}

impl Default for MicroBatchSpec {
    fn default() -> Self {
        Self {
            n_mbs: 1,
            granularity: 1,
            max_tokens_per_mb: NO_BUDGET,
            n_mbs_divisor: 1,
            packing_algorithm: Algorithm::Ffd,
        }
    }
}

impl MicroBatchSpec {
    /// The least number of micro-batches.
    pub fn n_mbs(self, n_mbs: usize) -> Self {
        Self { n_mbs, ..self }
    }

    /// How many consecutive rows stay together.
    pub fn granularity(self, granularity: usize) -> Self {
        Self {
            granularity,
            ..self
        }
    }

    /// The budget, which counts real tokens only.
    pub fn max_tokens_per_mb(self, max_tokens_per_mb: u64) -> Self {
        Self {
            max_tokens_per_mb,
            ..self
        }
    }

    /// What the number of micro-batches is a multiple of.
    pub fn n_mbs_divisor(self, n_mbs_divisor: usize) -> Self {
        Self {
            n_mbs_divisor,
            ..self
        }
    }

    /// The allocator.
    pub fn packing_algorithm(self, packing_algorithm: Algorithm) -> Self {
        Self {
            packing_algorithm,
            ..self
        }
    }

    /// `split_padded_tensor_dict_into_mb_list` without a process group, on the rows' lengths.
    ///
    /// # Errors
    /// If the granularity does not divide the rows, or the allocator fails.
    pub fn split(&self, lens: &[impl Length]) -> Result<Plan> {
        let (lens, size) = (length::check_all(lens)?, self.granularity);
        let divides = size > 0 && lens.len().is_multiple_of(size);
        ensure!(
            divides,
            InvalidInput,
            "{} rows do not divide into groups of {size}",
            lens.len()
        );
        let units: Vec<u64> = lens
            .chunks(size)
            .map(|rows| rows.iter().map(|&len| len as u64).sum())
            .collect();
        let groups = match self.packing_algorithm {
            Algorithm::Ffd => ffd(
                &units,
                self.max_tokens_per_mb,
                self.n_mbs,
                self.n_mbs_divisor,
            )?,
            Algorithm::Kk => kk(
                &units,
                self.max_tokens_per_mb,
                self.n_mbs,
                self.n_mbs_divisor,
                false,
            )?,
        };
        let rows = |group: &Vec<usize>| {
            group
                .iter()
                .flat_map(|unit| unit * size..(unit + 1) * size)
                .collect()
        };
        Ok(Plan::new(
            lens,
            groups.iter().map(rows).collect(),
            groups.len(),
            Padding::NONE,
        ))
    }

    /// Every rank's split with a process group: all raise `n_mbs` to the largest count until they agree.
    ///
    /// # Errors
    /// If any rank's split fails, which in AReaL leaves the others waiting.
    pub fn split_synced<L: Length>(&self, ranks: &[impl AsRef<[L]>]) -> Result<Vec<Plan>> {
        let mut spec = self.clone();
        loop {
            let split = |(rank, lens): (usize, &[L])| {
                spec.split(lens)
                    .map_err(|error| Error::new(error.kind(), format!("rank {rank}: {error}")))
            };
            let plans: Vec<Plan> = ranks
                .iter()
                .map(AsRef::as_ref)
                .enumerate()
                .map(split)
                .collect::<Result<_>>()?;
            spec.n_mbs = plans.iter().map(Plan::len).max().unwrap_or(0);
            if plans.iter().all(|plan| plan.len() == spec.n_mbs) {
                return Ok(plans);
            }
        }
    }
}
