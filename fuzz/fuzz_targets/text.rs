//! The trainer's text. Every sample has to have a target and fit the context.

#![no_main]

#[expect(dead_code, reason = "no file is read")]
#[path = "../../examples/train/src/text.rs"]
mod text;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for sample in text::decode(bytes)
        .and_then(|text| text::cut(&text, 8))
        .unwrap_or_default()
    {
        assert!(
            (2..=8).contains(&sample.len()) && sample.iter().all(|&token| token <= text::BREAK)
        );
    }
});
