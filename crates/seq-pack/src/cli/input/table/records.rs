//! Splitting delimited text into records. The `csv` crate would accept a file that ends inside quotes, and its line
//! numbers slip at empty rows and at CRLF.

use std::io::BufRead;

use crate::cli::input::Result;

/// No real row is this long. Without a limit, one stray quote would take the whole file into memory.
const MAX_RECORD_LEN: usize = 1 << 28;

/// One row's cells.
#[derive(Default, Clone)]
pub(super) struct Record {
    bytes: Vec<u8>,
    ends: Vec<usize>,
    has_quotes: bool,
    /// The line that it starts on, from 1.
    pub(super) line: u64,
}

impl Record {
    pub(super) fn len(&self) -> usize {
        self.ends.len()
    }

    /// Empty past the last cell.
    #[inline]
    pub(super) fn cell(&self, index: usize) -> &[u8] {
        self.ends.get(index).map_or(&[], |&end| {
            &self.bytes[index.checked_sub(1).map_or(0, |before| self.ends[before])..end]
        })
    }

    pub(super) fn text(&self, index: usize) -> String {
        crate::cli::input::number::undress(&String::from_utf8_lossy(self.cell(index))).into()
    }

    /// Drops a first cell that is a lone `#`.
    pub(super) fn uncomment(&mut self) {
        if self.cell(0) == b"#" && self.len() > 1 {
            self.bytes.remove(0);
            self.ends = self.ends[1..].iter().map(|end| end - 1).collect();
        }
    }

    /// The number of cells, not counting empty ones at the end.
    #[inline]
    pub(super) fn width(&self) -> usize {
        let is_filled = |&index: &usize| {
            self.cell(index)
                .first()
                .is_some_and(u8::is_ascii_alphanumeric)
                || !self.text(index).is_empty()
        };
        (0..self.len()).rfind(is_filled).map_or(0, |last| last + 1)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// Nothing but spaces so far in this cell.
    Start,
    Plain,
    Quoted,
    /// Just after a quote inside quotes, which either doubles or closes.
    Quote,
}

pub(super) struct Records<R> {
    source: R,
    /// `None` where a line is one cell. A run of spaces counts as one.
    delimiter: Option<u8>,
    line: u64,
    previous: u8,
}

impl<R: BufRead> Records<R> {
    pub(super) fn new(source: R, delimiter: Option<u8>) -> Self {
        Records {
            source,
            delimiter,
            line: 1,
            previous: 0,
        }
    }

    /// Reads the next record that is not empty, and returns whether there was one.
    #[inline]
    pub(super) fn next(&mut self, record: &mut Record) -> Result<bool> {
        loop {
            let more = self.read(record)?;
            // A lone `""` is how pandas writes a missing value, so it is a row.
            let is_row = record.width() > 0 || (record.has_quotes && record.len() == 1);
            if is_row || !more {
                return Ok(is_row);
            }
        }
    }

    /// Returns whether a line's end, and not the file's, ended the record.
    #[inline]
    fn read(&mut self, record: &mut Record) -> Result<bool> {
        record.bytes.clear();
        record.ends.clear();
        (record.line, record.has_quotes) = (self.line, false);
        let (mut state, mut ended) = (State::Start, false);
        while !ended {
            let (buffer, mut used) = (
                self.source
                    .fill_buf()
                    .map_err(|cause| format!("line {}: {cause}", self.line))?,
                0,
            );
            if (buffer.is_empty() && state == State::Quoted)
                || record.bytes.len() + record.ends.len() > MAX_RECORD_LEN
            {
                return Err(format!(
                    "line {}: a quoted cell or a row never ends; the file is truncated or has a stray quote",
                    record.line
                ));
            }
            if buffer.is_empty() {
                break;
            }
            while let Some(&byte) = buffer.get(used).filter(|_| !ended) {
                used += 1;
                if std::mem::replace(&mut self.previous, byte) == b'\r' && byte == b'\n' {
                    continue;
                }
                let ends_line = byte == b'\n' || byte == b'\r';
                self.line += u64::from(ends_line);
                match (state, byte) {
                    (State::Start, b'"') => (state, record.has_quotes) = (State::Quoted, true),
                    (State::Quoted, b'"') => state = State::Quote,
                    (State::Quoted, _) | (State::Quote, b'"') => {
                        record.bytes.push(byte);
                        state = State::Quoted;
                    }
                    (State::Start, b' ') => {}
                    _ if ends_line => ended = true,
                    _ if Some(byte) == self.delimiter => {
                        record.ends.push(record.bytes.len());
                        state = State::Start;
                    }
                    // Two stray quotes would swallow the rows between them.
                    (State::Quote, _) if self.line > record.line && byte != b' ' => {
                        let (start, end) = (record.line, self.line);
                        return Err(format!(
                            "line {start}: a stray quote opens a cell that runs on to line {end}"
                        ));
                    }
                    _ => {
                        record.bytes.push(byte);
                        state = State::Plain;
                    }
                }
            }
            self.source.consume(used);
        }
        record.ends.push(record.bytes.len());
        Ok(ended)
    }
}
