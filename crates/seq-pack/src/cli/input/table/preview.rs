//! A table's first records as one delimiter splits them, and what can be measured on them.

use super::record::Record;
use super::scanner::Records;
use crate::cli::input::format::Head;

/// Frozen: the most records from which a table's schema is told.
const PREVIEW_LEN: usize = 200;

/// Frozen: the fewest rising lengths that suggest a histogram. Fewer could rise by chance.
const MIN_RISING: usize = 8;

/// The records that a text starts with, if `delimiter` is its delimiter.
pub(super) struct Preview {
    pub(super) delimiter: Option<u8>,
    pub(super) records: Vec<Record>,
}

impl Preview {
    pub(super) fn new(head: &Head, delimiter: Option<u8>) -> Preview {
        let mut source = Records::new(head.bytes(), delimiter);
        let mut record = Record::default();
        let mut records = Vec::new();
        // An error just ends the preview. It may come of the wrong delimiter, or of where the head
        // ends. If it is real, reading the table meets it again.
        while records.len() < PREVIEW_LEN && source.read_next(&mut record) == Ok(true) {
            records.push(record.clone());
        }

        // The head may end inside the last record. The first two stay all the same, since a header
        // is judged by the record below it.
        if !head.is_whole_file() && records.len() > 2 {
            records.pop();
        }
        if delimiter == Some(b' ') {
            uncomment_headers(&mut records);
        }
        Preview { delimiter, records }
    }
}

/// numpy's `savetxt` writes its header as a comment, `# length count`, which is one cell wider
/// than the data. Where the data is as wide, the `#` stays: it names a column of line numbers.
fn uncomment_headers(records: &mut [Record]) {
    let last_of_data = records.iter().rfind(|record| !record.starts_with_hash());
    let data_width = last_of_data.map_or(0, Record::filled_width);

    for record in records {
        if record.filled_width() == data_width + 1 && !record.has_numeric_cell() {
            record.uncomment();
        }
    }
}

/// Whether any of the records has a number in `column`.
pub(super) fn has_numbers(records: &[Record], column: usize) -> bool {
    records.iter().any(|record| record.is_numeric(column))
}

/// Whether the first column holds numbers. The last record is left out, since it may be a total.
pub(super) fn is_numbered(records: &[Record]) -> bool {
    let Some((_, others)) = records.split_last() else {
        return false;
    };
    !others.is_empty() && others.iter().all(|record| record.is_numeric(0))
}

/// Whether `column` lists each number once and in order, as most histograms list their lengths.
pub(super) fn rises(records: &[Record], column: usize) -> bool {
    let mut numbers = Vec::new();
    for record in records {
        let Ok(number) = record.text(column).parse::<u64>() else {
            return false;
        };
        numbers.push(number);
    }
    numbers.len() >= MIN_RISING && numbers.is_sorted_by(|earlier, later| earlier < later)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn records(text: &str) -> Vec<Record> {
        let head = Head::read(&mut text.as_bytes()).unwrap();
        Preview::new(&head, Some(b' ')).records
    }

    #[test]
    fn a_hash_is_dropped_unless_it_names_a_column() {
        assert_eq!(records("# length count\n5 120\n")[0].text(0), "length");
        assert_eq!(records("# length\n1 120\n")[0].text(0), "#");
    }

    #[test]
    fn a_record_that_the_head_may_have_cut_is_left_out() {
        let line = format!("5 {}\n", "x".repeat(60_000));
        assert_eq!(records(&line.repeat(4)).len(), 4);
        assert_eq!(records(&line.repeat(9)).len(), 4);
    }

    #[test]
    fn eight_rising_numbers_suggest_a_histogram() {
        assert!(rises(&records("1\n2\n3\n4\n5\n6\n7\n9\n"), 0));
        assert!(!rises(&records("1\n2\n3\n4\n5\n6\n7\n7\n"), 0));
        assert!(!rises(&records("1\n2\n3\n4\n5\n6\n7\n"), 0));
    }

    #[test]
    fn a_numbered_table_may_end_with_a_word() {
        assert!(is_numbered(&records("1 5\n2 7\nTotal 12\n")));
        assert!(!is_numbered(&records("1 5\nb 7\n3 12\n")));
        assert!(!is_numbered(&records("1 5\n")));
    }
}
