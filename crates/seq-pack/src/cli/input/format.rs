//! Telling a file's format from its start.
//!
//! It takes two looks. The raw bytes show whether the file is in a binary format. If not, it is
//! decoded, and the text shows whether it is JSON or a table. An extension only breaks ties, since
//! a pipe has none.

use std::io::Read;

use super::fault::{invalid, unreadable};
use super::npy;
use crate::Result;

/// Frozen: the bytes from which a file's format and columns are told. Another number could choose
/// other columns.
const HEAD_LEN: usize = 1 << 18;

/// Frozen: a zero among this many first bytes means that a file is not text. Further on, it may
/// just be in a cell that is not read.
const ZERO_FREE_LEN: usize = 16;

/// The start of a file, or of its decoded text.
pub(super) struct Head {
    bytes: Vec<u8>,
}

impl Head {
    /// Takes the head from `source`, and leaves the rest there.
    pub(super) fn read(source: &mut dyn Read) -> Result<Head> {
        let mut bytes = Vec::new();
        source
            .take(HEAD_LEN as u64)
            .read_to_end(&mut bytes)
            .map_err(unreadable)?;
        Ok(Head { bytes })
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Whether the file is known to end here.
    pub(super) fn is_whole_file(&self) -> bool {
        self.bytes.len() < HEAD_LEN
    }
}

/// What a file is, by its raw bytes.
#[derive(Debug, PartialEq)]
pub(super) enum Format {
    Npy,
    Text,
}

impl Format {
    pub(super) fn detect(head: &Head, extension: &str) -> Result<Format> {
        if let Some(description) = describe_unsupported(head.bytes()) {
            return Err(invalid(format!("it is {description}")));
        }
        // A damaged `.npy` file is better refused as that than tried as text.
        if head.bytes().starts_with(npy::MAGIC) || extension == "npy" {
            return Ok(Format::Npy);
        }
        Ok(Format::Text)
    }
}

/// The name of a format that is recognised but not read, and what to do about it.
fn describe_unsupported(bytes: &[u8]) -> Option<&'static str> {
    let description = match bytes {
        [0x1f, 0x8b, ..] => "compressed with gzip; pipe it through zcat",
        [0x28, 0xb5, 0x2f, 0xfd, ..] => "compressed with zstd; pipe it through zstdcat",
        [b'P', b'K', 3, 4, ..] => "a zip archive, such as .xlsx or .npz; save it as CSV or .npy",
        [0xd0, 0xcf, 0x11, 0xe0, ..] => "an Excel workbook; save it as CSV",
        [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => "UTF-32; save it as UTF-8",
        _ if bytes.starts_with(b"PAR1") => "Parquet; save its lengths as CSV or .npy",
        _ if bytes.starts_with(b"ARROW1") => "Arrow; save its lengths as CSV or .npy",
        _ => return None,
    };
    Some(description)
}

/// What a text is, once it is decoded.
#[derive(Debug, PartialEq)]
pub(super) enum TextFormat {
    /// A JSON array, or JSON Lines.
    Json,
    /// Delimited text. One length on a line is a table of one column.
    Table,
}

impl TextFormat {
    pub(super) fn detect(head: &Head, extension: &str) -> Result<TextFormat> {
        let first_character = head.bytes().trim_ascii_start().first();
        if first_character.is_none() && head.is_whole_file() {
            return Err(invalid("it is empty"));
        }
        if head.bytes().iter().take(ZERO_FREE_LEN).any(|&b| b == 0) {
            return Err(invalid("it is neither text nor .npy"));
        }

        let is_json = match first_character {
            // A table's title can start with a bracket too, as `[draft]` does.
            Some(b'[' | b'{') => !matches!(extension, "csv" | "tsv"),
            // A code fence or a comment is not JSON, but only the JSON reader would say so.
            Some(b'`' | b'/' | b'#') => extension.contains("json"),
            _ => false,
        };
        if is_json {
            Ok(TextFormat::Json)
        } else {
            Ok(TextFormat::Table)
        }
    }
}

#[cfg(test)]
mod tests {
    use test_support::assert_refused;

    use super::*;

    fn head(mut bytes: &[u8]) -> Head {
        Head::read(&mut bytes).unwrap()
    }

    #[test]
    fn npy_is_known_by_its_start_or_its_extension() {
        assert_eq!(Format::detect(&head(npy::MAGIC), "csv"), Ok(Format::Npy));
        assert_eq!(Format::detect(&head(b"5\n"), "npy"), Ok(Format::Npy));
        assert_eq!(Format::detect(&head(b"5\n"), ""), Ok(Format::Text));
    }

    #[test]
    fn a_format_that_is_not_read_is_named() {
        let cases: [(&[u8], &str); 8] = [
            (b"\x1f\x8b\x08", "gzip"),
            (b"\x28\xb5\x2f\xfd", "zstd"),
            (b"PK\x03\x04", "a zip archive"),
            (b"\xd0\xcf\x11\xe0", "Excel"),
            (b"\xff\xfe\0\0", "UTF-32"),
            (b"\0\0\xfe\xff", "UTF-32"),
            (b"PAR1", "Parquet"),
            (b"ARROW1", "Arrow"),
        ];
        for (start, name) in cases {
            assert_refused(Format::detect(&head(start), "npy"), name);
        }
    }

    #[test]
    fn an_extension_only_breaks_ties() {
        let cases = [
            (" [5, 7]", "", TextFormat::Json),
            ("[draft]", "csv", TextFormat::Table),
            ("# lengths", "", TextFormat::Table),
            ("# lengths", "jsonl", TextFormat::Json),
            ("5\n7\n", "json", TextFormat::Table),
        ];
        for (text, extension, format) in cases {
            let detected = TextFormat::detect(&head(text.as_bytes()), extension);
            assert_eq!(detected, Ok(format), "{text:?} in .{extension}");
        }
    }

    #[test]
    fn blank_or_binary_text_is_refused() {
        assert_refused(TextFormat::detect(&head(b" \r\n"), ""), "it is empty");
        assert_refused(TextFormat::detect(&head(b"MMID\0"), ""), "neither text");
    }
}
