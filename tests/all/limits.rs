//! Each documented limit, at it and just past it, in a process of its own with 1 GiB of memory and a minute.

use std::process::Command;

use anyhow::{Context, Result};
use candle_core::{DType, Device};
use det_rng::compat::{numpy, python, torch};
use det_rng::{Key, Permutation};
use dyn_sampler::compat::map_anything::{BatchSampler, SizeMap};
use dyn_sampler::{Cursor, Pool, Sampler, Sizing, Tail};
use replica_group::{Communicator, Grouping, Launch, MAX_RANKS, Mesh};
use seq_pack::{
    Attention, Balancer, Layout, MAX_TOKENS, Oversize, Packer, Rows, Side, Splitter, Strategy,
};
use tensor_fuzz::{Description, Fuzzer, TensorSpec};
use test_support::assert_refused;

const CAPPED: &str = "SAMESTEP_CAPPED";

/// Makes a test of each function, which starts this binary again under the caps to run it.
macro_rules! capped {
    ($($name:ident)*) => {
        mod capped {$(
            #[test]
            fn $name() -> anyhow::Result<()> {
                super::under_caps(concat!("limits::capped::", stringify!($name)), super::$name)
            }
        )*}
    };
}
capped!(samples sequences tokens ranks fuzzed_storage memory);

fn under_caps(name: &str, test: fn() -> Result<()>) -> Result<()> {
    if std::env::var_os(CAPPED).is_some() {
        return test();
    }
    let script = "ulimit -d 1048576; ulimit -t 60; exec \"$0\" --exact $1 --nocapture";
    let mut command = Command::new("sh");
    command
        .args(["-c", script])
        .arg(std::env::current_exe()?)
        .arg(name);
    let output = command
        .envs([(CAPPED, "1"), ("RAYON_NUM_THREADS", "2")])
        .output()?;
    assert!(
        String::from_utf8_lossy(&output.stdout).contains("ok. 1 passed"),
        "{output:?}"
    );
    Ok(())
}

fn samples() -> Result<()> {
    let (key, most) = (Key::new(0), 1 << 63);
    let order = Permutation::new(key, most)?;
    assert_eq!(
        order
            .get(most - 1)
            .and_then(|value| order.position_of(value)),
        Some(most - 1)
    );
    assert_refused(
        Permutation::new(key, most + 1),
        "9223372036854775809 values",
    );

    let builder =
        |len, sizes: usize| Sampler::builder(key, len as usize, Sizing::by_feature(1..=sizes));
    for per_shard in [false, true] {
        let sampler = builder(most, 4096)
            .shards(1 << 24)
            .features_per_shard(per_shard)
            .tail(Tail::Fill)
            .build()?;
        let epoch = sampler.epoch(u64::MAX);
        let cursor = epoch.get(epoch.len() - 2).context("no step")?.resume_at();
        let rest = Vec::from_iter(sampler.steps(&Cursor::from_bytes(&cursor.to_bytes())?)?);
        assert!(matches!(&rest[..], [last] if !last.batch((1 << 24) - 1)?.is_empty()));
    }
    assert_refused(builder(most + 1, 1).build(), "9223372036854775809 samples");
    assert_refused(
        builder(9, 1).shards((1 << 24) + 1).build(),
        "16777217 shards",
    );
    assert_refused(builder(9, 4097).build(), "4097 entries");

    let fixed = |size| {
        Sampler::builder(key, 9, Sizing::fixed(size))
            .pool(Pool::uniform(usize::MAX))
            .build()
    };
    assert_eq!(
        fixed(u32::MAX as usize)?
            .epoch(0)
            .get(0)
            .context("no step")?
            .batch(0)?
            .len(),
        9
    );
    assert_refused(fixed(1 << 32), "4294967296");
    Ok(())
}

/// Cutting is the way to 2^32 pieces from a small input.
fn sequences() -> Result<()> {
    let packer = Packer::new(1).oversize(Oversize::Cut);
    assert_refused(
        packer.pack(&[MAX_TOKENS, MAX_TOKENS, 1]),
        "4294967295 values of 4 bytes each do not fit in memory",
    );
    assert_refused(
        packer.pack(&[MAX_TOKENS, MAX_TOKENS, 2]),
        "4294967296 pieces are over the limit",
    );
    assert_eq!(
        packer
            .pack_histogram(&[(MAX_TOKENS, 1 << 32)])?
            .summary()
            .packs,
        (MAX_TOKENS as u64) << 32
    );
    assert_refused(packer.pack_histogram(&[(MAX_TOKENS, 1 << 33)]), "pass 2^64");
    assert_eq!(packer.streaming(1 << 27, u64::MAX)?.push(1)?.len(), 0);
    assert_refused(packer.streaming((1 << 27) + 1, 0), "134217729");
    Ok(())
}

fn tokens() -> Result<()> {
    let (lens, over) = ([MAX_TOKENS, MAX_TOKENS - 1, 1], "2147483648");
    for strategy in [Strategy::BestFit, Strategy::Tight] {
        assert_eq!(
            Packer::new(MAX_TOKENS)
                .strategy(strategy)
                .pack(&lens)?
                .len(),
            2
        );
    }
    assert_eq!(
        Packer::new(MAX_TOKENS)
            .streaming(9, 0)?
            .push(MAX_TOKENS)?
            .len(),
        1
    );
    assert!(
        Splitter::new(MAX_TOKENS)
            .plan(&lens)?
            .loads()
            .eq([MAX_TOKENS as u64; 2])
    );
    assert_eq!(
        Splitter::new(9)
            .min_count(MAX_TOKENS)
            .fillers(true)
            .plan(&[1])?
            .len(),
        MAX_TOKENS
    );
    assert_eq!(
        Balancer::new(MAX_TOKENS).fillers(true).plan(&lens)?.len(),
        MAX_TOKENS
    );
    assert_eq!(
        Layout::new(&lens[1..])?.cu_seqlens(),
        [0, i32::MAX as u32 - 1, i32::MAX as u32]
    );

    assert_refused(Packer::new(MAX_TOKENS + 1).pack(&[1]), over);
    assert_refused(
        Packer::new(9)
            .oversize(Oversize::Drop)
            .pack(&[MAX_TOKENS + 1]),
        over,
    );
    assert_refused(Splitter::new(MAX_TOKENS + 1).plan(&[1]), over);
    assert_refused(Balancer::new(1).plan(&[MAX_TOKENS + 1]), over);
    assert_refused(Layout::new(&[MAX_TOKENS, 1]), over);
    assert_refused(Layout::new(&[MAX_TOKENS])?.align(2), over);
    assert_refused(Layout::new(&[1])?.pad_to(MAX_TOKENS + 1), over);
    Ok(())
}

fn ranks() -> Result<()> {
    let (mesh, over) = (Mesh::new([("dp", MAX_RANKS / 8), ("tp", 8)])?, "16777216");
    assert_eq!(
        mesh.along(["dp"])?.shards_of(MAX_RANKS - 1, MAX_RANKS)?,
        MAX_RANKS - 8..MAX_RANKS
    );
    let mut assignment = Grouping::strided(MAX_RANKS, 1, 2)?.assignment();
    assignment.swap(1, 2);
    let listed =
        Grouping::from_bytes(&Grouping::from_assignment(MAX_RANKS, &assignment)?.to_bytes())?;
    assert_eq!(listed.group_of(1)?, 1);
    let launch =
        |size: usize| Launch::from_vars([("RANK", "0"), ("WORLD_SIZE", &size.to_string())]);
    assert_eq!(launch(MAX_RANKS)?.world_size(), MAX_RANKS);

    assert_refused(Mesh::new([("dp", MAX_RANKS + 1)]), over);
    assert_refused(mesh.with_offset(1), over);
    assert_refused(Grouping::strided(MAX_RANKS + 1, 1, 1), over);
    assert_refused(Communicator::alone().own_shards(MAX_RANKS + 1), over);
    assert_refused(launch(MAX_RANKS + 1), over);
    Ok(())
}

fn fuzzed_storage() -> Result<()> {
    let fuzzer = |x| Fuzzer::new(Key::new(0), Description::new().tensor(x));
    let x = |len: usize| TensorSpec::new("x", [len]);
    // A whole gibibyte is allowed, but is more than this process has.
    assert_refused(fuzzer(x(1 << 28))?.case(0), "do not fit in memory");
    assert_refused(fuzzer(x((1 << 28) + 1))?.case(0), "20000 by the byte limit");
    assert_eq!(
        fuzzer(x(100).max_bytes(400))?
            .case(0)?
            .tensor("x")?
            .storage()
            .len(),
        100
    );
    assert_refused(fuzzer(x(101).max_bytes(400))?.case(0), "byte limit");
    assert_eq!(
        fuzzer(x(1).rank(32))?
            .case(0)?
            .tensor("x")?
            .layout()
            .shape()
            .len(),
        32
    );
    assert_refused(fuzzer(x(1).rank(33)), "33 axes");
    Ok(())
}

/// Whatever size is asked for, the process lives. The middle sizes matter most: there the list itself fits, and what
/// its entries own may not.
fn memory() -> Result<()> {
    let key = Key::new(0);
    let requests: &[&dyn Fn(usize) -> Result<()>] = &[
        &|n| {
            Ok(numpy::default_rng(0)?
                .permutation::<u128>(n as u64 * 4)
                .map(drop)?)
        },
        &|n| {
            Ok(torch::Generator::new(0, torch::Rules::V2_13)
                .randperm::<u128>(n as u64 * 4)
                .map(drop)?)
        },
        &|n| {
            Ok(numpy::default_rng(0)?
                .choice_with_p(&[1.0], n * 8)
                .map(drop)?)
        },
        &|n| Ok(numpy::default_rng(0)?.spawn(n / 2).map(drop)?),
        &|n| Ok(key.stream().distinct(n as u64 * 2, u64::MAX).map(drop)?),
        &|n| {
            Ok(key
                .normal(0.0, 1.0)
                .tensor((n, 16), DType::F32, &Device::Cpu)
                .map(drop)?)
        },
        &|n| {
            Ok(
                BatchSampler::new(n as u64 * 3 / 4, &[1], 0, SizeMap::Table(vec![1]))?
                    .batches(0)
                    .map(drop)?,
            )
        },
        &|n| {
            let sampler = Sampler::builder(key, 9, Sizing::fixed(n * 8))
                .tail(Tail::Fill)
                .build()?;
            Ok(sampler
                .epoch(0)
                .get(0)
                .context("no step")?
                .batch(0)
                .map(drop)?)
        },
        &|n| {
            Ok(Packer::new(1)
                .oversize(Oversize::Cut)
                .pack(&[n * 3])
                .map(drop)?)
        },
        &|n| {
            Ok(Packer::new(1)
                .oversize(Oversize::Cut)
                .streaming(1, 1)?
                .push(n)
                .map(drop)?)
        },
        &|n| {
            Ok(Balancer::new(n * 4)
                .fillers(true)
                .plan(&[1])?
                .deal([0])
                .map(drop)?)
        },
        &|n| {
            Ok(Layout::new(&[n * 15])?
                .positions()
                .and_then(|_| Layout::new(&[1])?.cu_seqlens_in(n * 16))
                .map(drop)?)
        },
        &|n| {
            Ok(Attention::causal()
                .mask(&Layout::new(&[n])?, &Device::Cpu)
                .map(drop)?)
        },
        &|n| {
            Ok(Rows::from_lists("x", &[[1i64]], 0, &Device::Cpu)?
                .pad_to(n * 8, Side::Left)
                .map(drop)?)
        },
        &|n| {
            let rows = Rows::from_lists("x", &[[1i64]], 0, &Device::Cpu)?;
            Ok(rows
                .pack(&Balancer::new(n / 4).fillers(true).plan(rows.lens())?)
                .map(drop)?)
        },
        &|n| {
            let mut fuzzer = tensor_fuzz::compat::torch::Fuzzer::new(
                0,
                Description::new().tensor(TensorSpec::new("x", [1])),
            )?;
            Ok(fuzzer.take(n / 2).map(drop)?)
        },
    ];
    for (index, request) in requests.iter().enumerate() {
        for size in [1 << 24, 1 << 26] {
            eprintln!("request {index} of size {size}");
            assert_refused(request(size), "fit in memory");
        }
    }
    assert!(
        python::Random::new(0).getrandbits(1 << 20).is_ok(),
        "the process has its memory back"
    );
    Ok(())
}
