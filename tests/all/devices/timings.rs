//! Times the fills and attention on a device. The results are checked, and the times only printed.
//!
//! Each case is a line of JSON after the word `timing`. `tests/gpu/timings.py` reads those, and
//! gives torch the same work.

use std::time::Instant;

use anyhow::Result;
use candle_core::{DType, Device, Tensor, Var};
use det_rng::Key;
use seq_pack::{Attention, Layout};
use serde_json::json;

use super::device;
use super::fills::assert_right_from;

const ROUNDS: usize = 9;

const HEADS: usize = 9;
const KV_HEADS: usize = 3;
const DIM: usize = 64;

/// The median seconds of `work`, after a first call that compiles and loads its kernels.
fn seconds<T>(device: &Device, work: impl Fn() -> Result<T>) -> Result<f64> {
    let mut times = Vec::new();
    for _ in 0..=ROUNDS {
        device.synchronize()?;
        let start = Instant::now();
        let result = work()?;
        device.synchronize()?;
        times.push(start.elapsed().as_secs_f64());
        drop(result);
    }
    times.remove(0);
    times.sort_by(f64::total_cmp);
    Ok(times[ROUNDS / 2])
}

/// A size for a GPU, or a much smaller one in a rehearsal.
fn scaled(size: usize, device: &Device) -> usize {
    if device.is_cuda() { size } else { size / 32 }
}

#[test]
#[ignore = "takes timings"]
fn fills() -> Result<()> {
    let device = device();
    let key = Key::new(0);
    let fills = [
        ("uniform", key.uniform(0.0, 1.0)),
        ("normal", key.normal(0.0, 1.0)),
        ("dropout", key.dropout(0.1)),
    ];
    for (name, fill) in fills {
        for dtype in [DType::F32, DType::BF16] {
            fill.check_device(dtype, &device)?;
            for len in [1 << 20, 1 << 28].map(|len| scaled(len, &device)) {
                assert_right_from(len - 5000, &fill.tensor(len, dtype, &device)?, &fill)?;
                let case = json!({
                    "work": name,
                    "dtype": dtype.as_str(),
                    "len": len,
                    "seconds": seconds(&device, || Ok(fill.tensor(len, dtype, &device)?))?,
                });
                println!("\ntiming {case}");
            }
        }
    }
    Ok(())
}

/// Causal attention, forward and backward. Returns the output, and then each input's gradient.
fn attend(inputs: &[Var; 3], layout: &Layout) -> Result<Vec<Tensor>> {
    let [queries, keys, values] = inputs;
    let output = Attention::causal().apply(queries, keys, values, layout)?;
    let gradients = output.sqr()?.sum_all()?.backward()?;

    let mut results = vec![output];
    for input in inputs {
        results.push(gradients.get(input).expect("a gradient").clone());
    }
    Ok(results)
}

fn time_attention(lengths: &[usize], dtype: DType, device: &Device) -> Result<()> {
    let layout = Layout::new(lengths)?;
    let mut inputs = Vec::new();
    for (seed, heads) in [(0, HEADS), (1, KV_HEADS), (2, KV_HEADS)] {
        let fill = Key::new(seed).normal(0.0, 1.0);
        let input = fill.tensor((layout.total(), heads, DIM), dtype, device)?;
        inputs.push(Var::from_tensor(&input)?);
    }
    let inputs = inputs.try_into().expect("three inputs");

    // torch gets the same inputs, and has to find the same norms.
    let mut norms = Vec::new();
    for result in attend(&inputs, &layout)? {
        let squares = result.to_dtype(DType::F64)?.sqr()?.sum_all()?;
        norms.push(squares.to_scalar::<f64>()?.sqrt());
    }
    let case = json!({
        "work": "attention",
        "dtype": dtype.as_str(),
        "lengths": lengths,
        "heads": [HEADS, KV_HEADS, KV_HEADS],
        "dim": DIM,
        "norms": norms,
        "seconds": seconds(device, || attend(&inputs, &layout))?,
    });
    println!("\ntiming {case}");
    Ok(())
}

#[test]
#[ignore = "takes timings"]
fn attention() -> Result<()> {
    let device = device();
    let mixed = [1300, 40, 700, 96, 512, 260, 64, 800, 200, 124];
    for lengths in [&[4096][..], &mixed] {
        let lengths = Vec::from_iter(lengths.iter().map(|&length| scaled(length, &device)));
        for dtype in [DType::F32, DType::BF16] {
            time_attention(&lengths, dtype, &device)?;
        }
    }
    Ok(())
}
