//! Which columns give a row's length, in every format that has columns.
//!
//! A format describes its columns as [`Field`]s, and [`Columns::choose`] makes the one choice among
//! them. The format then measures each [`Row`] as it is asked, and [`Columns::entry`] puts the
//! sizes together. So the same table gives the same lengths, or the same refusal, as CSV, JSON,
//! Parquet or Arrow. In
//!
//! ```text
//! {"id": 7, "input_ids": [9, 9, 0], "attention_mask": [1, 1, 0], "length": 2}
//! ```
//!
//! the list has a width of 3, of which its mask calls 1 padding. That leaves 2, and `length`
//! agrees.

mod choice;
mod doubts;
mod mask;
mod names;

use super::fault::invalid;
use super::lengths::Entry;
use super::number::Quantity;
use crate::{Error, Result};
pub(super) use names::{Role, could_hold_lengths};

/// Free: the most columns of a table, or fields of a JSON object.
pub(super) const MAX_COLUMNS: usize = 1 << 16;

/// Free: the most names that a message lists.
pub(super) const MAX_NAMES_SHOWN: usize = 20;

/// What is known of a column before it is read.
#[derive(Debug, Clone)]
pub(super) struct Field {
    /// Empty if there is no header.
    pub(super) name: String,
    pub(super) role: Role,
    pub(super) kind: Kind,
}

impl Field {
    pub(super) fn new(name: String, kind: Kind) -> Field {
        let role = Role::of(&name);
        Field { name, role, kind }
    }

    /// Whether two columns of lengths have one name, or two names for the whole sequence.
    pub(super) fn measures_same_as(&self, other: &Field) -> bool {
        let roles = [self.role, other.role];
        roles
            .iter()
            .all(|role| matches!(role, Role::Length | Role::Tokens))
            || names::is_named(&self.name, &other.name)
    }
}

/// What a column's values are.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Kind {
    WholeNumbers,
    /// Numbers, of which some may be fractions or missing.
    Numbers,
    Lists,
    Other,
}

impl Kind {
    fn is_numeric(self) -> bool {
        matches!(self, Kind::WholeNumbers | Kind::Numbers)
    }
}

/// Where the names of the columns come from. That decides how one is asked for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Naming {
    /// The header of a table.
    Header,
    /// A table has no header, so its columns have only numbers.
    NoHeader { is_spaced: bool },
    /// The keys of a JSON object, whose order means nothing.
    Keys,
    /// The schema of a Parquet or Arrow file.
    Stored,
}

impl Naming {
    /// What users of the format call a column. It is also the flag that chooses one.
    fn noun(self) -> &'static str {
        match self {
            Naming::Keys => "field",
            _ => "column",
        }
    }
}

/// One column, and what is wanted of it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Probe {
    /// From 0.
    pub(super) column: usize,
    pub(super) measure: Measure,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Measure {
    Number(Quantity),
    /// The number of items in a list.
    Width,
    /// That, and how many of them are 0.
    Mask,
}

impl Measure {
    /// The refusal of a null.
    pub(super) fn missing(self) -> Error {
        match self {
            Measure::Number(quantity) => invalid(format!("the {quantity} is missing: it is null")),
            Measure::Width => invalid("the length is missing: the list of tokens is null"),
            Measure::Mask => invalid("the mask is null; --no-mask counts the stored width"),
        }
    }
}

/// What a [`Probe`] finds in one row.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Size {
    /// The number, or the width of the list.
    pub(super) stored: u64,
    /// The zeros of a mask.
    pub(super) padding: u64,
}

impl Size {
    #[inline]
    pub(super) fn unpadded(stored: u64) -> Size {
        Size { stored, padding: 0 }
    }
}

/// The refusal of an item of a mask. An additive mask has 0 for its tokens, and negative padding.
pub(super) fn not_a_mask() -> Error {
    invalid(
        "the mask has an item that is null, negative or no number; --no-mask counts the stored \
         width",
    )
}

/// One row of a file.
pub(super) trait Row {
    /// It is asked once for each of [`Columns::probes`], so it may consume what it measures.
    fn size(&mut self, probe: Probe) -> Result<Size>;
}

/// The columns to read.
#[derive(Debug, Clone)]
pub(super) struct Columns {
    fields: Vec<Field>,
    naming: Naming,
    /// Each gives the length, and they have to agree. There is at least one.
    lengths: Vec<Probe>,
    /// The mask of the lists among `lengths`.
    mask: Option<Probe>,
    /// Whether the mask is that of another list, which the lengths' may not line up with.
    is_mask_borrowed: bool,
    count: Option<Probe>,
}

impl Columns {
    pub(super) fn fields(&self) -> &[Field] {
        &self.fields
    }

    /// The first column that gives the length.
    pub(super) fn length_column(&self) -> usize {
        self.lengths[0].column
    }

    pub(super) fn length_field(&self) -> &Field {
        &self.fields[self.length_column()]
    }

    /// All that is read of a row. No column comes twice.
    pub(super) fn probes(&self) -> impl Iterator<Item = Probe> {
        let lengths = self.lengths.iter().copied();
        lengths.chain(self.mask).chain(self.count)
    }

    #[inline]
    pub(super) fn entry(&self, row: &mut impl Row) -> Result<Entry> {
        let size = self.agreed_size(row)?;
        let mut count = None;
        if let Some(probe) = self.count {
            count = Some(row.size(probe)?.stored);
        }
        Ok(Entry {
            len: size.stored - size.padding,
            padding: size.padding,
            count,
        })
    }

    #[inline]
    fn agreed_size(&self, row: &mut impl Row) -> Result<Size> {
        let mut size = row.size(self.lengths[0])?;
        // The lists come first among the lengths, so a mask has one to apply to here.
        let mut mask = None;
        if let Some(probe) = self.mask {
            mask = Some(row.size(probe)?);
            size = self.masked(self.lengths[0], size, mask)?;
        }

        let len = size.stored - size.padding;
        for &probe in &self.lengths[1..] {
            let other = self.masked(probe, row.size(probe)?, mask)?;
            let other_len = other.stored - other.padding;
            if other_len != len {
                return Err(self.disagreement(len, probe, other_len));
            }
        }
        Ok(size)
    }

    fn masked(&self, probe: Probe, size: Size, mask: Option<Size>) -> Result<Size> {
        let (Measure::Width, Some(mask)) = (probe.measure, mask) else {
            return Ok(size);
        };
        if mask.stored == size.stored {
            return Ok(mask);
        }
        // The labels of a translation have nothing to do with the mask of its input.
        if self.is_mask_borrowed {
            return Ok(size);
        }
        Err(invalid(format!(
            "{} has {} items, but its mask has {}; --no-mask counts the stored width",
            self.name(probe.column),
            size.stored,
            mask.stored
        )))
    }

    #[cold]
    fn disagreement(&self, len: u64, other: Probe, other_len: u64) -> Error {
        invalid(format!(
            "each of [{}, {}] could be the length, and they give {len} and {other_len}; choose one \
             with --{}",
            self.name(self.length_column()),
            self.name(other.column),
            self.naming.noun()
        ))
    }

    /// What is read, for the report.
    pub(super) fn describe(&self) -> String {
        let noun = self.naming.noun();
        let mut text = format!("{noun} {}", self.name(self.length_column()));
        if let Some(mask) = self.mask {
            text += &format!(" masked by {}", self.name(mask.column));
        }
        if let Some(count) = self.count {
            text += &format!(" counted by {}", self.name(count.column));
        }
        text
    }

    /// The columns that are not read, for the report.
    pub(super) fn unused_names(&self) -> Vec<String> {
        let mut names = Vec::new();
        for column in self.unused() {
            let field = &self.fields[column];
            // A spreadsheet adds columns with neither a name nor values.
            let is_blank = field.name.is_empty() && field.kind == Kind::Other;
            if !is_blank {
                names.push(self.name(column));
            }
        }
        names
    }

    fn unused(&self) -> impl Iterator<Item = usize> {
        (0..self.fields.len()).filter(|&column| self.probes().all(|probe| probe.column != column))
    }

    /// A column as a flag takes it: by its name in quotes, or else by its number.
    fn name(&self, column: usize) -> String {
        match self.fields[column].name.as_str() {
            "" => (column + 1).to_string(),
            name => format!("{name:?}"),
        }
    }
}
