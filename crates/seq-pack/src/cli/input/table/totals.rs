//! Telling a row that sums up the others from a sequence.
//!
//! A text may be the word "sum" too, and a length may happen to be the sum of those above it. So it
//! takes two signs: a label whose meaning the number bears out, or a label where every other row
//! has a number. In
//!
//! ```text
//!  5 a.txt
//!  7 b.txt
//! 12 total
//! ```
//!
//! the last row is labelled as a total and is one, so the file is refused. Weaker signs give a
//! warning, and a row that is not the last needs stronger ones.

use super::record::Record;
use super::schema::Schema;
use crate::cli::input::columns::Role;
use crate::cli::input::fault::{invalid, on_line};
use crate::cli::input::reading::Notes;
use crate::{Error, Result};

/// Free: the fewest rows whose sum is a sign beside a weak label. One row's is just its length.
const MIN_ROWS_WITH_LABEL: u64 = 2;
/// Free: the fewest rows whose sum is a sign by itself, in the last row.
const MIN_ROWS_WITHOUT_LABEL: u64 = 8;

/// What a spreadsheet, pandas or `wc` calls a row that sums up the others.
const LABELS: [(&str, Label); 13] = [
    ("total", Label::Total),
    ("totals", Label::Total),
    ("grand total", Label::Total),
    ("subtotal", Label::Total),
    ("sum", Label::Sum),
    ("all", Label::Sum),
    ("overall", Label::Sum),
    ("mean", Label::Mean),
    ("average", Label::Mean),
    ("avg", Label::Mean),
    ("median", Label::Statistic),
    ("max", Label::Statistic),
    ("min", Label::Statistic),
];

#[derive(Clone, Copy, PartialEq)]
enum Label {
    Total,
    /// It means the same, but is an everyday word.
    Sum,
    Mean,
    /// One that the number is not checked against.
    Statistic,
}

/// How much a row looks like a total.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Suspicion {
    None,
    Doubtful,
    Certain,
}

/// It is shown each row in turn.
pub(super) struct Totals<'a> {
    schema: &'a Schema,
    /// The sum of the lengths so far, and how many of them are not 0.
    sum: u128,
    rows: u64,
    last_line: u64,
    /// What follows if no row comes after the one on `last_line`.
    if_last: Suspicion,
    first_doubtful_line: Option<u64>,
    /// Sorting moves a total from the end, but it is still the longest row.
    longest: u64,
    /// That row's line, if it is labelled as a sum.
    labelled_longest: Option<u64>,
}

impl Totals<'_> {
    pub(super) fn new(schema: &Schema) -> Totals<'_> {
        Totals {
            schema,
            sum: 0,
            rows: 0,
            last_line: 0,
            if_last: Suspicion::None,
            first_doubtful_line: None,
            longest: 0,
            labelled_longest: None,
        }
    }

    /// Takes the next row, whose length is `len`.
    #[inline]
    pub(super) fn check(&mut self, record: &Record, len: u64) -> Result<()> {
        self.last_line = record.line;
        self.if_last = Suspicion::None;

        let is_sum = self.rows > 0 && u128::from(len) == self.sum;
        // A single column has no room for a label.
        if self.schema.width > 1 {
            self.weigh_label(record, len, is_sum)?;
            if len > self.longest {
                self.longest = len;
                self.labelled_longest = self.is_labelled_as_sum(record).then_some(record.line);
            }
        }
        if is_sum && self.rows >= MIN_ROWS_WITHOUT_LABEL && self.if_last == Suspicion::None {
            self.if_last = Suspicion::Doubtful;
        }

        self.sum += u128::from(len);
        self.rows += u64::from(len > 0);
        Ok(())
    }

    fn weigh_label(&mut self, record: &Record, len: u64, is_sum: bool) -> Result<()> {
        let rows = u128::from(self.rows);
        let is_mean = (u128::from(len) * rows).abs_diff(self.sum) < rows;
        let starts_with_digit = record.cell(0).first().is_some_and(u8::is_ascii_digit);
        let stands_out = self.schema.is_numbered && !starts_with_digit && !record.is_numeric(0);
        if !(is_sum || is_mean || stands_out) {
            return Ok(());
        }

        let has_no_name = record.cell(0).is_empty();
        if stands_out && (label(record.cell(0)).is_some() || (is_sum && has_no_name)) {
            return Err(refusal(record.line));
        }

        let has_enough_rows = self.rows >= MIN_ROWS_WITH_LABEL;
        for column in 0..record.width().min(self.schema.width) {
            let is_text = self.schema.columns.fields()[column].role == Role::Text;
            match label(record.cell(column)) {
                Some(Label::Total) if is_sum => self.suspect(Suspicion::Certain, has_enough_rows),
                Some(Label::Sum) if is_sum && has_enough_rows => {
                    self.suspect(Suspicion::Doubtful, !is_text);
                }
                Some(Label::Mean) if is_mean && has_enough_rows => {
                    self.suspect(Suspicion::Doubtful, !is_text);
                }
                _ => {}
            }
        }
        if is_sum && has_enough_rows && (stands_out || has_no_name) {
            self.suspect(Suspicion::Doubtful, false);
        }
        Ok(())
    }

    fn is_labelled_as_sum(&self, record: &Record) -> bool {
        let mut fields = self.schema.columns.fields().iter().enumerate();
        fields.any(|(column, field)| match label(record.cell(column)) {
            Some(Label::Total) => true,
            Some(Label::Sum) => field.role != Role::Text,
            _ => false,
        })
    }

    /// Notes what the last row is `if_last`, and whether it is in doubt even if it is not the last.
    fn suspect(&mut self, if_last: Suspicion, is_doubtful_anywhere: bool) {
        if if_last > self.if_last {
            self.if_last = if_last;
        }
        if is_doubtful_anywhere {
            self.first_doubtful_line.get_or_insert(self.last_line);
        }
    }

    /// Refuses the last row if it is at all suspect.
    pub(super) fn refuse_last(&self) -> Result<()> {
        match self.if_last {
            Suspicion::None => Ok(()),
            Suspicion::Doubtful | Suspicion::Certain => Err(refusal(self.last_line)),
        }
    }

    pub(super) fn finish(mut self, notes: &mut Notes) -> Result<()> {
        match self.if_last {
            Suspicion::None => {}
            Suspicion::Doubtful => self.suspect(Suspicion::Doubtful, true),
            Suspicion::Certain => return Err(refusal(self.last_line)),
        }
        let is_sum_of_others = 2 * u128::from(self.longest) == self.sum;
        if is_sum_of_others && self.rows > MIN_ROWS_WITH_LABEL {
            self.first_doubtful_line = self.first_doubtful_line.or(self.labelled_longest);
        }
        if let Some(line) = self.first_doubtful_line {
            let message = "it is read as a sequence, but looks like a row of totals; remove it, \
                           or pass --no-totals";
            notes.warn(line, message);
        }
        Ok(())
    }
}

fn label(cell: &[u8]) -> Option<Label> {
    let word = cell.trim_ascii();
    let word = word.strip_suffix(b":").unwrap_or(word);
    let mut labels = LABELS.into_iter();
    let (_, label) = labels.find(|(name, _)| word.eq_ignore_ascii_case(name.as_bytes()))?;
    Some(label)
}

fn refusal(line: u64) -> Error {
    let message = "it is a row of totals; remove it, or pass --no-totals if it is a sequence";
    on_line(line, invalid(message))
}
