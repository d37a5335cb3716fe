//! Reading lengths as people have them.
//!
//! [`format`](mod@format) tells what a file is from its start. That format's reader then streams
//! the file's *entries* into a [`Collector`](lengths::Collector), which holds the limits that all
//! formats share. An entry is a length, with a count if the file is a histogram. So it becomes one
//! row of the plan, or as many as its count says.
//!
//! Nothing seeks or reads twice, so a pipe is as good as a file.

mod fault;
mod format;
mod json;
mod lengths;
mod names;
mod npy;
mod number;
mod options;
mod table;

use std::io::{BufReader, Read};

use encoding_rs::{UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::Result;
use format::{Format, Head, TextFormat};
pub use lengths::Lengths;
pub use options::ReadOptions;

/// Free: the bytes of text that are decoded at a time.
const TEXT_BUFFER_LEN: usize = 1 << 16;

/// What [`read_lengths`] found in a file.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Contents {
    /// The lengths, in the file's order.
    pub lengths: Lengths,
}

/// Reads the lengths of a dataset's sequences, as the command does.
///
/// The format is told from the content: one length on a line, CSV or TSV, a `length,count`
/// histogram, a JSON array, JSON Lines or `.npy`. Text is UTF-8 or UTF-16. `source` needs no buffer
/// of its own, and is read to its end unless there is an error.
///
/// ```
/// use seq_pack::cli::{Lengths, ReadOptions, read_lengths};
///
/// let file = r#"
///     {"text": "Hello there", "input_ids": [15496, 612]}
///     {"text": "Hi", "input_ids": [17250]}
/// "#;
/// let contents = read_lengths(file.as_bytes(), &ReadOptions::new())?;
/// assert_eq!(contents.lengths, Lengths::Listed(vec![2, 1]));
///
/// let error = read_lengths("5\n-3\n".as_bytes(), &ReadOptions::new()).unwrap_err();
/// assert_eq!(error.to_string(), r#"line 2: the length "-3" is negative"#);
/// # Ok::<(), seq_pack::Error>(())
/// ```
///
/// # Errors
///
/// The message names the line or the entry and, where a file is ambiguous, the command's flag that
/// settles it. The kind is:
///
/// - [`TooLong`](crate::ErrorKind::TooLong) for a length over [`ReadOptions::capacity`];
/// - [`TooLarge`](crate::ErrorKind::TooLarge) for a length that fits a `u64` but is over
///   [`MAX_TOKENS`](crate::MAX_TOKENS), or for more lengths than fit in memory;
/// - [`InvalidInput`](crate::ErrorKind::InvalidInput) for any other fault in the file or the
///   options, and for a failure of `source`.
pub fn read_lengths(mut source: impl Read, options: &ReadOptions) -> Result<Contents> {
    options.check()?;
    let lengths = read_any_format(&mut source, options)?;
    Ok(Contents { lengths })
}

/// The source is `dyn` so that the readers are compiled once, and not for each kind of source.
fn read_any_format(source: &mut dyn Read, options: &ReadOptions) -> Result<Lengths> {
    let head = Head::read(source)?;
    let whole = head.bytes().chain(source);

    match Format::detect(&head, &options.extension)? {
        Format::Npy => npy::read(BufReader::new(whole), options),
        Format::Text => read_text(&mut decode(whole, head.bytes()), options),
    }
}

/// The text in `source`, which starts with `first_bytes`, as UTF-8 with no byte-order mark.
///
/// Bytes that are not UTF-8 pass through, so Latin-1 in a column that is not read does no harm.
fn decode(source: impl Read, first_bytes: &[u8]) -> impl Read {
    // UTF-16 with no byte-order mark shows in the zero half of its first character.
    let unmarked_encoding = match first_bytes {
        [1..=255, 0, ..] => Some(UTF_16LE),
        [0, 1..=255, ..] => Some(UTF_16BE),
        _ => None,
    };
    DecodeReaderBytesBuilder::new()
        .encoding(unmarked_encoding)
        .utf8_passthru(true)
        .strip_bom(true)
        .build(source)
}

fn read_text(text: &mut dyn Read, options: &ReadOptions) -> Result<Lengths> {
    let head = Head::read(text)?;
    let whole = BufReader::with_capacity(TEXT_BUFFER_LEN, head.bytes().chain(text));

    match TextFormat::detect(&head, &options.extension)? {
        TextFormat::Json => json::read(whole, options),
        TextFormat::Table => {
            let schema = table::Schema::propose(&head, options)?;
            table::read(whole, &schema, options)
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io;

    use test_support::assert_refused;

    use super::*;
    use crate::ErrorKind;

    fn read(source: impl Read) -> Result<Vec<u32>> {
        read_lengths(source, &ReadOptions::new())?.lengths.expand()
    }

    #[test]
    fn utf_16_needs_no_byte_order_mark() {
        assert_eq!(read(&b"5\0\n\x007\0"[..]).unwrap(), [5, 7]);
        assert_eq!(read(&b"\x005\0\n\x007"[..]).unwrap(), [5, 7]);
    }

    #[test]
    fn latin_1_in_another_column_does_no_harm() {
        assert_eq!(read(&b"text,length\ncaf\xe9,5\n"[..]).unwrap(), [5]);
    }

    #[test]
    fn nothing_is_lost_where_the_head_ends() {
        let lens: Vec<u32> = (0..100_000).collect();
        let lines: String = lens.iter().map(|len| format!("{len}\n")).collect();
        assert!(!Head::read(&mut lines.as_bytes()).unwrap().is_whole_file());
        assert_eq!(read(lines.as_bytes()).unwrap(), lens);
    }

    #[test]
    fn a_fault_has_the_same_kind_in_each_text_format() {
        let options = ReadOptions::new().capacity(10);
        let cases = [
            ("-1", ErrorKind::InvalidInput),
            ("11", ErrorKind::TooLong),
            ("2147483648", ErrorKind::TooLarge),
        ];
        for (len, kind) in cases {
            for file in [len, &format!("[{len}]"), &format!(r#"{{"length":{len}}}"#)] {
                let error = read_lengths(file.as_bytes(), &options).unwrap_err();
                assert_eq!(error.kind(), kind, "{file}");
            }
        }
    }

    #[test]
    fn a_source_that_fails_is_not_taken_to_have_ended() {
        struct Unplugged;

        impl Read for Unplugged {
            fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
                Err(io::Error::other("the disk is gone"))
            }
        }

        for line in ["5\n", "{\"length\": 5}\n"] {
            // One fails inside the head, and the other after it.
            for start in [line.to_owned(), line.repeat(300_000 / line.len())] {
                assert_refused(read(start.as_bytes().chain(Unplugged)), "the disk is gone");
            }
        }
    }
}
