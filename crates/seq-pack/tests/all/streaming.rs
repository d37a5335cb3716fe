//! Packing a stream, and saving it on the way.

use det_rng::frame::Format;
use proptest::prelude::{prop, prop_assert, prop_assert_eq, proptest};
use seq_pack::{ErrorKind, Key, Packer, Result, Strategy, StreamPacker};
use serde::Serialize;
use test_support::{assert_refused, seeded};

use crate::common::{Options, POLICIES};

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_stream_keeps_its_bounds_and_resumes_anywhere(
        lens in prop::collection::vec(0..90usize, 0..150),
        capacity in 4..70usize,
        align in 1..5usize,
        max_sequences in 1..9usize,
        buffer in 1..30usize,
        max_wait in 0..60u64,
        oversize in prop::sample::select(&POLICIES[..]),
    ) {
        let options = Options { capacity, align, max_sequences, oversize };
        let mut packer = options.packer().streaming(buffer, max_wait)?;
        // This one is saved and loaded again before every row.
        let mut reloaded = packer.clone();
        let mut packs = Vec::new();

        for (row, &len) in (0..).zip(&lens) {
            let done = packer.push(len)?;
            reloaded = StreamPacker::from_bytes(&reloaded.to_bytes())?;
            prop_assert_eq!(&reloaded.push(len)?, &done);

            prop_assert!(done.iter().flatten().all(|piece| row - piece.row <= max_wait));
            prop_assert!(packer.waiting().all(|waiting| row - waiting < max_wait));
            prop_assert!(packer.waiting().len() <= buffer);

            packs.extend(done);
            prop_assert_eq!(packer.summary().pieces, packs.iter().flatten().count() as u64);
        }

        let last = packer.flush();
        prop_assert_eq!(&reloaded.flush(), &last);
        packs.extend(last);

        let summary = packer.summary();
        prop_assert_eq!(summary, reloaded.summary());
        prop_assert_eq!(summary.tokens, options.check(&packs, &lens));
        prop_assert_eq!(summary.packs, packs.len() as u64);
        prop_assert!(summary.lower_bound <= summary.packs);
    }
}

fn efficiency_with(buffer: usize) -> Result<f64> {
    let mut packer = Packer::new(512).streaming(buffer, u64::MAX)?;
    let mut stream = Key::new(0).stream();
    for _ in 0..20_000 {
        packer.push(stream.integer(1..=400)?)?;
    }
    Ok(packer.summary().efficiency())
}

#[test]
fn a_larger_buffer_packs_more_tightly() -> Result<()> {
    let small = efficiency_with(1)?;
    let medium = efficiency_with(10)?;
    let large = efficiency_with(1000)?;
    assert!(small < medium && medium < large);
    assert!(large > 0.995);
    Ok(())
}

#[test]
fn a_refused_row_changes_nothing() -> Result<()> {
    let mut packer = Packer::new(8).streaming(4, 9)?;
    packer.push(3)?;

    let before = packer.to_bytes();
    assert_refused(packer.push(9), "row 1 has 9 tokens");
    assert_eq!(packer.to_bytes(), before);
    Ok(())
}

#[test]
fn settings_that_cannot_stream_are_refused() {
    assert_refused(Packer::new(8).streaming(0, 9), "buffer is 0");

    let tight = Packer::new(8).strategy(Strategy::Tight);
    assert_refused(tight.streaming(4, 9), "cannot stream");

    let shuffling = Packer::new(8).shuffle_with(Key::new(0));
    assert_refused(shuffling.streaming(4, 9), "cannot be shuffled");
}

#[test]
fn the_summary_leaves_out_what_is_waiting() -> Result<()> {
    let mut packer = Packer::new(8).streaming(1, 9)?;
    for len in [7, 6, 5] {
        packer.push(len)?;
    }

    let summary = packer.summary();
    assert_eq!(summary.sequences, 3);
    assert_eq!(summary.tokens, 13);
    assert_eq!(summary.packs, 2);
    assert_eq!(summary.lower_bound, 2);
    Ok(())
}

/// The body of a saved packer, spelled out so that a test can spoil one field of it.
#[derive(Clone, Copy, Serialize)]
struct Body {
    capacity: u64,
    align: u64,
    max_sequences: u64,
    oversize: u8,
    buffer: u64,
    max_wait: u64,
    sequences: u64,
    tokens: u64,
    packs: u64,
    cut: u64,
    truncated: u64,
    dropped: u64,
    lost_tokens: u64,
    pieces: u64,
    /// Each row, its first token and its number of tokens.
    waiting: &'static [(u64, u32, u32)],
}

/// A packer that has taken two rows of 3 tokens, which are both waiting.
const SOUND: Body = Body {
    capacity: 8,
    align: 1,
    max_sequences: 9,
    oversize: 0,
    buffer: 2,
    max_wait: 9,
    sequences: 2,
    tokens: 6,
    packs: 0,
    cut: 0,
    truncated: 0,
    dropped: 0,
    lost_tokens: 0,
    pieces: 2,
    waiting: &[(0, 0, 3), (1, 0, 3)],
};

fn framed(body: Body) -> Vec<u8> {
    Format::new("packer", 1).write(&body).unwrap()
}

#[track_caller]
fn assert_damaged(body: Body, expected: &str) {
    let loaded = StreamPacker::from_bytes(&framed(body));
    assert_refused(loaded.as_ref(), expected);
    assert_eq!(loaded.unwrap_err().kind(), ErrorKind::Damaged);
}

#[test]
fn the_saved_form_is_as_spelled_out() -> Result<()> {
    let mut packer = Packer::new(8).max_sequences(9).streaming(2, 9)?;
    packer.push(3)?;
    packer.push(3)?;
    assert_eq!(packer.to_bytes(), framed(SOUND));

    let loaded = StreamPacker::from_bytes(&framed(SOUND))?;
    assert!(loaded.waiting().eq([0, 1]));
    Ok(())
}

#[test]
fn saved_settings_that_are_out_of_range_are_refused() {
    let oversize = 4;
    assert_damaged(Body { oversize, ..SOUND }, "is damaged: it has policy 4");
    assert_damaged(Body { align: 0, ..SOUND }, "is damaged: the alignment is 0");
    assert_damaged(Body { buffer: 0, ..SOUND }, "is damaged: the buffer is 0");
}

#[test]
fn saved_rows_that_cannot_be_waiting_are_refused() {
    let over_the_capacity = &[(0, 0, 9)][..];
    let past_the_longest_row = &[(0, u32::MAX, 3)][..];
    let yet_to_arrive = &[(2, 0, 3)][..];
    let twice = &[(0, 0, 3), (0, 0, 3)][..];
    for waiting in [
        over_the_capacity,
        past_the_longest_row,
        yet_to_arrive,
        twice,
    ] {
        assert_damaged(Body { waiting, ..SOUND }, "cannot be waiting");
    }
}

#[test]
fn saved_figures_that_contradict_each_other_are_refused() {
    let spoilers: [fn(&mut Body); 7] = [
        |body| body.buffer = 1,
        |body| body.tokens = 5,
        |body| body.packs = 1,
        |body| body.cut = 3,
        |body| body.truncated = 3,
        |body| body.dropped = 3,
        |body| body.pieces = 9,
    ];
    for spoil in spoilers {
        let mut body = SOUND;
        spoil(&mut body);
        assert_damaged(body, "contradict each other");
    }
}
