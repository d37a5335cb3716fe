//! Permutations: that they are bijections, and that every way of reading one agrees.

use std::ops::RangeInclusive;

use det_rng::{Key, Permutation};
use proptest::prelude::*;
use test_support::{assert_refused, seeded};

/// The lengths at, just below and just above 2 to each of these powers.
fn around_powers(exponents: RangeInclusive<u32>) -> impl Iterator<Item = u64> {
    let powers = exponents.map(|exponent| 1u64 << exponent);
    let lens = powers.flat_map(|power| [power - 1, power, power + 1]);
    lens.filter(|&len| len <= Permutation::MAX_LEN)
}

#[test]
fn every_value_comes_once() {
    for len in (0..300).chain(around_powers(9..=18)) {
        let order = Permutation::new(Key::new(len), len).unwrap();
        let mut values: Vec<u64> = order.iter().collect();
        values.sort_unstable();
        assert!(values.into_iter().eq(0..len), "length {len}");
    }
}

#[test]
fn the_inverse_holds_around_every_power_of_two() {
    for len in around_powers(1..=63) {
        let order = Permutation::new(Key::new(1), len).unwrap();
        let first_positions = 0..len.min(100);
        let last_positions = len.saturating_sub(100)..len;
        for position in first_positions.chain(last_positions) {
            let value = order.get(position).unwrap();
            assert_eq!(order.position_of(value), Some(position));
        }
        assert_eq!(order.get(len), None);
        assert_eq!(order.position_of(len), None);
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
        let a = a % (len + 1);
        let b = b % (len + 1);
        let positions = a.min(b)..a.max(b);
        let expected: Vec<u64> = positions.clone().map(|at| order.get(at).unwrap()).collect();

        let mut values = order.range(positions)?;
        let strided = expected.iter().copied().step_by(stride);
        prop_assert!(values.clone().step_by(stride).eq(strided));

        prop_assert_eq!(values.nth(skip), expected.get(skip).copied());
        let rest = expected.get(skip + 1..).unwrap_or_default();
        prop_assert_eq!(values.size_hint(), (rest.len(), Some(rest.len())));

        // `for_each` goes through the iterator's own `fold`.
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
