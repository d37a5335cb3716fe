//! All that has to be known about a table before it can be read.

use super::columns::Columns;
use super::outline::Outline;
use super::preview::is_numbered;
use super::record::Record;
use crate::Result;
use crate::cli::input::fault::on_line;
use crate::cli::input::format::Head;
use crate::cli::input::options::ReadOptions;

/// How a table is laid out, and which of its columns to read.
pub(in crate::cli::input) struct Schema {
    /// `None` where each line is one cell.
    pub(super) delimiter: Option<u8>,
    pub(super) header: Option<Record>,
    /// Records before this line are titles or the header.
    pub(super) first_data_line: u64,
    /// The number of cells that a record should have.
    pub(super) width: usize,
    pub(super) columns: Columns,
    /// Whether the first column holds numbers, so that a word there stands out.
    pub(super) is_numbered: bool,
}

impl Schema {
    /// The schema that the start of a table suggests, within what the caller has said.
    pub(in crate::cli::input) fn propose(head: &Head, options: &ReadOptions) -> Result<Schema> {
        let outline = Outline::find(head, options);
        let first_data_line = outline.first_data_line();

        // A doubt about the columns is reported where the user can see them.
        let top_line = match &outline.header {
            Some(header) => header.line,
            None => first_data_line,
        };
        let columns =
            Columns::choose(&outline, options).map_err(|error| on_line(top_line, error))?;

        Ok(Schema {
            delimiter: outline.delimiter,
            first_data_line,
            width: outline.width(),
            columns,
            is_numbered: is_numbered(&outline.data),
            header: outline.header,
        })
    }
}
