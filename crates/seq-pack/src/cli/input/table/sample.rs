//! The start of a table under each delimiter, and which of those, with which header, fits it best.

use super::records::{Record, Records};
use crate::cli::input::Reading;
use crate::cli::input::names::{Role, is_named, role};
use crate::cli::input::number::{looks_numeric, parse};

/// The likelier first. A comma comes after the semicolon because it may be a decimal mark.
const DELIMITERS: [Option<u8>; 6] = [
    Some(b'\t'),
    Some(b';'),
    Some(b','),
    Some(b'|'),
    None,
    Some(b' '),
];
const SAMPLE_ROWS: usize = 200;

/// The sample as one delimiter splits it.
#[derive(Clone)]
pub(super) struct Split {
    pub(super) delimiter: Option<u8>,
    pub(super) rows: Vec<Record>,
}

impl Split {
    fn new(sample: &[u8], is_whole: bool, delimiter: Option<u8>) -> Split {
        let (mut records, mut record) = (Records::new(sample, delimiter), Record::default());
        let mut rows: Vec<Record> =
            std::iter::from_fn(|| records.next(&mut record).ok()?.then(|| record.clone()))
                .take(SAMPLE_ROWS)
                .collect();
        // The sample may end inside its last row.
        rows.truncate(rows.len() - usize::from(!is_whole && rows.len() > 2));
        // numpy's `savetxt` writes `# length count`. Over more columns, the `#` names one of row numbers.
        let width = rows
            .iter()
            .rfind(|row| row.cell(0) != b"#")
            .map_or(0, Record::width);
        let is_words = |row: &Record| !(0..row.len()).any(|cell| looks_numeric(&row.text(cell)));
        for row in rows
            .iter_mut()
            .filter(|row| delimiter == Some(b' ') && row.width() == width + 1 && is_words(row))
        {
            row.uncomment();
        }
        Split { delimiter, rows }
    }

    /// The share of the rows from `start` on that are at most `width` wide with a number in `column`.
    pub(super) fn fit(&self, start: usize, column: usize, width: usize) -> f64 {
        let fitting = self.rows[start..]
            .iter()
            .filter(|row| row.width() <= width && looks_numeric(&row.text(column)));
        fitting.count() as f64 / (self.rows.len() - start).max(1) as f64
    }

    /// How well the rows below row `index` fit it as the header of lengths in `column`; `None` if it cannot be that.
    fn fit_as_header(&self, index: usize, column: usize) -> Option<f64> {
        let (row, below) = (&self.rows[index], self.rows.get(index + 1));
        // A line taken whole would hide any delimiter in it.
        let is_split = if self.delimiter.is_some() {
            row.len() > 1
        } else {
            !row.text(0).contains(['\t', ';', ',', '|'])
        };
        // A title may hold a number, but a row that looks like those below is data, and no header comes after data.
        let is_data = |above: &Record| {
            let starts_alike = below
                .is_none_or(|below| looks_numeric(&below.text(0)) == looks_numeric(&above.text(0)));
            above.len() == row.len()
                && starts_alike
                && parse(above.cell(column), Some('.'), "length").is_ok()
        };
        // Spaces split any title, and a row with numbers is mostly data, so those need the rows below to bear them out.
        let is_doubtful = self.delimiter == Some(b' ')
            || (0..row.len()).any(|cell| looks_numeric(&row.text(cell)));
        let fit = self.fit(index + 1, column, row.len());
        let is_plausible = if is_doubtful {
            fit > 0.5
        } else {
            fit > 0.0 || below.is_none_or(|below| below.len() == row.len())
        };
        let is_header = is_split
            && is_plausible
            && !looks_numeric(&row.text(column))
            && !self.rows[..index].iter().any(is_data);
        is_header.then(|| {
            fit - if has_spaced_cells(self, index) {
                1e-3
            } else {
                0.0
            }
        })
    }

    /// Whether the first column holds numbers in all the rows from `start` on, but perhaps the last.
    pub(super) fn is_numbered(&self, start: usize) -> bool {
        let rows = self.rows[start..]
            .split_last()
            .map_or(&[][..], |(_, rows)| rows);
        !rows.is_empty() && rows.iter().all(|row| looks_numeric(&row.text(0)))
    }

    pub(super) fn rises(&self, start: usize, column: usize) -> bool {
        let numbers: Option<Vec<u64>> = self.rows[start..]
            .iter()
            .map(|row| row.text(column).parse().ok())
            .collect();
        numbers.is_some_and(|numbers| numbers.len() >= 8 && numbers.is_sorted_by(|a, b| a < b))
    }

    /// The first row with a number in it, unless it is the header that pandas gives a series: an empty cell and `0`.
    fn first_data_row(&self) -> usize {
        let is_data = |row: &Record| {
            (0..row.len()).any(|cell| looks_numeric(&row.text(cell)))
                && (row.text(0), row.text(1)) != (String::new(), "0".into())
        };
        self.rows
            .iter()
            .position(is_data)
            .unwrap_or(self.rows.len())
    }
}

/// A sample, split the way that fits it best.
pub(super) struct Sample {
    pub(super) split: Split,
    pub(super) header: Option<Record>,
    /// The first row of data.
    pub(super) start: usize,
}

impl Sample {
    pub(super) fn new(text: &[u8], is_whole: bool, reading: &Reading) -> Sample {
        let splits = DELIMITERS.map(|delimiter| Split::new(text, is_whole, delimiter));
        let is_wanted = |name: &str| match &reading.column {
            Some(wanted) => is_named(name, wanted),
            None => role(name).is_length() || role(name) == Role::Tokens,
        };
        let (split, header, start) = match named_header(&splits, &is_wanted) {
            Some((split, index)) => (split, Some(&split.rows[index]), index + 1),
            None => unnamed(&splits, reading),
        };
        Sample {
            split: split.clone(),
            header: header.cloned(),
            start,
        }
    }
}

/// The row naming a length that the rows below it fit best. A title may name one too, but fits worse.
fn named_header<'a>(
    splits: &'a [Split],
    is_wanted: &dyn Fn(&str) -> bool,
) -> Option<(&'a Split, usize)> {
    let mut best: Option<(f64, &Split, usize)> = None;
    for split in splits {
        for (index, row) in split.rows.iter().enumerate().take(40) {
            for column in (0..row.len())
                .filter(|&column| is_wanted(&row.text(column)))
                .take(100)
            {
                let fit = split.fit_as_header(index, column);
                if let Some(fit) = fit.filter(|&fit| best.is_none_or(|(other, ..)| fit > other)) {
                    best = Some((fit, split, index));
                }
            }
        }
    }
    best.map(|(_, split, index)| (split, index))
}

/// Whether a line taken whole is really several cells with spaces between, as `length count` over `5 120` is.
fn has_spaced_cells(split: &Split, header: usize) -> bool {
    split.delimiter.is_none()
        && split.rows[header..]
            .iter()
            .all(|row| row.text(0).contains(' '))
}

/// With no column named as a length: the delimiter that most rows have, any header, and the first row of data.
fn unnamed<'a>(splits: &'a [Split], reading: &Reading) -> (&'a Split, Option<&'a Record>, usize) {
    let is_one_column = |split: &Split| {
        split.delimiter == Some(b',') && reading.decimal.is_some() && reading.column.is_none()
    };
    let is_table = |split: &&Split| {
        let data = &split.rows[split.first_data_row()..];
        !is_one_column(split) && 2 * data.iter().filter(|row| row.len() > 1).count() > data.len()
    };
    let whole_lines = &splits[DELIMITERS
        .iter()
        .take_while(|delimiter| delimiter.is_some())
        .count()];
    let split = splits.iter().find(is_table).unwrap_or(whole_lines);
    match split.first_data_row() {
        // No number anywhere: the first line is then the error.
        start if start == split.rows.len() => (split, None, 0),
        // Rows between the header and the first number are data with something missing, and no titles.
        start => match split.rows[..start]
            .iter()
            .position(|above| above.len() > 1 && above.width() == split.rows[start].len())
        {
            Some(header) => (split, Some(&split.rows[header]), header + 1),
            None => (split, None, start),
        },
    }
}
