//! Reading numbers from environment variables.

use std::collections::BTreeMap;

use crate::{Error, ErrorKind, Result};

/// A set of variables, by name.
pub(super) struct Environment {
    variables: BTreeMap<String, String>,
}

impl Environment {
    /// Where a name comes twice, the later value counts.
    pub(super) fn new(
        pairs: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Environment {
        let mut variables = BTreeMap::new();
        for (name, value) in pairs {
            variables.insert(name.as_ref().into(), value.as_ref().into());
        }
        Environment { variables }
    }

    pub(super) fn of_this_process() -> Environment {
        // `std::env::vars` panics on a variable that is not Unicode, even an unrelated one.
        let mut variables = BTreeMap::new();
        for (name, value) in std::env::vars_os() {
            let name = name.to_string_lossy().into();
            variables.insert(name, value.to_string_lossy().into());
        }
        Environment { variables }
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str)
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.variables.contains_key(name)
    }

    /// Whether a variable is set to more than blanks. A script that passes on one that it does not
    /// have, as into a container, leaves it blank.
    pub(super) fn has_value(&self, name: &str) -> bool {
        self.get(name).is_some_and(|text| !text.trim().is_empty())
    }

    /// Whether a variable has a value, and that is a number over `limit`.
    pub(super) fn is_over(&self, name: &str, limit: usize) -> Result<bool> {
        Ok(self.has_value(name) && self.number(name)? > Some(limit))
    }

    /// A variable as a shell would set it, for a message.
    pub(super) fn show(&self, name: &str) -> String {
        format!("{name}={}", self.get(name).unwrap_or_default().trim())
    }

    /// The number in a variable, or `None` if it is not set.
    pub(super) fn number(&self, name: &str) -> Result<Option<usize>> {
        let Some(text) = self.get(name) else {
            return Ok(None);
        };
        let Ok(number) = text.trim().parse() else {
            let message = format!("{name} is {text:?}, which is not a whole number of ranks");
            return Err(Error::new(ErrorKind::Launch, message));
        };
        Ok(Some(number))
    }

    /// The number in a variable that has to be set, because its `partner` is.
    pub(super) fn required_number(&self, name: &str, partner: &str) -> Result<usize> {
        self.number(name)?.ok_or_else(|| {
            let message = format!("{partner} is set, but {name} is not");
            Error::new(ErrorKind::Launch, message)
        })
    }

    /// The entry for `node` in one of Slurm's lists, or `None` if the variable is not set.
    pub(super) fn entry_for_node(&self, name: &str, node: usize) -> Result<Option<usize>> {
        let Some(list) = self.get(name) else {
            return Ok(None);
        };
        let Some(entry) = list_entry(list, node) else {
            let message = format!(
                "{name} is {list:?}, which is not a list such as \"2(x3),1\" \
                 with an entry for node {node}"
            );
            return Err(Error::new(ErrorKind::Launch, message));
        };
        Ok(Some(entry))
    }
}

/// Equal entries of one of Slurm's lists, written `2(x3)`, or just `2` for one.
struct Repeat {
    value: usize,
    times: usize,
}

impl Repeat {
    fn parse(text: &str) -> Option<Repeat> {
        let (value, times) = match text.strip_suffix(')') {
            Some(inner) => inner.split_once("(x")?,
            None => (text, "1"),
        };
        Some(Repeat {
            value: value.parse().ok()?,
            times: times.parse().ok()?,
        })
    }
}

/// Entry `index` of a list in which `2(x3),1` means 2, 2, 2, 1. `None` if the list is too short, or
/// if any of it is unreadable.
fn list_entry(list: &str, index: usize) -> Option<usize> {
    let mut repeats = Vec::new();
    for text in list.trim().split(',') {
        repeats.push(Repeat::parse(text)?);
    }

    // The list is never spelled out, since a count could be anything.
    let mut entries_so_far = 0usize;
    for repeat in repeats {
        entries_so_far = entries_so_far.saturating_add(repeat.times);
        if index < entries_so_far {
            return Some(repeat.value);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_repeats_its_entries() {
        let entries = [0, 1, 2, 3, 4].map(|index| list_entry("2(x3),1", index));
        assert_eq!(entries, [Some(2), Some(2), Some(2), Some(1), None]);
        assert_eq!(list_entry("2,x", 0), None);
    }
}
