//! What the caller can say about a file.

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
    pub(super) column: Option<String>,
    pub(super) count_column: CountColumn,
    pub(super) decimal: Option<char>,
    pub(super) capacity: Option<usize>,
    pub(super) align: usize,
}

/// Which column or field, if any, makes a file a histogram.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum CountColumn {
    /// One that is named like a count, if there is one.
    Detected,
    Given(String),
    Absent,
}

impl ReadOptions {
    /// Options that leave everything to be told from the file.
    pub fn new() -> ReadOptions {
        ReadOptions {
            extension: String::new(),
            column: None,
            count_column: CountColumn::Detected,
            decimal: None,
            capacity: None,
            align: 1,
        }
    }

    /// The extension of the file's name, without its dot. It settles a format that the content
    /// leaves in doubt: a `csv` file that starts with `[` is not JSON.
    pub fn extension(mut self, extension: &str) -> ReadOptions {
        self.extension = extension.to_lowercase();
        self
    }

    /// The column or JSON field that holds the lengths, as `--column` gives it. Letter case and
    /// spacing do not matter, and a column may be given by its number, from 1.
    pub fn column(mut self, name: &str) -> ReadOptions {
        self.column = Some(name.into());
        self
    }

    /// The column or field that says how many sequences have each length, as `--count-column`
    /// gives it. This undoes [`no_counts`](Self::no_counts).
    pub fn count_column(mut self, name: &str) -> ReadOptions {
        self.count_column = CountColumn::Given(name.into());
        self
    }

    /// Takes each length as one sequence although a column is named like a count, as `--no-counts`
    /// does. This undoes [`count_column`](Self::count_column).
    pub fn no_counts(mut self) -> ReadOptions {
        self.count_column = CountColumn::Absent;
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

    pub(super) fn check(&self) -> Result<()> {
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
        assert_refused(ReadOptions::new().align(0).check(), "the alignment is 0");
    }
}
