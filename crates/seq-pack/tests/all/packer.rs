use std::collections::BTreeMap;

use proptest::prelude::{any, prop, prop_assert, prop_assert_eq, proptest};
use seq_pack::{ErrorKind, Key, MAX_TOKENS, Oversize, Packer, Packing, Piece, Strategy};
use test_support::{assert_refused, seeded};

use crate::fewest_parts;

pub(crate) const POLICIES: [Oversize; 3] = [Oversize::Cut, Oversize::Truncate, Oversize::Drop];

pub(crate) fn pieces(packing: &Packing) -> Vec<Vec<Piece>> {
    packing.iter().map(|pack| pack.pieces().collect()).collect()
}

/// Checks that the packs keep to their limits and hold just what the policy keeps. Returns their tokens.
#[track_caller]
pub(crate) fn check(
    packs: &[Vec<Piece>],
    lens: &[usize],
    (capacity, align, most): (usize, usize, usize),
    policy: Oversize,
) -> u64 {
    let part = |piece: &Piece| piece.range.clone().unwrap_or(0..lens[piece.row as usize]);
    for pack in packs {
        assert!((1..=most).contains(&pack.len()));
        assert!(
            pack.iter()
                .map(|piece| part(piece).len().next_multiple_of(align))
                .sum::<usize>()
                <= capacity
        );
    }
    let longest = capacity / align * align;
    let expected = lens.iter().zip(0..).flat_map(|(&len, row)| match policy {
        _ if len <= longest => vec![(row, 0, len)],
        Oversize::Cut => (0..len)
            .step_by(longest)
            .map(|start| (row, start, len.min(start + longest)))
            .collect(),
        Oversize::Truncate => vec![(row, 0, longest)],
        _ => vec![],
    });
    let mut found: Vec<_> = packs
        .iter()
        .flatten()
        .map(|piece| (piece.row, part(piece).start, part(piece).end))
        .collect();
    found.sort_unstable();
    assert_eq!(found, expected.collect::<Vec<_>>());
    found
        .iter()
        .map(|(_, start, end)| (end - start) as u64)
        .sum()
}

/// The textbook algorithm, one sequence at a time: the loads of its packs, rising.
fn best_fit_loads(lens: &[usize], capacity: usize) -> Vec<usize> {
    let (mut lens, mut loads) = (lens.to_vec(), Vec::new());
    lens.sort_unstable();
    for len in lens.into_iter().rev() {
        match loads
            .iter_mut()
            .filter(|load| **load + len <= capacity)
            .max()
        {
            Some(load) => *load += len,
            None => loads.push(len),
        }
    }
    loads.sort_unstable();
    loads
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_default_is_best_fit_decreasing(
        raw in prop::collection::vec(any::<usize>(), 0..200),
        capacity in 1..300usize,
        spread in 1..4usize,
    ) {
        let lens: Vec<usize> = raw.iter().map(|raw| raw % (capacity / spread + 1)).collect();
        let packing = Packer::new(capacity).pack(&lens)?;
        let mut loads: Vec<usize> =
            packing.iter().map(|pack| pack.rows().iter().map(|&row| lens[row as usize]).sum()).collect();
        loads.sort_unstable();
        prop_assert_eq!(loads, best_fit_loads(&lens, capacity));
        // A huge capacity takes the path that allocates nothing by it.
        let scaled: Vec<usize> = lens.iter().map(|len| len * 1_000_003).collect();
        prop_assert_eq!(pieces(&Packer::new(capacity * 1_000_003).pack(&scaled)?), pieces(&packing));
    }

    #[test]
    fn every_option_gives_a_valid_packing(
        lens in prop::collection::vec(0..90usize, 0..120),
        (capacity, align, most, scale) in (4..70usize, 1..5usize, 1..9usize, prop::sample::select(vec![1, 100_003])),
        (policy, tight) in (prop::sample::select(&POLICIES[..]), any::<bool>()),
    ) {
        let (lens, capacity): (Vec<usize>, _) = (lens.iter().map(|len| len * scale).collect(), capacity * scale);
        let default = Packer::new(capacity).align(align).max_sequences(most).oversize(policy);
        let packer = default.clone().strategy(if tight { Strategy::Tight } else { Strategy::BestFit });
        let packing = packer.pack(&lens)?;
        let (packs, summary) = (pieces(&packing), *packing.summary());
        prop_assert_eq!(summary.tokens, check(&packs, &lens, (capacity, align, most), policy));
        prop_assert_eq!(summary.tokens + summary.lost_tokens, lens.iter().sum::<usize>() as u64);
        let oversize = lens.iter().filter(|&&len| len.next_multiple_of(align) > capacity).count() as u64;
        prop_assert_eq!([summary.cut, summary.truncated, summary.dropped], POLICIES.map(|each| oversize * u64::from(each == policy)));
        prop_assert_eq!((summary.packs, summary.sequences), (packs.len() as u64, lens.len() as u64));
        prop_assert!(summary.lower_bound <= summary.packs && packing.len() <= default.pack(&lens)?.len());

        let mut expected = BTreeMap::new();
        for pack in &packs {
            let len = |piece: &Piece| piece.range.as_ref().map_or(lens[piece.row as usize], |part| part.len()).next_multiple_of(align);
            let mut mix: Vec<usize> = pack.iter().map(len).collect();
            mix.sort_unstable();
            *expected.entry(mix.chunk_by(usize::eq).rev().map(|same| (same[0], same.len() as u64)).collect::<Vec<_>>()).or_insert(0) += 1;
        }
        let patterns = packer.pack_histogram(&lens.iter().map(|&len| (len, 1)).collect::<Vec<_>>())?;
        prop_assert_eq!(patterns.summary(), &summary);
        prop_assert!(patterns.iter().map(|pattern| (&pattern.lens, &pattern.count)).eq(expected.iter().rev()));
    }

    #[test]
    fn the_bound_never_passes_the_optimum(
        lens in prop::collection::vec(0..=30usize, 0..10),
        capacity in 30..60usize,
        most in 2..9usize,
    ) {
        let optimum = fewest_parts(&lens, |part| part.len() <= most && part.iter().sum::<usize>() <= capacity) as u64;
        for strategy in [Strategy::BestFit, Strategy::Tight] {
            let summary = *Packer::new(capacity).max_sequences(most).strategy(strategy).pack(&lens)?.summary();
            prop_assert!(summary.lower_bound <= optimum && optimum <= summary.packs);
            prop_assert!(summary.lower_bound >= lens.iter().sum::<usize>().div_ceil(capacity) as u64);
        }
    }
}

#[test]
fn a_shuffle_keeps_the_packs_and_follows_its_key() {
    let lens: Vec<u32> = (0..500).map(|row| row * 7 % 130).collect();
    let packer = Packer::new(100).oversize(Oversize::Cut);
    let shuffled = |seed| {
        pieces(
            &packer
                .clone()
                .shuffle_with(Key::new(seed))
                .pack(&lens)
                .unwrap(),
        )
    };
    let plain = pieces(&packer.pack(&lens).unwrap());
    assert!(shuffled(1) == shuffled(1) && shuffled(1) != shuffled(2) && shuffled(1) != plain);
    assert!(
        shuffled(1).len() == plain.len() && {
            let all = shuffled(1);
            plain.iter().all(|pack| all.contains(pack))
        }
    );
}

#[test]
fn the_bound_sees_more_than_the_total() {
    assert_eq!(
        Packer::new(10)
            .pack(&[6, 6, 6, 5, 5, 5])
            .unwrap()
            .summary()
            .lower_bound,
        5
    );
    assert_eq!(
        Packer::new(10)
            .strategy(Strategy::Tight)
            .pack(&[4; 10])
            .unwrap()
            .summary()
            .lower_bound,
        5
    );
}

#[test]
fn limits_are_reached_cheaply_and_refused_clearly() {
    assert_eq!(
        Packer::new(MAX_TOKENS)
            .strategy(Strategy::Tight)
            .pack(&[MAX_TOKENS, 0, 1])
            .unwrap()
            .len(),
        2
    );
    assert_eq!(
        Packer::new(5).pack(&[0; 3]).unwrap().get(0).unwrap().rows(),
        [0, 1, 2]
    );
    assert_eq!(
        Packer::new(5)
            .pack(&[0u32; 0])
            .unwrap()
            .summary()
            .efficiency(),
        1.0
    );
    assert_refused(
        Packer::new(MAX_TOKENS + 1).pack(&[1]),
        "capacity is 2147483648",
    );
    assert_refused(Packer::new(0).pack(&[1]), "capacity is 0");
    assert_refused(Packer::new(4).align(8).pack(&[1]), "aligned to 8");
    assert_refused(Packer::new(4).max_sequences(0).pack(&[1]), "is 0");
    assert_refused(
        Packer::new(12).pack(&[4, 13]),
        "row 1 has 13 tokens, over the capacity of 12",
    );
    assert_refused(
        Packer::new(12).pack(&[4, -1]),
        "row 1 has the negative length -1",
    );
    assert_refused(
        Packer::new(12).oversize(Oversize::Drop).pack(&[u64::MAX]),
        "over the limit of 2147483647",
    );
    assert_refused(
        Packer::new(1)
            .oversize(Oversize::Cut)
            .pack(&[MAX_TOKENS; 3]),
        "6442450941 pieces",
    );
    assert_refused(
        Packer::new(12).pack_histogram(&[(4, 10), (13, 1)]),
        "row 10 has 13",
    );
    assert_eq!(
        Packer::new(12)
            .pack_histogram(&[(4, u64::MAX / 2)])
            .unwrap_err()
            .kind(),
        ErrorKind::TooLarge
    );
}
