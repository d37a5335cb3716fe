//! seq-pack's rows for micro-batches.

use anyhow::{Result, ensure};
use candle_core::{DType, Device, Tensor, WithDType};
use det_rng::Key;
use seq_pack::{Balancer, Packed, Rows, Side, Splitter};
use serde_json::json;

use crate::data::OPENCHAT;
use crate::harness::{Bench, Row, Times, alternate, is_permutation, time};

pub(crate) const ROWS: &[Row] = &[
    Row::timed("balance", "verl's Karmarkar-Karp", 100.0, |bench| {
        let lens = bench.lens(&OPENCHAT)?;
        alternate(11, || {
            balance(bench, &lens[..512], false)
                .map(|(ours, peer)| (ours.0, peer.map(|peer| peer.0)))
        })
    }),
    Row::quality("quality_balance", |bench| {
        let lens = bench.lens(&OPENCHAT)?;
        let mut spreads = |equal| {
            let ((_, ours), peer) = balance(bench, &lens[..512], equal)?;
            anyhow::Ok(format!(
                "{ours}{}",
                peer.map_or(String::new(), |(_, peer)| format!(" (verl {peer})"))
            ))
        };
        Ok(format!(
            "heaviest minus lightest: {}; with equal counts {}",
            spreads(false)?,
            spreads(true)?
        ))
    }),
    Row::timed(
        "round_trip",
        "a plain copy of the output bytes",
        0.6,
        round_trip,
    ),
];

/// Seconds, and the heaviest part minus the lightest.
type Balanced = (f64, usize);

fn balance(bench: &mut Bench, lens: &[usize], equal: bool) -> Result<(Balanced, Option<Balanced>)> {
    let spread = |parts: Vec<Vec<usize>>| {
        ensure!(
            parts.len() == 64 && is_permutation(parts.concat(), lens.len()),
            "a part or a row is missing"
        );
        let loads = parts
            .iter()
            .map(|part| part.iter().map(|&row| lens[row]).sum::<usize>());
        Ok(loads.clone().max().unwrap_or(0) - loads.min().unwrap_or(0))
    };
    let (seconds, plan) = time(50, || Balancer::new(64).equal_counts(equal).plan(lens));
    let (ours, mut theirs) = (spread(plan?.iter().map(<[usize]>::to_vec).collect())?, 0);
    let peer = bench.python(
        json!({ "job": "balance", "lens": lens, "parts": 64, "equal": equal }),
        |parts| {
            theirs = spread(serde_json::from_value(parts)?)?;
            Ok(())
        },
    )?;
    Ok(((seconds, ours), peer.map(|seconds| (seconds, theirs))))
}

const FIELDS: [(&str, DType); 4] = [
    ("input_ids", DType::I64),
    ("labels", DType::I64),
    ("positions", DType::I64),
    ("logprobs", DType::F32),
];

/// Reads the mask, plans, packs every field and restores every field.
fn there_and_back(
    mask: &Tensor,
    fields: &[Tensor],
) -> seq_pack::Result<(Vec<Packed>, Vec<Tensor>)> {
    let rows = FIELDS
        .iter()
        .zip(fields)
        .try_fold(Rows::from_mask(mask)?, |rows, ((name, _), field)| {
            rows.per_token(name, field, 0)
        })?;
    let plan = Splitter::new(32_768).plan(rows.lens())?;
    let packed = rows.pack(&plan)?;
    let restore = |(name, _): &(&str, DType)| {
        rows.unpack(
            &plan,
            &packed
                .iter()
                .map(|micro| micro.field(name).cloned())
                .collect::<Result<Vec<_>, _>>()?,
            0,
        )
    };
    let restored = FIELDS.iter().map(restore).collect::<Result<_, _>>()?;
    Ok((packed, restored))
}

fn round_trip(_: &mut Bench) -> Result<Times> {
    let mut lens = vec![0u32; 512];
    Key::new(0).integers(1024..=3072).write(&mut lens)?;
    let mask = Rows::new(&lens)?.pad(Side::Right)?.mask()?;
    let draw = |&(name, dtype): &(&str, DType)| {
        anyhow::Ok(
            (Key::new(0).child(name).integers(1..50_000).tensor(
                mask.shape(),
                dtype,
                &Device::Cpu,
            )? * mask.to_dtype(dtype)?)?,
        )
    };
    let fields: Vec<Tensor> = FIELDS.iter().map(draw).collect::<Result<_>>()?;

    // The peer copies buffers of just the sizes that we produce.
    let (packed, restored) = there_and_back(&mask, &fields)?;
    let outputs = packed
        .iter()
        .flat_map(|micro| micro.rows().fields().map(|(_, tensor)| tensor))
        .chain(&restored);
    let buffers: Vec<Vec<u8>> = outputs
        .map(|tensor| vec![1; tensor.elem_count() * tensor.dtype().size_in_bytes()])
        .collect();
    drop((packed, restored));
    alternate(21, || {
        let (ours, result) = time(1, || there_and_back(&mask, &fields));
        for (restored, field) in result?.1.iter().zip(&fields) {
            ensure!(
                if field.dtype() == DType::I64 {
                    same::<i64>(restored, field)?
                } else {
                    same::<f32>(restored, field)?
                },
                "a field changed"
            );
        }
        let (peer, copies) = time(1, || buffers.clone());
        ensure!(copies == buffers, "the copy differs");
        Ok((ours, Some(peer)))
    })
}

fn same<T: WithDType>(a: &Tensor, b: &Tensor) -> Result<bool> {
    Ok(a.to_vec2::<T>()? == b.to_vec2::<T>()?)
}
