//! From a text file to samples.
//!
//! A token is a byte of UTF-8, or the break that opens and closes each paragraph. The model
//! predicts every token of a sample but the first. So a paragraph that is longer than the context
//! is cut into samples that overlap by one token, and every byte is predicted exactly once.
//!
//! With a context of 4, and `|` for the break, the paragraph `abcde` gives:
//!
//! ```text
//! samples   |abc   cde|
//! targets    abc    de|
//! ```
//!
//! The samples depend on the text alone, and not on its encoding or its line ends. So a run resumes
//! even if the file has been saved again by another editor.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

/// The token before and after each paragraph. The other 256 are bytes.
pub(crate) const BREAK: u32 = 256;

/// Saved checkpoints are tied to this text, so it never changes.
const BUILT_IN: &str = include_str!("built_in.txt");

const BYTE_ORDER_MARK: char = '\u{feff}';
const BACKWARDS_MARK: char = '\u{fffe}';

/// The samples of the file at `path`, or else of the built-in text. Each has 2 to `context` tokens.
pub(crate) fn samples(path: Option<&Path>, context: usize) -> Result<Vec<Vec<u32>>> {
    match path {
        Some(path) => samples_of_file(path, context)
            .with_context(|| format!("cannot train on {}", path.display())),
        None => cut(BUILT_IN, context),
    }
}

fn samples_of_file(path: &Path, context: usize) -> Result<Vec<Vec<u32>>> {
    let text = decode(&fs::read(path)?)?;
    cut(&text, context)
}

/// Cuts each paragraph into samples of at most `context` tokens.
fn cut(text: &str, context: usize) -> Result<Vec<Vec<u32>>> {
    let mut samples = Vec::new();
    for paragraph in paragraphs(text) {
        let mut tokens = vec![BREAK];
        tokens.extend(paragraph.bytes().map(u32::from));
        tokens.push(BREAK);

        // Each sample starts on the last token of the one before. None starts on the closing break,
        // where it would have nothing to predict.
        let closing_break = tokens.len() - 1;
        for start in (0..closing_break).step_by(context - 1) {
            let end = tokens.len().min(start + context);
            samples.push(tokens[start..end].to_vec());
        }
    }

    ensure!(!samples.is_empty(), "it is empty, or only white space");
    Ok(samples)
}

/// The runs of lines between blank lines, with `\n` between their lines and no white space at the
/// end of any.
fn paragraphs(text: &str) -> Vec<String> {
    let text = text.trim_start_matches(BYTE_ORDER_MARK);
    let text = text.replace("\r\n", "\n");
    let lines: Vec<&str> = text.split(['\n', '\r']).map(str::trim_end).collect();

    let mut paragraphs = Vec::new();
    for run_of_lines in lines.split(|line| line.is_empty()) {
        if !run_of_lines.is_empty() {
            paragraphs.push(run_of_lines.join("\n"));
        }
    }
    paragraphs
}

/// Reads UTF-8, or UTF-16 of either byte order, and refuses anything else.
fn decode(bytes: &[u8]) -> Result<String> {
    // A byte-order mark overrules the encoding that `decode` is called on.
    let (text, encoding, is_malformed) = encoding_without_mark(bytes).decode(bytes);

    // Text holds no NUL, but a binary file does, and so does UTF-32 when it is read as UTF-16.
    let is_binary = text.contains('\0');
    if is_malformed && encoding == UTF_8 && !is_binary {
        bail!(describe_bad_utf8(bytes));
    }

    // Joining files of both byte orders leaves a mark that reads backwards, and nonsense after it.
    let changes_order = encoding != UTF_8 && text.contains(BACKWARDS_MARK);
    ensure!(
        !is_malformed && !is_binary && !changes_order,
        "it is neither UTF-8 text nor whole UTF-16 text"
    );
    Ok(text.into_owned())
}

/// UTF-16 with no byte-order mark shows in the zero halves of its spaces and line ends.
///
/// Its first character would not do, since most scripts have no zero half. Nor would its first
/// space, since a few characters, such as U+2000, look like one in the other byte order.
fn encoding_without_mark(bytes: &[u8]) -> &'static Encoding {
    let mut little_endian = 0usize;
    let mut big_endian = 0usize;
    for pair in bytes.chunks(2) {
        match pair {
            [b' ' | b'\n' | b'\r', 0] => little_endian += 1,
            [0, b' ' | b'\n' | b'\r'] => big_endian += 1,
            _ => {}
        }
    }

    if little_endian > big_endian {
        UTF_16LE
    } else if big_endian > 0 {
        UTF_16BE
    } else {
        UTF_8
    }
}

/// Says where `bytes` first fail to be UTF-8, which they have to do somewhere.
fn describe_bad_utf8(bytes: &[u8]) -> String {
    let (good, bad) = bytes.split_at(Encoding::utf8_valid_up_to(bytes));
    let line = 1 + good.iter().filter(|&&byte| byte == b'\n').count();
    format!(
        "line {line} has the byte {:#04x}, which is not UTF-8; save the file as UTF-8 or UTF-16",
        bad[0]
    )
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;
    use test_support::{assert_refused, seeded};

    use super::*;

    /// The bytes of `text` as tokens, with `|` for the break.
    fn tokens(text: &str) -> Vec<u32> {
        text.bytes()
            .map(|byte| if byte == b'|' { BREAK } else { byte.into() })
            .collect()
    }

    /// Every token that the model is asked to predict, in order.
    fn targets(samples: &[Vec<u32>]) -> Vec<u32> {
        let after_the_first = samples.iter().flat_map(|sample| &sample[1..]);
        after_the_first.copied().collect()
    }

    /// `text` as UTF-8, and as UTF-16 of each byte order.
    fn encodings(text: &str) -> [Vec<u8>; 3] {
        [
            text.as_bytes().to_vec(),
            text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        ]
    }

    #[test]
    fn the_worked_example_holds() -> Result<()> {
        assert_eq!(cut("abcde", 4)?, [tokens("|abc"), tokens("cde|")]);
        Ok(())
    }

    #[test]
    fn every_byte_is_a_target_once() -> Result<()> {
        let samples = cut("\n\nabcdefg\nh  \n \t\né", 4)?;
        assert_eq!(targets(&samples), tokens("abcdefg\nh|é|"));
        assert!(samples.iter().all(|sample| (2..=4).contains(&sample.len())));
        Ok(())
    }

    #[test]
    fn every_way_of_saving_a_text_gives_the_same_samples() -> Result<()> {
        // In UTF-16 this character has a zero half too, but on the other side than a space has.
        let ones = "一".repeat(26);
        for opening in ["Ünï", "“Река”", "一", "\u{2000}"] {
            let clean = format!("{opening} 😀 one\ntwo\n\nthree\n{ones}\n");
            let variants = [
                clean.clone(),
                format!("{BYTE_ORDER_MARK}{clean}"),
                clean.replace('\n', "\r\n"),
                clean.replace('\n', "\r"),
            ];
            for bytes in variants.iter().flat_map(|text| encodings(text)) {
                assert_eq!(cut(&decode(&bytes)?, 8)?, cut(&clean, 8)?);
            }
        }
        Ok(())
    }

    #[test]
    fn other_encodings_and_empty_texts_are_refused() {
        assert_refused(decode(b"one\ncaf\xe9"), "line 2 has the byte 0xe9");

        let half_a_character = b"\xff\xfea\0b";
        let lone_surrogate = b"a\0 \0\x00\xd8";
        let binary = b"plain text\0!";
        let utf32 = b"\xff\xfe\0\0a\0\0\0";
        let both_orders = b"\xff\xfea\0\xfe\xff\0b";
        for bytes in [
            &half_a_character[..],
            lone_surrogate,
            binary,
            utf32,
            both_orders,
        ] {
            assert_refused(decode(bytes), "neither UTF-8 text nor whole UTF-16");
        }

        assert_refused(cut("\u{feff} \n", 8), "it is empty");
    }

    /// Random bytes are hardly ever text, so most of these files are text, or text with one byte
    /// changed.
    fn any_file() -> impl Strategy<Value = Vec<u8>> {
        let characters = Vec::from_iter("ab \t\n\n\ré一😀\u{feff}".chars());
        let text = vec(select(characters), 1..60).prop_map(String::from_iter);
        let encoded = text.prop_flat_map(|text| select(encodings(&text).to_vec()));
        let damaged = (encoded.clone(), any::<usize>(), any::<u8>());
        let damaged = damaged.prop_map(|(mut bytes, index, byte)| {
            let index = index % bytes.len();
            bytes[index] = byte;
            bytes
        });
        prop_oneof![encoded, damaged, vec(any::<u8>(), 0..60)]
    }

    /// What has to be predicted for `text`, worked out a line at a time.
    fn expected_targets(text: &str) -> Vec<u32> {
        let text = text.trim_start_matches(BYTE_ORDER_MARK);
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let mut lines = text.lines().map(str::trim_end).peekable();

        let mut expected = Vec::new();
        while let Some(line) = lines.next() {
            if line.is_empty() {
                continue;
            }
            expected.extend(line.bytes().map(u32::from));
            let goes_on = lines.peek().is_some_and(|next| !next.is_empty());
            expected.push(if goes_on { b'\n'.into() } else { BREAK });
        }
        expected
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 4000, ..seeded() })]

        #[test]
        fn any_bytes_are_refused_or_predicted_once(bytes in any_file(), context in 2..12usize) {
            let Ok(text) = decode(&bytes) else {
                return Ok(());
            };
            // A text that is refused here has to be one with nothing to predict.
            let samples = cut(&text, context).unwrap_or_default();
            prop_assert_eq!(targets(&samples), expected_targets(&text));

            let mut last_token = BREAK;
            for sample in samples {
                prop_assert!((2..=context).contains(&sample.len()));
                prop_assert_eq!(sample[0], last_token);
                last_token = sample[sample.len() - 1];
            }
        }
    }
}
