//! Doubts about a choice of columns that only their values can raise.
//!
//! A histogram numbers its rows otherwise than a list does, so taking one for the other gives a
//! plan that names the wrong rows. The first entries of the file are the evidence. They never
//! change the reading: they only refuse it, or warn of it.

use super::names::Role;
use super::{Columns, Kind, Naming};
use crate::Result;
use crate::cli::input::fault::invalid;
use crate::cli::input::lengths::{Collector, Entry};
use crate::cli::input::options::{Choice, ReadOptions};

/// Frozen: the fewest numbers that make a pattern. Fewer could rise, or count up, by chance.
const MIN_PATTERN_LEN: usize = 8;

impl Columns {
    /// A warning about the reading that filled `collector`, if it needs one.
    pub(in crate::cli::input) fn review(
        &self,
        collector: &Collector,
        options: &ReadOptions,
    ) -> Result<Option<String>> {
        if let Some(mask) = self.mask
            && self.is_mask_borrowed
            && collector.padding() > 0
        {
            let name = self.name(mask.column);
            return Ok(Some(format!(
                "{name} is taken as the mask of {}, but may be only that of the input; pass \
                 --mask-column {name} or --no-mask",
                self.name(self.length_column())
            )));
        }

        if let Some(column) = self.unused_mask(options) {
            let name = self.name(column);
            let advice = match self.fields[column].kind {
                Kind::Lists => format!("pass --mask-column {name} if 0 marks it, or --no-mask"),
                _ => "it is null or no list, so mend it or pass --no-mask".into(),
            };
            return Ok(Some(format!(
                "the mask {name} is unused, and any padding is counted; {advice}"
            )));
        }

        let entries = collector.first_entries();
        if options.count_column != Choice::Detected || entries.is_empty() {
            return Ok(None);
        }
        match self.count {
            Some(count) => self.review_count(count.column, entries),
            None => self.review_unused(entries, options),
        }
    }

    /// Whether the column that is named like a count may be something else.
    fn review_count(&self, column: usize, entries: &[Entry]) -> Result<Option<String>> {
        // Beside other data it may count anything, unless the lengths are laid out as a
        // histogram's.
        if !self.unused_data().is_empty() && !lengths_rise(entries) {
            return Err(invalid(self.could_be_histogram(column)));
        }

        let counts_up = entries.len() > 1
            && entries
                .windows(2)
                .all(|pair| pair[0].count.and_then(|count| count.checked_add(1)) == pair[1].count);

        // `n` is also the number of a row, or of its tokens. R puts a count of that name last.
        let is_n = self.is_n(column);
        let comes_first = column < self.length_column();
        if is_n && comes_first && counts_up {
            return Err(invalid(self.could_be_histogram(column)));
        }
        let has_ids = self
            .unused()
            .any(|other| !self.fields[other].name.is_empty());
        let is_the_length = entries.iter().all(|entry| entry.count == Some(entry.len));

        let is_doubtful = if is_n {
            comes_first || counts_up || has_ids || is_the_length
        } else {
            (counts_up || is_the_length) && entries.len() >= MIN_PATTERN_LEN
        };
        // Beside a text, it may count that text's words.
        if !is_doubtful && !self.has_texts() {
            return Ok(None);
        }
        let name = self.name(column);
        Ok(Some(format!(
            "{name} is read as the count of a histogram, but may be something else; \
             pass --count-column {name} or --no-counts"
        )))
    }

    /// Whether a column that was not read may hold counts.
    fn review_unused(&self, entries: &[Entry], options: &ReadOptions) -> Result<Option<String>> {
        let unused = self.unused_data();
        let has_contents = self.has_sequences() || self.has_texts();
        let all_are_numbers = unused
            .iter()
            .all(|&column| self.fields[column].kind.is_numeric());
        let each_length_is_new = lengths_differ(entries);
        let has_histogram_shape =
            !has_contents && options.column.is_none() && all_are_numbers && each_length_is_new;

        // Such objects are released as a list, so JSON gets only the warning below.
        if let [column] = unused[..]
            && self.fields[column].role != Role::Label
            && has_histogram_shape
            && lengths_rise(entries)
            && self.naming != Naming::Keys
        {
            return Err(invalid(format!(
                "the rows list each length once, as a histogram does; pass --count-column {} or \
                 --no-counts",
                self.name(column)
            )));
        }

        for column in unused {
            let field = &self.fields[column];
            let could_count = match field.role {
                // Only tokens keep such a column from being read, and `n` is then their number.
                Role::Count => field.kind.is_numeric() && !self.is_n(column),
                Role::LikelyCount => field.kind.is_numeric() && !has_contents,
                Role::SomeCount => field.kind.is_numeric() && !has_contents && each_length_is_new,
                Role::Label => false,
                _ => field.kind == Kind::WholeNumbers && has_histogram_shape,
            };
            if could_count {
                let name = self.name(column);
                return Ok(Some(format!(
                    "the column of numbers {name} is unused, and each row is one sequence; pass \
                     --count-column {name} for a histogram, or --no-counts"
                )));
            }
        }
        Ok(None)
    }

    fn has_texts(&self) -> bool {
        self.fields.iter().any(|field| field.role == Role::Text)
    }

    fn is_n(&self, column: usize) -> bool {
        self.fields[column].name.eq_ignore_ascii_case("n")
    }
}

/// Whether each length comes once and in order, as most histograms list them.
fn lengths_rise(entries: &[Entry]) -> bool {
    entries.len() >= MIN_PATTERN_LEN
        && entries.is_sorted_by(|earlier, later| earlier.len < later.len)
}

/// Whether each length comes once, as in any histogram.
fn lengths_differ(entries: &[Entry]) -> bool {
    let mut lens: Vec<u64> = entries.iter().map(|entry| entry.len).collect();
    lens.sort_unstable();
    lens.is_sorted_by(|earlier, later| earlier < later)
}
