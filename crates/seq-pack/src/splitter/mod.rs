//! Micro-batches under a token budget.

mod counts;
mod packed;
mod padded;

pub use counts::Counts;
use counts::Fault;

use crate::error::ensure;
use crate::length::check_setting;
use crate::plan::Padding;
use crate::{Error, ErrorKind, Length, MAX_TOKENS, Plan, Result};

/// What a token budget counts.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Counting {
    /// The sum of the lengths, for a model that takes packed input.
    #[default]
    Packed,
    /// The number of rows times the longest, for a model that takes padded input.
    Padded,
}

/// Splits a batch into micro-batches under a token budget: as few as it can find, then with even loads. Alignment and
/// padding count against the budget, so no micro-batch ever exceeds it. The same lengths give the same plan on every
/// rank and platform, and in every later release.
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
    budget: usize,
    counting: Counting,
    align: usize,
    multiple: usize,
    min_count: usize,
    count_divisor: usize,
    max_sequences: usize,
    group: usize,
    fillers: bool,
}

/// A batch in groups of rows that stay together, and the fewest parts found for them.
struct Groups {
    lens: Vec<usize>,
    /// What each group takes from the budget, in units of the alignment.
    costs: Vec<u64>,
    fewest: Vec<Vec<usize>>,
}

impl Splitter {
    /// At most `budget` tokens in a micro-batch. For no budget, pass [`MAX_TOKENS`].
    pub fn new(budget: usize) -> Splitter {
        Splitter {
            budget,
            counting: Counting::Packed,
            align: 1,
            multiple: 1,
            min_count: 0,
            count_divisor: 1,
            max_sequences: MAX_TOKENS,
            group: 1,
            fillers: false,
        }
    }

    /// What the budget counts: packed tokens by default.
    pub fn counting(self, counting: Counting) -> Splitter {
        Splitter { counting, ..self }
    }

    /// Pads each sequence to a multiple of `align`; counted padded, that is the width.
    pub fn align(self, align: usize) -> Splitter {
        Splitter { align, ..self }
    }

    /// Pads each packed micro-batch's total to a multiple of `multiple`. Pass the budget for one fixed size.
    pub fn pad_to_multiple(self, multiple: usize) -> Splitter {
        Splitter { multiple, ..self }
    }

    /// Makes at least this many micro-batches.
    pub fn min_count(self, min_count: usize) -> Splitter {
        Splitter { min_count, ..self }
    }

    /// Makes a number of micro-batches that `count_divisor` divides, as pipeline schedules need.
    pub fn count_divisor(self, count_divisor: usize) -> Splitter {
        Splitter {
            count_divisor,
            ..self
        }
    }

    /// Puts at most this many rows in a micro-batch.
    pub fn max_sequences(self, max_sequences: usize) -> Splitter {
        Splitter {
            max_sequences: max_sequences.min(MAX_TOKENS),
            ..self
        }
    }

    /// Keeps each run of `group_size` consecutive rows together, such as a prompt's answers or a preference pair.
    pub fn group_size(self, group_size: usize) -> Splitter {
        Splitter {
            group: group_size,
            ..self
        }
    }

    /// Allows micro-batches with no rows when there are too few for the count. Packed, a filler is a little padding,
    /// which a model can run on and which weighs nothing in the loss.
    pub fn fillers(self, fillers: bool) -> Splitter {
        Splitter { fillers, ..self }
    }

    /// Plans one batch. With no rows and no minimum count, the plan is empty.
    ///
    /// # Errors
    /// If a setting or length is out of range, a row or group is over the budget, or there are too few rows for the
    /// count and no fillers.
    pub fn plan(&self, lens: &[impl Length]) -> Result<Plan> {
        self.check()?;
        let groups = self.groups(lens).map_err(|fault| fault.describe(self))?;
        let count = self.count_for(groups.fewest.len());
        self.check_rows(groups.costs.len(), count)?;
        Ok(self.finish(groups, count))
    }

    /// Plans every shard to one common count of micro-batches, so that no rank waits for ever in a collective.
    ///
    /// # Errors
    /// As [`Splitter::plan`], naming the shard.
    pub fn plan_shards<L: Length>(&self, shards: &[impl AsRef<[L]>]) -> Result<Vec<Plan>> {
        self.check()?;
        let groups: Vec<_> = shards
            .iter()
            .map(|lens| self.groups(lens.as_ref()))
            .collect();
        let count = self.common_count(&groups.iter().map(Counts::of).collect::<Vec<_>>())?;
        Ok(groups
            .into_iter()
            .flatten()
            .map(|groups| self.finish(groups, count))
            .collect())
    }

    /// What one shard has to tell the others, where ranks know only their own lengths. It never fails: a bad batch is
    /// recorded in it, so that every rank still reaches the gather and then gets the same error.
    ///
    /// ```
    /// use seq_pack::{Counts, Splitter};
    ///
    /// let splitter = Splitter::new(10).fillers(true);
    /// let (mine, theirs) = ([2, 3], [9, 8, 7]);
    /// let gathered: [[u64; 4]; 2] = [splitter.counts(&mine).into(), splitter.counts(&theirs).into()];
    /// let plan = splitter.plan_gathered(&mine, &gathered.map(Counts::from))?;
    /// assert!(plan.iter().eq([&[0][..], &[1], &[]]));
    /// # Ok::<(), seq_pack::Error>(())
    /// ```
    pub fn counts(&self, lens: &[impl Length]) -> Counts {
        Counts::of(
            &self
                .check()
                .map_err(|_| Fault::Settings)
                .and_then(|()| self.groups(lens)),
        )
    }

    /// This shard's plan in [`Splitter::plan_shards`], given every shard's [counts](Splitter::counts).
    ///
    /// # Errors
    /// The same on every rank, as [`Splitter::plan_shards`]; or if `gathered` lacks this shard's own counts.
    pub fn plan_gathered(&self, lens: &[impl Length], gathered: &[Counts]) -> Result<Plan> {
        self.check()?;
        let count = self.common_count(gathered)?;
        let groups = self.groups(lens);
        ensure!(
            gathered.contains(&Counts::of(&groups)),
            Mismatch,
            "the gathered counts do not include this shard's own"
        );
        Ok(self.finish(groups.map_err(|fault| fault.describe(self))?, count))
    }

    fn check(&self) -> Result<()> {
        let Splitter {
            budget,
            align,
            multiple,
            max_sequences,
            group,
            ..
        } = *self;
        check_setting("budget", budget)?;
        check_setting("alignment", align)?;
        check_setting("multiple", multiple)?;
        check_setting("minimum count", self.min_count.max(1))?;
        check_setting("count's divisor", self.count_divisor)?;
        check_setting("most rows", max_sequences)?;
        check_setting("group size", group)?;
        ensure!(
            group <= max_sequences,
            InvalidInput,
            "groups of {group} rows do not fit a most of {max_sequences} rows"
        );
        ensure!(
            multiple <= budget,
            InvalidInput,
            "no multiple of {multiple} fits the budget of {budget}"
        );
        ensure!(
            self.capacity() > 0,
            InvalidInput,
            "no sequence aligned to {align} fits the budget of {}",
            self.usable()
        );
        let packed = self.counting == Counting::Packed;
        ensure!(
            packed || multiple == 1,
            InvalidInput,
            "a padded micro-batch's total cannot be padded to a multiple of {multiple}; align its width"
        );
        Ok(())
    }

    /// The budget, less what padding the total would push over it.
    fn usable(&self) -> usize {
        self.budget / self.multiple * self.multiple
    }

    /// The budget in units of the alignment.
    fn capacity(&self) -> u64 {
        (self.usable() / self.align) as u64
    }

    fn count_for(&self, fewest: usize) -> usize {
        fewest
            .max(self.min_count)
            .next_multiple_of(self.count_divisor)
    }

    fn check_rows(&self, groups: usize, count: usize) -> Result<()> {
        let what = if self.group == 1 {
            "rows"
        } else {
            "groups of rows"
        };
        ensure!(
            self.fillers || groups >= count,
            TooFewRows,
            "{groups} {what} cannot fill {count} micro-batches; allow fillers"
        );
        Ok(())
    }

    fn common_count(&self, gathered: &[Counts]) -> Result<usize> {
        let in_shard = |shard: usize| {
            move |error: Error| Error::new(error.kind(), format!("shard {shard}: {error}"))
        };
        let ranges = gathered.iter().enumerate().map(|(shard, counts)| {
            counts
                .fewest_and_most()
                .map_err(|fault| fault.describe(self))
                .map_err(in_shard(shard))
        });
        let ranges: Vec<(usize, usize)> = ranges.collect::<Result<_>>()?;
        let fewest = ranges.iter().map(|&(fewest, _)| fewest).max();
        let count = self.count_for(
            fewest.ok_or_else(|| Error::new(ErrorKind::InvalidInput, "there are no shards"))?,
        );
        for (shard, &(_, most)) in ranges.iter().enumerate() {
            self.check_rows(most, count).map_err(in_shard(shard))?;
        }
        Ok(count)
    }

    fn groups(&self, lens: &[impl Length]) -> Result<Groups, Fault> {
        let lens: Vec<usize> = lens
            .iter()
            .zip(0..)
            .map(|(&len, row)| Fault::check(row, len, self))
            .collect::<Result<_, _>>()?;
        if !lens.len().is_multiple_of(self.group) {
            return Err(Fault::PartialGroup {
                rows: lens.len() as u64,
            });
        }
        let cost = |rows: &[usize]| {
            let units = rows.iter().map(|len| len.div_ceil(self.align) as u64);
            match self.counting {
                Counting::Packed => units.sum(),
                Counting::Padded => units.max().unwrap_or(0) * rows.len() as u64,
            }
        };
        let costs: Vec<u64> = lens.chunks(self.group).map(cost).collect();
        if let Some(index) = costs.iter().position(|&cost| cost > self.capacity()) {
            return Err(Fault::LongGroup {
                row: (index * self.group) as u64,
                needs: costs[index] * self.align as u64,
            });
        }
        let fewest = match self.counting {
            Counting::Packed => packed::fewest(
                &costs,
                self.capacity(),
                self.max_sequences / self.group,
                self.count_for(0),
            ),
            Counting::Padded => {
                padded::fewest(&costs, self.capacity(), self.max_sequences / self.group)
            }
        };
        Ok(Groups {
            lens,
            costs,
            fewest,
        })
    }

    fn finish(
        &self,
        Groups {
            lens,
            costs,
            fewest,
        }: Groups,
        count: usize,
    ) -> Plan {
        let Splitter {
            counting,
            align,
            multiple,
            group,
            ..
        } = *self;
        let (filled, most) = (count.min(costs.len()), self.max_sequences / group);
        let parts = match counting {
            Counting::Packed => packed::even(&costs, self.capacity(), most, fewest, filled),
            Counting::Padded => padded::even(&costs, self.capacity(), most, filled),
        };
        let rows = |part: Vec<usize>| {
            part.into_iter()
                .flat_map(|index| index * group..(index + 1) * group)
                .collect()
        };
        Plan::new(
            lens,
            parts.into_iter().map(rows).collect(),
            count,
            Padding {
                counting,
                align,
                multiple,
                least: align,
            },
        )
    }
}
