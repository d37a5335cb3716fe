use std::collections::BTreeSet;

use det_rng::rand_core::{Rng, SeedableRng};
use det_rng::{ErrorKind, Key, Stream, Weights};
use proptest::prelude::{any, prop_assert, prop_assert_eq, proptest};
use test_support::{assert_refused, seeded};

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn words_are_chacha8_at_any_position(bytes: [u8; 32], position in 0..u64::MAX - 1000) {
        let text: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
        let (mut ours, mut theirs) = (text.parse::<Key>()?.stream(), rand_chacha::ChaCha8Rng::from_seed(bytes));
        ours.seek(position);
        theirs.set_word_pos(position.into());
        for _ in 0..50 {
            let (mut a, mut b) = ([0; 11], [0; 11]);
            ours.fill_bytes(&mut a);
            theirs.fill_bytes(&mut b);
            prop_assert_eq!((a, ours.next_u32(), ours.next_u64()), (b, theirs.next_u32(), theirs.next_u64()));
        }
        prop_assert_eq!(ours.position(), position + 300);
    }

    #[test]
    fn a_saved_stream_continues(seed: u64, position in proptest::prop_oneof![any::<u64>(), u64::MAX - 9..]) {
        let mut stream = Key::new(seed).stream();
        stream.seek(position);
        stream.next_u32();
        prop_assert!(stream.to_bytes().len() <= 68);
        let mut loaded = Stream::from_bytes(&stream.to_bytes())?;
        prop_assert!((0..300).all(|_| loaded.next_u32() == stream.next_u32()));
    }

    #[test]
    fn integers_stay_in_range_whatever_the_type(seed: u64, a: i64, b: i64, shift in 0..64u32) {
        let (low, high) = (a.min(b) >> shift, a.max(b) >> shift);
        let value = Key::new(seed).stream().integer(low..=high)?;
        prop_assert!((low..=high).contains(&value));
        prop_assert_eq!(Key::new(seed).stream().integer(i128::from(low)..i128::from(high) + 1)?, i128::from(value));
    }

    #[test]
    fn distinct_is_the_start_of_a_shuffle(seed: u64, n in 0..60u64, fewer in 0..60u64) {
        let k = n.saturating_sub(fewer);
        let (mut all, mut stream): (Vec<u64>, _) = ((0..n).collect(), Key::new(seed).stream());
        for i in 0..k as usize {
            all.swap(i, stream.integer(i..n as usize)?);
        }
        prop_assert_eq!(&Key::new(seed).stream().distinct(k, n)?, &all[..k as usize]);
    }
}

#[test]
fn edges_of_the_domain() {
    let mut stream = Key::new(0).stream();
    assert_eq!(
        (0..9999)
            .map(|_| stream.integer::<i8>(..).unwrap())
            .collect::<BTreeSet<_>>()
            .len(),
        256
    );
    assert_eq!(stream.integer(u128::MAX..), Ok(u128::MAX));
    assert_ne!(stream.integer::<i128>(..), stream.integer(..));
    assert_eq!(stream.distinct(3, u64::MAX).unwrap().len(), 3);
    assert_eq!(
        (stream.bernoulli(0.0), stream.bernoulli(1.0)),
        (Ok(false), Ok(true))
    );

    let mut items = vec![1, 2, 3];
    assert_eq!(
        std::iter::from_fn(|| stream.pop(&mut items)).collect::<BTreeSet<_>>(),
        BTreeSet::from([1, 2, 3])
    );
    let prepared = stream
        .clone()
        .weighted_index(&Weights::new(&[1.0; 99]).unwrap());
    assert_eq!(
        stream.choose_weighted(&Vec::from_iter(0..99), &[1.0; 99]),
        Ok(&prepared)
    );
}

#[test]
fn bad_input_is_named_and_draws_nothing() {
    let mut stream = Key::new(0).stream();
    assert_refused(stream.integer(5..5), "empty range 5..5");
    assert_refused(stream.integer(..0u8), "empty range ..0");
    assert_refused(stream.bernoulli(f64::NAN), "probability NaN");
    assert_refused(stream.choose::<u8>(&[]), "empty list");
    assert_refused(
        stream.choose_weighted(&[1, 2], &[1.0]),
        "1 weights for 2 items",
    );
    assert_refused(
        stream.choose_weighted(&[1, 2], &[1.0, -0.5]),
        "weight 1 is -0.5",
    );
    assert_refused(
        stream.choose_weighted(&[1, 2], &[f64::INFINITY, 1.0]),
        "weight 0 is inf",
    );
    assert_refused(
        stream.choose_weighted(&[1, 2], &[0.0, -0.0]),
        "all 2 weights are zero",
    );
    assert_refused(Weights::new(&[]), "no weights");
    assert_refused(stream.distinct(4, 3), "4 distinct values from 3");
    assert_eq!(
        stream.distinct(1 << 60, 1 << 61).unwrap_err().kind(),
        ErrorKind::TooLarge
    );
    assert_eq!(stream.position(), 0);
}

#[test]
fn reals_keep_to_their_parameters() -> det_rng::Result<()> {
    let (mut stream, mut plain) = (Key::new(1).stream(), Key::new(1).stream());
    assert_eq!(stream.uniform(2f32, 6.0)?, 2.0 + 4.0 * plain.unit::<f32>());
    assert_eq!(
        stream.normal(2f64, 3.0)?,
        2.0 + 3.0 * plain.standard_normal::<f64>()
    );
    assert!((0..99).all(|_| stream.uniform(1.0, 1f32.next_up()) == Ok(1.0)));
    assert_refused(stream.uniform(1f32, 1.0), "empty range 1.0..1.0");
    assert_refused(stream.uniform(f32::MIN, f32::MAX), "no finite width");
    assert_refused(stream.normal(0f32, -1.0), "deviation -1");
    Ok(())
}
