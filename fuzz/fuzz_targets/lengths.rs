//! The `seq-pack` command's readers. The first byte chooses the options, and the rest is the file.
//!
//! No file may cause a panic, and a text that is read has to give the same lengths as Windows would
//! save it.

#![no_main]

use seq_pack::cli::{Lengths, ReadOptions, read_lengths};

/// The largest count that is expanded. A few bytes can claim billions of rows.
const MAX_EXPANDED_COUNT: u64 = 99;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| check(bytes));

fn check(bytes: &[u8]) {
    let Some((&choices, file)) = bytes.split_first() else {
        return;
    };
    let options = options(choices);
    let Ok(contents) = read_lengths(file, &options) else {
        return;
    };

    if let Ok(text) = str::from_utf8(file)
        && is_plain(text)
    {
        let from_windows = read_lengths(&as_windows_saves(text)[..], &options).unwrap();
        assert_eq!(from_windows.lengths, contents.lengths);
    }
    if is_small(&contents.lengths) {
        contents.lengths.expand().unwrap();
    }
}

/// Each pair of bits makes one choice. The seeds start with the digit `0`, which chooses nothing.
fn options(choices: u8) -> ReadOptions {
    let options = ReadOptions::new();
    let options = match choices & 3 {
        2 => options.column("2"),
        3 => options.column("size"),
        _ => options,
    };
    let options = match (choices >> 2) & 3 {
        2 => options.count_column("1"),
        3 => options.no_counts(),
        _ => options,
    };
    let options = match (choices >> 4) & 3 {
        0 => options.decimal('.'),
        1 => options.decimal(','),
        _ => options,
    };
    match choices >> 6 {
        1 => options.extension("csv"),
        2 => options.extension("jsonl"),
        3 => options.capacity(2000).align(8),
        _ => options,
    }
}

/// Whether the text has nothing that another encoding or line end would give another meaning, such
/// as a zero, a carriage return or a byte-order mark.
fn is_plain(text: &str) -> bool {
    text.chars().all(|character| match character {
        '\n' | '\t' => true,
        '\u{feff}' => false,
        _ => character >= ' ',
    })
}

/// UTF-16 with a byte-order mark, and CRLF.
fn as_windows_saves(text: &str) -> Vec<u8> {
    let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    marked.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

fn is_small(lengths: &Lengths) -> bool {
    let Lengths::Counted(histogram) = lengths else {
        return true;
    };
    histogram
        .iter()
        .all(|&(_, count)| count <= MAX_EXPANDED_COUNT)
}
