//! seq-pack's rows for packing datasets.

use anyhow::{Result, ensure};
use det_rng::Key;
use seq_pack::{Packer, Packing, Strategy};
use seqpacker::PackStrategy::{self, FirstFitDecreasing, OptimizedBestFitDecreasing};

use crate::data::{DataSet, OPENCHAT, SQUAD, WIKIPEDIA, log_normal};
use crate::harness::{Bench, Row, Times, alternate, is_permutation, time};

const OBFD: &[PackStrategy] = &[OptimizedBestFitDecreasing];

pub(crate) const ROWS: &[Row] = &[
    Row::timed("pack_16m", "seqpacker OBFD", 15.0, |bench| {
        race(&bench.lens(&WIKIPEDIA)?, 512, Strategy::BestFit, OBFD)
    }),
    Row::timed("pack_1m", "seqpacker OBFD", 15.0, |bench| {
        race(
            &bench.lens(&WIKIPEDIA)?[..1_000_000],
            512,
            Strategy::BestFit,
            OBFD,
        )
    }),
    Row::timed("pack_1k", "seqpacker OBFD", 1.5, |bench| {
        race(
            &bench.lens(&WIKIPEDIA)?[..1000],
            512,
            Strategy::BestFit,
            OBFD,
        )
    }),
    Row::timed(
        "pack_long",
        "seqpacker, faster of OBFD and FFD",
        6.0,
        |_| {
            let lens = log_normal(1_000_000, 4000.0, 1.2, 1, 131_072)?;
            race(
                &lens,
                131_072,
                Strategy::BestFit,
                &[OptimizedBestFitDecreasing, FirstFitDecreasing],
            )
        },
    ),
    Row::timed("pack_tight", "seqpacker OBFD", 10.0, |bench| {
        race(&bench.lens(&WIKIPEDIA)?, 512, Strategy::Tight, OBFD)
    }),
    Row::quality("quality_wikipedia", |bench| quality(bench, &WIKIPEDIA)),
    Row::quality("quality_squad", |bench| quality(bench, &SQUAD)),
    Row::quality("quality_openchat", |bench| quality(bench, &OPENCHAT)),
    Row::quality("quality_triplets", triplets),
    Row::quality("quality_streaming", streaming),
];

fn check<P: Iterator<Item = usize>>(
    packs: impl Iterator<Item = P> + Clone,
    lens: &[usize],
    capacity: usize,
) -> Result<usize> {
    ensure!(
        is_permutation(packs.clone().flatten(), lens.len()),
        "a row is missing or repeated"
    );
    ensure!(
        packs
            .clone()
            .all(|pack| pack.map(|row| lens[row]).sum::<usize>() <= capacity),
        "a pack is over the capacity"
    );
    Ok(packs.count())
}

fn ours(
    lens: &[usize],
    capacity: usize,
    strategy: Strategy,
    repeats: u32,
) -> Result<(f64, Packing)> {
    let (seconds, packing) = time(repeats, || {
        Packer::new(capacity).strategy(strategy).pack(lens)
    });
    let packing = packing?;
    check(
        packing
            .iter()
            .map(|pack| pack.rows().iter().map(|&row| row as usize)),
        lens,
        capacity,
    )?;
    Ok((seconds, packing))
}

fn peer(
    lens: &[usize],
    capacity: usize,
    strategy: PackStrategy,
    repeats: u32,
) -> Result<(f64, usize)> {
    let (seconds, result) = time(repeats, || {
        seqpacker::Packer::new(capacity)
            .with_strategy(strategy)
            .pack_lengths(lens)
    });
    Ok((
        seconds,
        check(
            result?
                .packs
                .iter()
                .map(|pack| pack.sequences.iter().map(|sequence| sequence.id)),
            lens,
            capacity,
        )?,
    ))
}

fn race(
    lens: &[usize],
    capacity: usize,
    strategy: Strategy,
    peers: &[PackStrategy],
) -> Result<Times> {
    let repeats = (200_000 / lens.len() as u32).max(1);
    alternate(if lens.len() > 2_000_000 { 3 } else { 11 }, || {
        let ((seconds, packing), mut fastest) =
            (ours(lens, capacity, strategy, repeats)?, f64::INFINITY);
        for &strategy in peers {
            let (seconds, packs) = peer(lens, capacity, strategy, repeats)?;
            ensure!(
                strategy != OptimizedBestFitDecreasing || packing.len() <= packs,
                "{} packs against {packs}",
                packing.len()
            );
            fastest = fastest.min(seconds);
        }
        Ok((seconds, Some(fastest)))
    })
}

fn quality(bench: &mut Bench, set: &DataSet) -> Result<String> {
    let lens = bench.lens(set)?;
    let peer = peer(&lens, set.capacity, OptimizedBestFitDecreasing, 1)?.1;
    let default = ours(&lens, set.capacity, Strategy::BestFit, 1)?.1.len();
    let (seconds, tight) = ours(&lens, set.capacity, Strategy::Tight, 1)?;
    let (label, packs, bound) = (bench.label(set), tight.len(), tight.summary().lower_bound);
    Ok(format!(
        "{label}: seqpacker {peer} packs, default {default}, tight {packs} (in {seconds:.2} s), lower bound {bound}"
    ))
}

/// 20,000 full packs cut into three: anywhere, or into pieces of a quarter to a half, which best fit finds hard.
fn triplets(_: &mut Bench) -> Result<String> {
    let mut line = String::from("optimum 20000; default and tight packs");
    for capacity in [1000usize, 2048, 4096, 8192, 131_072] {
        for (name, sizes) in [
            ("any", 1..capacity),
            ("hard", capacity / 4 + 1..capacity / 2),
        ] {
            let (mut stream, mut lens) = (Key::new(1).stream(), Vec::new());
            while lens.len() < 60_000 {
                let (a, b) = (
                    stream.integer(sizes.clone())?,
                    stream.integer(sizes.clone())?,
                );
                lens.extend(
                    capacity
                        .checked_sub(a + b)
                        .filter(|rest| sizes.contains(rest))
                        .into_iter()
                        .flat_map(|rest| [a, b, rest]),
                );
            }
            let (default, (seconds, tight)) = (
                ours(&lens, capacity, Strategy::BestFit, 1)?.1,
                ours(&lens, capacity, Strategy::Tight, 1)?,
            );
            line += &format!(
                "\n{capacity:>26} {name:<4} {} {} (in {seconds:.2} s)",
                default.len(),
                tight.len()
            );
        }
    }
    Ok(line)
}

fn streaming(bench: &mut Bench) -> Result<String> {
    let mut line = String::from(
        "efficiency with buffers of 10, 100, 1,000 and 10,000 (waits of 4 times that), then not streamed",
    );
    for set in [&WIKIPEDIA, &SQUAD, &OPENCHAT] {
        let (mut lens, packer) = (bench.lens(set)?, Packer::new(set.capacity));
        lens.truncate(1_000_000);
        line += &format!("\n{:>29}", bench.label(set));
        for buffer in [10, 100, 1000, 10_000] {
            let (mut stream, mut packs) =
                (packer.streaming(buffer, 4 * buffer as u64)?, Vec::new());
            for &len in &lens {
                packs.extend(stream.push(len)?);
            }
            packs.extend(stream.flush());
            check(
                packs
                    .iter()
                    .map(|pack| pack.iter().map(|piece| piece.row as usize)),
                &lens,
                set.capacity,
            )?;
            line += &format!(" {:.2}%", 100.0 * stream.summary().efficiency());
        }
        line += &format!(
            " {:.2}%",
            100.0 * packer.pack(&lens)?.summary().efficiency()
        );
    }
    Ok(line)
}
