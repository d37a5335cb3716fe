use det_rng::{Key, Permutation};
use proptest::prelude::*;
use test_support::{assert_refused, seeded};

#[test]
fn every_value_comes_once() {
    for len in
        (0..300).chain((9..=18).flat_map(|bits| [(1 << bits) - 1, 1 << bits, (1 << bits) + 1]))
    {
        let mut values: Vec<u64> = Permutation::new(Key::new(len), len)
            .unwrap()
            .iter()
            .collect();
        values.sort_unstable();
        assert!(values.into_iter().eq(0..len), "length {len}");
    }
}

#[test]
fn the_inverse_holds_around_every_power_of_two() {
    for len in (1..=63)
        .flat_map(|bits| [(1u64 << bits) - 1, 1 << bits, (1 << bits) + 1])
        .filter(|&len| len <= 1 << 63)
    {
        let order = Permutation::new(Key::new(1), len).unwrap();
        for position in (0..len.min(100)).chain(len.saturating_sub(100)..len) {
            assert_eq!(
                order
                    .get(position)
                    .and_then(|value| order.position_of(value)),
                Some(position)
            );
        }
        assert_eq!((order.get(len), order.position_of(len)), (None, None));
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn iteration_matches_lookups(
        seed: u64,
        len in 0..700u64,
        a: u64,
        b: u64,
        skip in 0..200usize,
        stride in 1..150usize,
    ) {
        let order = Permutation::new(Key::new(seed), len)?;
        let (a, b) = (a % (len + 1), b % (len + 1));
        let expected: Vec<u64> = (a.min(b)..a.max(b)).filter_map(|position| order.get(position)).collect();
        let mut values = order.range(a.min(b)..a.max(b))?;
        prop_assert!(values.clone().step_by(stride).eq(expected.iter().copied().step_by(stride)));
        prop_assert_eq!(values.nth(skip), expected.get(skip).copied());
        let rest = expected.get(skip + 1..).unwrap_or_default();
        prop_assert_eq!(values.size_hint(), (rest.len(), Some(rest.len())));
        let mut folded = Vec::new();
        values.for_each(|value| folded.push(value));
        prop_assert_eq!(folded, rest);
    }
}

#[test]
fn limits_are_named() {
    assert_refused(
        Permutation::new(Key::new(0), (1 << 63) + 1),
        "9223372036854775809",
    );
    assert_refused(
        Permutation::new(Key::new(0), 5).unwrap().range(2..6),
        "2..6",
    );
}
