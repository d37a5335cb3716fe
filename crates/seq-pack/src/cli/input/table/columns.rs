//! Choosing a table's column of lengths, and any column of counts.
//!
//! The caller's word comes first, and then the names in the header. Where two readings are
//! plausible, the table is refused with the flag that would settle it: the wrong column would give
//! a plan that looks as good as the right one.

use super::outline::Outline;
use super::preview::{has_numbers, rises};
use super::record::Record;
use crate::Result;
use crate::cli::input::fault::invalid;
use crate::cli::input::names::{MAX_NAMES_SHOWN, Role, is_named};
use crate::cli::input::options::{CountColumn, ReadOptions};

/// The columns to read, from 0.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Columns {
    pub(super) length: usize,
    pub(super) count: Option<usize>,
}

impl Columns {
    pub(super) fn choose(outline: &Outline, options: &ReadOptions) -> Result<Columns> {
        let table = Table::new(outline);

        let given_count = match &options.count_column {
            CountColumn::Given(wanted) => Some(table.find(wanted)?),
            CountColumn::Detected | CountColumn::Absent => None,
        };
        let candidates =
            table.columns_where(|column| Some(column) != given_count && table.holds_data(column));

        let length = match &options.column {
            Some(wanted) => table.find(wanted)?,
            None => table.detect_length(&candidates)?,
        };
        if given_count == Some(length) {
            return Err(invalid("--column and --count-column name the same column"));
        }

        let count = match options.count_column {
            CountColumn::Detected => table.detect_count(length, &candidates, options)?,
            CountColumn::Given(_) | CountColumn::Absent => given_count,
        };
        Ok(Columns { length, count })
    }
}

/// The start of a table, seen column by column.
struct Table<'a> {
    has_header: bool,
    /// One for each column. They are empty if there is no header.
    names: Vec<String>,
    data: &'a [Record],
}

impl Table<'_> {
    fn new(outline: &Outline) -> Table<'_> {
        let width = outline.width();
        let names = match &outline.header {
            Some(header) => (0..width).map(|column| header.text(column)).collect(),
            None => vec![String::new(); width],
        };
        Table {
            has_header: outline.header.is_some(),
            names,
            data: &outline.data,
        }
    }

    /// The column that the caller gave, by its number from 1 or else by its name.
    fn find(&self, wanted: &str) -> Result<usize> {
        let width = self.names.len();
        if let Ok(number) = wanted.parse::<usize>()
            && (1..=width).contains(&number)
        {
            return Ok(number - 1);
        }

        // The exact spelling comes first, so that `Len` and `len` can be told apart.
        let mut named = self.columns_where(|column| self.names[column] == wanted);
        if named.is_empty() {
            named = self.columns_where(|column| is_named(&self.names[column], wanted));
        }
        match named[..] {
            [column] => Ok(column),
            [] => Err(invalid(format!(
                "there is no column {wanted:?} among the {width} here: {:?}",
                self.shown_names()
            ))),
            _ => Err(invalid(format!(
                "{} columns are named {wanted:?}; give one's number, from 1, with --column",
                named.len()
            ))),
        }
    }

    /// The one of the `candidates` that holds the lengths.
    fn detect_length(&self, candidates: &[usize]) -> Result<usize> {
        let mut named = candidates.to_vec();
        named.retain(|&column| self.is_named_as_length(column));

        match named[..] {
            [] => self.detect_unnamed_length(candidates),
            [column] if self.has_rival(column, candidates) => Err(invalid(format!(
                "{:?} may not be the length to pack; choose among {:?} with --column",
                self.names[column],
                self.shown_names()
            ))),
            [column] => Ok(column),
            _ => {
                let names: Vec<&String> = named.iter().map(|&column| &self.names[column]).collect();
                Err(invalid(format!(
                    "each of {names:?} could be the length; choose one with --column"
                )))
            }
        }
    }

    fn is_named_as_length(&self, column: usize) -> bool {
        match self.role(column) {
            Role::Length | Role::SomeLength => true,
            // The column may hold the tokens themselves, and not their number.
            Role::Tokens => self.has_numbers(column),
            Role::Count | Role::Index | Role::Other => false,
        }
    }

    /// Whether `column` is only the length of something, such as `prompt_len`, and another could
    /// be that of the sequence.
    fn has_rival(&self, column: usize, candidates: &[usize]) -> bool {
        self.role(column) == Role::SomeLength
            && candidates
                .iter()
                .any(|&other| other != column && self.could_be_rival(other))
    }

    fn could_be_rival(&self, column: usize) -> bool {
        match self.role(column) {
            Role::Tokens => true,
            Role::Count => false,
            _ => self.has_numbers(column),
        }
    }

    /// With no column named as a length, there has to be just one that it could be.
    fn detect_unnamed_length(&self, candidates: &[usize]) -> Result<usize> {
        // `0` is what pandas calls a series that has no name.
        if let &[column] = candidates
            && (!self.has_header || self.names[column] == "0")
        {
            return Ok(column);
        }
        let width = self.names.len();
        if width == 1 {
            return Ok(0);
        }

        if self.has_header {
            return Err(invalid(format!(
                "none of the columns {:?} is named as a length; choose one with --column",
                self.shown_names()
            )));
        }
        Err(invalid(format!(
            "there are {width} columns and no header; choose one with --column 1, add \
             --count-column 2 for a histogram, or say with --decimal . that 1,200 is one number"
        )))
    }

    /// The column that makes the table a histogram of the `length` column, if there is one.
    fn detect_count(
        &self,
        length: usize,
        candidates: &[usize],
        options: &ReadOptions,
    ) -> Result<Option<usize>> {
        let lengths_rise = rises(self.data, length);
        let named =
            self.columns_where(|column| column != length && self.role(column) == Role::Count);

        let Some(&count) = named.first() else {
            // Rising lengths beside one more column of numbers may be counts under another name.
            let is_pair_of_numbers =
                candidates.len() == 2 && candidates.iter().all(|&column| self.has_numbers(column));
            if lengths_rise && is_pair_of_numbers && options.column.is_none() {
                return Err(invalid(format!(
                    "{:?} list each length once, as a histogram does; pass --count-column NAME or \
                     --no-counts",
                    self.shown_names()
                )));
            }
            return Ok(None);
        };

        // Beside other data, a column named like a count may count something else, such as words.
        let has_other_data = candidates
            .iter()
            .any(|&column| column != length && column != count);
        if named.len() == 1 && (lengths_rise || !has_other_data) {
            return Ok(Some(count));
        }
        let name = &self.names[count];
        Err(invalid(format!(
            "the column {name:?} could make this a histogram; pass --count-column {name:?} or \
             --no-counts"
        )))
    }

    /// Under a header, any column but an index holds data. Without one, only numbers do.
    fn holds_data(&self, column: usize) -> bool {
        if self.has_header {
            self.role(column) != Role::Index
        } else {
            self.has_numbers(column)
        }
    }

    fn columns_where(&self, is_wanted: impl Fn(usize) -> bool) -> Vec<usize> {
        (0..self.names.len())
            .filter(|&column| is_wanted(column))
            .collect()
    }

    fn role(&self, column: usize) -> Role {
        Role::of(&self.names[column])
    }

    fn has_numbers(&self, column: usize) -> bool {
        has_numbers(self.data, column)
    }

    fn shown_names(&self) -> &[String] {
        &self.names[..self.names.len().min(MAX_NAMES_SHOWN)]
    }
}

#[cfg(test)]
mod tests {
    use test_support::assert_refused;

    use super::*;
    use crate::cli::input::format::Head;

    fn choose(text: &str, options: &ReadOptions) -> Result<Columns> {
        let head = Head::read(&mut text.as_bytes())?;
        Columns::choose(&Outline::find(&head, options), options)
    }

    /// The header over eight records. Their first cells rise, and `rest` follows in each.
    fn rising(header: &str, rest: &str) -> String {
        let records: String = (1..=8).map(|len| format!("{len},{rest}\n")).collect();
        format!("{header}\n{records}")
    }

    #[test]
    fn a_clear_table_needs_no_options() {
        let cases = [
            ("id,text,seq_len\n1,a,5\n", 2, None),
            ("text,prompt_len\na,5\n", 1, None),
            ("tokens,length\na b,2\n", 1, None),
            ("a.txt,5\nb.txt,7\n", 1, None),
            ("id,count,length\n1,120,5\n", 2, Some(1)),
            (&rising("length,count,share", "5,12%"), 0, Some(1)),
        ];
        for (text, length, count) in cases {
            let columns = choose(text, &ReadOptions::new());
            assert_eq!(columns, Ok(Columns { length, count }), "{text:?}");
        }
    }

    #[test]
    fn a_doubtful_table_is_refused() {
        let cases = [
            ("length,tokens\n5,7\n", "could be the length"),
            ("prompt_len,total\n5,7\n", "may not be the length to pack"),
            ("a,b\n5,7\n", "none of the columns"),
            ("5,7\n", "2 columns and no header"),
            ("length,n,text\n5,7,a\n", "could make this a histogram"),
            (&rising("length,n,freq", "5,5"), "could make this a"),
            (&rising("length,docs", "5"), "list each length once"),
        ];
        for (text, message) in cases {
            assert_refused(choose(text, &ReadOptions::new()), message);
        }
    }

    #[test]
    fn a_column_is_given_by_its_number_or_its_name() {
        let text = "Len,len,my size\n5,6,7\n";
        for (wanted, length) in [("1", 0), ("len", 1), ("MySize", 2)] {
            let columns = choose(text, &ReadOptions::new().column(wanted));
            assert_eq!(columns.unwrap().length, length, "{wanted}");
        }

        let refusals = [
            (ReadOptions::new().column("LEN"), "2 columns are named"),
            (ReadOptions::new().column("4"), "there is no column \"4\""),
            (
                ReadOptions::new().column("1").count_column("Len"),
                "name the same column",
            ),
        ];
        for (options, message) in refusals {
            assert_refused(choose(text, &options), message);
        }
    }
}
