//! tensor-fuzz's rows. Times are for one tensor.

use anyhow::{Result, ensure};
use candle_core::Device;
use serde_json::json;
use tensor_fuzz::{Description, Fuzzer, Key, TensorSpec};

use crate::harness::{Bench, Row, Times, alternate, time};

pub(crate) const ROWS: &[Row] = &[
    Row::timed("fuzz_small", "torch's benchmark Fuzzer", 30.0, |bench| {
        race(bench, 3, [1, 8], 2, 3000)
    }),
    Row::timed("fuzz_large", "torch's benchmark Fuzzer", 3.0, |bench| {
        race(bench, 2, [1024, 1024], 1, 60)
    }),
];

/// Both sides give the mean number of elements and the share of contiguous tensors, which have to be about the same.
fn race(
    bench: &mut Bench,
    rank: usize,
    [least, most]: [usize; 2],
    most_step: usize,
    count: usize,
) -> Result<Times> {
    let names = |prefix| (0..rank).map(move |axis| format!("{prefix}{axis}"));
    let x = TensorSpec::new("x", names("size"))
        .steps(names("step"))
        .probability_unpermuted(0.5);
    let description = Description::new()
        .sizes(names("size"), least..=most)
        .sizes(names("step"), 1..=most_step)
        .tensor(x);
    let fuzzer = Fuzzer::new(Key::new(0), description)?;
    alternate(7, || {
        let (seconds, survey) = time(1, || {
            fuzzer
                .cases()
                .take(count)
                .try_fold([0.0; 2], |[elements, contiguous], case| {
                    let x = case?.into_candle(&Device::Cpu)?.remove(0);
                    anyhow::Ok([
                        elements + x.elem_count() as f64,
                        contiguous + f64::from(x.is_contiguous()),
                    ])
                })
        });
        let (ours, mean) = (
            survey?.map(|sum| sum / count as f64),
            ((least + most) as f64 / 2.0).powi(rank as i32),
        );
        let check = |[elements, contiguous]: [f64; 2]| {
            ensure!(
                (elements / mean - 1.0).abs() < 0.1 && (contiguous - ours[1]).abs() < 0.2,
                "{elements} elements, {contiguous} contiguous"
            );
            Ok(())
        };
        check(ours)?;
        let request = json!({ "job": "fuzz", "rank": rank, "sizes": [least, most], "steps": [1, most_step], "n": count });
        let peer = bench.python(request, |found| check(serde_json::from_value(found)?))?;
        Ok((
            seconds / count as f64,
            peer.map(|seconds| seconds / count as f64),
        ))
    })
}
