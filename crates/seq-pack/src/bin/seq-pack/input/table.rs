//! Reading a table, or one length on a line, once its columns are known.

use std::io::BufRead;

use super::columns::Columns;
use super::records::{Record, Records};
use super::{Lengths, Reading, Result, number};

pub(super) fn read(source: impl BufRead, columns: &Columns, reading: &Reading) -> Result<Lengths> {
    let (mut records, mut record, mut lengths) =
        (Records::new(source, columns.delimiter), Record::default(), Lengths::Listed(Vec::new()));
    while records.next(&mut record)? {
        if record.line < columns.first_line {
            continue;
        }
        match row(&record, columns, reading) {
            Ok((len, count)) => lengths.push(len, count, reading),
            Err(_) if is_aside(&record, columns) => Ok(()),
            Err(cause) => Err(cause),
        }
        .map_err(|cause| format!("line {}: {cause}", record.line))?;
    }
    Ok(lengths)
}

#[inline]
fn row(record: &Record, columns: &Columns, reading: &Reading) -> Result<(u64, Option<u64>)> {
    let Columns { width, length, count, .. } = *columns;
    if record.len() > width && record.width() > width {
        return Err(format!(
            "it has {} cells, not {width}; a cell that holds the delimiter, such as 1,200, needs quotes",
            record.width()
        ));
    }
    let len = number::parse(record.cell(length), reading.decimal, "length")?;
    let count = count.map(|column| number::parse(record.cell(column), reading.decimal, "count")).transpose()?;
    if record.len() < width && columns.header.as_ref().is_none_or(|header| record.len() < header.width()) {
        return Err(format!("it has {} cells, not {width}; the row is truncated", record.len()));
    }
    if length > 0
        && [&b"total"[..], b"sum", b"grand total"].iter().any(|word| record.cell(0).eq_ignore_ascii_case(word))
        && columns.has_numbered_rows
    {
        return Err("it is a row of totals, and not a sequence; remove it".into());
    }
    Ok((len, count))
}

/// A comment, or the header again, as in files that were joined.
fn is_aside(record: &Record, columns: &Columns) -> bool {
    let is_header = |header: &Record| {
        (0..header.len().max(record.len())).all(|cell| header.text(cell).eq_ignore_ascii_case(&record.text(cell)))
    };
    (record.cell(0).starts_with(b"# ") && record.len() < columns.width.max(2))
        || columns.header.as_ref().is_some_and(is_header)
}
