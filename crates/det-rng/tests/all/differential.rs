//! Every promised value, on thousands of random inputs, against the digests of the first release.
//!
//! The digests depend on the order of the dice's draws, so the inputs here can never change.

use std::ops::Bound;

use det_rng::compat::Int;
use det_rng::compat::energon::{self, Arg, SystemRng, TieRule, Worker, WorkerRng};
use det_rng::compat::numpy::{self, GeneratorState, Pcg64State, RandomState, SeedSequence};
use det_rng::compat::python::Random;
use det_rng::compat::torch::{self, Rules};
use det_rng::frame::Format;
use det_rng::half::{bf16, f16};
use det_rng::rand_core::Rng;
use det_rng::{Element, ErrorKind, Fill, Integer, Key, Permutation, Stream, Weights};
use test_support::differential::{self, Dice, Digest, Digestible};

const ALL_RULES: [Rules; 4] = [Rules::V2_5, Rules::V2_6, Rules::V2_7, Rules::V2_13];

/// Reals at which a check or a rounding might go wrong.
const AWKWARD_REALS: [f64; 16] = [
    0.0,
    -0.0,
    1.0,
    -1.0,
    5e-324,
    1e-40,
    -6e-8,
    65_504.0,
    -65_520.0,
    3.4e38,
    1e101,
    f64::MAX,
    f64::MIN,
    f64::INFINITY,
    f64::NEG_INFINITY,
    f64::NAN,
];

/// Runs `case` the given number of times, and compares the digest with the recorded one.
#[track_caller]
fn check(name: &str, cases: usize, case: impl Fn(&mut Dice, &mut Digest)) {
    differential::check(include_str!("differential.txt"), name, |dice, digest| {
        for _ in 0..cases {
            case(dice, digest);
        }
    });
}

/// Takes in whether a call was refused, and with which kind. Hands its value back if it was not.
fn accepted<T>(digest: &mut Digest, result: det_rng::Result<T>) -> Option<T> {
    if let Err(error) = &result {
        digest.add(match error.kind() {
            ErrorKind::InvalidInput => 1,
            ErrorKind::TooLarge => 2,
            ErrorKind::NotSavedState => 3,
            ErrorKind::Damaged => 4,
            ErrorKind::LaterVersion => 5,
            _ => 6,
        });
    }
    digest.accepted(result)
}

fn any_key(dice: &mut Dice) -> Key {
    Key::new(dice.magnitude(64))
}

fn any_text(dice: &mut Dice, alphabet: &str, longest: usize) -> String {
    let alphabet: Vec<char> = alphabet.chars().collect();
    let len = dice.size(0..=longest);
    (0..len).map(|_| dice.pick(&alphabet)).collect()
}

fn any_u128(dice: &mut Dice) -> u128 {
    (u128::from(dice.word()) << 64) | u128::from(dice.word())
}

/// A number of up to `bits` bits, often at or next to a power of two.
fn any_size(dice: &mut Dice, bits: u32) -> u128 {
    let width = dice.number(1..=bits.into()) as u32;
    let all_ones = u128::MAX >> (128 - width);
    match dice.number(0..=5) {
        0 => all_ones,
        1 => all_ones - 1,
        2 => all_ones / 2 + 1,
        _ => any_u128(dice) & all_ones,
    }
}

/// Two to a power from `-limit` to `limit`.
fn any_scale(dice: &mut Dice, limit: u64) -> f64 {
    let biased_exponent = dice.number(1023 - limit..=1023 + limit);
    f64::from_bits(biased_exponent << 52)
}

fn any_real(dice: &mut Dice) -> f64 {
    match dice.number(0..=39) {
        0 => dice.pick(&AWKWARD_REALS),
        1..=4 => dice.real(-1.0..1.0) * any_scale(dice, 40),
        5..=9 => dice.number(0..=8) as f64 - 4.0,
        _ => dice.real(-4.0..4.0),
    }
}

/// Two reals that nearly always ascend.
fn any_interval(dice: &mut Dice) -> (f64, f64) {
    let low = any_real(dice);
    if dice.one_in(20) {
        return (low, any_real(dice));
    }
    (low, low + any_real(dice).abs())
}

fn any_probability(dice: &mut Dice) -> f64 {
    match dice.number(0..=19) {
        0 => dice.pick(&AWKWARD_REALS),
        1 => dice.pick(&[0.0, 0.5, 1.0]),
        2 => 1.0 - 1.0 / (dice.magnitude(40) + 1) as f64,
        3 => dice.number(0..=9) as f64 / (1u64 << 33) as f64,
        _ => dice.real(0.0..1.0),
    }
}

/// Weights with zeros and ties, which now and then describe no distribution.
fn any_weights(dice: &mut Dice) -> Vec<f64> {
    let scale = if dice.one_in(8) {
        dice.pick(&[1e-310, 1e-44, 1e37, 2e307])
    } else {
        1.0
    };
    let mut weights = Vec::new();
    for _ in 0..=dice.magnitude(7) {
        let weight = match dice.number(0..=3) {
            0 => dice.number(0..=3) as f64,
            1 => dice.real(0.0..1.0) * dice.real(0.0..0.01),
            _ => dice.real(0.0..8.0),
        };
        weights.push(weight * scale);
    }
    if dice.one_in(30) {
        weights[0] = dice.pick(&AWKWARD_REALS);
    }
    weights
}

/// The bounds of a range of any width in a type of `bits` bits. `convert` wraps into that type.
fn any_range<T: Ord>(dice: &mut Dice, bits: u32, convert: fn(u128) -> T) -> (Bound<T>, Bound<T>) {
    let mut start = any_size(dice, bits);
    if dice.one_in(2) {
        start = start.wrapping_neg();
    }
    let end = start.wrapping_add(any_size(dice, bits));
    let mut ends = [convert(start), convert(end)];
    ends.sort();
    let [low, high] = ends;

    let low = match dice.number(0..=19) {
        0 => Bound::Unbounded,
        1 => Bound::Excluded(low),
        _ => Bound::Included(low),
    };
    let high = match dice.number(0..=19) {
        0 => Bound::Unbounded,
        1..=6 => Bound::Excluded(high),
        _ => Bound::Included(high),
    };
    (low, high)
}

fn any_i64_range(dice: &mut Dice) -> (Bound<i64>, Bound<i64>) {
    any_range(dice, 64, |bits| bits as i64)
}

/// The numbers from 0, to be shuffled or chosen from.
fn any_items(dice: &mut Dice, bits: u32) -> Vec<u64> {
    (0..dice.magnitude(bits)).collect()
}

/// Now and then flips a bit of `bytes`, cuts them short or adds to them.
fn sometimes_damaged(dice: &mut Dice, mut bytes: Vec<u8>) -> Vec<u8> {
    let index = dice.size(0..=bytes.len() - 1);
    match dice.number(0..=39) {
        0 | 1 => bytes[index] ^= 1 << dice.number(0..=7),
        2 => bytes[index % 4] = dice.word() as u8,
        3 => bytes.truncate(index),
        4 => bytes.push(0),
        _ => {}
    }
    bytes
}

#[test]
fn keys() {
    check("keys", 3000, |dice, digest| {
        let mut key = any_key(dice);
        for _ in 0..dice.number(0..=4) {
            let number = any_size(dice, 64) as u64;
            key = match dice.number(0..=7) {
                0 => key.child(number),
                1 => key.child(number as i64),
                2 => key.child((number as i64).wrapping_neg()),
                3 => key.child(number as u8).child(number as i8),
                4 => key.child(number as u16).child(number as i16),
                5 => key.child(number as u32).child(number as i32),
                6 => key.child(usize::from(number as u16)).child(-1isize),
                _ => key.child(any_text(dice, "ab.0\0é語", 40)),
            };
        }
        digest.add(key.to_string());
        digest.add(key.to_bytes());
        digest.add(serde_json::to_string(&key));
        digest.add(key < any_key(dice));

        let text = match dice.number(0..=19) {
            0 => any_text(dice, "0aF", 70),
            1 => key.to_string().replace('7', "g"),
            2..=5 => format!(" Key({key})\n"),
            6..=9 => key.to_string().to_uppercase(),
            _ => key.to_string(),
        };
        let parsed = accepted(digest, text.parse::<Key>());
        digest.add(parsed.map(|key| key.to_string()));

        let saved = sometimes_damaged(dice, key.to_bytes());
        let loaded = accepted(digest, Key::from_bytes(&saved));
        digest.add(loaded.map(|key| key.to_string()));
    });
}

fn draw_integer<T>(dice: &mut Dice, digest: &mut Digest, stream: &mut Stream, wrap: fn(u128) -> T)
where
    T: Integer + Ord + Digestible,
{
    let bits = 8 * size_of::<T>() as u32;
    digest.add(stream.integer(any_range(dice, bits, wrap)));
}

/// Makes one call of any kind on `stream`.
fn use_stream(dice: &mut Dice, digest: &mut Digest, stream: &mut Stream) {
    match dice.number(0..=23) {
        0 => draw_integer(dice, digest, stream, |bits| bits as u8),
        1 => draw_integer(dice, digest, stream, |bits| bits as i16),
        2 => draw_integer(dice, digest, stream, |bits| bits as u32),
        3 => draw_integer(dice, digest, stream, |bits| bits as i32),
        4 => draw_integer(dice, digest, stream, |bits| bits as u64),
        5 => draw_integer(dice, digest, stream, |bits| bits as i64),
        6 => draw_integer(dice, digest, stream, |bits| bits),
        7 => draw_integer(dice, digest, stream, |bits| bits as i128),
        8 => digest.add((stream.unit::<f32>(), stream.unit::<f64>())),
        9 => digest.add(stream.standard_normal::<f32>()),
        10 => digest.add(stream.standard_normal::<f64>()),
        11 => {
            let (low, high) = any_interval(dice);
            digest.add(stream.uniform(low, high));
            digest.add(stream.uniform(low as f32, high as f32));
            // So narrow that rounding often reaches the upper bound.
            digest.add(stream.uniform(1.0, 1f32.next_up().next_up()));
        }
        12 => {
            let mean = any_real(dice);
            let std = any_real(dice).abs();
            digest.add(stream.normal(mean, std));
            digest.add(stream.normal(mean as f32, std as f32));
        }
        13 => digest.add(stream.bernoulli(any_probability(dice))),
        14 => digest.add(stream.choose(&any_items(dice, 10))),
        15 => {
            let weights = any_weights(dice);
            let items: Vec<usize> = (0..weights.len()).collect();
            digest.add(stream.choose_weighted(&items, &weights));
        }
        16 => {
            let mut items = any_items(dice, 9);
            digest.add(stream.shuffled(&items));
            stream.shuffle(&mut items);
            digest.add(stream.pop(&mut items));
            digest.add(items);
        }
        17 => {
            let count = dice.magnitude(7);
            let spare = dice.pick(&[2, 7, 63]);
            let among = count + dice.magnitude(spare);
            digest.add(stream.distinct(count + u64::from(dice.one_in(20)), among));
        }
        18 => digest.add((stream.next_u32(), stream.next_u64())),
        19 => {
            let mut bytes = vec![0; dice.magnitude(11) as usize];
            stream.fill_bytes(&mut bytes);
            digest.add(bytes);
        }
        20 => stream.seek(dice.number(0..=600)),
        21 => stream.seek(stream.position().wrapping_sub(dice.magnitude(9))),
        22 => stream.seek((any_size(dice, 64) as u64).wrapping_sub(dice.number(0..=9))),
        _ => {
            digest.add(stream.to_bytes());
            digest.add(serde_json::to_string(stream));
            let saved = sometimes_damaged(dice, stream.to_bytes());
            if let Some(loaded) = accepted(digest, Stream::from_bytes(&saved)) {
                *stream = loaded;
            }
        }
    }
}

#[test]
fn streams() {
    check("streams", 3000, |dice, digest| {
        let mut stream = any_key(dice).stream();
        for _ in 0..dice.number(1..=40) {
            use_stream(dice, digest, &mut stream);
            digest.add(stream.position());
        }
    });
}

#[test]
fn weights() {
    check("weights", 3000, |dice, digest| {
        let Some(weights) = accepted(digest, Weights::new(&any_weights(dice))) else {
            return;
        };
        let mut stream = any_key(dice).stream();
        digest.add_all((0..300).map(|_| stream.weighted_index(&weights)));
    });
}

/// Writes any part of `fill` as `T`. `bits` shows an element to the digest.
fn write_as<T: Element>(dice: &mut Dice, digest: &mut Digest, fill: &Fill, bits: fn(T) -> u64) {
    let len = match dice.number(0..=499) {
        // Around and beyond what one thread takes at a time.
        0 => dice.size(65_535..=65_537),
        1 => dice.size(65_538..=200_000),
        2..=99 => 64 * dice.size(1..=8) + dice.size(0..=2) - 1,
        _ => dice.magnitude(10) as usize,
    };
    let start = match dice.number(0..=19) {
        0 => u64::MAX - len as u64 - 9 + dice.number(0..=9),
        1 => u64::MAX - dice.number(0..=2000),
        // Where ChaCha's counter carries into its second word.
        2 | 3 => dice.pick(&[1 << 35, 1 << 36]) - dice.number(0..=600),
        4..=8 => 0,
        9..=14 => dice.number(0..=600),
        _ => dice.magnitude(63),
    };
    let mut out = vec![T::default(); len];
    let result = if start == 0 {
        fill.write(&mut out)
    } else {
        fill.write_from(start, &mut out)
    };
    accepted(digest, result);
    digest.add_all(out.into_iter().map(bits));
}

fn write_floats(dice: &mut Dice, digest: &mut Digest, fill: &Fill) {
    write_as(dice, digest, fill, |value: f16| value.to_bits().into());
    write_as(dice, digest, fill, |value: bf16| value.to_bits().into());
    write_as(dice, digest, fill, |value: f32| value.to_bits().into());
    write_as(dice, digest, fill, f64::to_bits);
}

fn write_integers(dice: &mut Dice, digest: &mut Digest, fill: &Fill) {
    write_as(dice, digest, fill, |value: u8| value.into());
    write_as(dice, digest, fill, |value: u32| value.into());
    write_as(dice, digest, fill, |value: i16| value as u64);
    write_as(dice, digest, fill, |value: i32| value as u64);
    write_as(dice, digest, fill, |value: i64| value as u64);
}

/// Writes a fill of reals in every type that might hold it, and now and then in those that cannot.
fn write_reals(dice: &mut Dice, digest: &mut Digest, fill: &Fill) {
    write_floats(dice, digest, fill);
    if dice.one_in(50) {
        write_integers(dice, digest, fill);
    }
}

#[test]
fn uniform_fills() {
    check("uniform fills", 2000, |dice, digest| {
        let (low, high) = any_interval(dice);
        let fill = any_key(dice).uniform(low, high);
        write_reals(dice, digest, &fill);
    });
}

#[test]
fn normal_fills() {
    check("normal fills", 2000, |dice, digest| {
        let mean = any_real(dice);
        let mut std = any_real(dice);
        if !dice.one_in(30) {
            std = std.abs();
        }
        let fill = any_key(dice).normal(mean, std);
        write_reals(dice, digest, &fill);
    });
}

#[test]
fn truncated_fills() {
    check("truncated fills", 1500, |dice, digest| {
        // Bounds in standard deviations, for each way of drawing again and the borders between.
        let (low, width) = match dice.number(0..=7) {
            0 => (dice.real(-2.5..0.0), dice.real(2.5..6.0)),
            1 => (dice.real(-1.0..0.0), dice.real(0.0..2.5)),
            2 => (dice.real(0.0..3.0), dice.real(0.0..0.8)),
            3 => (dice.real(0.0..40.0), dice.real(0.0..5.0)),
            4 => (dice.real(-3.0..3.0), f64::INFINITY),
            5 => dice.pick(&[(-1.0, 2.5), (0.5, 1.0), (0.0, 1.0), (-2.0, 4.0)]),
            6 => (any_scale(dice, 12), any_scale(dice, 12)),
            _ => (any_real(dice), any_real(dice).abs()),
        };
        let (low, high) = if dice.one_in(2) {
            (low, low + width)
        } else {
            (-(low + width), -low)
        };
        let (mean, std) = if dice.one_in(2) {
            (0.0, 1.0)
        } else {
            (any_real(dice), any_real(dice).abs())
        };
        let fill = any_key(dice).truncated_normal(mean, std, mean + std * low, mean + std * high);
        write_reals(dice, digest, &fill);
    });
}

#[test]
fn integer_fills() {
    check("integer fills", 1500, |dice, digest| {
        let key = any_key(dice);

        let wide = key.integers(any_i64_range(dice));
        write_as(dice, digest, &wide, |value: i64| value as u64);

        // A count of over 2^62 has many of its draws rejected.
        let last = dice.number(0..=i64::MAX as u64) as i64;
        let often_rejected = key.integers(dice.pick(&[i64::MIN, -1 << 62])..=last);
        write_as(dice, digest, &often_rejected, |value: i64| value as u64);

        let narrow = if dice.one_in(5) {
            // At the edge of what some type holds.
            let edge = 1 << dice.pick(&[8, 11, 15, 24, 31, 32, 53]);
            let first = dice.pick(&[0, -edge, -edge - 1]);
            key.integers(first..edge + dice.number(0..=2) as i64)
        } else {
            key.integers(any_range(dice, 8, |bits| i64::from(bits as u8)))
        };
        write_floats(dice, digest, &narrow);
        write_integers(dice, digest, &narrow);
    });
}

#[test]
fn mask_fills() {
    check("mask fills", 1000, |dice, digest| {
        let bernoulli = any_key(dice).bernoulli(any_probability(dice));
        write_floats(dice, digest, &bernoulli);
        write_integers(dice, digest, &bernoulli);

        let dropout = any_key(dice).dropout(any_probability(dice));
        write_reals(dice, digest, &dropout);
    });
}

#[test]
fn permutations() {
    check("permutations", 4000, |dice, digest| {
        let len = match dice.number(0..=9) {
            0 | 1 => dice.number(0..=70),
            2 | 3 => dice.number(60..=1100),
            4 => dice.number(65_530..=65_540),
            _ => (any_size(dice, 64) as u64).saturating_add(dice.number(0..=1)),
        };
        let Some(order) = accepted(digest, Permutation::new(any_key(dice), len)) else {
            return;
        };
        digest.add((order.len(), order.is_empty()));

        for _ in 0..20 {
            let number = dice.number(0..=len);
            digest.add(order.get(number));
            digest.add(order.position_of(number));
        }
        digest.add_all(order.iter().take(300));

        let count = dice.magnitude(9).min(len);
        let start = if dice.one_in(3) {
            len - count
        } else {
            dice.number(0..=len - count)
        };
        let end = start + count + u64::from(dice.one_in(20));
        let Some(mut values) = accepted(digest, order.range(start..end)) else {
            return;
        };
        digest.add_all(values.clone());
        for _ in 0..3 {
            digest.add(values.nth(dice.magnitude(7) as usize));
            digest.add(values.size_hint());
        }
        // `for_each` goes through the iterator's own `fold`.
        values.for_each(|value| digest.add(value));
    });
}

#[test]
fn frames() {
    type Body = (u64, String, Vec<i32>);
    const KINDS: [&str; 7] = ["a", "key", "progress", "x-1", "", "too long!", "a b"];

    check("frames", 4000, |dice, digest| {
        let kind = if dice.one_in(20) {
            dice.pick(&KINDS)
        } else {
            dice.pick(&KINDS[..4])
        };
        let version = dice.magnitude(15) as u16 + u16::from(dice.one_in(2));
        let numbers = (0..dice.magnitude(6)).map(|_| dice.word() as i32).collect();
        let body: Body = (dice.magnitude(64), any_text(dice, "aé\0", 9), numbers);
        let Some(bytes) = accepted(digest, Format::new(kind, version).write(&body)) else {
            return;
        };
        digest.add(&bytes);

        let reader = match dice.number(0..=19) {
            0 => Format::new(dice.pick(&KINDS), version),
            1 | 2 => Format::new(kind, dice.magnitude(16) as u16),
            _ => Format::new(kind, version),
        };
        let bytes = sometimes_damaged(dice, bytes);
        let Some(frame) = accepted(digest, reader.read(&bytes)) else {
            return;
        };
        digest.add(frame.version());
        if let Some((number, text, numbers)) = accepted(digest, frame.body::<Body>()) {
            digest.add((number, (text, numbers)));
        }
        if dice.one_in(20) {
            accepted(digest, frame.body::<u64>());
            accepted(digest, frame.body::<(Body, u8)>());
        }
    });
}

/// A Python integer of up to about 200 bits, which is seldom negative.
fn any_int(dice: &mut Dice) -> Int {
    match dice.number(0..=39) {
        0 => Int::from(-(any_size(dice, 127) as i128)),
        1..=8 => {
            let digits = format!("1{}", any_text(dice, "00123456789", 60));
            digits.parse().unwrap()
        }
        9..=16 => Int::from(any_size(dice, 128)),
        _ => Int::from(dice.magnitude(33)),
    }
}

#[test]
fn big_integers() {
    check("big integers", 3000, |dice, digest| {
        let sign = dice.pick(&["", "", "", "-", "-", "+"]);
        let digits = match dice.number(0..=299) {
            0 => "9".repeat(dice.size(4299..=4301)),
            1..=9 => any_text(dice, "01 _-a", 4),
            10..=59 => any_text(dice, "0001", 30),
            _ => any_text(dice, "0123456789", 60),
        };
        if let Some(int) = accepted(digest, format!("{sign}{digits}").parse::<Int>()) {
            digest.add(format!("{int} {int:+} {int:>12} {int:012}"));
            digest.add(int.to_u128());
        }
        let int = any_int(dice);
        digest.add((int.to_string(), int.to_u128()));
    });
}

fn any_ints(dice: &mut Dice, most: usize) -> Vec<Int> {
    let count = dice.size(0..=most);
    (0..count).map(|_| any_int(dice)).collect()
}

fn any_seed_sequence(dice: &mut Dice) -> det_rng::Result<SeedSequence> {
    let sequence = SeedSequence::new(any_ints(dice, 3))?;
    if dice.one_in(2) {
        return Ok(sequence);
    }
    let sequence = sequence.with_spawn_key(any_ints(dice, 2))?;
    Ok(sequence.with_children_spawned(any_size(dice, 64) as u64))
}

#[test]
fn numpy_seed_sequences() {
    check("numpy seed sequences", 2000, |dice, digest| {
        let Some(mut sequence) = accepted(digest, any_seed_sequence(dice)) else {
            return;
        };
        digest.add_all(sequence.generate_state().take(11));
        digest.add_all(sequence.generate_state_u64().take(5));

        let children = accepted(digest, sequence.spawn(dice.size(0..=3)));
        for child in children.unwrap_or_default() {
            digest.add_all(child.entropy().iter().map(Int::to_string));
            digest.add_all(child.spawn_key().iter().map(Int::to_string));
            digest.add(child.children_spawned());
            digest.add_all(child.generate_state().take(4));
        }
        digest.add(sequence.children_spawned());
    });
}

/// Weights scaled to sum to 1, or now and then to a little more.
fn any_probabilities(dice: &mut Dice) -> Vec<f64> {
    let weights = any_weights(dice);
    let mut total: f64 = weights.iter().sum();
    if dice.one_in(10) {
        total *= 1.0 - dice.real(0.0..3e-8);
    }
    weights.iter().map(|weight| weight / total).collect()
}

fn add_generator_state(digest: &mut Digest, state: &GeneratorState) {
    digest.add(&state.bit_generator);
    digest.add((state.state.state, state.state.inc));
    digest.add((state.has_uint32, state.uinteger));
}

/// A state of any kind, of which a few are impossible.
fn any_generator_state(dice: &mut Dice) -> GeneratorState {
    let name = if dice.one_in(30) { "PCG32" } else { "PCG64" };
    GeneratorState {
        bit_generator: name.into(),
        state: Pcg64State {
            state: any_size(dice, 128),
            inc: any_u128(dice) | u128::from(!dice.one_in(5)),
        },
        has_uint32: dice.number(0..=20) as u8 / 10,
        uinteger: dice.word() as u32,
    }
}

/// Makes one call of any kind on `rng`.
fn use_numpy_generator(dice: &mut Dice, digest: &mut Digest, rng: &mut numpy::Generator) {
    match dice.number(0..=11) {
        0 => digest.add(rng.random()),
        1 | 2 => digest.add(rng.random_f32()),
        3 => {
            let (low, high) = any_interval(dice);
            digest.add(rng.uniform(low, high));
        }
        4..=6 => digest.add(rng.integers(any_i64_range(dice))),
        7 => digest.add(rng.choice_with_p(&any_probabilities(dice), dice.size(0..=9))),
        8 => {
            let mut items = any_items(dice, 12);
            rng.shuffle(&mut items);
            digest.add(items);
        }
        9 => {
            digest.add(rng.permutation::<i64>(dice.magnitude(12)));
            digest.add(rng.permutation::<i8>(dice.number(0..=130)));
        }
        10 => {
            let children = accepted(digest, rng.spawn(dice.size(0..=2)));
            for child in children.unwrap_or_default() {
                add_generator_state(digest, &child.state());
            }
        }
        _ => {
            let state = if dice.one_in(2) {
                rng.state()
            } else {
                any_generator_state(dice)
            };
            if let Some(loaded) = accepted(digest, numpy::Generator::from_state(&state)) {
                *rng = loaded;
            }
        }
    }
}

#[test]
fn numpy_generators() {
    check("numpy generators", 1500, |dice, digest| {
        let rng = if dice.one_in(2) {
            numpy::default_rng(any_int(dice))
        } else {
            any_seed_sequence(dice).map(numpy::Generator::new)
        };
        let Some(mut rng) = accepted(digest, rng) else {
            return;
        };
        for _ in 0..dice.number(1..=20) {
            use_numpy_generator(dice, digest, &mut rng);
            add_generator_state(digest, &rng.state());
        }
        digest.add(serde_json::to_string(&rng.state()));
    });
}

/// Makes one call of any kind on `rng`.
fn use_random_state(dice: &mut Dice, digest: &mut Digest, rng: &mut RandomState) {
    match dice.number(0..=8) {
        0 => digest.add(rng.random()),
        1 => {
            let (low, high) = any_interval(dice);
            digest.add((rng.uniform(low, high), rng.uniform(high, low)));
        }
        2..=4 => digest.add(rng.randint(any_i64_range(dice))),
        5 => digest.add(rng.choice_with_p(&any_probabilities(dice), dice.size(0..=9))),
        6 => {
            let mut items = any_items(dice, 12);
            rng.shuffle(&mut items);
            digest.add(items);
        }
        7 => {
            digest.add(rng.permutation::<u32>(dice.magnitude(12)));
            digest.add(rng.permutation::<u8>(dice.number(0..=260)));
        }
        _ => {
            let (name, key, ..) = rng.state();
            let position = dice.number(0..=640) as u32;
            let has_gauss = dice.number(0..=20) as u8 / 10;
            let state = (name, key, position, has_gauss, dice.real(-1.0..1.0));
            if let Some(loaded) = accepted(digest, RandomState::from_state(&state)) {
                *rng = loaded;
            }
        }
    }
}

#[test]
fn numpy_random_states() {
    check("numpy random states", 1500, |dice, digest| {
        let rng = if dice.one_in(2) {
            Ok(RandomState::new(dice.magnitude(32) as u32))
        } else {
            // Seeds both shorter and longer than the twister's 624 words.
            let len = dice.magnitude(11);
            let words: Vec<u32> = (0..len).map(|_| dice.word() as u32).collect();
            RandomState::from_words(&words)
        };
        let Some(mut rng) = accepted(digest, rng) else {
            return;
        };
        for _ in 0..dice.number(0..=20) {
            use_random_state(dice, digest, &mut rng);
        }
        let (name, key, position, has_gauss, cached_gaussian) = rng.state();
        digest.add((name, key));
        digest.add((position, (has_gauss, cached_gaussian)));
    });
}

/// Makes one call of any kind on `rng`.
fn use_python_random(dice: &mut Dice, digest: &mut Digest, rng: &mut Random) {
    match dice.number(0..=8) {
        0 => digest.add(rng.random()),
        1 => digest.add(rng.uniform(any_real(dice), any_real(dice))),
        2 => {
            let bits = rng.getrandbits(dice.magnitude(9) as u32);
            digest.add(bits.map(|int| int.to_string()));
        }
        3..=5 => digest.add(rng.randrange(any_range(dice, 128, |bits| bits as i128))),
        6 => digest.add(rng.randrange(..)),
        7 => {
            let mut items = any_items(dice, 10);
            rng.shuffle(&mut items);
            digest.add(items);
        }
        _ => {
            let (mut version, mut words, _) = rng.state();
            words[624] = dice.number(0..=640) as u32;
            match dice.number(0..=39) {
                0 => version = 2,
                1 => words.truncate(624),
                2 => words[..624].fill(0),
                _ => {}
            }
            let state = (version, words, Some(dice.real(-1.0..1.0)));
            if let Some(loaded) = accepted(digest, Random::from_state(&state)) {
                *rng = loaded;
            }
        }
    }
}

#[test]
fn python_randoms() {
    check("python randoms", 1500, |dice, digest| {
        let mut rng = Random::new(any_int(dice));
        for _ in 0..dice.number(0..=20) {
            use_python_random(dice, digest, &mut rng);
        }
        let (version, words, gauss_next) = rng.state();
        digest.add((version, (words, gauss_next)));
    });
}

/// Makes one call of any kind on `rng`.
fn use_torch_generator(dice: &mut Dice, digest: &mut Digest, rng: &mut torch::Generator) {
    match dice.number(0..=9) {
        0 => digest.add((rng.rand_f32(), rng.rand_f64())),
        // Enough of them that some round up to 1.
        1 => digest.add_all((0..100).map(|_| rng.rand_f16().to_bits())),
        2 => digest.add_all((0..100).map(|_| rng.rand_bf16().to_bits())),
        3 | 4 => digest.add(rng.randint(any_i64_range(dice))),
        5 => {
            // Around the counts from which a draw takes 64 bits.
            let count = dice.pick(&[1 << 28, 1 << 32]) + dice.number(0..=2) as i64 - 1;
            digest.add(rng.randint(0..count));
        }
        6 => digest.add(rng.random_i64()),
        7 => {
            digest.add(rng.randperm::<i64>(dice.magnitude(12)));
            digest.add(rng.randperm::<u8>(dice.number(0..=260)));
        }
        _ => {
            let mut state = rng.state();
            if dice.one_in(2) {
                // A byte of the header, of the key's first words or of the cached normals.
                let index = dice.pick(&[0, 8, 8, 9, 12, 13, 16, 16, 17, 24, 28, 5020, 5055]);
                state[index] = dice.magnitude(8) as u8;
            }
            let loaded = torch::Generator::from_state(&state, dice.pick(&ALL_RULES));
            if let Some(loaded) = accepted(digest, loaded) {
                *rng = loaded;
            }
        }
    }
}

#[test]
fn torch_generators() {
    check("torch generators", 1500, |dice, digest| {
        let mut rng = torch::Generator::new(dice.magnitude(64), dice.pick(&ALL_RULES));
        for _ in 0..dice.number(0..=20) {
            use_torch_generator(dice, digest, &mut rng);
            digest.add(&rng.state()[..24]);
        }
        digest.add((rng.state(), rng.initial_seed()));

        let minor = dice.number(4..=17);
        let rest = dice.pick(&["", ".0", ".1", ".0+cpu", ".1+cu128", "+cpu", ".0a0", "."]);
        // The digest records a refusal for these, which `compat.rs` tests. A release that no rules
        // cover stands in for them.
        let is_unrecorded = matches!((minor, rest), (7, ".0" | ".0+cpu" | "+cpu") | (11 | 12, _));
        let minor = if is_unrecorded { 4 } else { minor };
        if let Some(rules) = accepted(digest, Rules::for_version(&format!("2.{minor}{rest}"))) {
            digest.add(ALL_RULES.iter().position(|&known| known == rules));
        }
    });
}

fn any_args(dice: &mut Dice, depth: u32) -> Vec<Arg> {
    let mut args = Vec::new();
    for _ in 0..dice.number(0..=4) {
        let kinds = if depth < 3 { 11 } else { 9 };
        args.push(match dice.number(0..=kinds) {
            0 => Arg::None,
            1 => Arg::Bool(dice.one_in(2)),
            2 => Arg::Int(any_int(dice)),
            3 => Arg::Float(f64::from_bits(dice.word())),
            4 => Arg::Float(any_real(dice)),
            5 => Arg::Float(dice.magnitude(60) as f64 * any_scale(dice, 20)),
            6 => Arg::from(dice.real(-1.0..1.0) as f32),
            7 if dice.one_in(10) => Arg::from("é"),
            7..=9 => Arg::Str(any_text(dice, "ab|'\"\\ \t\n\r\0\x1b\x7f", 6)),
            10 => Arg::Tuple(any_args(dice, depth + 1)),
            _ => Arg::List(any_args(dice, depth + 1)),
        });
    }
    args
}

#[test]
fn energon_seeds() {
    check("energon seeds", 5000, |dice, digest| {
        let mut args = any_args(dice, 0);
        if dice.one_in(100) {
            // Around the limit on nesting.
            for _ in 0..dice.number(98..=101) {
                args = vec![Arg::List(args)];
            }
        }
        let text = accepted(digest, energon::seed_text(&args));
        digest.add(text);
        digest.add(energon::seed_from_args(&args));

        let world_size = dice.magnitude(32).max(1);
        let num_workers = dice.magnitude(32);
        let rank = dice.number(0..=world_size - 1) + u64::from(dice.one_in(10));
        let worker = dice.number(0..=num_workers.max(1) - 1) + u64::from(dice.one_in(10));
        let worker = Worker::new(
            rank as u32,
            world_size as u32,
            num_workers as u32,
            worker as u32,
        );
        if let Some(worker) = accepted(digest, worker) {
            let restored = worker.with_restore_offset(dice.magnitude(32) as u32);
            digest.add((worker.global_worker_id(), worker.seed(any_int(dice))));
            digest.add((restored.global_worker_id(), restored.seed(0)));
        }
    });
}

/// Makes one call of any kind on `rng`.
fn use_worker_rng(dice: &mut Dice, digest: &mut Digest, rng: &mut WorkerRng) {
    match dice.number(0..=7) {
        0 | 1 => digest.add(rng.randbelow(any_size(dice, 64) as u64)),
        2 => {
            let weights: Vec<f32> = any_weights(dice).iter().map(|&wide| wide as f32).collect();
            let items: Vec<usize> = (0..weights.len()).collect();
            digest.add(rng.choice_idx(&weights));
            digest.add(rng.choice_weighted(&items, &weights));
        }
        3 => {
            // Subnormal weights are so coarse that a draw often equals a running sum.
            let weights = [(); 5].map(|()| f32::from_bits(dice.number(0..=9) as u32));
            digest.add(rng.choice_idx(&weights));
        }
        4 => digest.add(rng.choice(&any_items(dice, 10))),
        5 => digest.add(rng.shuffle(&any_items(dice, 10))),
        6 => {
            let mut items = any_items(dice, 7);
            digest.add(rng.rand_pop(&mut items));
            digest.add(items);
        }
        _ => {
            let saved = sometimes_damaged(dice, rng.save_state());
            let state = if dice.one_in(3) { None } else { Some(&*saved) };
            accepted(digest, rng.restore_state(state));
        }
    }
}

#[test]
fn energon_worker_rngs() {
    check("energon worker rngs", 1000, |dice, digest| {
        let ties = dice.pick(&[TieRule::V7_4_0, TieRule::V7_4_1]);
        let mut rng = WorkerRng::new(dice.word() as u32, dice.pick(&ALL_RULES), ties);
        for _ in 0..dice.number(0..=20) {
            use_worker_rng(dice, digest, &mut rng);
        }
        digest.add(rng.save_state());
    });
}

#[test]
fn energon_system_rngs() {
    check("energon system rngs", 400, |dice, digest| {
        let rules = dice.pick(&ALL_RULES);
        let Some(mut rng) = accepted(digest, SystemRng::from_args(&any_args(dice, 0), rules))
        else {
            return;
        };
        for _ in 0..dice.number(0..=5) {
            use_torch_generator(dice, digest, &mut rng.torch);
            use_random_state(dice, digest, &mut rng.numpy);
            use_python_random(dice, digest, &mut rng.python);
        }
        digest.add((rng.to_bytes(), rng.to_string()));

        let saved = if dice.one_in(3) {
            // A sound frame around any number for the rules.
            let number = dice.pick(&[0u8, 1, 2, 3, 4, 128, 255]);
            let parts = (rng.torch.state(), rng.numpy.state(), rng.python.state());
            Format::new("sys-rng", 1).write(&(number, parts)).unwrap()
        } else {
            sometimes_damaged(dice, rng.to_bytes())
        };
        if let Some(mut loaded) = accepted(digest, SystemRng::from_bytes(&saved)) {
            digest.add(loaded == rng);
            digest.add(loaded.to_string());
            digest.add(loaded.torch.rand_bf16().to_bits());
        }
    });
}
