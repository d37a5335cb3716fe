use det_rng::half::{bf16, f16};
use det_rng::{Element, Fill, Key};
use proptest::prelude::*;
use test_support::{assert_refused, seeded};

fn fills(key: Key) -> [Fill; 6] {
    let truncated = key.truncated_normal(0.0, 1.0, 0.5, 2.0);
    [
        key.uniform(-1.0, 2.0),
        key.normal(1.0, 3.0),
        truncated,
        key.integers(-7..200),
        key.bernoulli(0.3),
        key.dropout(0.1),
    ]
}

fn part<T: Element>(fill: &Fill, start: u64, len: usize) -> Vec<T> {
    let mut out = vec![T::default(); len];
    fill.write_from(start, &mut out).unwrap();
    out
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, ..seeded() })]

    #[test]
    fn an_element_depends_on_its_index_alone(
        seed: u64,
        start in prop_oneof![0..999u64, 0..u64::MAX - 999],
        len in 0..600usize,
    ) {
        for fill in fills(Key::new(seed)) {
            let indices = start..start + len as u64;
            prop_assert!(
                part::<f32>(&fill, start, len).into_iter().eq(indices.clone().flat_map(|i| part::<f32>(&fill, i, 1)))
            );
            prop_assert!(part::<f64>(&fill, start, len).into_iter().eq(indices.flat_map(|i| part::<f64>(&fill, i, 1))));
        }
    }
}

#[test]
fn the_thread_count_changes_nothing() {
    for fill in fills(Key::new(1)) {
        let on = |threads| {
            let pool = rayon::ThreadPoolBuilder::new()
                .num_threads(threads)
                .build()
                .unwrap();
            pool.install(|| part::<f32>(&fill, 3, 300_001))
        };
        assert!(on(1) == on(2) && on(1) == on(7), "{fill:?}");
    }
}

#[test]
fn rounding_never_crosses_a_bound() {
    fn check<T: Element + Into<f64>>() {
        for (low, high) in [
            (0.0, 1.0),
            (0.1, 0.3),
            (-0.7, -0.69),
            (255.0, 257.0),
            (-1e-30, 1e-30),
            (-1.0, 0.0),
        ] {
            let values = |fill| part::<T>(&fill, 0, 20_000).into_iter().map(Into::into);
            assert!(values(Key::new(2).uniform(low, high)).all(|x: f64| low <= x && x < high));
            assert!(
                values(Key::new(2).truncated_normal(0.0, 1.0, low, high))
                    .all(|x| low <= x && x <= high)
            );
        }
    }
    check::<f16>();
    check::<bf16>();
    check::<f32>();
    check::<f64>();
}

#[test]
fn types_agree() {
    let key = Key::new(3);
    let normal = key.normal(0.0, 1.0);
    assert!(
        part::<f32>(&normal, 0, 999)
            .into_iter()
            .map(bf16::from_f32)
            .eq(part::<bf16>(&normal, 0, 999))
    );
    for fill in [key.integers(0..=255), key.bernoulli(0.5)] {
        assert!(
            part::<u8>(&fill, 0, 999)
                .into_iter()
                .map(f64::from)
                .eq(part::<f64>(&fill, 0, 999))
        );
    }
    assert!(
        part::<f32>(&key.dropout(0.2), 0, 999)
            .iter()
            .all(|x| [0.0, 1.25].contains(x))
    );
    assert_eq!(part::<f32>(&key.dropout(0.0), 0, 999), [1.0; 999]);
    assert_eq!(part::<f32>(&key.dropout(1.0), 0, 999), [0.0; 999]);
    assert!(
        part::<i64>(&key.integers(..), 0, 99)
            .iter()
            .any(|&x| x < i64::MIN / 2)
    );
    assert_eq!(
        part::<f64>(&key.truncated_normal(0.0, 1.0, 1e50, f64::INFINITY), 0, 9),
        [1e50; 9]
    );
}

#[test]
fn impossible_parameters_are_named() {
    let key = Key::new(0);
    assert_refused(key.uniform(1.0, 1.0).write(&mut [0f32]), "empty range 1..1");
    assert_refused(key.uniform(f64::NAN, 1.0).write(&mut [0f32]), "NaN");
    assert_refused(
        key.uniform(0.0, 1e6).write(&mut [f16::ZERO]),
        "too wide for f16",
    );
    assert_refused(
        key.uniform(f64::MIN, f64::MAX).write(&mut [0f64]),
        "too wide for f64",
    );
    assert_refused(
        key.uniform(1.001, 1.002).write(&mut [bf16::ZERO]),
        "no bf16 lies in 1.001..1.002",
    );
    assert_refused(key.normal(0.0, -1.0).write(&mut [0f32]), "deviation -1");
    assert_refused(key.normal(f64::NAN, 1.0).write(&mut [0f32]), "mean NaN");
    assert_refused(key.normal(0.0, 1.0).write(&mut [0u8]), "not u8");
    assert_refused(
        key.truncated_normal(0.0, 0.0, -1.0, 1.0).write(&mut [0f32]),
        "positive",
    );
    assert_refused(
        key.truncated_normal(0.0, 1e-300, 1.0, 2.0)
            .write(&mut [0f64]),
        "standard deviations",
    );
    assert_refused(key.integers(0..257).write(&mut [0u8]), "not 0..=256");
    assert_refused(
        key.integers(0..300).write(&mut [bf16::ZERO]),
        "bf16 holds the integers -256..=256",
    );
    assert_refused(key.integers(3..3).write(&mut [0u8]), "empty range 3..3");
    assert_refused(key.bernoulli(1.5).write(&mut [0u8]), "1.5");
    assert_refused(key.dropout(0.999_999).write(&mut [f16::ZERO]), "beyond f16");
    assert_refused(
        key.bernoulli(0.5).write_from(u64::MAX, &mut [0u8; 2]),
        "last index",
    );
}

#[test]
fn a_normal_is_refused_once_its_tails_could_overflow() {
    let write = |mean, std| Key::new(0).normal(mean, std).write(&mut [f16::ZERO]);
    assert_eq!(
        [write(0.0, 6550.0), write(-65_000.0, 50.0)],
        [Ok(()), Ok(())]
    );
    assert_refused(write(0.0, 6551.0), "does not fit f16");
    assert_refused(write(-65_000.0, 51.0), "does not fit f16");
}
