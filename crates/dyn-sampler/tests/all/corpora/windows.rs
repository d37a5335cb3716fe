//! Windows over a token stream.

use std::collections::BTreeSet;

use dyn_sampler::{Key, Offsets, Result, Windows};
use proptest::prelude::*;
use test_support::seeded;

use super::SEED;

/// A token: its document, and its place there.
type Token = (usize, usize);

fn offsets_of(lens: &[usize], first: usize) -> Vec<usize> {
    let mut offsets = vec![first];
    for len in lens {
        offsets.push(offsets[offsets.len() - 1] + len);
    }
    offsets
}

fn tokens_of(windows: &Windows<impl Offsets>, epoch: u64, index: usize) -> Vec<Token> {
    let mut tokens = Vec::new();
    for span in windows.get(epoch, index).unwrap() {
        assert!(!span.tokens.is_empty());
        tokens.extend(span.tokens.map(|place| (span.document, place)));
    }
    tokens
}

/// The documents of an epoch that have tokens, in the order of their first tokens.
fn documents_in_order(windows: &Windows<impl Offsets>, epoch: u64) -> Vec<usize> {
    let mut documents = Vec::new();
    for index in 0..windows.len() {
        for span in windows.get(epoch, index).unwrap() {
            if documents.last() != Some(&span.document) {
                documents.push(span.document);
            }
        }
    }
    documents
}

fn check_windows(lens: &[usize], window_len: usize, overlap: bool, shuffle: bool) -> Result<()> {
    let offsets = offsets_of(lens, 5);
    let windows = Windows::new(Key::new(SEED), &offsets, window_len)?.shuffle(shuffle);

    // The stream is each document once, whole. The windows without overlap give their order.
    let documents = documents_in_order(&windows, 3);
    let stored: Vec<usize> = (0..lens.len()).filter(|&at| lens[at] > 0).collect();
    assert_eq!(crate::sorted(documents.clone()), stored);
    assert!(shuffle || documents == stored);
    let mut stream = Vec::new();
    for document in documents {
        stream.extend((0..lens[document]).map(|place| (document, place)));
    }

    // A window has to bring a token that the one before did not have.
    let shared = usize::from(overlap);
    let mut expected = Vec::new();
    let mut start = 0;
    while start + shared < stream.len() {
        expected.push(&stream[start..stream.len().min(start + window_len)]);
        start += window_len - shared;
    }

    for drop_last in [false, true] {
        expected.retain(|window| !drop_last || window.len() == window_len);
        let windows = windows.clone().overlap(overlap)?.drop_last(drop_last);
        let found: Vec<_> = (0..windows.len())
            .map(|at| tokens_of(&windows, 3, at))
            .collect();
        assert_eq!(found, expected);
        assert!(windows.get(3, windows.len()).is_err());
    }
    Ok(())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 100, ..seeded() })]

    #[test]
    fn the_windows_are_the_stream_cut_up(
        lens in prop::collection::vec(prop_oneof![20 => 0..6usize, 1 => 0..200usize], 0..400),
        window_len in 2..60usize,
        overlap: bool,
        shuffle in prop::bool::weighted(0.8),
    ) {
        check_windows(&lens, window_len, overlap, shuffle)?;
    }
}

#[test]
fn a_store_that_is_sorted_by_class_gives_mixed_windows_and_new_neighbours() -> Result<()> {
    // Every window holds 8 whole documents.
    const DOCUMENTS: usize = 200_000;
    let offsets = offsets_of(&vec![64; DOCUMENTS], 0);
    let windows = Windows::new(Key::new(SEED), &offsets, 512)?;

    let mut pairs = BTreeSet::new();
    for epoch in 0..2 {
        let documents = documents_in_order(&windows, epoch);
        let mut from_one_half = 0;
        for window in documents.chunks(8) {
            let in_first_half = window.iter().filter(|&&it| it < DOCUMENTS / 2).count();
            from_one_half += usize::from(in_first_half % 8 == 0);
        }
        // Of 25,000 windows, a uniform shuffle would give 195.
        assert!((50..250).contains(&from_one_half), "{from_one_half}");
        pairs.extend(documents.windows(2).map(|pair| (pair[0], pair[1])));
    }
    assert!(pairs.len() > 2 * DOCUMENTS - 200, "{}", pairs.len());
    Ok(())
}

#[test]
fn a_window_is_found_in_a_vast_stream() -> Result<()> {
    let offsets = [0u64, 1 << 61, (1 << 61) + 1, 1 << 62];
    let windows = Windows::new(Key::new(SEED), offsets, 4096)?;
    assert_eq!(windows.len(), 1 << 50);
    assert_eq!(tokens_of(&windows, u64::MAX, (1 << 50) - 1).len(), 4096);
    Ok(())
}
