//! Each setting: what it does, what is refused, and its limits.

use dyn_sampler::{
    Batch, BoundedSteps, ErrorKind, Key, Pool, Result, Sampler, SamplerBuilder, Sizing, Steps, Tail,
};
use test_support::assert_refused;

use crate::{reloaded, samples};

fn builder(len: usize, sizing: Sizing) -> SamplerBuilder {
    Sampler::builder(Key::new(0), len, sizing)
}

/// The number of views: 4 or 8.
fn views() -> Pool {
    Pool::uniform(2).values([4, 8])
}

#[test]
fn bad_counts_are_errors_at_construction() {
    let sound = builder(3, Sizing::fixed(1));
    assert_refused(sound.clone().shards(0).build(), "0 shards");
    assert_refused(sound.shards((1 << 24) + 1).build(), "16777217 shards");

    let too_long = builder((1 << 63) + 1, Sizing::fixed(1));
    assert_refused(too_long.build(), "over the limit of 2^63");
}

#[test]
fn bad_pools_are_errors_at_construction() {
    let mistakes = [
        (Pool::uniform(0), "pool 1: it is empty"),
        (Pool::weighted([1.0, -1.0]), "pool 1: weight 1 is -1"),
        (Pool::uniform(3).values([1]), "1 values for 3 entries"),
    ];
    for (pool, expected) in mistakes {
        let builder = builder(3, Sizing::fixed(1)).pool(views()).pool(pool);
        assert_refused(builder.build(), expected);
    }

    let vast_pool = builder(3, Sizing::by_feature_fn(|_| 1)).pool(Pool::uniform(usize::MAX));
    assert_refused(vast_pool.build(), "over the limit of 4096");
}

#[test]
fn bad_sizings_are_errors_at_construction() {
    let mistakes = [
        (Sizing::fixed(0), "batch size is 0"),
        (Sizing::fixed(1).of_feature(0), "cannot follow feature 0"),
        (
            Sizing::by_feature_fn(|views| 7 / views),
            "batch size for the feature value 8 is 0",
        ),
        (
            Sizing::by_feature([1]),
            "no batch size for the feature value 8",
        ),
        (
            Sizing::by_feature([1, 2, 3]),
            "3 batch sizes for a pool of 2",
        ),
        (
            Sizing::by_feature_map([(8, 1)]),
            "no batch size for the feature value 4",
        ),
        (
            Sizing::by_feature([1, 2]).of_feature(1),
            "feature 1, but there are 1 pools",
        ),
        (
            Sizing::packed_budget(&[4, 13, 3], 12),
            "sample 1 has 13 tokens, over the budget of 12",
        ),
        (Sizing::packed_budget(&[4], 12), "1 lengths for 3 samples"),
        (
            Sizing::padded_budget(&[4, -1, 3], 12),
            "sample 1 has the length -1",
        ),
    ];
    for (sizing, expected) in mistakes {
        assert_refused(builder(3, sizing).pool(views()).build(), expected);
    }
}

fn first_epoch(builder: SamplerBuilder) -> Result<Vec<Batch>> {
    let epoch = builder.build()?.epoch(0);
    epoch.iter().map(|step| step.batch(0)).collect()
}

#[test]
fn a_table_a_map_and_a_function_agree() -> Result<()> {
    let table = builder(99, Sizing::by_feature([6, 3])).pool(views());
    let function = builder(99, Sizing::by_feature_fn(|views| 24 / views)).pool(views());
    // The map's keys imply the pool.
    let map = builder(99, Sizing::by_feature_map([(8, 3), (4, 6)]));

    let expected = first_epoch(table)?;
    assert_eq!(first_epoch(function)?, expected);
    assert_eq!(first_epoch(map)?, expected);
    Ok(())
}

/// Asserts that one sampler refuses another's cursor, and names just these differences.
#[track_caller]
fn assert_mismatch(saving: SamplerBuilder, loading: SamplerBuilder, differences: &str) {
    let cursor = saving.build().unwrap().start();
    let error = loading.build().unwrap().steps(&cursor).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Mismatch);
    assert_eq!(
        error.to_string(),
        format!("the cursor comes from a sampler with {differences}")
    );
}

#[test]
fn another_samplers_cursor_is_refused_by_name() {
    let plain = builder(2, Sizing::fixed(2));
    assert_mismatch(
        Sampler::builder(Key::new(1), 2, Sizing::fixed(2)),
        plain.clone(),
        "another key (seed)",
    );
    assert_mismatch(
        builder(3, Sizing::fixed(2)),
        plain.clone(),
        "a dataset length of 3, not 2",
    );
    assert_mismatch(
        builder(2, Sizing::fixed(4)),
        plain.clone(),
        "another sizing: batches of 4, not batches of 2",
    );
    assert_mismatch(
        builder(2, Sizing::by_feature([1, 2])),
        builder(2, Sizing::by_feature([2, 1])),
        "another sizing: another table of batch sizes",
    );
    assert_mismatch(
        builder(2, Sizing::packed_budget(&[1, 2], 9)),
        builder(2, Sizing::packed_budget(&[2, 1], 9)),
        "another sizing: other sample lengths",
    );
    assert_mismatch(
        plain.clone().features_per_shard(true),
        plain.clone(),
        "features_per_shard(true)",
    );
    assert_mismatch(
        plain.clone().pool(Pool::uniform(2)).shuffle(false),
        plain,
        "other feature pools; shuffle(false)",
    );
}

#[test]
fn epochs_without_steps_end_the_iterator() -> Result<()> {
    let never_a_step = [
        builder(0, Sizing::fixed(1)).tail(Tail::Fill),
        builder(0, Sizing::by_feature([1])).tail(Tail::Fill),
        builder(2, Sizing::fixed(2)).tail(Tail::Drop),
        builder(2, Sizing::by_feature([2, 3])).tail(Tail::Drop),
        builder(2, Sizing::padded_budget(&[1, 1], 9)).tail(Tail::Drop),
    ];
    for builder in never_a_step {
        let sampler = builder.shards(2).build()?;
        assert!(sampler.epoch(0).is_empty());
        assert!(sampler.steps(&sampler.start())?.next().is_none());
    }
    Ok(())
}

#[test]
fn a_few_empty_epochs_do_not_end_the_iterator() -> Result<()> {
    // Only an epoch that starts with the smallest size has a step.
    let sampler = builder(2, Sizing::by_feature([2, 3, 4, 5]))
        .tail(Tail::Drop)
        .build()?;
    let hundredth_step = sampler.steps(&sampler.start())?.nth(99).unwrap();
    assert!(hundredth_step.epoch() > 200);
    Ok(())
}

#[test]
fn the_limits_are_reachable() -> Result<()> {
    let largest_datasets = [
        builder(1 << 63, Sizing::fixed(3)),
        builder(1 << 63, Sizing::by_feature(1..=4096)),
        builder(1 << 63, Sizing::by_feature([1, 5])).features_per_shard(true),
    ];
    for builder in largest_datasets {
        for shards in [1, 1 << 24] {
            let sampler = builder.clone().shards(shards).tail(Tail::Fill).build()?;
            let last_epoch = sampler.epoch(u64::MAX);
            let last_step_but_one = last_epoch.get(last_epoch.len() - 2).unwrap();
            let cursor = reloaded(&last_step_but_one.resume_at());
            assert!(cursor.samples_left() <= 4096 << 24);

            let mut steps = sampler.steps(&cursor)?;
            let last_step = steps.next().unwrap();
            assert!(steps.next().is_none());
            assert!(sampler.steps(&last_step.resume_at())?.next().is_none());

            assert!(!last_step.batch(shards - 1)?.is_empty());
            assert_refused(last_step.batch(shards), "no shard");
        }
    }
    Ok(())
}

#[test]
fn a_samples_key_ignores_the_sharding() -> Result<()> {
    let on_one = builder(9, Sizing::fixed(1)).build()?;
    let on_seven = builder(99, Sizing::fixed(4)).shards(7).build()?;

    let key = on_one.sample_key(1, 2);
    assert_eq!(on_seven.sample_key(1, 2), key);
    for (epoch, sample) in [(2, 1), (1, 3), (0, 2)] {
        assert_ne!(on_one.sample_key(epoch, sample), key);
    }
    assert_ne!(samples(on_seven.epoch(0), 7), samples(on_seven.epoch(1), 7));
    Ok(())
}

#[test]
fn a_cursor_is_small_and_iterators_travel() -> Result<()> {
    let sampler = builder(10_000_000, Sizing::by_feature([24, 16]))
        .shards(8)
        .build()?;
    let mut endless: Steps = sampler.steps(&sampler.start())?;
    let bounded: BoundedSteps = sampler.epoch(0).iter();

    let seeking = std::thread::spawn(move || endless.nth(30_000).unwrap());
    let counting = std::thread::spawn(move || bounded.len());

    let cursor = seeking.join().unwrap().resume_at();
    assert!(cursor.to_bytes().len() <= 60);
    assert_eq!(counting.join().unwrap() as u64, sampler.epoch(0).len());
    Ok(())
}

#[cfg(feature = "candle")]
#[test]
fn a_batch_gives_its_index_tensor() -> Result<()> {
    let builder = builder(3, Sizing::fixed(4)).shuffle(false).tail(Tail::Fill);
    let batches = first_epoch(builder)?;

    let tensor = batches[0].index_tensor(&dyn_sampler::candle_core::Device::Cpu)?;
    assert_eq!(tensor.to_vec1::<i64>()?, [0, 1, 2, 0]);
    Ok(())
}

#[test]
fn sizes_and_keys_are_reported() -> Result<()> {
    let sampler = builder(2, Sizing::fixed(1)).shards(3).build()?;
    assert_eq!(sampler.dataset_len(), 2);

    let epoch = sampler.epoch(4);
    let all_dropped = builder(2, Sizing::fixed(3)).tail(Tail::Drop).build()?;
    assert!(!epoch.is_empty());
    assert!(all_dropped.epoch(0).is_empty());

    let step = epoch.get(0).unwrap();
    assert!(!step.batch(1)?.is_empty());
    assert!(step.batch(2)?.is_empty());
    assert_eq!(step.sample_key(1), sampler.sample_key(4, 1));
    Ok(())
}
