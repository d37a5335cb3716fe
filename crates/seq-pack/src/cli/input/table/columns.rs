//! Choosing a table's columns of lengths and of counts, or naming the flag that would.

use super::records::Record;
use super::sample::Sample;
use crate::cli::input::names::{Role, is_named, role};
use crate::cli::input::{Reading, Result};

pub(crate) struct Columns {
    pub(super) delimiter: Option<u8>,
    pub(super) header: Option<Record>,
    /// Rows before this line are titles or the header.
    pub(super) first_line: u64,
    pub(super) width: usize,
    pub(super) length: usize,
    pub(super) count: Option<usize>,
    /// Whether the first column holds numbers, so that a word there is out of place.
    pub(super) has_numbered_rows: bool,
}

pub(crate) fn find(text: &[u8], is_whole: bool, reading: &Reading) -> Result<Columns> {
    let sample = Sample::new(text, is_whole, reading);
    let (header, first_row) = (sample.header.as_ref(), sample.split.rows.get(sample.start));
    let width = header.or(first_row).map_or(1, Record::len);
    let first_line = first_row.map_or(header.map_or(1, |header| header.line + 1), |row| row.line);
    let names = (0..width)
        .map(|column| header.map_or(String::new(), |header| header.text(column)))
        .collect();
    let (length, count) = Choice {
        sample: &sample,
        reading,
        names,
    }
    .both()
    .map_err(|cause| {
        format!(
            "line {}: {cause}",
            header.map_or(first_line, |header| header.line)
        )
    })?;
    let (delimiter, has_numbered_rows) = (
        sample.split.delimiter,
        sample.split.is_numbered(sample.start),
    );
    Ok(Columns {
        delimiter,
        header: sample.header,
        first_line,
        width,
        length,
        count,
        has_numbered_rows,
    })
}

struct Choice<'a> {
    sample: &'a Sample,
    reading: &'a Reading,
    /// Empty ones where there is no header.
    names: Vec<String>,
}

impl Choice<'_> {
    fn both(&self) -> Result<(usize, Option<usize>)> {
        let given_count = self
            .reading
            .count_column
            .as_deref()
            .map(|wanted| self.by_flag(wanted))
            .transpose()?;
        let has_header = self.sample.header.is_some();
        let is_data = |column| {
            if has_header {
                self.role(column) != Role::Index
            } else {
                self.is_numeric(column)
            }
        };
        let data = self.those(|column| Some(column) != given_count && is_data(column));
        let length = self
            .reading
            .column
            .as_deref()
            .map_or_else(|| self.length(&data), |wanted| self.by_flag(wanted))?;
        match given_count {
            Some(count) if count == length => {
                Err("--column and --count-column name the same column".into())
            }
            None if !self.reading.no_counts => Ok((length, self.count(length, &data)?)),
            _ => Ok((length, given_count)),
        }
    }

    fn by_flag(&self, wanted: &str) -> Result<usize> {
        let (exact, width) = (
            self.those(|column| self.names[column] == wanted),
            self.names.len(),
        );
        let named = if exact.is_empty() {
            self.those(|column| is_named(&self.names[column], wanted))
        } else {
            exact
        };
        match (wanted.parse::<usize>(), &named[..]) {
            (Ok(number), _) if (1..=width).contains(&number) => Ok(number - 1),
            (_, &[column]) => Ok(column),
            (_, []) => Err(format!(
                "there is no column {wanted:?} among the {width} here: {:?}",
                self.shown()
            )),
            _ => Err(format!(
                "{} columns are named {wanted:?}; give one's number, from 1, with --column",
                named.len()
            )),
        }
    }

    /// `data` are the columns that are neither an index nor the given count.
    fn length(&self, data: &[usize]) -> Result<usize> {
        let (names, shown, has_header) = (&self.names, self.shown(), self.sample.header.is_some());
        let is_length = |column| {
            self.role(column).is_length()
                || (self.role(column) == Role::Tokens && self.is_numeric(column))
        };
        let is_rival = |column| {
            self.role(column) == Role::Tokens
                || (self.role(column) != Role::Count && self.is_numeric(column))
        };
        let is_doubtful = |column| {
            self.role(column) == Role::SomeLength
                && data.iter().any(|&other| other != column && is_rival(other))
        };
        let named = Vec::from_iter(data.iter().copied().filter(|&column| is_length(column)));
        Err(match (&named[..], data) {
            (&[column], _) if is_doubtful(column) => {
                format!(
                    "{:?} may not be the length to pack; choose among {shown:?} with --column",
                    names[column]
                )
            }
            (&[column], _) => return Ok(column),
            // One column of numbers with no name, or the name that pandas gives a series.
            ([], &[column]) if !has_header || names[column] == "0" => return Ok(column),
            _ if names.len() == 1 => return Ok(0),
            ([], _) if has_header => {
                format!(
                    "none of the columns {shown:?} is named as a length; choose one with --column"
                )
            }
            ([], _) => format!(
                "there are {} columns and no header; choose one with --column 1, add --count-column 2 for a histogram, \
                 or say with --decimal . that 1,200 is one number",
                names.len()
            ),
            _ => {
                let rivals = Vec::from_iter(named.iter().map(|&column| &names[column]));
                format!("each of {rivals:?} could be the length; choose one with --column")
            }
        })
    }

    fn count(&self, length: usize, data: &[usize]) -> Result<Option<usize>> {
        // A histogram lists each length once, and mostly in order.
        let rises = self.sample.split.rises(self.sample.start, length);
        match (
            &self.those(|column| column != length && self.role(column) == Role::Count)[..],
            data,
        ) {
            ([], &[a, b])
                if rises
                    && self.is_numeric(a)
                    && self.is_numeric(b)
                    && self.reading.column.is_none() =>
            {
                Err(format!(
                    "{:?} list each length once, as a histogram does; pass --count-column NAME or --no-counts",
                    self.shown()
                ))
            }
            ([], _) => Ok(None),
            (&[count], _)
                if rises || data.iter().all(|column| [length, count].contains(column)) =>
            {
                Ok(Some(count))
            }
            (&[count, ..], _) => Err(format!(
                "the column {:?} could make this a histogram; pass --count-column {0:?} or --no-counts",
                self.names[count]
            )),
        }
    }

    fn those(&self, keep: impl Fn(usize) -> bool) -> Vec<usize> {
        (0..self.names.len())
            .filter(|&column| keep(column))
            .collect()
    }

    fn role(&self, column: usize) -> Role {
        role(&self.names[column])
    }

    fn is_numeric(&self, column: usize) -> bool {
        self.sample.split.fit(self.sample.start, column, usize::MAX) > 0.0
    }

    fn shown(&self) -> &[String] {
        &self.names[..self.names.len().min(20)]
    }
}
