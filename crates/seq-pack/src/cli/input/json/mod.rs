//! Reading a JSON array, or JSON Lines, as a stream.
//!
//! No value is ever built. A list of tokens is counted as it passes, so a tokenized dataset takes
//! no more memory than its lengths. There are four [levels](Level), from the outside in:
//!
//! | Level | In `[5, {"input_ids": [8, 9]}]` | May be |
//! |---|---|---|
//! | [`Document`] | all of it | an array of entries, or one object of JSON Lines |
//! | [`Element`] | `5`, and the object | a length, or an object |
//! | [`Field`] | `[8, 9]` | a number, or a list of tokens |
//! | `Token` | `8` and `9` | a number, a string or `null` |
//!
//! That file gives the lengths 5 and 2.

mod field;
mod level;
mod object;

use std::io::Read;

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess};
use serde_json::error::Category;

use super::fault::{in_entry, invalid, on_line};
use super::lengths::{Collector, Entry, Lengths};
use super::number::Quantity;
use super::options::ReadOptions;
use crate::{Error, ErrorKind, Result};
use field::{Field, count_tokens};
use level::{At, Level, Scalar};

pub(super) fn read(source: impl Read, options: &ReadOptions) -> Result<Lengths> {
    let mut document = Document {
        options,
        collector: Collector::new(options),
        fault_kind: ErrorKind::InvalidInput,
    };
    match document.read_to_end(source) {
        Ok(()) => Ok(document.collector.finish()),
        Err(cause) => Err(explain(&cause, document.fault_kind)),
    }
}

/// The outermost level, where the entries are gathered.
struct Document<'a> {
    options: &'a ReadOptions,
    collector: Collector,
    /// serde carries only an error's message back out, so its kind waits here.
    fault_kind: ErrorKind,
}

/// What one of a document's outermost values turned out to be.
enum Outermost {
    Array,
    Object { has_doubtful_list: bool },
}

impl Document<'_> {
    fn read_to_end(&mut self, source: impl Read) -> serde_json::Result<()> {
        let mut parser = serde_json::Deserializer::from_reader(source);
        let mut is_first = true;
        loop {
            let value = At(&mut *self).deserialize(&mut parser)?;
            let Outermost::Object { has_doubtful_list } = value else {
                // Nothing may follow an array.
                return parser.end();
            };

            // If more follows, `end` calls that a syntax error, and leaves it to be read.
            match parser.end() {
                Err(error) if error.is_syntax() => is_first = false,
                // A lone `{"sizes": [5, 7]}` is more likely all the lengths than one sequence.
                Ok(()) if is_first && has_doubtful_list => {
                    return Err(de::Error::custom(
                        "the file is one object; if its list holds the lengths, save that list \
                         alone",
                    ));
                }
                end => return end,
            }
        }
    }

    fn refuse<E: de::Error>(&mut self, error: Error) -> E {
        self.fault_kind = error.kind();
        E::custom(error)
    }
}

impl Level for &mut Document<'_> {
    type Output = Outermost;

    /// A file that starts with a scalar is read as a table, so this one follows an object.
    fn scalar<E: de::Error>(self, scalar: Scalar<'_>) -> Result<Outermost, E> {
        let text = match scalar {
            Scalar::Natural(number) => number.to_string(),
            Scalar::Negative(number) => number.to_string(),
            Scalar::Float(number) => format!("{number:?}"),
            Scalar::Text(text) => text.to_owned(),
            Scalar::Null => String::new(),
        };
        Err(E::custom(format!(
            "expected an object like the lines before, not {text:?}"
        )))
    }

    fn list<'de, A: SeqAccess<'de>>(self, mut elements: A) -> Result<Outermost, A::Error> {
        let options = self.options;
        let mut index = 0;
        while let Some(element) = elements.next_element_seed(At(Element { options }))? {
            let pushed = match element {
                Some(entry) => self.collector.push(entry),
                None => Err(invalid(
                    "it is a list; put tokens under `input_ids` in an object",
                )),
            };
            if let Err(error) = pushed {
                return Err(self.refuse(in_entry(index, error)));
            }
            index += 1;
        }
        Ok(Outermost::Array)
    }

    fn object<'de, A: MapAccess<'de>>(self, fields: A) -> Result<Outermost, A::Error> {
        let object = object::read(fields, self.options)?;
        if let Err(error) = self.collector.push(object.entry) {
            return Err(self.refuse(error));
        }
        Ok(Outermost::Object {
            has_doubtful_list: object.has_doubtful_list,
        })
    }
}

/// One element of the outermost array.
struct Element<'a> {
    options: &'a ReadOptions,
}

impl Level for Element<'_> {
    /// `None` for a bare list. `[512, 3]` could be a length and its count as well as two tokens.
    type Output = Option<Entry>;

    #[inline]
    fn scalar<E: de::Error>(self, scalar: Scalar<'_>) -> Result<Option<Entry>, E> {
        let field = Field {
            quantity: Quantity::Length,
            decimal: self.options.decimal,
        };
        let len = field.scalar(scalar)?.number;
        Ok(Some(Entry { len, count: None }))
    }

    fn list<'de, A: SeqAccess<'de>>(self, items: A) -> Result<Option<Entry>, A::Error> {
        // serde_json would call a list that is left unread a syntax error.
        count_tokens(items)?;
        Ok(None)
    }

    fn object<'de, A: MapAccess<'de>>(self, fields: A) -> Result<Option<Entry>, A::Error> {
        Ok(Some(object::read(fields, self.options)?.entry))
    }
}

/// serde_json's error as the other readers word theirs, with the line first.
fn explain(cause: &serde_json::Error, kind: ErrorKind) -> Error {
    let with_location = cause.to_string();
    let fault = match with_location.rsplit_once(" at line ") {
        Some((fault, _)) => fault,
        None => &with_location,
    };
    let message = match cause.classify() {
        Category::Eof => format!("the file is truncated: {fault}"),
        Category::Syntax => format!(
            "{fault} at column {}; JSON has no comments, NaN or code fences",
            cause.column()
        ),
        Category::Data | Category::Io => fault.to_owned(),
    };

    // At column 0 the parser has just looked at the end of the line before. An error that it gave
    // no location is at line 0.
    let line = match cause.column() {
        0 => cause.line().saturating_sub(1),
        _ => cause.line(),
    };
    on_line(line.max(1) as u64, Error::new(kind, message))
}

#[cfg(test)]
mod tests {
    use test_support::assert_refused;

    use super::*;

    fn lens_with(options: ReadOptions, text: &str) -> Result<Vec<u32>> {
        read(text.as_bytes(), &options)?.expand()
    }

    fn lens(text: &str) -> Result<Vec<u32>> {
        lens_with(ReadOptions::new(), text)
    }

    #[test]
    fn the_worked_example() {
        assert_eq!(lens(r#"[5, {"input_ids": [8, 9]}]"#).unwrap(), [5, 2]);
    }

    #[test]
    fn each_object_is_judged_alone() {
        let file = r#"
            {"id": 1, "length": 5.0}
            {"tokens": ["a", null, -100], "meta": {"length": 99}}
            {"input_ids": [8, 9], "seq_len": "2"}
        "#;
        assert_eq!(lens(file).unwrap(), [5, 3, 2]);
    }

    #[test]
    fn the_decimal_mark_is_only_for_numbers_in_quotes() {
        let options = ReadOptions::new().decimal(',');
        assert_eq!(
            lens_with(options, r#"[2.000, "2.000"]"#).unwrap(),
            [2, 2000]
        );
    }

    #[test]
    fn a_count_beside_other_data_needs_an_option() {
        assert_eq!(lens(r#"{"id": 1, "len": 5, "n": 2}"#).unwrap(), [5, 5]);

        let file = r#"{"text": "a", "len": 5, "n": 2}"#;
        assert_refused(lens(file), "could make this a histogram");

        let counted = ReadOptions::new().count_column("N");
        assert_eq!(lens_with(counted, file).unwrap(), [5, 5]);
        let uncounted = ReadOptions::new().no_counts();
        assert_eq!(lens_with(uncounted, file).unwrap(), [5]);
        let mistaken = ReadOptions::new().count_column("docs");
        assert_refused(lens_with(mistaken, file), r#"the count "docs" is missing"#);
    }

    #[test]
    fn a_list_of_unknown_things_is_tokens_only_if_there_are_several() {
        let options = ReadOptions::new().column("sizes");
        let line = "{\"sizes\": [5, 7]}\n";
        assert_refused(lens_with(options.clone(), line), "the file is one object");
        assert_eq!(lens_with(options, &line.repeat(2)).unwrap(), [2, 2]);
    }

    #[test]
    fn a_refusal_names_its_line() {
        let cases = [
            ("[5,\n[512, 3]]", "line 2: entry 1: it is a list"),
            ("[5,\n-1\n]", "line 2: the length \"-1\" is negative"),
            ("[5,\ntrue]", "line 2: invalid type: boolean"),
            ("[5]\n[7]", "line 2: trailing characters"),
            ("{\"len\": 5}\n7\n", "line 2: expected an object"),
            ("{\"len\": 5}\n{\"len\":", "line 2: the file is truncated"),
            ("{\"len\": {}}", "line 1: invalid type: map"),
            ("{\"tokens\": [[5, 7]]}", "expected a token, in a flat list"),
        ];
        for (text, message) in cases {
            assert_refused(lens(text), message);
        }
    }
}
