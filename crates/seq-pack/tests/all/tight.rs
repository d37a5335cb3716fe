use seq_pack::{Key, Oversize, Packer, Strategy};

use crate::packer::{check, pieces};

/// Full packs cut into three pieces of a quarter to a half each, so that the optimum is `packs`.
fn triplets(packs: usize, capacity: usize) -> Vec<usize> {
    let mut stream = Key::new(capacity as u64).stream();
    let mut cut = || loop {
        let [a, b] = [(); 2].map(|()| stream.integer(capacity / 4 + 1..capacity / 2).unwrap());
        if (capacity / 4 + 1..capacity / 2).contains(&(capacity - a - b)) {
            return [a, b, capacity - a - b];
        }
    };
    (0..packs).flat_map(|_| cut()).collect()
}

fn tight_packs(lens: &[usize], capacity: usize, most: usize) -> usize {
    let packing = Packer::new(capacity)
        .max_sequences(most)
        .strategy(Strategy::Tight)
        .pack(lens)
        .unwrap();
    check(
        &pieces(&packing),
        lens,
        (capacity, 1, most),
        Oversize::Error,
    );
    packing.len()
}

#[test]
fn triplets_come_within_a_twentieth_of_a_percent() {
    let lens = triplets(20_000, 1000);
    assert!(
        Packer::new(1000).pack(&lens).unwrap().len() > 21_000,
        "the case should be hard for best fit"
    );
    assert!(tight_packs(&lens, 1000, usize::MAX) <= 20_010);
    assert!(tight_packs(&lens, 1000, 3) <= 20_010);
}

#[test]
fn too_many_lengths_are_solved_on_a_grid() {
    assert!(tight_packs(&triplets(20_000, 131_072), 131_072, usize::MAX) <= 20_100);
}

#[test]
fn billions_are_solved_without_being_expanded() {
    // Best fit puts the 4s together and needs 7 packs for each 6 of 4 + 3 + 3.
    let patterns = Packer::new(10)
        .strategy(Strategy::Tight)
        .pack_histogram(&[(4, 6 << 40), (3, 12 << 40)])
        .unwrap();
    assert_eq!(patterns.summary().packs, 6 << 40);
    assert_eq!(patterns.get(0).unwrap().lens, [(4, 1), (3, 2)]);
}
