//! Reading a table, or one length on a line, once its columns are known.

pub(super) mod columns;
mod records;
mod sample;

use std::io::BufRead;

use super::{Lengths, Reading, Result, number};
use columns::Columns;
use records::{Record, Records};

pub(super) fn read(source: impl BufRead, columns: &Columns, reading: &Reading) -> Result<Lengths> {
    let (mut records, mut record, mut lengths) = (
        Records::new(source, columns.delimiter),
        Record::default(),
        Lengths::Listed(Vec::new()),
    );
    let mut sum = 0u64;
    while records.next(&mut record)? {
        if record.line < columns.first_line {
            continue;
        }
        match row(&record, columns, reading) {
            Ok((len, _)) if is_total(&record, columns, len == sum) => {
                Err("it is a row of totals; remove it".into())
            }
            Ok((len, count)) => {
                sum = sum.wrapping_add(len);
                lengths.push(len, count, reading)
            }
            Err(_) if is_aside(&record, columns) => Ok(()),
            Err(cause) => Err(cause),
        }
        .map_err(|cause| format!("line {}: {cause}", record.line))?;
    }
    Ok(lengths)
}

#[inline]
fn row(record: &Record, columns: &Columns, reading: &Reading) -> Result<(u64, Option<u64>)> {
    let Columns {
        width,
        length,
        count,
        ..
    } = *columns;
    if record.len() > width && record.width() > width {
        return Err(format!(
            "it has {} cells, not {width}; a cell that holds the delimiter, such as 1,200, needs quotes",
            record.width()
        ));
    }
    let len = number::parse(record.cell(length), reading.decimal, "length")?;
    let count = count
        .map(|column| number::parse(record.cell(column), reading.decimal, "count"))
        .transpose()?;
    if record.len() < width
        && columns
            .header
            .as_ref()
            .is_none_or(|header| record.len() < header.width())
    {
        return Err(format!(
            "it has {} cells, not {width}; the row is truncated",
            record.len()
        ));
    }
    Ok((len, count))
}

/// A text may be the word "total" too, so the word alone is not enough.
#[inline]
fn is_total(record: &Record, columns: &Columns, is_the_sum: bool) -> bool {
    let is_labelled = || {
        let label = record.cell(0).strip_suffix(b":").unwrap_or(record.cell(0));
        let words = ["total", "totals", "sum", "grand total", "mean", "average"];
        words
            .iter()
            .any(|word| label.eq_ignore_ascii_case(word.as_bytes()))
            || (label.is_empty() && is_the_sum && columns.has_numbered_rows)
    };
    columns.length > 0 && (is_the_sum || columns.has_numbered_rows) && is_labelled()
}

/// A comment, or the header again, as in files that were joined.
fn is_aside(record: &Record, columns: &Columns) -> bool {
    let is_comment = match columns.delimiter {
        Some(b' ') => record.cell(0) == b"#",
        _ => record.cell(0).starts_with(b"# ") && record.len() < columns.width.max(2),
    };
    let is_header = |header: &Record| {
        (0..header.len().max(record.len()))
            .all(|cell| header.text(cell).eq_ignore_ascii_case(&record.text(cell)))
    };
    is_comment || columns.header.as_ref().is_some_and(is_header)
}
