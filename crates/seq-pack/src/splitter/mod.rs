//! Micro-batches under a token budget.
//!
//! A plan is made in three stages:
//!
//! 1. The rows are checked and put into [`groups`] that stay together, and the fewest parts for
//!    those are looked for. How depends on what the budget counts:
//!    [packed](crate::binpack::fewest) or [`padded`] tokens.
//! 2. That number is raised to what the [`settings`] ask for. Where several shards have to agree,
//!    it is first raised to what the neediest of them reports in its [`counts`].
//! 3. The groups are shared among that many parts, with loads as even as can be found.
//!
//! Only the second stage needs anything from another shard, and then only four numbers. A shard
//! whose batch is bad sends its [`fault`] in them, so that no rank gives up alone.

mod counts;
mod fault;
mod groups;
mod padded;
mod settings;

use crate::error::ensure;
use crate::plan::{Counting, Plan};
use crate::{Error, ErrorKind, Length, MAX_TOKENS, Result};
use fault::Fault;
use groups::Groups;
use settings::Settings;

pub use counts::Counts;

/// Splits a batch into micro-batches under a token budget: as few as it can find, then with even
/// loads.
///
/// Alignment and padding count against the budget, so no micro-batch ever exceeds it. The same
/// lengths give the same plan on every rank and platform, and in every later release.
///
/// ```
/// let plan = seq_pack::Splitter::new(16).align(4).plan(&[5, 5, 3, 9])?;
/// assert!(plan.iter().eq([[0, 1], [2, 3]]));
/// assert!(plan.loads().eq([16, 16]));
/// # Ok::<(), seq_pack::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct Splitter {
    settings: Settings,
}

impl Splitter {
    /// At most `budget` tokens in a micro-batch. For no budget, pass [`MAX_TOKENS`].
    pub fn new(budget: usize) -> Splitter {
        let settings = Settings {
            budget,
            counting: Counting::Packed,
            align: 1,
            multiple: 1,
            min_count: 0,
            count_divisor: 1,
            max_sequences: MAX_TOKENS,
            group_size: 1,
            fillers: false,
        };
        Splitter { settings }
    }

    /// What the budget counts: packed tokens by default.
    pub fn counting(mut self, counting: Counting) -> Splitter {
        self.settings.counting = counting;
        self
    }

    /// Pads each sequence to a multiple of `align`; counted padded, that is the width.
    pub fn align(mut self, align: usize) -> Splitter {
        self.settings.align = align;
        self
    }

    /// Pads each packed micro-batch's total to a multiple of `multiple`. Pass the budget for one
    /// fixed size.
    pub fn pad_to_multiple(mut self, multiple: usize) -> Splitter {
        self.settings.multiple = multiple;
        self
    }

    /// Makes at least this many micro-batches.
    pub fn min_count(mut self, min_count: usize) -> Splitter {
        self.settings.min_count = min_count;
        self
    }

    /// Makes a number of micro-batches that `count_divisor` divides, as pipeline schedules need.
    pub fn count_divisor(mut self, count_divisor: usize) -> Splitter {
        self.settings.count_divisor = count_divisor;
        self
    }

    /// Puts at most this many rows in a micro-batch.
    pub fn max_sequences(mut self, max_sequences: usize) -> Splitter {
        // A larger number, such as `usize::MAX`, means no limit and is not an error.
        self.settings.max_sequences = max_sequences.min(MAX_TOKENS);
        self
    }

    /// Keeps each run of `group_size` consecutive rows together, such as a prompt's answers or a
    /// preference pair.
    pub fn group_size(mut self, group_size: usize) -> Splitter {
        self.settings.group_size = group_size;
        self
    }

    /// Allows micro-batches with no rows when there are too few for the count.
    ///
    /// Packed, a filler is a little padding, which a model can run on and which weighs nothing in
    /// the loss.
    pub fn fillers(mut self, fillers: bool) -> Splitter {
        self.settings.fillers = fillers;
        self
    }

    /// Plans one batch. With no rows and no minimum count, the plan is empty.
    ///
    /// # Errors
    /// If a setting or length is out of range, a row or group is over the budget, there are too
    /// few rows for the count and no fillers, or memory runs out.
    pub fn plan(&self, lens: &[impl Length]) -> Result<Plan> {
        let settings = &self.settings;
        settings.check()?;
        let groups = Groups::new(lens, settings).map_err(|fault| fault.into_error(settings))?;

        let needs = groups.count_range();
        let count = settings.count_from(needs.fewest);
        settings.check_filled(needs.most, count)?;
        Ok(groups.into_plan(count, settings)?)
    }

    /// Plans every shard to one common count of micro-batches, so that no rank waits for ever in a
    /// collective.
    ///
    /// ```
    /// // The first shard would fit in one micro-batch, but the second needs two.
    /// let shards = [vec![2, 3, 4], vec![9, 8]];
    /// let plans = seq_pack::Splitter::new(10).plan_shards(&shards)?;
    /// assert!(plans[0].tokens().eq([5, 4]));
    /// assert!(plans[1].tokens().eq([9, 8]));
    /// # Ok::<(), seq_pack::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`Splitter::plan`], naming the shard.
    pub fn plan_shards<L: Length>(&self, shards: &[impl AsRef<[L]>]) -> Result<Vec<Plan>> {
        let settings = &self.settings;
        settings.check()?;
        let outcomes: Vec<Result<Groups, Fault>> = shards
            .iter()
            .map(|lens| Groups::new(lens.as_ref(), settings))
            .collect();

        // This goes by way of the counts, so that it agrees with `plan_gathered` on errors too.
        let gathered: Vec<Counts> = outcomes.iter().map(Counts::encode).collect();
        let count = self.common_count(&gathered)?;

        let mut plans = Vec::with_capacity(shards.len());
        for outcome in outcomes {
            // `common_count` has returned the first fault, so none is left to find here.
            let groups = outcome.map_err(|fault| fault.into_error(settings))?;
            plans.push(groups.into_plan(count, settings)?);
        }
        Ok(plans)
    }

    /// What one shard has to tell the others, where ranks know only their own lengths.
    ///
    /// It never fails: a bad batch is recorded in it, so that every rank still reaches the gather
    /// and then gets the same error.
    ///
    /// ```
    /// use seq_pack::{Counts, Splitter};
    ///
    /// let splitter = Splitter::new(10).fillers(true);
    /// let mine = [2, 3];
    /// let theirs = [9, 8, 7];
    ///
    /// // Each rank sends four numbers, and receives those of all.
    /// let sent: [u64; 4] = splitter.counts(&mine).into();
    /// let received: [[u64; 4]; 2] = [sent, splitter.counts(&theirs).into()];
    ///
    /// let plan = splitter.plan_gathered(&mine, &received.map(Counts::from))?;
    /// assert!(plan.iter().eq([vec![0], vec![1], vec![]]));
    /// # Ok::<(), seq_pack::Error>(())
    /// ```
    pub fn counts(&self, lens: &[impl Length]) -> Counts {
        let outcome = match self.settings.check() {
            Ok(()) => Groups::new(lens, &self.settings),
            Err(_) => Err(Fault::Settings),
        };
        Counts::encode(&outcome)
    }

    /// This shard's plan in [`Splitter::plan_shards`], given every shard's
    /// [counts](Splitter::counts).
    ///
    /// # Errors
    /// The same on every rank, as [`Splitter::plan_shards`]; or if `gathered` lacks this shard's
    /// own counts, or memory runs out on this rank.
    pub fn plan_gathered(&self, lens: &[impl Length], gathered: &[Counts]) -> Result<Plan> {
        let settings = &self.settings;
        settings.check()?;

        // This goes before any look at this shard's rows, so that a rank with a bad batch returns
        // the same error as the others.
        let count = self.common_count(gathered)?;

        // Unlike the other faults, this one need not have been there when the counts were made.
        let outcome = Groups::new(lens, settings);
        if let Err(Fault::NoRoom(no_room)) = outcome {
            return Err(no_room.into());
        }

        // The count suits these lengths only if they had their say in it.
        ensure!(
            gathered.contains(&Counts::encode(&outcome)),
            Mismatch,
            "the gathered counts do not include this shard's own"
        );

        // These counts are among the gathered ones, and those held no fault, so this cannot fail.
        let groups = outcome.map_err(|fault| fault.into_error(settings))?;
        Ok(groups.into_plan(count, settings)?)
    }

    /// The number of micro-batches that every shard makes, or the error that every shard returns.
    fn common_count(&self, gathered: &[Counts]) -> Result<usize> {
        let settings = &self.settings;

        // Every rank reads the same list in the same order, and so stops at the same fault.
        let mut ranges = Vec::with_capacity(gathered.len());
        for (shard, counts) in gathered.iter().enumerate() {
            match counts.decode() {
                Ok(range) => ranges.push(range),
                Err(fault) => return Err(in_shard(shard, &fault.into_error(settings))),
            }
        }

        let Some(fewest_for_all) = ranges.iter().map(|range| range.fewest).max() else {
            return Err(Error::new(ErrorKind::InvalidInput, "there are no shards"));
        };
        let count = settings.count_from(fewest_for_all);

        // One shard's needs can be more than another has rows for.
        for (shard, range) in ranges.iter().enumerate() {
            settings
                .check_filled(range.most, count)
                .map_err(|error| in_shard(shard, &error))?;
        }
        Ok(count)
    }
}

/// The same error, naming the shard that it is about.
fn in_shard(shard: usize, error: &Error) -> Error {
    Error::new(error.kind(), format!("shard {shard}: {error}"))
}
