//! From a text file to samples.

use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};

/// The token before and after each paragraph. The other 256 are bytes.
pub(crate) const BREAK: u32 = 256;

/// Saved checkpoints are tied to this text, so it never changes.
const BUILT_IN: &str = include_str!("built_in.txt");

/// The paragraphs as tokens, in pieces of at most `context`. Each piece starts on the last token of the one before, so
/// every byte is a target exactly once.
pub(crate) fn samples(path: Option<&Path>, context: usize) -> Result<Vec<Vec<u32>>> {
    let Some(path) = path else {
        return cut(BUILT_IN, context);
    };
    let read = || cut(&decode(&std::fs::read(path)?)?, context);
    read().with_context(|| format!("cannot train on {}", path.display()))
}

pub(crate) fn cut(text: &str, context: usize) -> Result<Vec<Vec<u32>>> {
    let text = text.replace("\r\n", "\n");
    let lines: Vec<&str> = text
        .trim_start_matches('\u{feff}')
        .split(['\n', '\r'])
        .map(str::trim_end)
        .collect();
    let mut samples = Vec::new();
    for paragraph in lines
        .split(|line| line.is_empty())
        .filter(|lines| !lines.is_empty())
    {
        let tokens: Vec<u32> = [BREAK]
            .into_iter()
            .chain(paragraph.join("\n").bytes().map(u32::from))
            .chain([BREAK])
            .collect();
        samples.extend(
            (0..tokens.len() - 1)
                .step_by(context - 1)
                .map(|start| tokens[start..tokens.len().min(start + context)].to_vec()),
        );
    }
    ensure!(!samples.is_empty(), "it is empty, or only white space");
    Ok(samples)
}

/// UTF-8, or UTF-16 of either byte order.
pub(crate) fn decode(bytes: &[u8]) -> Result<String> {
    if !bytes.contains(&0) && !matches!(bytes, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) {
        return String::from_utf8(bytes.to_vec()).map_err(|error| {
            let valid = error.utf8_error().valid_up_to();
            let line = 1 + bytes[..valid].iter().filter(|&&byte| byte == b'\n').count();
            anyhow!(
                "line {line} has the byte {:#04x}, which is not UTF-8; save the file as UTF-8 or UTF-16",
                bytes[valid]
            )
        });
    }
    // The right order shows the byte-order mark or, without one, the spaces and line ends.
    let evidence = |text: &String| {
        (
            text.starts_with('\u{feff}'),
            text.matches([' ', '\n', '\r']).count(),
        )
    };
    let (pairs, rest) = bytes.as_chunks();
    let read = |unit: fn([u8; 2]) -> u16| {
        char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<String, _>>()
    };
    let text = [read(u16::from_le_bytes), read(u16::from_be_bytes)]
        .into_iter()
        .flatten()
        .max_by_key(evidence);
    let is_text = |text: &String| {
        rest.is_empty() && !text.contains(['\0', '\u{fffe}']) && evidence(text) > (false, 0)
    };
    text.filter(is_text)
        .context("it is neither UTF-8 text nor whole UTF-16 text")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_is_a_target_once() -> Result<()> {
        let samples = cut("\n\nabcdefg\nh  \n \t\né", 4)?;
        let targets: Vec<u32> = samples
            .iter()
            .flat_map(|sample| &sample[1..])
            .copied()
            .collect();
        assert_eq!(
            targets,
            [
                97, 98, 99, 100, 101, 102, 103, 10, 104, BREAK, 0xc3, 0xa9, BREAK
            ]
        );
        assert!(samples.iter().all(|sample| (2..=4).contains(&sample.len())));
        Ok(())
    }

    #[test]
    fn every_way_of_saving_a_text_gives_the_same_samples() -> Result<()> {
        let clean =
            "Ünï 😀 one\ntwo\n\nthree\n一一一一一一一一一一一一一一一一一一一一一一一一一一\n";
        for text in [
            clean.into(),
            format!("\u{feff}{clean}"),
            clean.replace('\n', "\r\n"),
            clean.replace('\n', "\r"),
        ] {
            let units = |order: fn(u16) -> [u8; 2]| {
                text.encode_utf16().flat_map(order).collect::<Vec<u8>>()
            };
            for bytes in [
                text.clone().into_bytes(),
                units(u16::to_le_bytes),
                units(u16::to_be_bytes),
            ] {
                assert_eq!(cut(&decode(&bytes)?, 8)?, cut(clean, 8)?);
            }
        }
        assert!(
            decode(b"one\ncaf\xe9")
                .unwrap_err()
                .to_string()
                .contains("line 2 has the byte 0xe9")
        );
        assert!(
            decode(b"\xff\xfea\0b").is_err()
                && decode(b"plain text\0!").is_err()
                && cut("\u{feff} \n", 8).is_err()
        );
        Ok(())
    }
}
