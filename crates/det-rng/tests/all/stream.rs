//! Streams: their words, positions, saved state, edge cases and refusals.

use std::collections::BTreeSet;

use det_rng::rand_core::{Rng, SeedableRng};
use det_rng::{ErrorKind, Key, Stream, Weights};
use proptest::prelude::{any, prop_assert, prop_assert_eq, prop_oneof, proptest};
use rand_chacha::ChaCha8Rng;
use test_support::{assert_refused, seeded};

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn words_are_chacha8_at_any_position(bytes: [u8; 32], position in 0..u64::MAX - 1000) {
        let mut ours = hex::encode(bytes).parse::<Key>()?.stream();
        let mut theirs = ChaCha8Rng::from_seed(bytes);
        ours.seek(position);
        theirs.set_word_pos(position.into());

        for _ in 0..50 {
            let mut our_bytes = [0; 11];
            let mut their_bytes = [0; 11];
            ours.fill_bytes(&mut our_bytes);
            theirs.fill_bytes(&mut their_bytes);
            prop_assert_eq!(our_bytes, their_bytes);
            prop_assert_eq!(ours.next_u32(), theirs.next_u32());
            prop_assert_eq!(ours.next_u64(), theirs.next_u64());
        }
        prop_assert_eq!(ours.position(), position + 300);
    }

    #[test]
    fn a_saved_stream_continues(seed: u64, position in prop_oneof![any::<u64>(), u64::MAX - 9..]) {
        let mut stream = Key::new(seed).stream();
        stream.seek(position);
        stream.next_u32();
        prop_assert!(stream.to_bytes().len() <= 68);
        let mut loaded = Stream::from_bytes(&stream.to_bytes())?;
        for _ in 0..300 {
            prop_assert_eq!(loaded.next_u32(), stream.next_u32());
        }
    }

    #[test]
    fn integers_stay_in_range_whatever_the_type(seed: u64, a: i64, b: i64, shift in 0..64u32) {
        let low = a.min(b) >> shift;
        let high = a.max(b) >> shift;
        let value = Key::new(seed).stream().integer(low..=high)?;
        prop_assert!((low..=high).contains(&value));

        let wide_range = i128::from(low)..i128::from(high) + 1;
        prop_assert_eq!(Key::new(seed).stream().integer(wide_range)?, i128::from(value));
    }

    #[test]
    fn distinct_is_the_start_of_a_shuffle(seed: u64, n in 0..60u64, fewer in 0..60u64) {
        let k = n.saturating_sub(fewer);
        let mut all: Vec<u64> = (0..n).collect();
        let mut stream = Key::new(seed).stream();
        for i in 0..k as usize {
            all.swap(i, stream.integer(i..n as usize)?);
        }
        prop_assert_eq!(&Key::new(seed).stream().distinct(k, n)?, &all[..k as usize]);
    }
}

#[test]
fn edges_of_the_domain() {
    let mut stream = Key::new(0).stream();
    let bytes: BTreeSet<i8> = (0..9999).map(|_| stream.integer(..).unwrap()).collect();
    assert_eq!(bytes.len(), 256);
    assert_eq!(stream.integer(u128::MAX..), Ok(u128::MAX));
    assert_ne!(stream.integer::<i128>(..), stream.integer(..));
    assert_eq!(stream.distinct(3, u64::MAX).unwrap().len(), 3);
    assert_eq!(stream.bernoulli(0.0), Ok(false));
    assert_eq!(stream.bernoulli(1.0), Ok(true));
}

#[test]
fn popping_gives_each_item_once() {
    let mut stream = Key::new(0).stream();
    let mut items = vec![1, 2, 3];
    let mut popped: Vec<i32> = std::iter::from_fn(|| stream.pop(&mut items)).collect();
    popped.sort_unstable();
    assert_eq!(popped, [1, 2, 3]);
}

#[test]
fn prepared_weights_make_the_same_choice() {
    let key = Key::new(0);
    let weights = [1.0; 99];
    let index = key
        .stream()
        .weighted_index(&Weights::new(&weights).unwrap());

    let indices: Vec<usize> = (0..99).collect();
    assert_eq!(key.stream().choose_weighted(&indices, &weights), Ok(&index));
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
    let mut stream = Key::new(1).stream();
    let mut plain = stream.clone();
    assert_eq!(stream.uniform(2f32, 6.0)?, 2.0 + 4.0 * plain.unit::<f32>());
    assert_eq!(
        stream.normal(2f64, 3.0)?,
        2.0 + 3.0 * plain.standard_normal::<f64>()
    );
    for _ in 0..99 {
        assert_eq!(stream.uniform(1.0, 1f32.next_up()), Ok(1.0));
    }

    assert_refused(stream.uniform(1f32, 1.0), "empty range 1.0..1.0");
    assert_refused(stream.uniform(f32::MIN, f32::MAX), "no finite width");
    assert_refused(stream.normal(0f32, -1.0), "deviation -1");
    Ok(())
}
