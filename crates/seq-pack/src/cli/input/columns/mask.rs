//! Choosing the column whose zeros mark the padding of the lists that give the length.

use super::names::{Role, is_named, mask_name_of};
use super::{Columns, Kind, Measure, Probe};
use crate::Result;
use crate::cli::input::fault::invalid;
use crate::cli::input::options::{Choice, ReadOptions};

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

        let own_name = mask_name_of(&length.name);
        if let Some(column) = self.list_named(&own_name) {
            return Some(column);
        }
        let column = self.list_named("attention_mask")?;
        let is_tokens = length.role == Role::Tokens;
        self.is_mask_borrowed = is_list && !is_tokens && self.has_token_lists();
        Some(column)
    }

    fn list_named(&self, name: &str) -> Option<usize> {
        let mut fields = self.fields.iter();
        fields.position(|field| field.kind == Kind::Lists && is_named(&field.name, name))
    }

    pub(super) fn has_token_lists(&self) -> bool {
        let mut fields = self.fields.iter();
        fields.any(|field| field.role == Role::Tokens && field.kind == Kind::Lists)
    }
}
