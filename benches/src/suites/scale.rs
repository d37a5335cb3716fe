//! Time and memory at one size and at ten times that.
//!
//! Each measurement has a process of its own, so that none reuses memory that another has freed.
//! That process is this program again, with [`REQUEST_VARIABLE`] set. It prints two numbers, which
//! the first process reads.

use std::hint::black_box;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use det_rng::{Key, Permutation};
use dyn_sampler::{Files, Mixture, Sampler, SamplerBuilder, Sizing};
use replica_group::Mesh;
use seq_pack::{Balancer, Packer, Splitter};

use crate::benchmark::Benchmark;
use crate::memory::status_bytes;
use crate::timing::{format_seconds, median};

pub(super) const BENCHMARKS: &[Benchmark] = &[Benchmark::Figures {
    name: "scale",
    run: |_| table(),
}];

/// The environment variable that asks a process for one measurement, as `name=size`.
pub(crate) const REQUEST_VARIABLE: &str = "SAMESTEP_MEASURE";

/// Free: the processes that measure each work at each size.
const PROCESSES: usize = 5;

/// Something to do with a list of random lengths.
struct Work {
    name: &'static str,
    /// The smaller of the two numbers of lengths.
    size: usize,
    /// The lengths are uniform from 1 to this. It is 1 where only their number matters.
    longest: i64,
    run: fn(lens: &[u32]) -> Result<()>,
}

const WORKS: &[Work] = &[
    Work {
        name: "pack",
        size: 1_600_000,
        longest: 512,
        run: |lens| pack(lens, 512),
    },
    Work {
        name: "pack, capacity 131,072",
        size: 1_000_000,
        longest: 131_072,
        run: |lens| pack(lens, 131_072),
    },
    Work {
        name: "pack, all lengths differ",
        size: 100_000,
        longest: 1 << 30,
        run: |lens| pack(lens, 1 << 30),
    },
    Work {
        name: "stream",
        size: 100_000,
        longest: 512,
        run: stream,
    },
    Work {
        name: "split",
        size: 10_000,
        longest: 2048,
        run: split,
    },
    Work {
        name: "balance",
        size: 10_000,
        longest: 2048,
        run: balance,
    },
    Work {
        name: "balance, one long row",
        size: 100_000,
        longest: 3,
        run: balance_one_long_row,
    },
    Work {
        name: "sampler, 4,096 sizes",
        size: 10_000_000,
        longest: 1,
        run: |lens| epoch(lens.len(), Sizing::by_feature(1..=4096)),
    },
    Work {
        name: "sampler, token budget",
        size: 1_000_000,
        longest: 2048,
        run: |lens| epoch(lens.len(), Sizing::padded_tokens(lens, 16_384)),
    },
    Work {
        name: "sampler, sources",
        size: 10_000,
        longest: 1000,
        run: sources,
    },
    Work {
        name: "sampler, files",
        size: 100_000,
        longest: 100,
        run: files,
    },
    Work {
        name: "permutation",
        size: 5_000_000,
        longest: 1,
        run: |lens| permutation(lens.len()),
    },
    Work {
        name: "mesh groups",
        size: 1_600_000,
        longest: 1,
        run: |lens| mesh_groups(lens.len()),
    },
];

fn pack(lens: &[u32], capacity: usize) -> Result<()> {
    black_box(Packer::new(capacity).pack(lens)?);
    Ok(())
}

fn stream(lens: &[u32]) -> Result<()> {
    let mut packer = Packer::new(512).streaming(1000, 4000)?;
    for &len in lens {
        black_box(packer.push(len)?);
    }
    Ok(())
}

fn split(lens: &[u32]) -> Result<()> {
    black_box(Splitter::new(32_768).plan(lens)?);
    Ok(())
}

fn balance(lens: &[u32]) -> Result<()> {
    black_box(Balancer::new(64).plan(lens)?);
    Ok(())
}

/// Equal counts, where one row is so long that a great many short ones have to be traded for it.
fn balance_one_long_row(lens: &[u32]) -> Result<()> {
    let long = lens.len() as u64 / 2;
    let balancer = Balancer::new(2).equal_counts(true);
    black_box(balancer.plan_by_cost(lens, |row, len| if row == 0 { long } else { len })?);
    Ok(())
}

fn epoch(len: usize, sizing: Sizing) -> Result<()> {
    take_first_shard(Sampler::builder(Key::new(0), len, sizing))
}

/// One shard's batches in an epoch, of eight shards.
fn take_first_shard(builder: SamplerBuilder) -> Result<()> {
    for step in builder.shards(8).build()?.epoch(0) {
        black_box(step.batch(0)?);
    }
    Ok(())
}

/// A mixture with a source of each length and of that weight, and a hundred positions for each.
fn sources(lens: &[u32]) -> Result<()> {
    let mut mixture = Mixture::by_weights().epoch_len(100 * lens.len() as u64);
    for (source, &len) in lens.iter().enumerate() {
        mixture = mixture.source(source.to_string(), len as usize, len.into());
    }
    take_first_shard(Sampler::over_mixture(
        Key::new(0),
        mixture,
        Sizing::fixed(512),
    ))
}

/// An epoch of files that have these sizes.
fn files(sizes: &[u32]) -> Result<()> {
    let files = Files::new(sizes, 256)?;
    take_first_shard(Sampler::over_files(Key::new(0), files, Sizing::fixed(512)))
}

fn permutation(len: usize) -> Result<()> {
    // `max` has to compute every value, and stores none.
    black_box(Permutation::new(Key::new(0), len as u64)?.iter().max());
    Ok(())
}

fn mesh_groups(world_size: usize) -> Result<()> {
    // The axis without a size takes what is left of the world.
    let mesh = Mesh::for_world(world_size, [("dp", None), ("tp", Some(8))])?;
    for group in mesh.along(["tp"])?.groups() {
        black_box(group);
    }
    Ok(())
}

/// What a work takes at one size.
struct Cost {
    seconds: f64,
    /// The rise in the peak resident size. It is NaN where the system does not report that.
    bytes: f64,
}

fn table() -> Result<String> {
    let mut text =
        String::from("at one size and at ten times that; memory beyond the input, on Linux");
    for &Work { name, size, .. } in WORKS {
        let small = median_cost(name, size)?;
        let large = median_cost(name, 10 * size)?;
        text += &format!(
            "\n{name:>26}{size:>10}: {} then {} ({:.1}×); {:.2} MB then {:.2} MB",
            format_seconds(small.seconds),
            format_seconds(large.seconds),
            large.seconds / small.seconds,
            small.bytes / 1e6,
            large.bytes / 1e6
        );
    }
    Ok(text)
}

fn median_cost(name: &str, size: usize) -> Result<Cost> {
    let mut seconds = Vec::new();
    let mut bytes = Vec::new();
    for _ in 0..PROCESSES {
        let cost = measure_in_new_process(name, size)?;
        seconds.push(cost.seconds);
        bytes.push(cost.bytes);
    }
    Ok(Cost {
        seconds: median(seconds),
        bytes: median(bytes),
    })
}

fn measure_in_new_process(name: &str, size: usize) -> Result<Cost> {
    let output = Command::new(std::env::current_exe()?)
        .env(REQUEST_VARIABLE, format!("{name}={size}"))
        .output()?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{complaint}");

    let line = str::from_utf8(&output.stdout)?.trim();
    let (seconds, bytes) = line.split_once(' ').context("no figures")?;
    Ok(Cost {
        seconds: seconds.parse()?,
        bytes: bytes.parse()?,
    })
}

/// Does the work that `request` names, and prints its [`Cost`].
pub(crate) fn measure_here(request: &str) -> Result<()> {
    let (name, size) = request.split_once('=').context("no size")?;
    let work = WORKS
        .iter()
        .find(|work| work.name == name)
        .context("no such work")?;
    let mut lens = vec![0; size.parse()?];
    Key::new(0).integers(1..=work.longest).write(&mut lens)?;

    // The lengths have been written by now, so the rise leaves out the input.
    let peak_before = peak_bytes();
    let start = Instant::now();
    (work.run)(&lens)?;
    let seconds = start.elapsed().as_secs_f64();

    let bytes = match (peak_before, peak_bytes()) {
        // The difference can be negative, where pages of code come in and the peak stays put.
        (Some(before), Some(after)) => (after - before).max(0.0),
        _ => f64::NAN,
    };
    println!("{seconds} {bytes}");
    Ok(())
}

/// The most memory that this process has held so far.
fn peak_bytes() -> Option<f64> {
    // The pages of code that a work touches are not its memory.
    Some(status_bytes("VmHWM:")? - status_bytes("RssFile:")?)
}
