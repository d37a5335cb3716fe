//! Values that can never change. `pinned.txt` has a line for each; a long run is pinned by its
//! hash.

use std::fmt::Debug;

use det_rng::half::{bf16, f16};
use det_rng::rand_core::Rng;
use det_rng::{Element, Fill, Key, Permutation, Result, Stream, Weights};
use sha1::{Digest, Sha1};

/// How often each kind of draw is repeated.
const DRAWS: usize = 300;

/// The first three of `values`, for a reader, and a hash of them all.
///
/// `test_support::pinned_line` hashes with a `Key`, which is what these lines test.
fn line<T: Debug>(name: &str, values: impl IntoIterator<Item = T>) -> String {
    let values = Vec::from_iter(values);
    let start = &values[..values.len().min(3)];
    let hash = Sha1::digest(format!("{values:?}"));
    format!("{name}: {start:?} {}\n", hex::encode(&hash[..8]))
}

fn repeated<T: Debug>(name: &str, mut draw: impl FnMut() -> Result<T>) -> Result<String> {
    let values: Result<Vec<T>> = (0..DRAWS).map(|_| draw()).collect();
    Ok(line(name, values?))
}

fn key_lines(key: Key) -> String {
    let keys = [
        key,
        key.child("a label of over twelve bytes"),
        key.child(7),
        key.child(-7),
        key.child(""),
    ];
    keys.map(|key| format!("key: {key}\n")).concat()
}

/// Draws whose lines are named by their own source text.
fn plain_draw_lines(stream: &mut Stream) -> Result<String> {
    let weights = Weights::new(&[0.5, 0.0, 3.0, 1.25])?;
    let mut lines = String::new();
    macro_rules! pin {
        ($($draw:expr;)*) => {$(
            lines += &repeated(stringify!($draw), || {
                let value = $draw;
                Ok(value)
            })?;
        )*};
    }
    pin! {
        stream.integer(-3..1000)?;
        stream.integer(0..3u64 << 62)?;
        stream.integer(0..3u128 << 100)?;
        stream.unit::<f32>();
        stream.unit::<f64>();
        stream.standard_normal::<f32>();
        stream.standard_normal::<f64>();
        stream.bernoulli(0.3)?;
        *stream.choose(b"abcde")?;
        stream.weighted_index(&weights);
        stream.shuffled(&[1, 2, 3, 4]);
        stream.pop(&mut vec![1, 2, 3]);
        stream.distinct(3, 10)?;
    }
    Ok(lines)
}

fn named_draw_lines(stream: &mut Stream) -> Result<String> {
    let mut lines = repeated("a bounded uniform", || stream.uniform(-1f32, 2.0))?;
    lines += &repeated("a scaled normal", || stream.normal(1f64, 2.0))?;

    let mut bytes = [0; 7];
    stream.fill_bytes(&mut bytes);
    let mut raw = Vec::from(bytes.map(u64::from));
    raw.push(stream.next_u32().into());
    raw.push(stream.next_u64());
    lines += &line("raw bytes and words", raw);

    lines += &repeated("a choice by weight", || {
        stream.choose_weighted(b"abc", &[1.0, 0.5, 2.0])
    })?;
    Ok(lines)
}

fn fill_line<T: Element + Into<f64>>(name: &str, fill: &Fill) -> Result<String> {
    let mut out = vec![T::default(); 3000];
    fill.write_from(1 << 40, &mut out)?;
    Ok(line(name, out.into_iter().map(Into::<f64>::into)))
}

fn fill_lines(key: Key) -> Result<String> {
    let fills = [
        ("uniform", key.uniform(-1.0, 2.0)),
        ("normal", key.normal(1.0, 2.0)),
        ("integers", key.integers(-9..99)),
        ("truncated", key.truncated_normal(0.0, 1.0, -2.0, 2.0)),
        ("truncated", key.truncated_normal(0.0, 1.0, -0.1, 0.2)),
        ("truncated", key.truncated_normal(0.0, 1.0, 3.0, 3.1)),
        ("truncated", key.truncated_normal(0.0, 1.0, -9.0, -4.0)),
        ("bernoulli", key.bernoulli(0.3)),
        ("dropout", key.dropout(0.1)),
    ];
    let mut lines = String::new();
    for (name, fill) in fills {
        lines += &fill_line::<f16>(&format!("{name} as f16"), &fill)?;
        lines += &fill_line::<bf16>(&format!("{name} as bf16"), &fill)?;
        lines += &fill_line::<f32>(&format!("{name} as f32"), &fill)?;
        lines += &fill_line::<f64>(&format!("{name} as f64"), &fill)?;
    }

    let mut wide = [0i64; 100];
    key.integers(i64::MIN..1 << 62).write(&mut wide)?;
    lines += &line("integers that are often rejected", wide);
    Ok(lines)
}

fn permutation_lines(key: Key) -> Result<String> {
    let mut lines = String::new();
    for len in [5, 64, 65, 65_535, 65_536, 1_000_000_007, 1 << 63] {
        let values = Permutation::new(key, len)?.iter().take(1000);
        lines += &line(&format!("permutation of {len}"), values);
    }
    Ok(lines)
}

#[test]
fn every_native_draw() -> Result<()> {
    let key = Key::new(42);
    let mut stream = key.stream();

    let mut lines = key_lines(key);
    lines += &plain_draw_lines(&mut stream)?;
    lines += &fill_lines(key)?;
    lines += &permutation_lines(key)?;
    lines += &named_draw_lines(&mut stream)?;
    assert!(
        lines == include_str!("pinned.txt"),
        "the values are now:\n{lines}end"
    );
    Ok(())
}
