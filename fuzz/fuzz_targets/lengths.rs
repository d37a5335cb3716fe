//! The `seq-pack` command's readers. A text has to give the same lengths as Windows would save it. The first byte
//! chooses the flags.

#![no_main]

#[path = "../../crates/seq-pack/src/bin/seq-pack/input/mod.rs"]
mod input;

use input::{Lengths, Reading};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&flags, bytes)) = bytes.split_first() else {
        return;
    };
    let pick = |shift: u8| usize::from(flags >> shift & 3);
    let reading = Reading {
        column: [None, None, Some("2"), Some("size")][pick(0)].map(String::from),
        count_column: (pick(2) == 2).then(|| "1".into()),
        no_counts: pick(2) == 3,
        decimal: [Some('.'), Some(','), None, None][pick(4)],
        limit: (pick(6) == 3).then_some((2000, 8)),
    };
    let read = |bytes: &[u8]| match input::read(bytes, ["", "csv", "jsonl", ""][pick(6)], &reading)
        .ok()?
    {
        Lengths::Counted(counts) if counts.iter().any(|&(_, count)| count > 99) => {
            Some(format!("{counts:?}"))
        }
        lengths => Some(format!("{:?}", lengths.expand().unwrap())),
    };
    let lengths = read(bytes);
    let is_plain = |text: &&str| {
        !text.contains(|c: char| (c < ' ' && c != '\n' && c != '\t') || c == '\u{feff}')
    };
    if let Some(text) = str::from_utf8(bytes)
        .ok()
        .filter(is_plain)
        .filter(|_| lengths.is_some())
    {
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        assert_eq!(
            read(&Vec::from_iter(
                windows.encode_utf16().flat_map(u16::to_le_bytes)
            )),
            lengths
        );
    }
});
