//! Time and memory at one size and at ten times that. Each measurement has a process of its own, so that none reuses
//! memory that another has freed.

use std::hint::black_box;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use det_rng::{Key, Permutation};
use dyn_sampler::{Sampler, Sizing};
use replica_group::Mesh;
use seq_pack::{Balancer, Packer, Splitter};

use crate::harness::{Row, duration, median};

/// Set to a work's name and a size in the process that measures it.
pub(crate) const MEASURE: &str = "SAMESTEP_MEASURE";

pub(crate) const ROWS: &[Row] = &[Row::quality("scale", |_| table())];

/// A name, the smaller size, the longest of the lengths that it takes, and the work on that many lengths.
type Work = (&'static str, usize, i64, fn(&[u32]) -> Result<()>);

const WORKS: &[Work] = &[
    ("pack", 1_600_000, 512, |lens| {
        keep(Packer::new(512).pack(lens)?)
    }),
    ("pack, capacity 131,072", 1_000_000, 131_072, |lens| {
        keep(Packer::new(131_072).pack(lens)?)
    }),
    ("pack, all lengths differ", 100_000, 1 << 30, |lens| {
        keep(Packer::new(1 << 30).pack(lens)?)
    }),
    ("stream", 100_000, 512, |lens| {
        let mut packer = Packer::new(512).streaming(1000, 4000)?;
        lens.iter().try_for_each(|&len| keep(packer.push(len)?))
    }),
    ("split", 10_000, 2048, |lens| {
        keep(Splitter::new(32_768).plan(lens)?)
    }),
    ("balance", 10_000, 2048, |lens| {
        keep(Balancer::new(64).plan(lens)?)
    }),
    ("sampler, 4,096 sizes", 10_000_000, 1, |lens| {
        epoch(lens.len(), Sizing::by_feature(1..=4096))
    }),
    ("sampler, token budget", 1_000_000, 2048, |lens| {
        epoch(lens.len(), Sizing::padded_budget(lens, 16_384))
    }),
    ("permutation", 5_000_000, 1, |lens| {
        keep(
            Permutation::new(Key::new(0), lens.len() as u64)?
                .iter()
                .max(),
        )
    }),
    ("mesh groups", 1_600_000, 1, |lens| {
        Mesh::for_world(lens.len(), [("dp", None), ("tp", Some(8))])?
            .along(["tp"])?
            .groups()
            .try_for_each(keep)
    }),
];

fn keep<T>(result: T) -> Result<()> {
    black_box(result);
    Ok(())
}

fn epoch(len: usize, sizing: Sizing) -> Result<()> {
    Sampler::builder(Key::new(0), len, sizing)
        .shards(8)
        .build()?
        .epoch(0)
        .iter()
        .try_for_each(|step| keep(step.batch(0)?))
}

/// Prints the seconds, and by how many bytes the peak resident size rose.
pub(crate) fn measure(request: &str) -> Result<()> {
    let (name, size) = request.split_once('=').context("no size")?;
    let &(.., longest, work) = WORKS
        .iter()
        .find(|work| work.0 == name)
        .context("no such work")?;
    let mut lens = vec![0; size.parse()?];
    Key::new(0).integers(1..=longest).write(&mut lens)?;
    let bytes = |field: &str| {
        let status = std::fs::read_to_string("/proc/self/status").ok()?;
        Some(
            1024.0
                * status
                    .split_once(field)?
                    .1
                    .split_whitespace()
                    .next()?
                    .parse::<f64>()
                    .ok()?,
        )
    };
    // The pages of code that it touches are not its memory.
    let peak = || Some(bytes("VmHWM:")? - bytes("RssFile:")?);
    let (before, start) = (peak(), Instant::now());
    work(&lens)?;
    let seconds = start.elapsed().as_secs_f64();
    println!(
        "{seconds} {}",
        peak()
            .zip(before)
            .map_or(f64::NAN, |(after, before)| (after - before).max(0.0))
    );
    Ok(())
}

fn table() -> Result<String> {
    let medians = |name: &str, size: usize| {
        let (mut seconds, mut bytes) = (Vec::new(), Vec::new());
        for _ in 0..5 {
            let output = Command::new(std::env::current_exe()?)
                .env(MEASURE, format!("{name}={size}"))
                .output()?;
            ensure!(
                output.status.success(),
                "{}",
                String::from_utf8_lossy(&output.stderr)
            );
            let figures = str::from_utf8(&output.stdout)?
                .trim()
                .split_once(' ')
                .context("no figures")?;
            seconds.push(figures.0.parse()?);
            bytes.push(figures.1.parse()?);
        }
        Ok([seconds, bytes].map(median))
    };
    let mut lines =
        String::from("at one size and at ten times that; memory beyond the input, on Linux");
    for &(name, size, ..) in WORKS {
        let ([small, small_bytes], [large, large_bytes]) =
            (medians(name, size)?, medians(name, 10 * size)?);
        lines += &format!(
            "\n{name:>26}{size:>10}: {} then {} ({:.1}×); {:.2} MB then {:.2} MB",
            duration(small),
            duration(large),
            large / small,
            small_bytes / 1e6,
            large_bytes / 1e6
        );
    }
    Ok(lines)
}
