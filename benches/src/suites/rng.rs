//! det-rng's rows.

use anyhow::{Result, ensure};
use det_rng::compat::{numpy, torch};
use det_rng::{Fill, Key, Permutation};
use rand::SeedableRng;
use rand::seq::SliceRandom;
use serde_json::json;

use crate::harness::{Bench, Row, Times, alternate, digest, is_permutation, time};

const LARGE: usize = 50_000_000;

pub(crate) const ROWS: &[Row] = &[
    Row::timed("uniform", "numpy", 2.0, |bench| {
        fill(
            bench,
            "uniform",
            Key::new(0).uniform(0.0, 1.0),
            [0.5, 0.2887],
        )
    }),
    Row::timed("normal", "torch", 2.0, |bench| {
        fill(bench, "normal", Key::new(0).normal(0.0, 1.0), [0.0, 1.0])
    }),
    Row::timed("normal_threads", "ours on one thread", 1.6, normal_threads),
    Row::timed("numpy_permutation", "numpy", 3.0, |bench| {
        exact_shuffle(bench, "numpy_permutation", |seed, n| {
            numpy::default_rng(seed)?.permutation(n)
        })
    }),
    Row::timed("torch_randperm", "torch", 2.5, |bench| {
        exact_shuffle(bench, "torch_randperm", |seed, n| {
            torch::Generator::new(seed, torch::Rules::V2_13).randperm(n)
        })
    }),
    Row::timed("permutation", "rand's slice shuffle", 5.0, permutation),
];

fn fill(bench: &mut Bench, job: &str, fill: Fill, expected: [f64; 2]) -> Result<Times> {
    let mut out = vec![1f32; 1 << 20];
    let check = |found: [f64; 2]| {
        ensure!(
            (0..2).all(|i| (found[i] - expected[i]).abs() < 0.01),
            "the mean and deviation are {found:?}"
        );
        Ok(())
    };
    alternate(15, || {
        let (ours, result) = time(20, || fill.write(&mut out));
        result?;
        let mean_power =
            |power| out.iter().map(|&x| f64::from(x).powi(power)).sum::<f64>() / out.len() as f64;
        check([
            mean_power(1),
            (mean_power(2) - mean_power(1).powi(2)).sqrt(),
        ])?;
        let request = json!({ "job": job, "n": out.len(), "repeats": 20 });
        Ok((
            ours,
            bench.python(request, |found| check(serde_json::from_value(found)?))?,
        ))
    })
}

fn normal_threads(_: &mut Bench) -> Result<Times> {
    let fill = Key::new(0).normal(0.0, 1.0);
    let pool = rayon::ThreadPoolBuilder::new().num_threads(2).build()?;
    let (mut on_two, mut on_one) = (vec![1f32; LARGE], vec![2f32; LARGE]);
    alternate(15, || {
        let (ours, first) = time(1, || pool.install(|| fill.write(&mut on_two)));
        let (peer, second) = time(1, || fill.write(&mut on_one));
        first.and(second)?;
        ensure!(on_one == on_two, "the values depend on the thread count");
        Ok((ours, Some(peer)))
    })
}

fn exact_shuffle(
    bench: &mut Bench,
    job: &str,
    shuffle: fn(u64, u64) -> det_rng::Result<Vec<i64>>,
) -> Result<Times> {
    alternate(5, || {
        let (ours, values) = time(1, || shuffle(7, LARGE as u64));
        let values = Vec::from_iter(values?.into_iter().map(|value| value as u32));
        ensure!(
            is_permutation(values.iter().map(|&value| value as usize), LARGE),
            "ours is no permutation"
        );
        let peer = bench.python(json!({ "job": job, "seed": 7, "n": LARGE }), |found| {
            ensure!(found == digest(&values), "the orders differ");
            Ok(())
        })?;
        Ok((ours, peer))
    })
}

/// Both sides write into a buffer of `u32` that already exists.
fn permutation(_: &mut Bench) -> Result<Times> {
    let order = Permutation::new(Key::new(0), LARGE as u64)?;
    let mut values = vec![1u32; LARGE];
    alternate(5, || {
        let (ours, ()) = time(1, || {
            order
                .iter()
                .enumerate()
                .for_each(|(i, value)| values[i] = value as u32)
        });
        ensure!(
            is_permutation(values.iter().map(|&value| value as usize), LARGE),
            "ours is no permutation"
        );
        let (peer, ()) = time(1, || {
            values.shuffle(&mut rand::rngs::StdRng::seed_from_u64(0))
        });
        ensure!(
            is_permutation(values.iter().map(|&value| value as usize), LARGE),
            "the peer's is no permutation"
        );
        Ok((ours, Some(peer)))
    })
}
