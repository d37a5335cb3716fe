//! Splitting delimited text into records.
//!
//! This is a state machine over bytes. It looks at each byte once and keeps only the record that it
//! is in, so it does not matter where the source's buffers end. With commas, for example,
//!
//! ```text
//! 1, "a ""b"",
//! c",12
//!
//! 2,,7
//! ```
//!
//! is two records of three cells, which start on lines 1 and 4. The first one's middle cell is
//! `a "b",`, a line end and `c`.
//!
//! The `csv` crate would accept a file that ends inside quotes, and its line numbers slip at empty
//! lines and at CRLF.

use std::io::BufRead;

use super::record::Record;
use crate::cli::input::fault::{invalid, on_line, unreadable};
use crate::{Error, Result};

/// Free: the most bytes in a record. No real one is this long, but without a limit one stray quote
/// would take the whole file into memory.
const MAX_RECORD_SIZE: usize = 1 << 28;

/// The records of a text, in order.
pub(super) struct Records<R> {
    source: R,
    scanner: Scanner,
}

impl<R: BufRead> Records<R> {
    /// With no `delimiter`, each line is one cell. If it is a space, a run of spaces counts as one.
    pub(super) fn new(source: R, delimiter: Option<u8>) -> Records<R> {
        let scanner = Scanner {
            delimiter,
            line: 1,
            previous_byte: 0,
        };
        Records { source, scanner }
    }

    /// Reads the next record that is not blank, and returns whether there was one.
    #[inline]
    pub(super) fn read_next(&mut self, record: &mut Record) -> Result<bool> {
        loop {
            let ending = self.read_even_if_blank(record)?;

            // A lone `""` is how pandas writes a missing value, so it must not be skipped.
            let is_missing_value = record.has_quotes && record.width() == 1;
            if is_missing_value || record.filled_width() > 0 {
                return Ok(true);
            }
            if ending == Ending::File {
                return Ok(false);
            }
        }
    }

    #[inline]
    fn read_even_if_blank(&mut self, record: &mut Record) -> Result<Ending> {
        record.restart(self.scanner.line);
        let mut state = State::CellStart;

        while state != State::RecordEnd {
            let buffer = match self.source.fill_buf() {
                Ok(buffer) => buffer,
                Err(cause) => return Err(on_line(self.scanner.line, unreadable(cause))),
            };
            let ends_inside_quotes = buffer.is_empty() && state == State::Quoted;
            if ends_inside_quotes || record.size() > MAX_RECORD_SIZE {
                return Err(never_ends(record));
            }
            if buffer.is_empty() {
                record.end_cell();
                return Ok(Ending::File);
            }

            let mut used = 0;
            for &byte in buffer {
                used += 1;
                state = self.scanner.step(state, byte, record)?;
                if state == State::RecordEnd {
                    break;
                }
            }
            self.source.consume(used);
        }

        record.end_cell();
        Ok(Ending::Line)
    }
}

/// What ended a record.
#[derive(PartialEq)]
enum Ending {
    Line,
    File,
}

/// How far into a record the scanner is.
#[derive(Clone, Copy, PartialEq)]
enum State {
    /// Nothing but spaces so far in this cell.
    CellStart,
    /// In a cell with no quotes around it, where a quote is a character like any other.
    Plain,
    Quoted,
    /// Just after a quote inside quotes, which either is doubled or closes them.
    AfterQuote,
    RecordEnd,
}

/// The part of the state machine that lasts from one record to the next.
struct Scanner {
    delimiter: Option<u8>,
    /// The line of the next byte, from 1.
    line: u64,
    previous_byte: u8,
}

impl Scanner {
    /// Takes one byte into `record`, and returns the state after it.
    #[inline(always)]
    fn step(&mut self, state: State, byte: u8, record: &mut Record) -> Result<State> {
        // A line ends with LF, CR or CRLF. Acting on the CR needs no look at the byte after it.
        let completes_crlf = self.previous_byte == b'\r' && byte == b'\n';
        self.previous_byte = byte;
        if completes_crlf {
            return Ok(state);
        }
        let ends_line = byte == b'\n' || byte == b'\r';
        self.line += u64::from(ends_line);

        match (state, byte) {
            (State::CellStart, b' ') => Ok(State::CellStart),
            (State::CellStart, b'"') => {
                record.has_quotes = true;
                Ok(State::Quoted)
            }
            (State::Quoted, b'"') => Ok(State::AfterQuote),
            (State::Quoted, _) | (State::AfterQuote, b'"') => {
                record.push(byte);
                Ok(State::Quoted)
            }

            // From here on, the byte is outside quotes.
            _ if ends_line => Ok(State::RecordEnd),
            _ if Some(byte) == self.delimiter => {
                record.end_cell();
                Ok(State::CellStart)
            }
            // Text straight after a closing quote is harmless within a line. Across lines it
            // shows two stray quotes, which would swallow the records between them.
            (State::AfterQuote, _) if self.line > record.line && byte != b' ' => {
                Err(stray_quote(record, self.line))
            }
            _ => {
                record.push(byte);
                Ok(State::Plain)
            }
        }
    }
}

#[cold]
fn never_ends(record: &Record) -> Error {
    let message = "a quoted cell or a row never ends; the file is truncated or has a stray quote";
    on_line(record.line, invalid(message))
}

#[cold]
fn stray_quote(record: &Record, last_line: u64) -> Error {
    let message = format!("a stray quote opens a cell that runs on to line {last_line}");
    on_line(record.line, invalid(message))
}

#[cfg(test)]
mod tests {
    use std::io::BufReader;

    use test_support::assert_refused;

    use super::*;

    const WORKED_EXAMPLE: &str = "1, \"a \"\"b\"\",\nc\",12\n\n2,,7\n";

    /// Each record as its line, and its cells with bars between them.
    fn split(source: impl BufRead, delimiter: u8) -> Result<Vec<String>> {
        let mut records = Records::new(source, Some(delimiter));
        let mut record = Record::default();
        let mut described = Vec::new();
        while records.read_next(&mut record)? {
            let cells: Vec<_> = (0..record.width())
                .map(|column| String::from_utf8_lossy(record.cell(column)))
                .collect();
            described.push(format!("{}: {}", record.line, cells.join("|")));
        }
        Ok(described)
    }

    fn csv(text: &str) -> Result<Vec<String>> {
        split(text.as_bytes(), b',')
    }

    #[test]
    fn the_worked_example() {
        let expected = ["1: 1|a \"b\",\nc|12", "4: 2||7"];
        assert_eq!(csv(WORKED_EXAMPLE).unwrap(), expected);
    }

    #[test]
    fn it_does_not_matter_where_a_buffer_ends() {
        let text = WORKED_EXAMPLE.replace('\n', "\r\n");
        for capacity in 1..text.len() {
            let source = BufReader::with_capacity(capacity, text.as_bytes());
            assert_eq!(split(source, b','), csv(&text), "{capacity}");
        }
    }

    #[test]
    fn each_kind_of_line_end_counts_once() {
        let records = csv("a\rb\r\nc\n\r\nd").unwrap();
        assert_eq!(records, ["1: a", "2: b", "3: c", "5: d"]);
    }

    #[test]
    fn a_blank_record_is_skipped_but_a_missing_value_is_not() {
        assert_eq!(csv(" , ,\n\t\n\"\"\n").unwrap(), ["3: "]);
    }

    #[test]
    fn a_run_of_spaces_is_one_delimiter() {
        assert_eq!(split(&b"   5   120"[..], b' ').unwrap(), ["1: 5|120"]);
    }

    #[test]
    fn a_stray_quote_is_refused_if_it_would_swallow_lines() {
        assert_eq!(csv("\"a\"b,5\" nail").unwrap(), ["1: ab|5\" nail"]);
        assert_refused(csv("a,5\n\"b,6\nc,7\n"), "line 2: a quoted cell");
        assert_refused(
            csv("\"a,5\nb,6\n\"c,7\n"),
            "line 1: a stray quote opens a cell that runs on to line 3",
        );
    }
}
