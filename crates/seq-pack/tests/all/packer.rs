//! Packing whole datasets and histograms.

use std::collections::BTreeMap;

use proptest::prelude::{any, prop, prop_assert, prop_assert_eq, proptest};
use seq_pack::{ErrorKind, Key, MAX_TOKENS, Oversize, Packer, Packing, Piece, Result, Strategy};
use test_support::{assert_refused, seeded};

use crate::common::{Options, POLICIES, fewest_parts, pieces, tokens_of};

const STRATEGIES: [Strategy; 2] = [Strategy::BestFit, Strategy::Tight];

/// The textbook algorithm, one sequence at a time: the loads of its packs, rising.
fn best_fit_loads(lens: &[usize], capacity: usize) -> Vec<usize> {
    let mut lens = lens.to_vec();
    lens.sort_unstable();

    let mut loads = Vec::new();
    for len in lens.into_iter().rev() {
        let with_room = loads.iter_mut().filter(|load| **load + len <= capacity);
        match with_room.max() {
            Some(fullest) => *fullest += len,
            None => loads.push(len),
        }
    }
    loads.sort_unstable();
    loads
}

/// The loads of packs of whole rows, rising.
fn loads(packing: &Packing, lens: &[usize]) -> Vec<usize> {
    let mut loads = Vec::new();
    for pack in packing.iter() {
        loads.push(pack.rows().iter().map(|&row| lens[row as usize]).sum());
    }
    loads.sort_unstable();
    loads
}

/// Each aligned length in a pack and how many pieces have it, the longest first.
fn mix_of(pack: &[Piece], lens: &[usize], align: usize) -> Vec<(usize, u64)> {
    let mut copies = BTreeMap::new();
    for piece in pack {
        let len = tokens_of(piece, lens).len().next_multiple_of(align);
        *copies.entry(len).or_insert(0) += 1;
    }
    copies.into_iter().rev().collect()
}

fn scaled(lens: &[usize], scale: usize) -> Vec<usize> {
    lens.iter().map(|len| len * scale).collect()
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_default_is_best_fit_decreasing(
        raw in prop::collection::vec(any::<usize>(), 0..200),
        capacity in 1..300usize,
        spread in 1..4usize,
    ) {
        let longest = capacity / spread;
        let lens: Vec<usize> = raw.iter().map(|raw| raw % (longest + 1)).collect();
        let packing = Packer::new(capacity).pack(&lens)?;
        prop_assert_eq!(loads(&packing, &lens), best_fit_loads(&lens, capacity));

        // A huge capacity takes the path that allocates nothing by it.
        let scale = 1_000_003;
        let sparse = Packer::new(capacity * scale).pack(&scaled(&lens, scale))?;
        prop_assert_eq!(pieces(&sparse), pieces(&packing));
    }

    #[test]
    fn every_option_gives_a_valid_packing(
        lens in prop::collection::vec(0..90usize, 0..120),
        capacity in 4..70usize,
        align in 1..5usize,
        max_sequences in 1..9usize,
        scale in prop::sample::select(vec![1, 100_003]),
        oversize in prop::sample::select(&POLICIES[..]),
        strategy in prop::sample::select(&STRATEGIES[..]),
    ) {
        let lens = scaled(&lens, scale);
        let capacity = capacity * scale;
        let options = Options { capacity, align, max_sequences, oversize };
        let packer = options.packer().strategy(strategy);
        let packing = packer.pack(&lens)?;
        let packs = pieces(&packing);
        let summary = *packing.summary();

        prop_assert_eq!(summary.tokens, options.check(&packs, &lens));
        prop_assert_eq!(summary.tokens + summary.lost_tokens, lens.iter().sum::<usize>() as u64);
        prop_assert_eq!(summary.packs, packs.len() as u64);
        prop_assert_eq!(summary.sequences, lens.len() as u64);
        prop_assert!(summary.lower_bound <= summary.packs);
        prop_assert!(packing.len() <= options.packer().pack(&lens)?.len());

        // The rows over the capacity are counted under their own policy, and under no other.
        let too_long = lens.iter().filter(|len| len.next_multiple_of(align) > capacity).count();
        let expected = POLICIES.map(|policy| if policy == oversize { too_long as u64 } else { 0 });
        prop_assert_eq!([summary.cut, summary.truncated, summary.dropped], expected);

        // A histogram of the same lengths makes the same packs.
        let mut expected = BTreeMap::new();
        for pack in &packs {
            *expected.entry(mix_of(pack, &lens, align)).or_insert(0) += 1;
        }
        let histogram: Vec<(usize, u64)> = lens.iter().map(|&len| (len, 1)).collect();
        let patterns = packer.pack_histogram(&histogram)?;
        let found = patterns.iter().map(|pattern| (&pattern.lens, &pattern.count));
        prop_assert!(found.eq(expected.iter().rev()));
        prop_assert_eq!(patterns.summary(), &summary);
    }

    #[test]
    fn the_bound_never_passes_the_optimum(
        lens in prop::collection::vec(0..=30usize, 0..10),
        capacity in 30..60usize,
        max_sequences in 2..9usize,
    ) {
        let optimum = fewest_parts(&lens, |pack| {
            pack.len() <= max_sequences && pack.iter().sum::<usize>() <= capacity
        });
        let by_total = lens.iter().sum::<usize>().div_ceil(capacity);

        for strategy in STRATEGIES {
            let packer = Packer::new(capacity).max_sequences(max_sequences).strategy(strategy);
            let summary = *packer.pack(&lens)?.summary();
            prop_assert!((by_total..=optimum).contains(&(summary.lower_bound as usize)));
            prop_assert!(optimum as u64 <= summary.packs);
        }
    }
}

#[test]
fn a_shuffle_keeps_the_packs_and_follows_its_key() -> Result<()> {
    let lens: Vec<u32> = (0..500).map(|row| row * 7 % 130).collect();
    let packer = Packer::new(100).oversize(Oversize::Cut);
    let with_key = packer.clone().shuffle_with(Key::new(1));
    let with_other_key = packer.clone().shuffle_with(Key::new(2));

    let plain = pieces(&packer.pack(&lens)?);
    let shuffled = pieces(&with_key.pack(&lens)?);
    assert_eq!(shuffled, pieces(&with_key.pack(&lens)?));
    assert_ne!(shuffled, pieces(&with_other_key.pack(&lens)?));
    assert_ne!(shuffled, plain);

    assert_eq!(shuffled.len(), plain.len());
    assert!(plain.iter().all(|pack| shuffled.contains(pack)));
    Ok(())
}

#[test]
fn the_bound_sees_more_than_the_total() -> Result<()> {
    let best_fit = Packer::new(10).pack(&[6, 6, 6, 5, 5, 5])?;
    assert_eq!(best_fit.summary().lower_bound, 5);

    // Only the programme sees that the room beside two 4s is of no use.
    let tight = Packer::new(10).strategy(Strategy::Tight).pack(&[4; 10])?;
    assert_eq!(tight.summary().lower_bound, 5);
    Ok(())
}

#[test]
fn limits_are_reached_cheaply() -> Result<()> {
    let largest = Packer::new(MAX_TOKENS).strategy(Strategy::Tight);
    assert_eq!(largest.pack(&[MAX_TOKENS, 0, 1])?.len(), 2);

    let empty_rows = Packer::new(5).pack(&[0; 3])?;
    assert_eq!(empty_rows.get(0).unwrap().rows(), [0, 1, 2]);

    let no_rows = Packer::new(5).pack(&[0u32; 0])?;
    assert_eq!(no_rows.summary().efficiency(), 1.0);
    Ok(())
}

#[test]
fn bad_settings_are_refused_clearly() {
    for (packer, expected) in [
        (Packer::new(MAX_TOKENS + 1), "capacity is 2147483648"),
        (Packer::new(0), "capacity is 0"),
        (Packer::new(4).align(8), "aligned to 8"),
        (Packer::new(4).max_sequences(0), "is 0"),
    ] {
        assert_refused(packer.pack(&[1]), expected);
    }
}

#[test]
fn bad_lengths_are_refused_clearly() {
    let packer = Packer::new(12);
    assert_refused(
        packer.pack(&[4, 13]),
        "row 1 has 13 tokens, over the capacity of 12",
    );
    assert_refused(packer.pack(&[4, -1]), "row 1 has the negative length -1");
    assert_refused(packer.pack_histogram(&[(4, 10), (13, 1)]), "row 10 has 13");

    let too_many_tokens = packer.pack_histogram(&[(4, u64::MAX / 2)]);
    assert_eq!(too_many_tokens.unwrap_err().kind(), ErrorKind::TooLarge);

    let dropping = Packer::new(12).oversize(Oversize::Drop);
    assert_refused(dropping.pack(&[u64::MAX]), "over the limit of 2147483647");

    let cutting = Packer::new(1).oversize(Oversize::Cut);
    assert_refused(cutting.pack(&[MAX_TOKENS; 3]), "6442450941 pieces");
}
