//! Values that can never change. `pinned.txt` has a line for each; a long run is pinned by its hash.

use det_rng::half::{bf16, f16};
use det_rng::rand_core::Rng;
use det_rng::{Element, Fill, Key, Permutation, Result, Weights};
use sha1::{Digest, Sha1};

fn line<T: std::fmt::Debug>(name: &str, values: impl IntoIterator<Item = T>) -> String {
    let values = Vec::from_iter(values);
    let hash: String = Sha1::digest(format!("{values:?}"))[..8]
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect();
    format!("{name}: {:?} {hash}\n", &values[..values.len().min(3)])
}

fn filled<T: Element + Into<f64>>(name: &str, fill: &Fill) -> Result<String> {
    let mut out = vec![T::default(); 3000];
    fill.write_from(1 << 40, &mut out)?;
    Ok(line(
        &format!(
            "{name} as {}",
            std::any::type_name::<T>().rsplit(':').next().unwrap_or("")
        ),
        out.into_iter().map(Into::<f64>::into),
    ))
}

#[test]
fn every_native_draw() -> Result<()> {
    let key = Key::new(42);
    let keys = [
        key,
        key.child("a label of over twelve bytes"),
        key.child(7),
        key.child(-7),
        key.child(""),
    ];
    let mut lines = keys.map(|key| format!("key: {key}\n")).concat();

    let (mut stream, weights) = (key.stream(), Weights::new(&[0.5, 0.0, 3.0, 1.25])?);
    macro_rules! draws {
        ($($draw:expr;)*) => {$(lines += &line(stringify!($draw), (0..300).map(|_| Ok($draw)).collect::<Result<Vec<_>>>()?);)*};
    }
    draws! {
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

    let truncated = [(-2.0, 2.0), (-0.1, 0.2), (3.0, 3.1), (-9.0, -4.0)]
        .map(|(low, high)| ("truncated", key.truncated_normal(0.0, 1.0, low, high)));
    let fills = [
        ("uniform", key.uniform(-1.0, 2.0)),
        ("normal", key.normal(1.0, 2.0)),
        ("integers", key.integers(-9..99)),
    ];
    for (name, fill) in fills.iter().chain(&truncated).chain(&[
        ("bernoulli", key.bernoulli(0.3)),
        ("dropout", key.dropout(0.1)),
    ]) {
        lines += &[
            filled::<f16>(name, fill)?,
            filled::<bf16>(name, fill)?,
            filled::<f32>(name, fill)?,
            filled::<f64>(name, fill)?,
        ]
        .concat();
    }
    let mut wide = [0i64; 100];
    key.integers(i64::MIN..1 << 62).write(&mut wide)?;
    lines += &line("integers that are often rejected", wide);
    for len in [5, 64, 65, 65_535, 65_536, 1_000_000_007, 1 << 63] {
        lines += &line(
            &format!("permutation of {len}"),
            Permutation::new(key, len)?.iter().take(1000),
        );
    }
    lines += &line(
        "a bounded uniform",
        (0..300).map(|_| stream.uniform(-1f32, 2.0).unwrap()),
    );
    lines += &line(
        "a scaled normal",
        (0..300).map(|_| stream.normal(1f64, 2.0).unwrap()),
    );
    let mut bytes = [0; 7];
    stream.fill_bytes(&mut bytes);
    lines += &line(
        "raw bytes and words",
        bytes
            .map(u64::from)
            .into_iter()
            .chain([stream.next_u32().into(), stream.next_u64()]),
    );
    lines += &line(
        "a choice by weight",
        (0..300).map(|_| *stream.choose_weighted(b"abc", &[1.0, 0.5, 2.0]).unwrap()),
    );
    assert!(
        lines == include_str!("pinned.txt"),
        "the values are now:\n{lines}end"
    );
    Ok(())
}
