//! How close `Strategy::Tight` comes to an optimum that is known.

use seq_pack::{Key, Oversize, Packer, Result, Strategy};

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
