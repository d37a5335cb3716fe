//! What was read of a file, what was skipped, and what is in doubt.

use std::collections::BTreeMap;
use std::path::Path;

use super::Contents;
use super::columns::{Columns, Field, MAX_NAMES_SHOWN};
use super::fault::{file_name, invalid, on_line};
use super::lengths::{Collector, Lengths};
use super::options::ReadOptions;
use crate::Result;
use crate::cli::report::grouped;

/// Free: the most warnings that are kept. Thousands of shards could each have the same one.
const MAX_WARNINGS: usize = 20;

/// The lengths of one file or of several, with all that the report has to say about them.
#[derive(Debug)]
pub(super) struct Reading {
    pub(super) lengths: Lengths,
    pub(super) notes: Notes,
}

#[derive(Debug, Default)]
pub(super) struct Notes {
    /// Each format that was met, with its columns.
    pub(super) layouts: Vec<String>,
    /// How many of each thing were skipped, by its name in the singular.
    skipped: BTreeMap<&'static str, u64>,
    unused_columns: Vec<String>,
    /// The column of lengths, if it has a name and the caller did not choose it.
    detected_length: Option<Field>,
    pub(super) warnings: Vec<String>,
}

impl Notes {
    pub(super) fn skip(&mut self, thing: &'static str, count: u64) {
        if count > 0 {
            let total = self.skipped.entry(thing).or_default();
            *total = total.saturating_add(count);
        }
    }

    pub(super) fn warn(&mut self, line: u64, message: &str) {
        self.warnings.push(format!("line {line}: {message}"));
    }

    /// Notes that a file in `format` is read by `columns`.
    pub(super) fn add_layout(&mut self, format: &str, columns: &Columns) {
        let layout = format!("{format}, {}", columns.describe());
        add_distinct(&mut self.layouts, [layout]);
        add_distinct(&mut self.unused_columns, columns.unused_names());
    }

    fn describe_skipped(&self) -> String {
        let mut things = Vec::new();
        for (thing, &count) in &self.skipped {
            let plural = if count == 1 { "" } else { "s" };
            things.push(format!("{} {thing}{plural}", grouped(count)));
        }
        match &self.unused_columns[..] {
            [] => {}
            [name] => things.push(format!("column {name}")),
            names if names.len() < MAX_NAMES_SHOWN => {
                things.push(format!("columns {}", names.join(", ")));
            }
            names => things.push(format!("columns {} and any others", names.join(", "))),
        }
        if things.is_empty() {
            return "nothing".into();
        }
        things.join(", ")
    }
}

fn add_distinct(known: &mut Vec<String>, others: impl IntoIterator<Item = String>) {
    for other in others {
        if known.len() < MAX_NAMES_SHOWN && !known.contains(&other) {
            known.push(other);
        }
    }
}

impl Reading {
    /// The reading of a format that has no columns to choose among.
    pub(super) fn plain(layout: String, collector: Collector) -> Reading {
        Reading {
            lengths: collector.finish(),
            notes: Notes {
                layouts: vec![layout],
                ..Notes::default()
            },
        }
    }

    /// The reading by `columns`, unless its values refute them. `line` is where a text names them.
    pub(super) fn reviewed(
        collector: Collector,
        columns: &Columns,
        line: Option<u64>,
        mut notes: Notes,
        options: &ReadOptions,
    ) -> Result<Reading> {
        match (columns.review(&collector, options), line) {
            (Ok(None), _) => {}
            (Ok(Some(warning)), Some(line)) => notes.warn(line, &warning),
            (Ok(Some(warning)), None) => notes.warnings.push(warning),
            (Err(error), Some(line)) => return Err(on_line(line, error)),
            (Err(error), None) => return Err(error),
        }
        let length = columns.length_field();
        if options.column.is_none() && !length.name.is_empty() {
            notes.detected_length = Some(length.clone());
        }
        notes.skip("padding token", collector.padding());
        Ok(Reading {
            lengths: collector.finish(),
            notes,
        })
    }

    /// Refuses the first warning, under [`ReadOptions::strict`].
    pub(super) fn check_strictly(&self, options: &ReadOptions) -> Result<()> {
        match self.notes.warnings.first() {
            Some(warning) if options.is_strict => Err(invalid(warning)),
            _ => Ok(()),
        }
    }

    /// Adds the rows of the next file, which is at `path`.
    pub(super) fn append(&mut self, next: Reading, path: &Path) -> Result<()> {
        self.lengths.append(next.lengths)?;

        let notes = &mut self.notes;
        match (&notes.detected_length, next.notes.detected_length) {
            (None, length) => notes.detected_length = length,
            (Some(earlier), Some(length)) if !length.measures_same_as(earlier) => {
                notes.warnings.push(format!(
                    "{}: the length is {:?} here, but {:?} in an earlier file; choose one with \
                     --column, or name them alike",
                    file_name(path),
                    length.name,
                    earlier.name
                ));
            }
            _ => {}
        }
        add_distinct(&mut notes.layouts, next.notes.layouts);
        add_distinct(&mut notes.unused_columns, next.notes.unused_columns);
        for (thing, count) in next.notes.skipped {
            notes.skip(thing, count);
        }
        notes.warnings.extend(next.notes.warnings);
        Ok(())
    }

    pub(super) fn into_contents(self, files: usize) -> Contents {
        let mut description = self.notes.layouts.join(" and ");
        if files != 1 {
            description = format!("{} files of {description}", grouped(files as u64));
        }
        let form = match self.lengths {
            Lengths::Listed(_) => "list",
            Lengths::Counted(_) => "histogram",
        };
        description += &format!(", as a {form}; skipped {}", self.notes.describe_skipped());

        let mut warnings = self.notes.warnings;
        let excess = warnings.len().saturating_sub(MAX_WARNINGS);
        if excess > 0 {
            warnings.truncate(MAX_WARNINGS);
            warnings.push(format!("and {excess} more"));
        }
        Contents {
            lengths: self.lengths,
            description,
            warnings,
        }
    }
}
