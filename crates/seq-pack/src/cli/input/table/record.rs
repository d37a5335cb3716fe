//! One record of a table: a line's cells, or several lines' where a quoted cell holds a line end.

use crate::cli::input::number::{looks_numeric, trim};

/// Free: the bytes of a record that are kept whole. A length needs none of the text beside it.
const WHOLE_LEN: usize = 1 << 20;
/// Free: the bytes that are kept of each cell after those, which is enough for any number.
const CUT_CELL_LEN: usize = 64;
/// Ends a cell that was longer. It is no UTF-8, so the cell is then no number and no known name.
pub(super) const CUT_MARK: u8 = 0xff;

/// The cells lie end to end in one buffer, which a reader fills again for each record. So a table
/// of any length is read with no allocation for each line.
#[derive(Default, Clone)]
pub(super) struct Record {
    /// The cells, without their quotes and delimiters.
    bytes: Vec<u8>,
    /// Where each cell ends in `bytes`.
    ends: Vec<usize>,
    /// The number of cells, not counting blank ones at the end.
    filled_width: usize,
    /// The bytes that were cut off its cells.
    dropped: usize,
    /// Whether the cell that is being read has been cut.
    is_cell_cut: bool,
    pub(super) has_quotes: bool,
    /// Whether a quoted cell holds a line end.
    pub(super) has_several_lines: bool,
    /// The line that it starts on, from 1.
    pub(super) line: u64,
}

impl Record {
    /// Empties the record, for the one that starts on `line`.
    #[inline]
    pub(super) fn restart(&mut self, line: u64) {
        self.bytes.clear();
        self.ends.clear();
        self.dropped = 0;
        self.has_quotes = false;
        self.has_several_lines = false;
        self.line = line;
    }

    /// Adds a byte to the cell that is being read.
    #[inline]
    pub(super) fn push(&mut self, byte: u8) {
        if self.bytes.len() < WHOLE_LEN {
            self.bytes.push(byte);
        } else {
            self.push_or_drop(byte);
        }
    }

    fn push_or_drop(&mut self, byte: u8) {
        let cell_start = self.ends.last().copied().unwrap_or(0);
        if self.is_cell_cut {
            self.dropped += 1;
        } else if self.bytes.len() - cell_start < CUT_CELL_LEN {
            self.bytes.push(byte);
        } else {
            self.bytes.push(CUT_MARK);
            self.is_cell_cut = true;
        }
    }

    #[inline]
    pub(super) fn end_cell(&mut self) {
        self.ends.push(self.bytes.len());
        self.is_cell_cut = false;
    }

    /// Ends the last cell, and so the record.
    #[inline]
    pub(super) fn finish(&mut self) {
        self.end_cell();
        self.filled_width = self.width();
        while self.filled_width > 0 && self.is_blank_cell(self.filled_width - 1) {
            self.filled_width -= 1;
        }
    }

    /// The bytes that are kept, counting one for each delimiter.
    #[inline]
    pub(super) fn kept_size(&self) -> usize {
        self.bytes.len() + self.ends.len()
    }

    /// The bytes taken in so far.
    #[inline]
    pub(super) fn size(&self) -> usize {
        self.kept_size() + self.dropped
    }

    /// The number of cells.
    #[inline]
    pub(super) fn width(&self) -> usize {
        self.ends.len()
    }

    /// The number of cells, not counting blank ones at the end.
    #[inline]
    pub(super) fn filled_width(&self) -> usize {
        self.filled_width
    }

    /// Whether it holds nothing. A lone `""` is not blank: that is how pandas writes a missing
    /// value.
    #[inline]
    pub(super) fn is_blank(&self) -> bool {
        self.filled_width == 0 && !(self.has_quotes && self.width() == 1)
    }

    #[inline]
    fn is_blank_cell(&self, column: usize) -> bool {
        match self.cell(column).first() {
            None => true,
            // This is asked of every record, and the first byte nearly always spares the
            // allocation in `text`.
            Some(byte) if byte.is_ascii_alphanumeric() => false,
            _ => self.text(column).is_empty(),
        }
    }

    /// A cell as the file has it. Past the last cell it is empty.
    #[inline]
    pub(super) fn cell(&self, column: usize) -> &[u8] {
        let Some(&end) = self.ends.get(column) else {
            return &[];
        };
        let start = match column {
            0 => 0,
            _ => self.ends[column - 1],
        };
        &self.bytes[start..end]
    }

    /// A cell as text, without the spaces and stray quotes around it.
    pub(super) fn text(&self, column: usize) -> String {
        trim(&String::from_utf8_lossy(self.cell(column))).to_owned()
    }

    /// Whether a cell is meant as a number, even a wrong one.
    pub(super) fn is_numeric(&self, column: usize) -> bool {
        looks_numeric(&self.text(column))
    }

    pub(super) fn has_numeric_cell(&self) -> bool {
        (0..self.filled_width).any(|column| self.is_numeric(column))
    }

    /// Whether the first cell is a lone `#`, as a comment's is where spaces are the delimiter.
    pub(super) fn starts_with_hash(&self) -> bool {
        self.cell(0) == b"#"
    }

    /// The record on the same line whose cells are the `words`.
    pub(super) fn with_cells(&self, words: &[&str]) -> Record {
        let mut record = Record {
            line: self.line,
            ..Record::default()
        };
        for (column, word) in words.iter().enumerate() {
            if column > 0 {
                record.end_cell();
            }
            record.bytes.extend(word.bytes());
        }
        record.finish();
        record
    }

    /// Drops a first cell that is a lone `#`, if others follow it.
    pub(super) fn uncomment(&mut self) {
        if !self.starts_with_hash() || self.width() == 1 {
            return;
        }
        self.bytes.remove(0);
        self.ends.remove(0);
        self.filled_width -= 1;
        for end in &mut self.ends {
            *end -= 1;
        }
    }
}
