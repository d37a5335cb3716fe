//! Getting a `.npy` file's header safely through npyz.
//!
//! A header is a Python dictionary, after a magic string, a version and its own length:
//!
//! ```text
//! {'descr': '<i4', 'fortran_order': False, 'shape': (5,), }
//! ```
//!
//! npyz parses it, but trusts it. It allocates whatever length is claimed, takes at least twice as
//! long for each level of brackets, and multiplies the shape with no check for overflow. So the
//! text is taken out and checked for those three first. It is also respelled, since npyz refuses
//! some forms that other writers use.

use std::fmt::Display;
use std::io::{self, Read};

use npyz::NpyHeader;

use crate::cli::input::fault::{invalid, read_failure};
use crate::{Error, Result};

pub(in crate::cli::input) const MAGIC: &[u8] = b"\x93NUMPY";

/// Free: the longest header. By default numpy itself reads none so long.
const MAX_HEADER_LEN: u32 = 1 << 16;

/// Free: the longest header once its spaces are gone. One with 64 axes, which is numpy's most, is
/// far shorter.
const MAX_TEXT_LEN: usize = 1 << 10;

/// Free: the most brackets that a header may open. A vector's opens two, for the dictionary and
/// the shape, and a unit of time in the dtype takes one more.
const MAX_BRACKETS: usize = 3;

/// Free: the most characters of a header that a message quotes.
const MAX_CHARACTERS_SHOWN: usize = 80;

/// Frozen: spellings that are read although npyz does not take them, each beside one that it
/// takes. They apply in this order.
const RESPELLINGS: [(&str, &str); 8] = [
    // Python 2 marks a long integer, as in `(5L,)`.
    ("L,", ","),
    ("L)", ")"),
    // As a list, a shape may lack the comma of `(5,)`.
    ("(", "["),
    (")", "]"),
    // Integers in the writer's own byte order, or in none, are taken to be little-endian.
    ("'=i", "'<i"),
    ("'=u", "'<u"),
    ("'|i", "'<i"),
    ("'|u", "'<u"),
];

/// Reads the header, and leaves `source` at the first element.
pub(super) fn read(source: &mut impl Read) -> Result<NpyHeader> {
    let text = read_text(source)?;
    let no_plain_header =
        format!("its .npy header {text:.MAX_CHARACTERS_SHOWN$} has no plain dtype and shape");

    let brackets = text.matches(['{', '(', '[']).count();
    if text.len() > MAX_TEXT_LEN || brackets > MAX_BRACKETS {
        return Err(invalid(no_plain_header));
    }
    let dictionary = respell(&text);
    check_sizes(&dictionary)?;

    match parse(&dictionary) {
        Ok(header) => Ok(header),
        Err(cause) => {
            // After its first line, a syntax error quotes the whole header.
            let cause = cause.to_string();
            let first_line = cause.lines().next().unwrap_or_default();
            Err(invalid(format!("{no_plain_header}: {first_line}")))
        }
    }
}

/// The header's text, with no spaces and one kind of quote.
fn read_text(source: &mut impl Read) -> Result<String> {
    let magic_and_version: [u8; 8] = read_bytes(source)?;
    let len = match magic_and_version.strip_prefix(MAGIC) {
        Some([1, _]) => u32::from(u16::from_le_bytes(read_bytes(source)?)),
        Some([2 | 3, _]) => u32::from_le_bytes(read_bytes(source)?),
        _ => {
            let message = "it does not start as a .npy file of version 1, 2 or 3 does";
            return Err(invalid(message));
        }
    };
    if len > MAX_HEADER_LEN {
        return Err(invalid(format!("its .npy header claims {len} bytes")));
    }

    let mut bytes = vec![0; len as usize];
    source.read_exact(&mut bytes).map_err(missing_header)?;
    let text = String::from_utf8_lossy(&bytes);
    Ok(text.replace(char::is_whitespace, "").replace('"', "'"))
}

fn read_bytes<const N: usize>(source: &mut impl Read) -> Result<[u8; N]> {
    let mut bytes = [0; N];
    source.read_exact(&mut bytes).map_err(missing_header)?;
    Ok(bytes)
}

/// The dictionary as npyz takes it. What follows it is padding, whatever the writer padded with.
fn respell(text: &str) -> String {
    let mut dictionary = match text.rfind('}') {
        Some(end) => text[..=end].to_owned(),
        None => text.to_owned(),
    };
    for (refused, taken) in RESPELLINGS {
        dictionary = dictionary.replace(refused, taken);
    }

    // npyz insists on a memory order, which a vector does not need. If the header gives one, that
    // comes later and wins.
    dictionary.replacen('{', "{'fortran_order':False,", 1)
}

/// Refuses a shape whose sizes npyz could not multiply. They are a header's only bare numbers.
fn check_sizes(dictionary: &str) -> Result<()> {
    let sizes: Vec<&str> = dictionary
        .split(['{', '}', '[', ']', ':', ','])
        .filter(|word| matches!(word.as_bytes(), [b'0'..=b'9' | b'+' | b'-' | b'.', ..]))
        .collect();

    let mut product = 1u64;
    for size in &sizes {
        let size: u64 = size.parse().map_err(|_| not_a_vector(&sizes))?;
        // A size of 0 is no excuse, since the strides multiply the others without it.
        product = product
            .checked_mul(size.max(1))
            .ok_or_else(|| not_a_vector(&sizes))?;
    }
    Ok(())
}

/// npyz takes a header only as the start of a file, so this gives it one of version 2.0.
fn parse(dictionary: &str) -> io::Result<NpyHeader> {
    let len = (dictionary.len() as u32).to_le_bytes();
    let file = [MAGIC, &[2, 0], &len, dictionary.as_bytes()].concat();
    NpyHeader::from_reader(&file[..])
}

pub(super) fn not_a_vector(shape: &[impl Display]) -> Error {
    let sizes: Vec<String> = shape.iter().map(ToString::to_string).collect();
    let tuple = match &sizes[..] {
        [size] => format!("({size},)"),
        _ => format!("({})", sizes.join(",")),
    };
    invalid(format!(
        "it has the shape {tuple}, but should be one length for each sequence"
    ))
}

fn missing_header(cause: io::Error) -> Error {
    read_failure(cause, "in its .npy header")
}

#[cfg(test)]
pub(super) mod tests {
    use test_support::assert_refused;

    use super::*;

    /// The start of a file of version 1.0.
    pub(in crate::cli::input::npy) fn with_header(text: &str) -> Vec<u8> {
        let len = u16::try_from(text.len()).unwrap().to_le_bytes();
        [MAGIC, &[1, 0], &len, text.as_bytes()].concat()
    }

    fn header(text: &str) -> Result<NpyHeader> {
        read(&mut &with_header(text)[..])
    }

    #[test]
    fn other_writers_spellings_are_read() {
        let spellings = [
            "{'descr': '<i4', 'fortran_order': False, 'shape': (5,), }   \n",
            "{'descr': '<i4', 'fortran_order': True, 'shape': (5L,), }",
            "{\"shape\": (5),\n \"descr\": \"=i4\"}",
            "{'descr':'|i4','fortran_order':False,'shape':(5L)}\0\0\0",
        ];
        for text in spellings {
            let header = header(text).unwrap();
            assert_eq!(header.dtype().descr(), "'<i4'", "{text}");
            assert_eq!(header.shape(), [5], "{text}");
        }
    }

    #[test]
    fn a_huge_header_is_refused_before_it_is_allocated() {
        let file = b"\x93NUMPY\x02\x00\xff\xff\xff\xff";
        assert_refused(read(&mut &file[..]), "claims 4294967295 bytes");
    }

    #[test]
    fn a_deep_or_long_header_is_refused_before_it_is_parsed() {
        for bracket in ["{", "(", "["] {
            assert_refused(header(&bracket.repeat(100)), "no plain dtype and shape");
        }

        let many_axes = format!("{{'descr': '<i4', 'shape': ({})}}", "1,".repeat(30_000));
        assert_refused(header(&many_axes), "no plain dtype and shape");
    }

    #[test]
    fn a_shape_that_overflows_is_refused_before_it_is_multiplied() {
        let shapes = [
            "(4294967296,4294967296)",
            "(0,4294967296,4294967296)",
            "(0xffffffffff,0xffffffffff)",
            "(-1,)",
        ];
        for shape in shapes {
            let text = format!("{{'descr': '<i4', 'shape': {shape}}}");
            assert_refused(header(&text), &format!("it has the shape {shape}"));
        }
    }

    #[test]
    fn a_damaged_header_is_refused_in_one_line() {
        assert_refused(header("{'descr': '<i4'}"), "missing key 'shape'");

        let Err(error) = header("{'descr': <i4") else {
            panic!("it is not Python");
        };
        assert_eq!(error.to_string().lines().count(), 1);
    }

    #[test]
    fn a_file_can_end_anywhere_in_its_header() {
        let file = with_header("{'descr': '<i4', 'shape': (5,)}");
        for end in 0..file.len() {
            assert_refused(read(&mut &file[..end]), "truncated in its .npy header");
        }
    }
}
