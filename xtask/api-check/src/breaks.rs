//! Which differences between two APIs break a program written against the first.
//!
//! Any line that is gone or changed does. A new line does only where a program may have listed all
//! of something: the variants of an enum in a `match`, the fields of a struct in a literal, or the
//! methods of a trait in an `impl`.

use crate::listing::Listing;

/// A line for each break, saying what it is.
pub(crate) fn between(released: &Listing, current: &Listing) -> Vec<String> {
    let mut breaks = Vec::new();
    for line in released.difference(current) {
        breaks.push(format!("gone or changed: {line}"));
    }
    for line in current.difference(released) {
        if let Some(owner) = owner_of(line)
            && is_closed(owner, line, released)
        {
            breaks.push(format!("added to {owner}, which cannot grow: {line}"));
        }
    }
    breaks
}

/// The path of what a variant, field or method belongs to: `a::Kind` for `pub a::Kind::New(u8)`.
fn owner_of(line: &str) -> Option<&str> {
    let (_, declaration) = line.split_once("pub ")?;
    let declaration = declaration.strip_prefix("fn ").unwrap_or(declaration);
    let path = declaration.split([' ', '(', '<']).next()?;
    let (owner, _name) = path.trim_end_matches(':').rsplit_once("::")?;
    Some(owner)
}

/// Whether a program could list all of `owner`'s members of `line`'s sort.
fn is_closed(owner: &str, line: &str, released: &Listing) -> bool {
    if line.starts_with("pub fn ") {
        // The listing does not show whether a method has a default, so none is assumed.
        return is_declared(&format!("pub trait {owner}"), released);
    }
    // Declarations that are `#[non_exhaustive]` start with that, and so do not match here.
    if is_declared(&format!("pub enum {owner}"), released) {
        return true;
    }
    // Nor does the listing show private fields. A struct with public ones is taken to have none.
    let field_prefix = format!("pub {owner}::");
    let has_public_fields = released.iter().any(|old| old.starts_with(&field_prefix));
    has_public_fields && is_declared(&format!("pub struct {owner}"), released)
}

/// Whether a line is `declaration`, perhaps followed by generics, fields or bounds.
fn is_declared(declaration: &str, listing: &Listing) -> bool {
    for line in listing {
        if let Some(rest) = line.strip_prefix(declaration)
            && (rest.is_empty() || rest.starts_with(['<', '(', ' ']) || rest.starts_with(": "))
        {
            return true;
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    const RELEASED: [&str; 10] = [
        "#[non_exhaustive] pub enum a::Open",
        "pub a::Open::One",
        "pub enum a::Closed",
        "pub a::Closed::One",
        "#[non_exhaustive] pub struct a::Summary",
        "pub a::Summary::one: u64",
        "pub struct a::State",
        "pub a::State::one: u64",
        "pub trait a::Length: a::Sealed",
        "pub fn a::State::get(&self) -> u64",
    ];

    fn released() -> Listing {
        RELEASED.map(String::from).into()
    }

    fn breaks_of_adding(line: &str) -> Vec<String> {
        let mut current = released();
        current.insert(line.into());
        between(&released(), &current)
    }

    #[test]
    fn what_is_open_may_grow() {
        for line in [
            "pub a::Open::Two",
            "pub a::Open::Two(a::Closed)",
            "pub a::Summary::two: u64",
            "pub fn a::Closed::name(&self) -> &str",
            "pub fn a::State::set(&mut self, u64)",
            "pub enum a::New",
            "pub const a::State::MAX: u64",
            "impl core::Clone for a::State",
        ] {
            assert_eq!(breaks_of_adding(line), [""; 0], "{line}");
        }
    }

    #[test]
    fn what_is_closed_may_not() {
        for line in [
            "pub a::Closed::Two",
            "#[non_exhaustive] pub a::Closed::Two(u8)",
            "pub a::State::two: a::Open",
            "pub fn a::Length::get(&self) -> u64",
        ] {
            assert_eq!(breaks_of_adding(line).len(), 1, "{line}");
        }
    }

    #[test]
    fn nothing_may_go() {
        for line in RELEASED {
            let mut current = released();
            current.remove(line);
            let expected = format!("gone or changed: {line}");
            assert_eq!(between(&released(), &current), [expected]);
        }
    }
}
