//! Telling, from the start of a table, its delimiter, its header and which columns to read.

use super::names::{Role, is_named, role};
use super::number::{looks_numeric, parse};
use super::records::{Record, Records};
use super::{Reading, Result};

/// The likelier first. A comma comes after the semicolon because it may be a decimal mark.
const DELIMITERS: [Option<u8>; 6] = [Some(b'\t'), Some(b';'), Some(b','), Some(b'|'), None, Some(b' ')];
const SAMPLE_ROWS: usize = 200;

pub(super) struct Columns {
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

/// The sample as one delimiter splits it.
struct Split {
    delimiter: Option<u8>,
    rows: Vec<Record>,
}

impl Split {
    fn new(sample: &[u8], is_whole: bool, delimiter: Option<u8>) -> Split {
        let (mut records, mut record) = (Records::new(sample, delimiter), Record::default());
        let mut rows: Vec<Record> =
            std::iter::from_fn(|| records.next(&mut record).ok()?.then(|| record.clone())).take(SAMPLE_ROWS).collect();
        // The sample may end inside its last row.
        rows.truncate(rows.len() - usize::from(!is_whole && rows.len() > 2));
        Split { delimiter, rows }
    }

    /// The share of the rows from `start` on that are at most `width` wide with a number in `column`.
    fn fit(&self, start: usize, column: usize, width: usize) -> f64 {
        let fitting = self.rows[start..].iter().filter(|row| row.width() <= width && looks_numeric(&row.text(column)));
        fitting.count() as f64 / (self.rows.len() - start).max(1) as f64
    }

    /// How well the rows below row `index` fit it as the header of lengths in `column`; `None` if it cannot be that.
    fn fit_as_header(&self, index: usize, column: usize) -> Option<f64> {
        let (row, below) = (&self.rows[index], self.rows.get(index + 1));
        // A line taken whole would hide any delimiter in it.
        let is_split =
            if self.delimiter.is_some() { row.len() > 1 } else { !row.text(0).contains(['\t', ';', ',', '|']) };
        // A title may hold a number, but a row that looks like those below is data, and no header comes after data.
        let is_data = |above: &Record| {
            let starts_alike = below.is_none_or(|below| looks_numeric(&below.text(0)) == looks_numeric(&above.text(0)));
            above.len() == row.len() && starts_alike && parse(above.cell(column), Some('.'), "length").is_ok()
        };
        // Spaces split any title, and a row with numbers is mostly data, so those need the rows below to bear them out.
        let is_doubtful = self.delimiter == Some(b' ') || (0..row.len()).any(|cell| looks_numeric(&row.text(cell)));
        let fit = self.fit(index + 1, column, row.len());
        let is_plausible =
            if is_doubtful { fit > 0.5 } else { fit > 0.0 || below.is_none_or(|below| below.len() == row.len()) };
        let is_header =
            is_split && is_plausible && !looks_numeric(&row.text(column)) && !self.rows[..index].iter().any(is_data);
        is_header.then(|| fit - if has_spaced_cells(self, index) { 1e-3 } else { 0.0 })
    }

    /// Whether the first column holds numbers in all the rows from `start` on, but perhaps the last.
    fn is_numbered(&self, start: usize) -> bool {
        let rows = self.rows[start..].split_last().map_or(&[][..], |(_, rows)| rows);
        !rows.is_empty() && rows.iter().all(|row| looks_numeric(&row.text(0)))
    }

    fn rises(&self, start: usize, column: usize) -> bool {
        let numbers: Option<Vec<u64>> = self.rows[start..].iter().map(|row| row.text(column).parse().ok()).collect();
        numbers.is_some_and(|numbers| numbers.len() >= 8 && numbers.is_sorted_by(|a, b| a < b))
    }

    /// The first row with a number in it, unless it is the header that pandas gives a series: an empty cell and `0`.
    fn first_data_row(&self) -> usize {
        let is_data = |row: &Record| {
            (0..row.len()).any(|cell| looks_numeric(&row.text(cell)))
                && (row.text(0), row.text(1)) != (String::new(), "0".into())
        };
        self.rows.iter().position(is_data).unwrap_or(self.rows.len())
    }
}

pub(super) fn find(sample: &[u8], is_whole: bool, reading: &Reading) -> Result<Columns> {
    let splits = DELIMITERS.map(|delimiter| Split::new(sample, is_whole, delimiter));
    let is_wanted = |name: &str| {
        reading
            .column
            .as_ref()
            .map_or(role(name).is_length() || role(name) == Role::Tokens, |wanted| is_named(name, wanted))
    };

    let (split, header, start) = match named_header(&splits, &is_wanted) {
        Some((split, index)) => (split, Some(&split.rows[index]), index + 1),
        None => unnamed(&splits, reading),
    };
    let width = header.or(split.rows.get(start)).map_or(1, Record::len);
    let first_line = split.rows.get(start).map_or(header.map_or(1, |header| header.line + 1), |row| row.line);
    let names: Vec<String> =
        (0..width).map(|column| header.map_or(String::new(), |header| header.text(column))).collect();
    let (length, count) = choose(&names, header.is_some(), reading, split, start)
        .map_err(|cause| format!("line {}: {cause}", header.map_or(first_line, |header| header.line)))?;
    Ok(Columns {
        delimiter: split.delimiter,
        header: header.cloned(),
        first_line,
        width,
        length,
        count,
        has_numbered_rows: split.is_numbered(start),
    })
}

/// The row naming a length that the rows below it fit best. A title may name one too, but fits worse.
fn named_header<'a>(splits: &'a [Split], is_wanted: &dyn Fn(&str) -> bool) -> Option<(&'a Split, usize)> {
    let mut best: Option<(f64, &Split, usize)> = None;
    for split in splits {
        for (index, row) in split.rows.iter().enumerate().take(40) {
            for column in (0..row.len()).filter(|&column| is_wanted(&row.text(column))).take(100) {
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
    split.delimiter.is_none() && split.rows[header..].iter().all(|row| row.text(0).contains(' '))
}

/// With no column named as a length: the delimiter that most rows have, any header, and the first row of data.
fn unnamed<'a>(splits: &'a [Split], reading: &Reading) -> (&'a Split, Option<&'a Record>, usize) {
    let is_one_column =
        |split: &Split| split.delimiter == Some(b',') && reading.decimal.is_some() && reading.column.is_none();
    let is_table = |split: &&Split| {
        let data = &split.rows[split.first_data_row()..];
        !is_one_column(split) && 2 * data.iter().filter(|row| row.len() > 1).count() > data.len()
    };
    let whole_lines = &splits[DELIMITERS.iter().take_while(|delimiter| delimiter.is_some()).count()];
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

/// The columns of the lengths and of the counts.
fn choose(
    names: &[String],
    has_header: bool,
    reading: &Reading,
    split: &Split,
    start: usize,
) -> Result<(usize, Option<usize>)> {
    let is_numeric = |column| split.fit(start, column, usize::MAX) > 0.0;
    let those = |keep: &dyn Fn(usize) -> bool| (0..names.len()).filter(|&column| keep(column)).collect::<Vec<usize>>();
    let shown = &names[..names.len().min(20)];
    let by_flag = |wanted: &String| {
        let exact = those(&|column| names[column] == *wanted);
        let named = if exact.is_empty() { those(&|column| is_named(&names[column], wanted)) } else { exact };
        match (wanted.parse::<usize>(), &named[..]) {
            (Ok(number), _) if (1..=names.len()).contains(&number) => Ok(number - 1),
            (_, &[column]) => Ok(column),
            (_, []) => Err(format!("there is no column {wanted:?} among the {} here: {shown:?}", names.len())),
            _ => Err(format!("{} columns are named {wanted:?}; give one's number, from 1, with --column", named.len())),
        }
    };
    let given_count = reading.count_column.as_ref().map(by_flag).transpose()?;
    let named = those(&|column| {
        Some(column) != given_count
            && (role(&names[column]).is_length() || (role(&names[column]) == Role::Tokens && is_numeric(column)))
    });
    let others = those(&|column| {
        Some(column) != given_count && if has_header { role(&names[column]) != Role::Index } else { is_numeric(column) }
    });
    let is_rival = |column: usize| {
        role(&names[column]) == Role::Tokens || (role(&names[column]) != Role::Count && is_numeric(column))
    };
    let length = match (&reading.column, &named[..], &others[..]) {
        (Some(wanted), ..) => by_flag(wanted)?,
        (None, &[column], _)
            if role(&names[column]) == Role::SomeLength
                && others.iter().any(|&other| other != column && is_rival(other)) =>
        {
            return Err(format!(
                "{:?} may not be the length to pack; choose among {shown:?} with --column",
                names[column]
            ));
        }
        (None, &[column], _) => column,
        // One column of numbers with no name, or the name that pandas gives a series.
        (None, [], &[column]) if !has_header || names[column] == "0" => column,
        _ if names.len() == 1 => 0,
        (None, [], _) if has_header => {
            return Err(format!("none of the columns {shown:?} is named as a length; choose one with --column"));
        }
        (None, [], _) => {
            return Err(format!(
                "there are {} columns and no header; choose one with --column 1, add --count-column 2 for a histogram, or say with --decimal . that 1,200 is one number",
                names.len()
            ));
        }
        _ => {
            return Err(format!(
                "each of {:?} could be the length; choose one with --column",
                Vec::from_iter(named.iter().map(|&column| &names[column]))
            ));
        }
    };
    if given_count == Some(length) {
        return Err("--column and --count-column name the same column".into());
    }
    match those(&|column| column != length && role(&names[column]) == Role::Count)[..] {
        _ if given_count.is_some() || reading.no_counts => Ok((length, given_count)),
        [] => match others[..] {
            [a, b] if is_numeric(a) && is_numeric(b) && split.rises(start, length) && reading.column.is_none() => {
                Err(format!(
                    "{shown:?} list each length once, as a histogram does; pass --count-column NAME or --no-counts"
                ))
            }
            _ => Ok((length, None)),
        },
        // With other columns too, such as a share, it is a histogram if it lists each length once and in order.
        [count] if others.iter().all(|column| [length, count].contains(column)) || split.rises(start, length) => {
            Ok((length, Some(count)))
        }
        [count, ..] => Err(format!(
            "the column {:?} could make this a histogram; pass --count-column {0:?} or --no-counts",
            names[count]
        )),
    }
}
