//! Choosing the column whose zeros mark the padding of the lists that give the length.

use super::names::{MASK_NAMES, Role, is_named, mask_prefix_of};
use super::{Columns, Field, Kind, Measure, Probe};
use crate::Result;
use crate::cli::input::fault::invalid;
use crate::cli::input::options::{Choice, ReadOptions};

/// Free: names that some give to an attention mask, and others to its opposite or to a mask of the
/// loss. They lead only to a warning.
const DOUBTFUL_MASK_NAMES: [&str; 4] = ["input_mask", "input_masks", "padding_mask", "pad_mask"];

impl Columns {
    pub(super) fn choose_mask(&mut self, options: &ReadOptions) -> Result<()> {
        let found = match &options.mask_column {
            Choice::Given(wanted) => Some(self.find(wanted, "mask")?),
            Choice::Detected => self.detect_mask(options),
            Choice::Absent => None,
        };
        let Some(column) = found else {
            return Ok(());
        };
        if self.fields[column].kind != Kind::Lists {
            let name = self.name(column);
            return Err(invalid(format!("the mask {name} is not a list")));
        }

        let probe = Probe {
            column,
            measure: Measure::Mask,
        };
        if self.length_column() == column {
            self.lengths[0] = probe;
        } else if self.lengths.iter().any(|length| length.column == column) {
            return Err(invalid("--mask-column names a column of tokens"));
        } else if self.lengths[0].measure == Measure::Width {
            self.mask = Some(probe);
        } else {
            // A length that counts the padding must not pass for the row's.
            self.lengths.push(probe);
        }
        Ok(())
    }

    fn detect_mask(&mut self, options: &ReadOptions) -> Option<usize> {
        let length = self.length_field();
        let is_list = length.kind == Kind::Lists;
        // A caller who names a column of numbers wants those, and no second opinion.
        if !is_list && options.column.is_some() {
            return None;
        }
        if is_list && length.role == Role::Mask {
            return Some(self.length_column());
        }

        if let Some(column) = self.mask_named(&mask_prefix_of(&length.name)) {
            return Some(column);
        }
        let column = self.mask_named("")?;
        let is_tokens = length.role == Role::Tokens;
        self.is_mask_borrowed = is_list && !is_tokens && self.has_token_lists();
        Some(column)
    }

    fn mask_named(&self, prefix: &str) -> Option<usize> {
        let mut fields = self.fields.iter();
        fields.position(|field| field.kind == Kind::Lists && is_mask_name(field, prefix))
    }

    pub(in crate::cli::input) fn has_mask(&self) -> bool {
        self.probes().any(|probe| probe.measure == Measure::Mask)
    }

    /// Whether the length is the width of a list, with any padding that it has.
    pub(in crate::cli::input) fn counts_stored_width(&self) -> bool {
        self.lengths[0].measure == Measure::Width && self.mask.is_none()
    }

    /// A column that may be the mask of lists that are read without one.
    pub(super) fn unused_mask(&self, options: &ReadOptions) -> Option<usize> {
        if options.mask_column != Choice::Detected || !self.counts_stored_width() {
            return None;
        }
        let prefix = mask_prefix_of(&self.length_field().name);
        self.unused().find(|&column| {
            let field = &self.fields[column];
            is_mask_name(field, &prefix)
                || is_mask_name(field, "")
                || DOUBTFUL_MASK_NAMES
                    .iter()
                    .any(|name| is_named(&field.name, name))
        })
    }

    pub(super) fn has_token_lists(&self) -> bool {
        let mut fields = self.fields.iter();
        fields.any(|field| field.role == Role::Tokens && field.kind == Kind::Lists)
    }
}

fn is_mask_name(field: &Field, prefix: &str) -> bool {
    let mut endings = MASK_NAMES.iter();
    field.role == Role::Mask
        && endings.any(|ending| is_named(&field.name, &format!("{prefix}{ending}")))
}
