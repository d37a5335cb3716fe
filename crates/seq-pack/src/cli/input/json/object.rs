//! Finding the length, and any count, among the fields of one object.
//!
//! Each object is judged alone, by the names of its fields. So the lines of a file need not all
//! have the same fields, nor in the same order.

use serde::de::{self, IgnoredAny, MapAccess};

use super::field::{Field, FieldValue};
use super::level::At;
use crate::Result;
use crate::cli::input::fault::invalid;
use crate::cli::input::lengths::Entry;
use crate::cli::input::names::{MAX_NAMES_SHOWN, Role, could_hold_lengths, is_named};
use crate::cli::input::number::Quantity;
use crate::cli::input::options::{CountColumn, ReadOptions};

/// What one object says.
pub(super) struct Object {
    pub(super) entry: Entry,
    /// Whether its length is that of a list whose name does not say that it holds tokens.
    pub(super) has_doubtful_list: bool,
}

pub(super) fn read<'de, A: MapAccess<'de>>(
    mut fields: A,
    options: &ReadOptions,
) -> Result<Object, A::Error> {
    let mut findings = Findings::default();
    while let Some(name) = fields.next_key::<String>()? {
        let role = Role::of(&name);
        if is_count(&name, role, options) {
            let value = next_value(&mut fields, Quantity::Count, options)?;
            findings.count = Some(value.number);
        } else if could_hold_lengths(&name, role, options.column.as_deref()) {
            let value = next_value(&mut fields, Quantity::Length, options)?;
            findings
                .add_length(name, role, value)
                .map_err(de::Error::custom)?;
        } else {
            fields.next_value::<IgnoredAny>()?;
            findings.add_unused(name, role);
        }
    }
    findings.finish(options).map_err(de::Error::custom)
}

fn is_count(name: &str, role: Role, options: &ReadOptions) -> bool {
    match &options.count_column {
        CountColumn::Detected => role == Role::Count,
        CountColumn::Given(wanted) => is_named(name, wanted),
        CountColumn::Absent => false,
    }
}

fn next_value<'de, A: MapAccess<'de>>(
    fields: &mut A,
    quantity: Quantity,
    options: &ReadOptions,
) -> Result<FieldValue, A::Error> {
    fields.next_value_seed(At(Field {
        quantity,
        decimal: options.decimal,
    }))
}

/// What an object's fields have given so far.
#[derive(Default)]
struct Findings {
    length: Option<NamedLength>,
    count: Option<u64>,
    has_doubtful_list: bool,
    /// The first few fields that were skipped, but for ids.
    unused_names: Vec<String>,
}

struct NamedLength {
    name: String,
    len: u64,
}

impl Findings {
    fn add_length(&mut self, name: String, role: Role, value: FieldValue) -> Result<()> {
        // `{"lengths": [5, 7]}` is two sequences, and not one of two tokens.
        if value.is_list && role.is_length() {
            return Err(invalid(format!(
                "the field {name:?} is a list; save that list alone, as a JSON array"
            )));
        }
        if value.is_list && role != Role::Tokens {
            self.has_doubtful_list = true;
        }

        // Several fields may give the length, as `length` and `input_ids` do, if they agree.
        let len = value.number;
        if let Some(earlier) = &self.length
            && earlier.len != len
        {
            return Err(invalid(format!(
                "{:?} gives the length {}, but {name:?} gives {len}; choose one with --field",
                earlier.name, earlier.len
            )));
        }
        self.length = Some(NamedLength { name, len });
        Ok(())
    }

    fn add_unused(&mut self, name: String, role: Role) {
        if role != Role::Index && self.unused_names.len() < MAX_NAMES_SHOWN {
            self.unused_names.push(name);
        }
    }

    fn finish(self, options: &ReadOptions) -> Result<Object> {
        let Some(NamedLength { len, .. }) = self.length else {
            let wanted = match &options.column {
                Some(name) => format!("{name:?}"),
                None => "`length` or `input_ids`".into(),
            };
            return Err(invalid(format!(
                "the length is missing: there is no {wanted} among {:?}; choose a field with \
                 --field",
                self.unused_names
            )));
        };

        let count = self.count;
        match &options.count_column {
            CountColumn::Given(name) if count.is_none() => {
                Err(invalid(format!("the count {name:?} is missing")))
            }
            // Beside other data, a field named like a count may count something else.
            CountColumn::Detected if count.is_some() && !self.unused_names.is_empty() => Err(
                invalid("a count could make this a histogram; pass --count-column or --no-counts"),
            ),
            _ => Ok(Object {
                entry: Entry { len, count },
                has_doubtful_list: self.has_doubtful_list,
            }),
        }
    }
}
