//! What the caller can say about a file.

use super::fault::invalid;
use super::format::Format;
use crate::Result;
use crate::error::ensure;

/// How [`read_lengths`](super::read_lengths) reads a file. A clean file needs no options.
///
/// ```
/// use seq_pack::cli::{Lengths, ReadOptions, read_lengths};
///
/// let file = "Größe;Anzahl\n1.200;3\n800;5\n";
/// let options = ReadOptions::new()
///     .column("Größe")
///     .count_column("Anzahl")
///     .decimal(',');
/// let contents = read_lengths(file.as_bytes(), &options)?;
/// assert_eq!(contents.lengths, Lengths::Counted(vec![(1200, 3), (800, 5)]));
/// # Ok::<(), seq_pack::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct ReadOptions {
    /// In lower case, and empty if there is none.
    pub(super) extension: String,
    format: Option<String>,
    delimiter: Option<char>,
    pub(super) has_header: Option<bool>,
    pub(super) has_quotes: Option<bool>,
    pub(super) title_lines: Option<u64>,
    pub(super) skips_blank_lines: bool,
    pub(super) may_have_totals: bool,
    pub(super) column: Option<String>,
    pub(super) count_column: Choice,
    pub(super) mask_column: Choice,
    pub(super) decimal: Option<char>,
    pub(super) is_strict: bool,
    pub(super) capacity: Option<usize>,
    pub(super) align: usize,
    /// Whether the rows of another file are numbered on from this one's.
    pub(super) has_next_file: bool,
}

/// Which column or field, if any, holds the counts or the masks.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Choice {
    /// One that is named as such, if there is one.
    Detected,
    Given(String),
    Absent,
}

impl ReadOptions {
    /// Options that leave everything to be told from the file.
    pub fn new() -> ReadOptions {
        ReadOptions {
            extension: String::new(),
            format: None,
            delimiter: None,
            has_header: None,
            has_quotes: None,
            title_lines: None,
            skips_blank_lines: false,
            may_have_totals: true,
            column: None,
            count_column: Choice::Detected,
            mask_column: Choice::Detected,
            decimal: None,
            is_strict: false,
            capacity: None,
            align: 1,
            has_next_file: false,
        }
    }

    /// The extension of the file's name, without its dot. It settles a format that the content
    /// leaves in doubt: a `csv` file that starts with `[` is not JSON.
    /// [`read_files`](super::read_files) goes by each file's own.
    pub fn extension(mut self, extension: &str) -> ReadOptions {
        self.extension = extension.to_lowercase();
        self
    }

    /// The format, as `--format` gives it: `lines`, `csv`, `tsv`, `json`, `jsonl`, `npy`,
    /// `parquet`, `arrow` or `idx`. Compression is still told from the content.
    pub fn format(mut self, name: &str) -> ReadOptions {
        self.format = Some(name.into());
        self
    }

    /// The ASCII character between a table's cells, as `--delimiter` gives it. A run of spaces
    /// counts as one.
    pub fn delimiter(mut self, delimiter: char) -> ReadOptions {
        self.delimiter = Some(delimiter);
        self
    }

    /// Whether a table has a header, as `--header` and `--no-header` say. Without one it has no
    /// titles either, but for those of [`skip_lines`](Self::skip_lines).
    pub fn header(mut self, has_header: bool) -> ReadOptions {
        self.has_header = Some(has_header);
        self
    }

    /// Whether double quotes wrap a table's cells, as `--quotes` and `--no-quotes` say.
    pub fn quotes(mut self, has_quotes: bool) -> ReadOptions {
        self.has_quotes = Some(has_quotes);
        self
    }

    /// Skips the first `count` lines of a table as titles, as `--skip-lines` does.
    pub fn skip_lines(mut self, count: u64) -> ReadOptions {
        self.title_lines = Some(count);
        self
    }

    /// Says that a table's blank lines are no rows, as `--skip-blank-lines` does.
    pub fn skip_blank_lines(mut self) -> ReadOptions {
        self.skips_blank_lines = true;
        self
    }

    /// Takes a row as a sequence although it looks like a total, as `--no-totals` does.
    pub fn no_totals(mut self) -> ReadOptions {
        self.may_have_totals = false;
        self
    }

    /// The column or JSON field that holds the lengths or the tokens, as `--column` gives it.
    /// Letter case and spacing do not matter, and a column may be given by its number, from 1.
    pub fn column(mut self, name: &str) -> ReadOptions {
        self.column = Some(name.into());
        self
    }

    /// The column or field that says how many sequences have each length, as `--count-column`
    /// gives it. This undoes [`no_counts`](Self::no_counts).
    pub fn count_column(mut self, name: &str) -> ReadOptions {
        self.count_column = Choice::Given(name.into());
        self
    }

    /// Takes each length as one sequence although a column is named like a count, as `--no-counts`
    /// does. This undoes [`count_column`](Self::count_column).
    pub fn no_counts(mut self) -> ReadOptions {
        self.count_column = Choice::Absent;
        self
    }

    /// The column or field whose zeros mark each row's padding, as `--mask-column` gives it. This
    /// undoes [`no_mask`](Self::no_mask).
    pub fn mask_column(mut self, name: &str) -> ReadOptions {
        self.mask_column = Choice::Given(name.into());
        self
    }

    /// Counts each row's stored width although it has an `attention_mask`, as `--no-mask` does.
    /// This undoes [`mask_column`](Self::mask_column).
    pub fn no_mask(mut self) -> ReadOptions {
        self.mask_column = Choice::Absent;
        self
    }

    /// Makes an error of any warning, as `--strict` does.
    pub fn strict(mut self) -> ReadOptions {
        self.is_strict = true;
        self
    }

    /// The decimal mark, `.` or `,`, as `--decimal` gives it. The other one then groups thousands.
    /// Without it, a number such as `1,200` is refused.
    pub fn decimal(mut self, mark: char) -> ReadOptions {
        self.decimal = Some(mark);
        self
    }

    /// Refuses a length that would not fit in a pack of `capacity` tokens. A
    /// [`Packer`](crate::Packer) does that too, but cannot name the line.
    pub fn capacity(mut self, capacity: usize) -> ReadOptions {
        self.capacity = Some(capacity);
        self
    }

    /// Compares each length with the [`capacity`](Self::capacity) as the next multiple of `align`.
    /// The lengths that are returned are not rounded.
    pub fn align(mut self, align: usize) -> ReadOptions {
        self.align = align;
        self
    }

    pub(in crate::cli) fn format_names() -> impl Iterator<Item = &'static str> {
        Format::NAMES.into_iter().map(|(name, _)| name)
    }

    pub(super) fn given_format(&self) -> Option<Format> {
        let wanted = self.format.as_deref()?;
        let (_, format) = Format::NAMES
            .into_iter()
            .find(|&(name, _)| name == wanted)?;
        Some(format)
    }

    /// The delimiter, if the caller gave one or a format that has one. Whole lines have `None`.
    pub(super) fn given_delimiter(&self) -> Option<Option<u8>> {
        match (self.delimiter, self.format.as_deref()) {
            (Some(delimiter), _) => Some(Some(delimiter as u8)),
            (None, Some("tsv")) => Some(Some(b'\t')),
            (None, Some("lines")) => Some(None),
            _ => None,
        }
    }

    /// Whether the caller has said how to split a table, and so that a text is one.
    pub(super) fn describes_table(&self) -> bool {
        self.delimiter.is_some() || self.title_lines.is_some_and(|count| count > 0)
    }

    /// Refuses what would have to be ignored in `file`, which is no table.
    pub(super) fn refuse_table_flags(&self, file: &str) -> Result<()> {
        ensure!(
            !self.describes_table() && self.has_header != Some(true),
            InvalidInput,
            "--delimiter, --header and --skip-lines are for tables, and this is {file}"
        );
        Ok(())
    }

    /// The same, for a `file` that has no columns. A caller who names one has another in mind.
    pub(super) fn refuse_column_flags(&self, file: &str) -> Result<()> {
        match (&self.column, &self.count_column, &self.mask_column) {
            (Some(name), _, _) | (_, Choice::Given(name), _) | (_, _, Choice::Given(name)) => {
                Err(invalid(format!("{file} has no column {name:?}")))
            }
            _ => self.refuse_table_flags(file),
        }
    }

    pub(in crate::cli) fn check(&self) -> Result<()> {
        if let Some(name) = &self.format {
            ensure!(
                self.given_format().is_some(),
                InvalidInput,
                "the format is {name:?}, but must be one of {:?}",
                ReadOptions::format_names().collect::<Vec<_>>()
            );
        }
        if let Some(delimiter) = self.delimiter {
            ensure!(
                delimiter.is_ascii() && !matches!(delimiter, '"' | '\n' | '\r' | '0'..='9'),
                InvalidInput,
                "the delimiter is {delimiter:?}, but must be ASCII, and no digit, quote or line end"
            );
        }
        if let Some(mark) = self.decimal {
            ensure!(
                mark == '.' || mark == ',',
                InvalidInput,
                "the decimal mark is {mark:?}, but must be '.' or ','"
            );
        }
        ensure!(
            self.align > 0,
            InvalidInput,
            "the alignment is 0, but must be at least 1"
        );
        Ok(())
    }
}

impl Default for ReadOptions {
    fn default() -> ReadOptions {
        ReadOptions::new()
    }
}

#[cfg(test)]
mod tests {
    use test_support::assert_refused;

    use super::*;

    #[test]
    fn options_that_make_no_sense_are_refused() {
        assert_refused(ReadOptions::new().decimal('5').check(), "mark is '5'");
        assert_refused(
            ReadOptions::new().format("xls").check(),
            "format is \"xls\"",
        );
        assert_refused(
            ReadOptions::new().delimiter('é').check(),
            "delimiter is 'é'",
        );
        assert_refused(ReadOptions::new().align(0).check(), "the alignment is 0");
    }
}
