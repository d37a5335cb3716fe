//! Stepping through JSON without building it.
//!
//! Each value is checked and then reduced to what a length needs of it: a list to the number of its
//! items, and a string to its first bytes. So `[9, 9, 0]` becomes a [`List`] with a width of 3 and
//! one zero, and a row of any size takes no memory.
//!
//! `serde_json` would refuse the `NaN` that Python writes, hold a whole string in order to say that
//! it is one, and tell the line only of an error.

use std::io::{self, Read};

use serde::de::IgnoredAny;

use crate::cli::input::fault::{invalid, unreadable};
use crate::cli::input::source::BUFFER_LEN;
use crate::{Error, ErrorKind, Result};

/// Free: the most bytes that are kept of a string or a number.
const MAX_TEXT_LEN: usize = 1 << 9;
/// Ends a text that was longer. It is no UTF-8, so the text is then no number and no known name.
const CUT_MARK: u8 = 0xff;
/// Free: how deep lists and objects may lie in each other. Each level takes a call.
const MAX_DEPTH: usize = 256;
/// Free: the most digits that are read with no check for overflow. An `i64` holds any 18.
const MAX_PLAIN_DIGITS: usize = 18;

/// What Python writes for the floats that JSON lacks.
const PYTHON_FLOATS: [&[u8]; 3] = [b"NaN", b"Infinity", b"-Infinity"];

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Value {
    Integer(i64),
    /// Any other number, which [`Scanner::text`] spells.
    Number,
    /// [`Scanner::text`] has it without its quotes, but with its escapes.
    String,
    Bool(bool),
    Null,
    List(List),
    Object,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct List {
    pub(super) width: u64,
    /// The items that are 0 or `false`.
    pub(super) zeros: u64,
    /// Whether each item is a boolean, or a number that is not negative.
    pub(super) could_be_mask: bool,
    /// Whether no item is a list or an object.
    pub(super) is_flat: bool,
}

pub(super) struct Scanner<'a> {
    source: &'a mut dyn Read,
    buffer: Vec<u8>,
    /// `buffer[next..end]` is not yet scanned.
    next: usize,
    end: usize,
    /// The bytes of the file that came before the buffer's.
    buffer_start: u64,
    /// The line of the last thing that was looked at, from 1, and where in the file it starts.
    line: u64,
    line_start: u64,
    /// The start of the last string or number.
    pub(super) text: Vec<u8>,
}

impl Scanner<'_> {
    pub(super) fn new(source: &mut dyn Read) -> Scanner<'_> {
        Scanner {
            source,
            buffer: vec![0; BUFFER_LEN],
            next: 0,
            end: 0,
            buffer_start: 0,
            line: 1,
            line_start: 0,
            text: Vec::new(),
        }
    }

    pub(super) fn line(&self) -> u64 {
        self.line
    }

    fn position(&self) -> u64 {
        self.buffer_start + self.next as u64
    }

    #[inline]
    fn peek_byte(&mut self) -> Result<Option<u8>> {
        if self.next == self.end && !self.refill()? {
            return Ok(None);
        }
        Ok(Some(self.buffer[self.next]))
    }

    /// Returns whether the file had more.
    #[cold]
    fn refill(&mut self) -> Result<bool> {
        loop {
            match self.source.read(&mut self.buffer) {
                Ok(len) => {
                    self.buffer_start += self.end as u64;
                    self.next = 0;
                    self.end = len;
                    return Ok(len > 0);
                }
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                Err(cause) => return Err(unreadable(cause)),
            }
        }
    }

    /// The first byte after any white space, which is left to be read.
    #[inline]
    pub(super) fn peek(&mut self) -> Result<Option<u8>> {
        loop {
            match self.peek_byte()? {
                Some(b' ' | b'\t') => self.next += 1,
                Some(byte @ (b'\n' | b'\r')) => self.end_line(byte)?,
                other => return Ok(other),
            }
        }
    }

    fn end_line(&mut self, byte: u8) -> Result<()> {
        self.next += 1;
        if byte == b'\r' && self.peek_byte()? == Some(b'\n') {
            self.next += 1;
        }
        // The end of a file's last line starts no other.
        if self.peek_byte()?.is_some() {
            self.line += 1;
            self.line_start = self.position();
        }
        Ok(())
    }

    /// Steps into the list or object that [`peek`](Self::peek) has found, and returns whether it
    /// has an item before its `closer`.
    pub(super) fn open(&mut self, closer: u8) -> Result<bool> {
        self.next += 1;
        let is_empty = self.peek()? == Some(closer);
        self.next += usize::from(is_empty);
        Ok(!is_empty)
    }

    /// Steps over what follows an item, and returns whether another comes before the `closer`.
    #[inline]
    pub(super) fn has_more(&mut self, closer: u8) -> Result<bool> {
        let byte = self.peek()?;
        if byte != Some(b',') && byte != Some(closer) {
            return Err(self.unexpected(&format!("`,` or `{}`", char::from(closer))));
        }
        self.next += 1;
        Ok(byte == Some(b','))
    }

    /// Reads a field's name into [`text`](Self::text), and steps over its colon.
    pub(super) fn key(&mut self) -> Result<()> {
        if self.peek()? != Some(b'"') {
            return Err(self.unexpected("a name in double quotes"));
        }
        self.string()?;
        if self.peek()? != Some(b':') {
            return Err(self.unexpected("`:`"));
        }
        self.next += 1;
        Ok(())
    }

    /// Reads a value that lies in `depth` lists and objects.
    #[inline]
    pub(super) fn value(&mut self, depth: usize) -> Result<Value> {
        let first = self.peek()?;
        // Nearly all of a tokenized dataset is these.
        if let Some(integer) = self.plain_integer() {
            return Ok(Value::Integer(integer));
        }
        self.other_value(first, depth)
    }

    /// Takes a short integer, if all of it is in the buffer.
    #[inline]
    fn plain_integer(&mut self) -> Option<i64> {
        let rest = &self.buffer[self.next..self.end];
        let sign_len = usize::from(rest.first() == Some(&b'-'));
        let digits = &rest[sign_len..];

        let mut magnitude = 0;
        for (len, &byte) in digits.iter().enumerate().take(MAX_PLAIN_DIGITS) {
            if byte.is_ascii_digit() {
                magnitude = magnitude * 10 + i64::from(byte - b'0');
                continue;
            }
            let has_leading_zero = len > 1 && digits[0] == b'0';
            if len == 0 || has_leading_zero || is_bare(byte) {
                return None;
            }
            self.next += sign_len + len;
            return Some(if sign_len == 0 { magnitude } else { -magnitude });
        }
        None
    }

    fn other_value(&mut self, first: Option<u8>, depth: usize) -> Result<Value> {
        match first {
            Some(b'[' | b'{') if depth >= MAX_DEPTH => {
                let message = format!("lists and objects nest over the limit of {MAX_DEPTH} deep");
                Err(Error::new(ErrorKind::TooLarge, message))
            }
            Some(b'[') => self.list(depth).map(Value::List),
            Some(b'{') => self.skip_object(depth).map(|()| Value::Object),
            Some(b'"') => self.string().map(|()| Value::String),
            Some(byte) if is_bare(byte) => self.bare_value(depth),
            _ => Err(self.unexpected("value")),
        }
    }

    fn list(&mut self, depth: usize) -> Result<List> {
        let mut list = List {
            width: 0,
            zeros: 0,
            could_be_mask: true,
            is_flat: true,
        };
        let mut has_item = self.open(b']')?;
        while has_item {
            list.width += 1;
            match self.value(depth + 1)? {
                Value::Integer(integer) => {
                    list.zeros += u64::from(integer == 0);
                    list.could_be_mask &= integer >= 0;
                }
                Value::Number => {
                    let float = String::from_utf8_lossy(&self.text).parse();
                    list.zeros += u64::from(float == Ok(0.0));
                    list.could_be_mask &= float.is_ok_and(|float: f64| float >= 0.0);
                }
                Value::Bool(is_token) => list.zeros += u64::from(!is_token),
                Value::String | Value::Null => list.could_be_mask = false,
                Value::List(_) | Value::Object => list.is_flat = false,
            }
            has_item = self.has_more(b']')?;
        }
        Ok(list)
    }

    fn skip_object(&mut self, depth: usize) -> Result<()> {
        let mut has_field = self.open(b'}')?;
        while has_field {
            self.key()?;
            self.value(depth + 1)?;
            has_field = self.has_more(b'}')?;
        }
        Ok(())
    }

    fn string(&mut self) -> Result<()> {
        self.next += 1;
        self.text.clear();
        loop {
            self.keep_while(|byte| byte != b'"' && byte != b'\\' && byte >= b' ')?;
            match self.peek_byte()? {
                Some(b'"') => break,
                Some(b'\\') => self.keep(1),
                // A line end here shows a row that broke off, with the next one behind it.
                _ => return Err(self.unexpected("the end of a string")),
            }
            match self.peek_byte()? {
                Some(byte) if br#""\/bfnrtu"#.contains(&byte) => self.keep(1),
                _ => return Err(self.unexpected("an escape")),
            }
        }
        self.next += 1;
        Ok(())
    }

    /// Reads a word, or a number that [`plain_integer`](Self::plain_integer) left.
    fn bare_value(&mut self, depth: usize) -> Result<Value> {
        let start = self.position();
        self.text.clear();
        self.keep_while(is_bare)?;

        let text = self.text.strip_suffix(&[CUT_MARK]).unwrap_or(&self.text);
        match text {
            b"null" => return Ok(Value::Null),
            b"true" => return Ok(Value::Bool(true)),
            b"false" => return Ok(Value::Bool(false)),
            _ => {}
        }
        // A field may go unused, but an item of the outermost array is always a length.
        let is_python_float = depth > 1 && PYTHON_FLOATS.contains(&text);
        if !is_python_float && serde_json::from_slice::<IgnoredAny>(text).is_err() {
            return Err(self.unexpected_at(start, "value"));
        }
        // An integer has to be the same wherever the buffer ends.
        match String::from_utf8_lossy(&self.text).parse() {
            Ok(integer) => Ok(Value::Integer(integer)),
            Err(_) => Ok(Value::Number),
        }
    }

    #[inline]
    fn keep_while(&mut self, is_wanted: impl Fn(u8) -> bool) -> Result<()> {
        loop {
            let rest = &self.buffer[self.next..self.end];
            let len = rest.iter().position(|&byte| !is_wanted(byte));
            self.keep(len.unwrap_or(rest.len()));
            if len.is_some() || !self.refill()? {
                return Ok(());
            }
        }
    }

    /// Steps over `len` bytes of the buffer, and adds those that fit to the text.
    #[inline]
    fn keep(&mut self, len: usize) {
        let room = MAX_TEXT_LEN.saturating_sub(self.text.len());
        let kept = &self.buffer[self.next..][..len.min(room)];
        self.text.extend_from_slice(kept);
        if len > room && self.text.len() == MAX_TEXT_LEN {
            self.text.push(CUT_MARK);
        }
        self.next += len;
    }

    /// The refusal of the next byte, or of the end of the file, where `expected` belongs.
    #[cold]
    pub(super) fn unexpected(&mut self, expected: &str) -> Error {
        self.unexpected_at(self.position(), expected)
    }

    fn unexpected_at(&mut self, position: u64, expected: &str) -> Error {
        let column = position - self.line_start + 1;
        match self.peek_byte() {
            Ok(Some(_)) => invalid(format!(
                "expected {expected} at column {column}; JSON has no comments, code fences or \
                 trailing commas, and a length is never NaN"
            )),
            Ok(None) => invalid(format!("the file is truncated: expected {expected}")),
            Err(error) => error,
        }
    }
}

/// Whether the byte can be part of a number or a word.
#[inline]
fn is_bare(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'-' | b'.')
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use test_support::assert_refused;

    use super::*;

    /// The one value in `source`, as that of a field.
    fn scan(mut source: impl Read) -> Result<Value> {
        let mut scanner = Scanner::new(&mut source);
        let value = scanner.value(2)?;
        match scanner.peek()? {
            Some(_) => Err(scanner.unexpected("the end")),
            None => Ok(value),
        }
    }

    #[test]
    fn the_worked_example() {
        let list = List {
            width: 3,
            zeros: 1,
            could_be_mask: true,
            is_flat: true,
        };
        assert_eq!(scan(&b"[9, 9, 0]"[..]), Ok(Value::List(list)));
    }

    #[test]
    fn a_long_string_is_cut_and_a_deep_list_is_refused() {
        let file = format!("\"{}\"", "1".repeat(3 * BUFFER_LEN));
        let mut source = file.as_bytes();
        let mut scanner = Scanner::new(&mut source);
        assert_eq!(scanner.value(0), Ok(Value::String));
        assert_eq!(scanner.text[MAX_TEXT_LEN - 1..], [b'1', CUT_MARK]);

        assert_refused(scan(io::repeat(b'[')), "over the limit of 256 deep");
    }

    /// A pattern for a few pieces of JSON, which may not fit together.
    const FRAGMENTS: &str =
        r#"( |\r|\n|,|,|,|-|0|7|35|\.5|e2|null|"a\\""|"|\\|\[|\]|\[\]|\{"k":1\}|\{|\}|:){0,6}"#;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 5000, ..test_support::seeded() })]

        #[test]
        fn it_agrees_with_serde_json_wherever_a_buffer_ends(
            inside in FRAGMENTS,
            split in any::<prop::sample::Index>(),
        ) {
            let text = format!("[{inside}]");
            let (start, rest) = text.as_bytes().split_at(split.index(text.len()));
            let scanned = scan(start.chain(rest));
            prop_assert_eq!(&scanned, &scan(text.as_bytes()));

            let width = match scanned {
                Ok(Value::List(list)) => Some(list.width as usize),
                _ => None,
            };
            let items = serde_json::from_str::<Vec<IgnoredAny>>(&text);
            prop_assert_eq!(width, items.ok().map(|items| items.len()));
        }
    }
}
