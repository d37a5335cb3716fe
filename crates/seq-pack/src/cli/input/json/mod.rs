//! Reading a JSON array, or JSON Lines, as a stream. Lists of tokens are counted and never held.

use std::fmt;
use std::io::Read;

use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::error::Category;

use super::names::{Role, is_named, role};
use super::{Lengths, Reading, number};

pub(super) fn read(source: impl Read, reading: &Reading) -> super::Result<Lengths> {
    let (mut deserializer, mut lengths) = (
        serde_json::Deserializer::from_reader(source),
        Lengths::Listed(Vec::new()),
    );
    let mut is_first = true;
    let mut all = || loop {
        let found = Node {
            reading,
            place: Place::Top(&mut lengths),
        }
        .deserialize(&mut deserializer)?;
        match deserializer.end() {
            Err(error) if error.is_syntax() && !found.is_list => is_first = false,
            Ok(()) if is_first && found.lists_unknown_things => {
                return Err(Error::custom(
                    "the file is one object; if its list holds the lengths, save that list alone",
                ));
            }
            end => return end,
        }
    };
    all().map_err(|error| {
        // At column 0 the parser has just looked at the end of the line before.
        let (line, message) = (
            error
                .line()
                .saturating_sub((error.column() == 0).into())
                .max(1),
            error.to_string(),
        );
        let message = message
            .rsplit_once(" at line ")
            .map_or(&message[..], |(message, _)| message);
        match error.classify() {
            Category::Eof => format!("line {line}: the file is truncated: {message}"),
            Category::Syntax => {
                format!(
                    "line {line}: {message} at column {}; JSON has no comments, NaN or code fences",
                    error.column()
                )
            }
            _ => format!("line {line}: {message}"),
        }
    })?;
    Ok(lengths)
}

enum Place<'a> {
    /// An array of rows, or one object of many.
    Top(&'a mut Lengths),
    /// A length, a list of tokens, or an object with either.
    Row,
    /// A length, a list of tokens or a count.
    Field(&'static str),
    /// One token of a list.
    Token,
}

struct Node<'a> {
    reading: &'a Reading,
    place: Place<'a>,
}

#[derive(Clone, Copy, Default)]
struct Found {
    len: u64,
    count: Option<u64>,
    is_list: bool,
    /// An object whose length is that of a list not named as tokens.
    lists_unknown_things: bool,
}

impl<'de> DeserializeSeed<'de> for Node<'_> {
    type Value = Found;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Found, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'a> Node<'a> {
    fn child(&self, place: Place<'a>) -> Node<'a> {
        Node {
            reading: self.reading,
            place,
        }
    }

    fn number<E: Error>(self, text: &str, decimal: Option<char>) -> Result<Found, E> {
        let what = match self.place {
            Place::Token => return Ok(Found::default()),
            Place::Top(_) => {
                return Err(E::custom(format!(
                    "expected an object like the lines before, not {text:?}"
                )));
            }
            Place::Field(what) => what,
            Place::Row => "length",
        };
        Ok(Found {
            len: number::parse(text.as_bytes(), decimal, what).map_err(E::custom)?,
            ..Found::default()
        })
    }
}

impl<'de> Visitor<'de> for Node<'_> {
    type Value = Found;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if matches!(self.place, Place::Token) {
            "a token, in a flat list"
        } else {
            "a length or a list of tokens"
        })
    }

    fn visit_u64<E: Error>(self, len: u64) -> Result<Found, E> {
        if matches!(self.place, Place::Top(_)) {
            self.number(&len.to_string(), None)
        } else {
            Ok(Found {
                len,
                ..Found::default()
            })
        }
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<Found, E> {
        self.number(&value.to_string(), None)
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<Found, E> {
        self.number(&format!("{value:?}"), Some('.'))
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Found, E> {
        let decimal = self.reading.decimal;
        self.number(text, decimal)
    }

    fn visit_unit<E: Error>(self) -> Result<Found, E> {
        self.number("", None)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Found, A::Error> {
        let (reading, mut found) = (
            self.reading,
            Found {
                is_list: true,
                ..Found::default()
            },
        );
        match &mut self.place {
            Place::Token => return Err(Error::invalid_type(serde::de::Unexpected::Seq, &self)),
            Place::Top(lengths) => {
                while let Some(row) = items.next_element_seed(Node {
                    reading,
                    place: Place::Row,
                })? {
                    // A short list here is more likely a pair of a length and a count than the tokens of a sequence.
                    let pushed = if row.is_list {
                        Err("it is a list; put tokens under `input_ids` in an object".into())
                    } else {
                        lengths.push(row.len, row.count, reading)
                    };
                    pushed.map_err(|cause: String| {
                        Error::custom(format!("entry {}: {cause}", found.len))
                    })?;
                    found.len += 1;
                }
            }
            _ => {
                while items
                    .next_element_seed(Node {
                        reading,
                        place: Place::Token,
                    })?
                    .is_some()
                {
                    found.len += 1;
                }
            }
        }
        Ok(found)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Found, A::Error> {
        if matches!(self.place, Place::Field(_) | Place::Token) {
            return Err(Error::invalid_type(serde::de::Unexpected::Map, &self));
        }
        let Reading {
            column,
            count_column,
            no_counts,
            ..
        } = self.reading;
        let (mut length, mut count, mut others) = (None::<(String, u64)>, None, Vec::new());
        let mut lists_unknown_things = false;
        while let Some(name) = fields.next_key::<String>()? {
            let role = if name == "input_ids" {
                Role::Tokens
            } else {
                role(&name)
            };
            if count_column
                .as_ref()
                .map_or(role == Role::Count && !no_counts, |wanted| {
                    is_named(&name, wanted)
                })
            {
                count = Some(
                    fields
                        .next_value_seed(self.child(Place::Field("count")))?
                        .len,
                );
            } else if column
                .as_ref()
                .map_or(role.is_length() || role == Role::Tokens, |wanted| {
                    is_named(&name, wanted)
                })
            {
                let Found { len, is_list, .. } =
                    fields.next_value_seed(self.child(Place::Field("length")))?;
                if is_list && role.is_length() {
                    return Err(Error::custom(format!(
                        "the field {name:?} is a list; save that list alone, as a JSON array"
                    )));
                }
                lists_unknown_things |= is_list && role != Role::Tokens;
                if let Some((other, earlier)) = length
                    .replace((name.clone(), len))
                    .filter(|(_, earlier)| *earlier != len)
                {
                    return Err(Error::custom(format!(
                        "{other:?} gives the length {earlier}, but {name:?} gives {len}; choose one with --field"
                    )));
                }
            } else {
                fields.next_value::<IgnoredAny>()?;
                others.extend((role != Role::Index && others.len() < 20).then_some(name));
            }
        }
        let wanted = column
            .as_ref()
            .map_or("`length` or `input_ids`".into(), |wanted| {
                format!("{wanted:?}")
            });
        let (_, len) = length.ok_or_else(|| {
            Error::custom(format!(
                "the length is missing: there is no {wanted} among {others:?}; choose a field with --field"
            ))
        })?;
        match (count, count_column) {
            (Some(_), None) if !others.is_empty() => {
                return Err(Error::custom(
                    "a count could make this a histogram; pass --count-column or --no-counts",
                ));
            }
            (None, Some(wanted)) => {
                return Err(Error::custom(format!("the count {wanted:?} is missing")));
            }
            _ => {}
        }
        if let Place::Top(lengths) = self.place {
            lengths
                .push(len, count, self.reading)
                .map_err(Error::custom)?;
        }
        Ok(Found {
            len,
            count,
            is_list: false,
            lists_unknown_things,
        })
    }
}
