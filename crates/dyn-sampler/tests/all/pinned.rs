//! Orders that can never change. `pinned.txt` has the start of each, and a hash of the whole.

use dyn_sampler::{Cursor, Key, Pool, Result, Sampler, SamplerBuilder, Sizing, Tail};
use test_support::pinned_line;

use crate::batches;

const SEED: u64 = 42;
const SAMPLES: usize = 1000;
const SHARDS: usize = 7;

/// The line for every batch from `start` to the end of the second epoch.
fn line_of_run(name: &str, sampler: &Sampler, start: &Cursor) -> Result<String> {
    let all = sampler
        .steps_until(start, 2)?
        .flat_map(|step| batches(&step, SHARDS))
        .map(|batch| (batch.indices().to_vec(), batch.features().to_vec()));
    Ok(pinned_line(name, all))
}

/// The lines of one sizing, under each of the other options.
fn lines_of_sizing(name: &str, sizing: Sizing) -> Result<String> {
    let builder = Sampler::builder(Key::new(SEED), SAMPLES, sizing)
        .pool(Pool::weighted([0.5, 0.3, 0.2]))
        .pool(Pool::uniform(90))
        .shards(SHARDS);
    let filled = builder.clone().tail(Tail::Fill);
    let per_shard = filled.clone().features_per_shard(true);
    let unshuffled = builder.clone().shuffle(false).tail(Tail::Drop);
    let variants: [(&str, SamplerBuilder); 3] = [
        ("filled", filled),
        ("features for each shard", per_shard),
        ("unshuffled", unshuffled),
    ];

    let mut lines = String::new();
    for (variant, builder) in variants {
        let sampler = builder.build()?;
        lines += &line_of_run(&format!("{name}, {variant}"), &sampler, &sampler.start())?;
    }

    let on_two = builder.clone().shards(2).build()?;
    let cursor = on_two.epoch(0).get(7).unwrap().resume_at();
    let name = format!("{name}, resumed from 2 shards");
    lines += &line_of_run(&name, &builder.build()?, &cursor)?;
    Ok(lines)
}

#[test]
fn every_native_order() -> Result<()> {
    let key = Key::new(SEED);
    let mut lens = vec![0u32; SAMPLES];
    key.integers(0..=100).write(&mut lens)?;
    let by_second_pool = Sizing::by_feature_fn(|value| 1 + value % 4).of_feature(1);

    let mut lines = String::new();
    lines += &lines_of_sizing("fixed", Sizing::fixed(3))?;
    lines += &lines_of_sizing("by feature", Sizing::by_feature([2, 5, 3]))?;
    lines += &lines_of_sizing("by a large pool", by_second_pool)?;
    lines += &lines_of_sizing("packed", Sizing::packed_budget(&lens, 500))?;
    lines += &lines_of_sizing("padded", Sizing::padded_budget(&lens, 500))?;

    let vast = Sampler::builder(key, 1 << 63, Sizing::by_feature([2, 5, 3]))
        .shards(64)
        .build()?;
    let step = vast.epoch(9).get(1 << 50).unwrap();
    let keys = [step.key(), vast.sample_key(1, 2)];
    lines += &pinned_line("far into a vast epoch", step.batch(63)?.indices());
    lines += &pinned_line("step and sample keys", keys.map(|key| key.to_string()));

    assert!(
        lines == include_str!("pinned.txt"),
        "the values are now:\n{lines}end"
    );
    Ok(())
}
