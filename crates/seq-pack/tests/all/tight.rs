//! How close `Strategy::Tight` comes to an optimum that is known.

use std::collections::BTreeMap;

use proptest::prelude::{any, prop, prop_assert, proptest};
use seq_pack::{Key, Oversize, Packer, Result, Splitter, Strategy, Summary};
use test_support::seeded;

use crate::common::{Options, pieces};

/// Full packs cut into three pieces of a quarter to a half each, so that the optimum is `packs`.
fn triplets(packs: usize, capacity: usize) -> Result<Vec<usize>> {
    let allowed = capacity / 4 + 1..capacity / 2;
    let mut stream = Key::new(capacity as u64).stream();

    let mut lens = Vec::new();
    while lens.len() < 3 * packs {
        let first = stream.integer(allowed.clone())?;
        let second = stream.integer(allowed.clone())?;
        let third = capacity - first - second;
        if allowed.contains(&third) {
            lens.extend([first, second, third]);
        }
    }
    Ok(lens)
}

/// The number of packs in a tight packing, which is checked first.
fn tight_packs(lens: &[usize], capacity: usize, max_sequences: usize) -> Result<usize> {
    let options = Options {
        capacity,
        align: 1,
        max_sequences,
        oversize: Oversize::Error,
    };
    let packing = options.packer().strategy(Strategy::Tight).pack(lens)?;
    options.check(&pieces(&packing), lens);
    Ok(packing.len())
}

/// The figures of a histogram's tight packing, which is checked first.
fn tight_summary(
    histogram: &[(usize, u64)],
    capacity: usize,
    max_sequences: usize,
) -> Result<Summary> {
    let packer = Packer::new(capacity).max_sequences(max_sequences);
    let patterns = packer.strategy(Strategy::Tight).pack_histogram(histogram)?;

    let mut packed = BTreeMap::new();
    let mut packs = 0;
    for pattern in patterns.iter() {
        let mut load = 0;
        let mut size = 0;
        for &(len, copies) in &pattern.lens {
            load += len as u64 * copies;
            size += copies;
            *packed.entry(len).or_insert(0) += copies * pattern.count;
        }
        assert!(load <= capacity as u64 && size <= max_sequences as u64);
        packs += pattern.count;
    }
    assert_eq!(packed, BTreeMap::from_iter(histogram.iter().copied()));
    assert_eq!(packs, patterns.summary().packs);
    Ok(*patterns.summary())
}

#[test]
fn triplets_come_within_a_twentieth_of_a_percent() -> Result<()> {
    let lens = triplets(20_000, 1000)?;
    let best_fit = Packer::new(1000).pack(&lens)?.len();
    assert!(best_fit > 21_000, "the case should be hard for best fit");

    assert!(tight_packs(&lens, 1000, usize::MAX)? <= 20_010);
    assert!(tight_packs(&lens, 1000, 3)? <= 20_010);
    Ok(())
}

#[test]
fn too_many_lengths_are_solved_on_a_grid() -> Result<()> {
    let lens = triplets(20_000, 131_072)?;
    assert!(tight_packs(&lens, 131_072, usize::MAX)? <= 20_100);
    Ok(())
}

#[test]
fn billions_are_solved_without_being_expanded() -> Result<()> {
    // Best fit puts the 4s together and needs 7 packs for each 6 of 4 + 3 + 3.
    let packer = Packer::new(10).strategy(Strategy::Tight);
    let patterns = packer.pack_histogram(&[(4, 6 << 40), (3, 12 << 40)])?;

    assert_eq!(patterns.summary().packs, 6 << 40);
    assert_eq!(patterns.get(0).unwrap().lens, [(4, 1), (3, 2)]);
    Ok(())
}

#[test]
fn room_and_the_limit_on_sequences_run_out_together() -> Result<()> {
    // Like Wikipedia's: most are short, a quarter were truncated to 512, and the mean is about 256.
    let mut histogram: Vec<(usize, u64)> = (5..512)
        .map(|len| (len, 51_200 - 100 * len as u64))
        .collect();
    histogram.push((512, 4_100_000));

    for max_sequences in [16, 64, 256] {
        let capacity = 256 * max_sequences;
        let packer = Packer::new(capacity).max_sequences(max_sequences);
        let best_fit = packer.pack_histogram(&histogram)?.summary().packs;

        let summary = tight_summary(&histogram, capacity, max_sequences)?;
        assert!(
            best_fit > summary.lower_bound * 5 / 4,
            "the case should be hard for best fit"
        );
        assert!(summary.packs <= summary.lower_bound + 2, "{summary:?}");
    }
    Ok(())
}

#[test]
fn packs_of_thousands_of_sequences_are_optimal() -> Result<()> {
    // A 9,000 has room for 7,384 ones. The other 261,600 ones take 27 packs by their number.
    let summary = tight_summary(&[(1, 1_000_000), (9000, 100)], 16_384, 10_000)?;
    assert_eq!(summary.packs, 127);
    Ok(())
}

#[test]
fn a_divisor_of_many_lengths_that_the_capacity_lacks_breaks_no_pack() -> Result<()> {
    // On a coarse grid these are rounded down, so its mixes can be too full for a real pack.
    let histogram: Vec<(usize, u64)> = (500..2500).map(|step| (3 * step, 50)).collect();
    let summary = tight_summary(&histogram, 15_002, usize::MAX)?;
    assert!(summary.packs <= summary.lower_bound + 10, "{summary:?}");
    Ok(())
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_splitter_never_finds_fewer(
        raw in prop::collection::vec(any::<usize>(), 1..100),
        capacity in 20..200usize,
        max_sequences in 2..12usize,
    ) {
        // With lengths of this mean, both limits bind.
        let longest = 2 * capacity / max_sequences;
        let lens: Vec<usize> = raw.iter().map(|raw| raw % (longest + 1)).collect();

        let plan = Splitter::new(capacity).max_sequences(max_sequences).plan(&lens)?;
        prop_assert!(tight_packs(&lens, capacity, max_sequences)? <= plan.len());
    }
}
