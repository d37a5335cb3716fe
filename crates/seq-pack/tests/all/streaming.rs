use proptest::prelude::{prop, prop_assert, prop_assert_eq, proptest};
use seq_pack::{Key, Packer, Strategy, StreamPacker};

use crate::packer::{POLICIES, check};
use test_support::{assert_refused, seeded};

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_stream_keeps_its_bounds_and_resumes_anywhere(
        lens in prop::collection::vec(0..90usize, 0..150),
        (capacity, align, most) in (4..70usize, 1..5usize, 1..9usize),
        (buffer, max_wait, policy) in (1..30usize, 0..60u64, prop::sample::select(&POLICIES[..])),
    ) {
        let mut packer = Packer::new(capacity).align(align).max_sequences(most).oversize(policy).streaming(buffer, max_wait)?;
        let (mut reloaded, mut packs) = (packer.clone(), Vec::new());
        for (&len, row) in lens.iter().zip(0..) {
            let done = packer.push(len)?;
            reloaded = StreamPacker::from_bytes(&reloaded.to_bytes())?;
            prop_assert_eq!(&reloaded.push(len)?, &done);
            prop_assert!(done.iter().flatten().all(|piece| row - piece.row <= max_wait));
            prop_assert!(packer.waiting().len() <= buffer && packer.waiting().all(|waiting| row - waiting < max_wait));
            packs.extend(done);
            prop_assert_eq!(packer.summary().pieces, packs.iter().flatten().count() as u64);
        }
        let last = packer.flush();
        prop_assert_eq!(&reloaded.flush(), &last);
        packs.extend(last);
        let summary = packer.summary();
        prop_assert_eq!((summary.tokens, summary.packs), (check(&packs, &lens, (capacity, align, most), policy), packs.len() as u64));
        prop_assert!(summary == reloaded.summary() && summary.lower_bound <= summary.packs);
    }
}

#[test]
fn a_larger_buffer_packs_more_tightly() {
    let efficiency = |buffer| {
        let (mut packer, mut stream) = (
            Packer::new(512).streaming(buffer, u64::MAX).unwrap(),
            Key::new(0).stream(),
        );
        (0..20_000).for_each(|_| drop(packer.push(stream.integer(1..=400).unwrap()).unwrap()));
        packer.summary().efficiency()
    };
    assert!(
        efficiency(1) < efficiency(10)
            && efficiency(10) < efficiency(1000)
            && efficiency(1000) > 0.995
    );
}

#[test]
fn a_refused_row_changes_nothing() {
    let mut packer = Packer::new(8).streaming(4, 9).unwrap();
    packer.push(3).unwrap();
    let before = packer.to_bytes();
    assert_refused(packer.push(9), "row 1 has 9 tokens");
    assert_eq!(packer.to_bytes(), before);
    assert_refused(Packer::new(8).streaming(0, 9), "buffer is 0");
    assert_refused(
        Packer::new(8).strategy(Strategy::Tight).streaming(4, 9),
        "cannot stream",
    );
}

#[test]
fn saved_figures_that_contradict_each_other_are_refused() {
    // Sequences, tokens, packs, cut, truncated, dropped, lost tokens and pieces, with two rows of 3 tokens waiting.
    let load = |buffer: u64, figures: [u64; 8]| {
        let body = (
            (8u64, 1u64, 9u64, 0u8),
            (buffer, 9u64),
            figures,
            vec![(0u64, 0u32, 3u32), (1, 0, 3)],
        );
        StreamPacker::from_bytes(
            &det_rng::frame::Format::new("packer", 1)
                .write(&body)
                .unwrap(),
        )
    };
    let right = [2, 6, 0, 0, 0, 0, 0, 2];
    assert!(load(2, right).unwrap().waiting().eq([0, 1]));
    assert_refused(load(1, right), "contradict each other");
    for (index, wrong) in [(1, 5), (2, 1), (3, 3), (4, 3), (5, 3), (7, 9)] {
        let mut figures = right;
        figures[index] = wrong;
        assert_refused(load(2, figures), "contradict each other");
    }
}

#[test]
fn the_summary_leaves_out_what_is_waiting() {
    let mut packer = Packer::new(8).streaming(1, 9).unwrap();
    [7, 6, 5]
        .into_iter()
        .for_each(|len| drop(packer.push(len).unwrap()));
    let summary = packer.summary();
    assert_eq!(
        (
            summary.sequences,
            summary.tokens,
            summary.packs,
            summary.lower_bound
        ),
        (3, 13, 2, 2)
    );
}
