//! Reading a table: delimited text, or one length on a line.
//!
//! The delimiter, the header and the columns are settled once, from the head of the file, by
//! [`Schema::propose`]. Then [`read`] goes through the whole file by that schema. Below the header,
//! each record gives an entry or an error. Only blank records, comments and copies of the header
//! are skipped.

mod columns;
mod outline;
mod preview;
mod record;
mod scanner;
mod schema;

use std::io::BufRead;

use super::fault::{invalid, on_line};
use super::lengths::{Collector, Entry, Lengths};
use super::number::{self, Quantity};
use super::options::ReadOptions;
use crate::Result;
use record::Record;
use scanner::Records;
pub(super) use schema::Schema;

/// What a spreadsheet's user calls a record that sums up the others.
const TOTAL_LABELS: [&str; 6] = ["total", "totals", "sum", "grand total", "mean", "average"];

pub(super) fn read(
    source: impl BufRead,
    schema: &Schema,
    options: &ReadOptions,
) -> Result<Lengths> {
    let mut records = Records::new(source, schema.delimiter);
    let mut record = Record::default();
    let mut collector = Collector::new(options);
    let mut sum_so_far = 0u64;

    while records.read_next(&mut record)? {
        if record.line < schema.first_data_line {
            continue;
        }

        let entry = match parse_entry(&record, schema, options.decimal) {
            Ok(entry) => entry,
            // These are asked only of a record that does not parse, so data pays nothing for them.
            Err(_) if is_comment(&record, schema) || repeats_header(&record, schema) => continue,
            Err(error) => return Err(on_line(record.line, error)),
        };

        if is_total(&record, schema, entry.len == sum_so_far) {
            let error = invalid("it is a row of totals; remove it");
            return Err(on_line(record.line, error));
        }
        sum_so_far = sum_so_far.wrapping_add(entry.len);

        if let Err(error) = collector.push(entry) {
            return Err(on_line(record.line, error));
        }
    }
    Ok(collector.finish())
}

#[inline]
fn parse_entry(record: &Record, schema: &Schema, decimal: Option<char>) -> Result<Entry> {
    // A cell too many may have pushed the length into another column. Blank ones do no harm.
    let width = schema.width;
    if record.width() > width && record.filled_width() > width {
        return Err(invalid(format!(
            "it has {} cells, not {width}; a cell that holds the delimiter, such as 1,200, needs \
             quotes",
            record.filled_width()
        )));
    }

    let columns = schema.columns;
    let len = number::parse(record.cell(columns.length), decimal, Quantity::Length)?;
    let mut count = None;
    if let Some(column) = columns.count {
        count = Some(number::parse(
            record.cell(column),
            decimal,
            Quantity::Count,
        )?);
    }

    if is_truncated(record, schema) {
        return Err(invalid(format!(
            "it has {} cells, not {width}; the row is truncated",
            record.width()
        )));
    }
    Ok(Entry { len, count })
}

/// Whether the record lacks cells. A length in it could then have lost digits.
#[inline]
fn is_truncated(record: &Record, schema: &Schema) -> bool {
    if record.width() >= schema.width {
        return false;
    }
    match &schema.header {
        // A header may end in blank cells that the data does without.
        Some(header) => record.width() < header.filled_width(),
        None => true,
    }
}

/// Whether the record sums up the others. `is_the_sum` says whether its length is their sum.
///
/// A text may be the word "total" too, so a label alone is not enough. The length has to be the
/// sum, or the label has to stand where the other records have numbers. A record with no label
/// needs both.
#[inline]
fn is_total(record: &Record, schema: &Schema, is_the_sum: bool) -> bool {
    let has_column_for_label = schema.columns.length > 0;
    if !has_column_for_label || !(is_the_sum || schema.is_numbered) {
        return false;
    }

    let first_cell = record.cell(0);
    let label = first_cell.strip_suffix(b":").unwrap_or(first_cell);
    if label.is_empty() {
        return is_the_sum && schema.is_numbered;
    }
    TOTAL_LABELS
        .iter()
        .any(|word| label.eq_ignore_ascii_case(word.as_bytes()))
}

fn is_comment(record: &Record, schema: &Schema) -> bool {
    if schema.delimiter == Some(b' ') {
        return record.starts_with_hash();
    }
    // With all its cells it is data whose text starts with `# `, as Markdown's can.
    let lacks_cells = record.width() == 1 || record.width() < schema.width;
    lacks_cells && record.cell(0).starts_with(b"# ")
}

/// Files that were joined have their header again and again.
fn repeats_header(record: &Record, schema: &Schema) -> bool {
    let Some(header) = &schema.header else {
        return false;
    };
    let mut columns = 0..header.width().max(record.width());
    columns.all(|column| {
        let name = header.text(column);
        name.eq_ignore_ascii_case(&record.text(column))
    })
}

#[cfg(test)]
mod tests {
    use test_support::assert_refused;

    use super::*;
    use crate::cli::input::format::Head;

    fn lens(text: &str) -> Result<Vec<u32>> {
        let options = ReadOptions::new();
        let schema = Schema::propose(&Head::read(&mut text.as_bytes())?, &options)?;
        read(text.as_bytes(), &schema, &options)?.expand()
    }

    #[test]
    fn titles_comments_and_copies_of_the_header_are_skipped() {
        let text = "An export\nid,length\n1,5\n# second file\nID,Length\n2,7\n";
        assert_eq!(lens(text).unwrap(), [5, 7]);
    }

    #[test]
    fn a_text_that_starts_like_a_comment_is_data() {
        assert_eq!(lens("text,length\n# Title,5\n").unwrap(), [5]);
        assert_refused(lens("text,length\na,5\n# Title,\n"), "line 3: the length");
    }

    #[test]
    fn only_blank_cells_may_be_added_or_left_out() {
        assert_eq!(lens("length,text,,\n5,a\n7,b,,,,\n").unwrap(), [5, 7]);
        assert_refused(lens("length,text\n5,a\n7"), "line 3: it has 1 cells");
        assert_refused(lens("length,text\n5,a\n7,b,c"), "line 3: it has 3 cells");
    }

    #[test]
    fn a_total_needs_more_than_a_label() {
        assert_eq!(lens("text,length\na,5\ntotal,7\n").unwrap(), [5, 7]);
        assert_eq!(lens("text,length\na,5\n,5\n").unwrap(), [5, 5]);
        assert_eq!(lens("id,length\n1,5\n,7\n").unwrap(), [5, 7]);

        let totals = [
            "text,length\na,5\nTotal,5\n",
            "id,length\n1,5\nAverage:,7\n",
            "id,length\n1,5\n,5\n",
        ];
        for text in totals {
            assert_refused(lens(text), "line 3: it is a row of totals");
        }
    }

    #[test]
    fn a_doubt_about_the_columns_names_the_header() {
        assert_refused(lens("Sizes\n\na,b\n5,7\n"), "line 3: none of the columns");
    }
}
