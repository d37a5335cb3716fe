//! One record of a table: a line's cells, or several lines' where a quoted cell holds a line end.

use crate::cli::input::number::{looks_numeric, trim};

/// The cells lie end to end in one buffer, which a reader fills again for each record. So a table
/// of any length is read with no allocation for each line.
#[derive(Default, Clone)]
pub(super) struct Record {
    /// The cells, without their quotes and delimiters.
    bytes: Vec<u8>,
    /// Where each cell ends in `bytes`.
    ends: Vec<usize>,
    pub(super) has_quotes: bool,
    /// The line that it starts on, from 1.
    pub(super) line: u64,
}

impl Record {
    /// Empties the record, for the one that starts on `line`.
    #[inline]
    pub(super) fn restart(&mut self, line: u64) {
        self.bytes.clear();
        self.ends.clear();
        self.has_quotes = false;
        self.line = line;
    }

    /// Adds a byte to the cell that is being read.
    #[inline]
    pub(super) fn push(&mut self, byte: u8) {
        self.bytes.push(byte);
    }

    #[inline]
    pub(super) fn end_cell(&mut self) {
        self.ends.push(self.bytes.len());
    }

    /// The bytes taken in so far, counting one for each delimiter.
    #[inline]
    pub(super) fn size(&self) -> usize {
        self.bytes.len() + self.ends.len()
    }

    /// The number of cells.
    #[inline]
    pub(super) fn width(&self) -> usize {
        self.ends.len()
    }

    /// The number of cells, not counting blank ones at the end.
    #[inline]
    pub(super) fn filled_width(&self) -> usize {
        let mut width = self.width();
        while width > 0 && self.is_blank(width - 1) {
            width -= 1;
        }
        width
    }

    #[inline]
    fn is_blank(&self, column: usize) -> bool {
        match self.cell(column).first() {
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
        (0..self.width()).any(|column| self.is_numeric(column))
    }

    /// Whether the first cell is a lone `#`, as a comment's is where spaces are the delimiter.
    pub(super) fn starts_with_hash(&self) -> bool {
        self.cell(0) == b"#"
    }

    /// Drops a first cell that is a lone `#`, if others follow it.
    pub(super) fn uncomment(&mut self) {
        if !self.starts_with_hash() || self.width() == 1 {
            return;
        }
        self.bytes.remove(0);
        self.ends.remove(0);
        for end in &mut self.ends {
            *end -= 1;
        }
    }
}
