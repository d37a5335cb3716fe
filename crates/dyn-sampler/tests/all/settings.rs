use dyn_sampler::{
    BoundedSteps, Cursor, ErrorKind, Key, Pool, Result, Sampler, SamplerBuilder, Sizing, Steps,
    Tail,
};
use test_support::assert_refused;

use crate::samples;

fn builder(len: usize, sizing: Sizing) -> SamplerBuilder {
    Sampler::builder(Key::new(0), len, sizing)
}

#[test]
fn mistakes_are_errors_at_construction() {
    let check = |builder: SamplerBuilder, expected| assert_refused(builder.build(), expected);
    let with = |sizing| builder(3, sizing).pool(Pool::uniform(2).values([4, 8]));
    check(with(Sizing::fixed(1)).shards(0), "0 shards");
    check(
        with(Sizing::fixed(1)).shards((1 << 24) + 1),
        "16777217 shards",
    );
    check(
        builder((1 << 63) + 1, Sizing::fixed(1)),
        "over the limit of 2^63",
    );
    check(
        with(Sizing::fixed(1)).pool(Pool::uniform(0)),
        "pool 1: it is empty",
    );
    check(
        with(Sizing::fixed(1)).pool(Pool::weighted([1.0, -1.0])),
        "pool 1: weight 1 is -1",
    );
    check(
        with(Sizing::fixed(1)).pool(Pool::uniform(3).values([1])),
        "1 values for 3 entries",
    );
    check(with(Sizing::fixed(0)), "batch size is 0");
    check(
        with(Sizing::fixed(1).of_feature(0)),
        "cannot follow feature 0",
    );
    check(
        with(Sizing::by_feature_fn(|views| 7 / views)),
        "batch size for the feature value 8 is 0",
    );
    check(
        with(Sizing::by_feature([1])),
        "no batch size for the feature value 8",
    );
    check(
        with(Sizing::by_feature([1, 2, 3])),
        "3 batch sizes for a pool of 2",
    );
    check(
        with(Sizing::by_feature_map([(8, 1)])),
        "no batch size for the feature value 4",
    );
    check(
        with(Sizing::by_feature([1, 2]).of_feature(1)),
        "feature 1, but there are 1 pools",
    );
    check(
        builder(3, Sizing::by_feature_fn(|_| 1)).pool(Pool::uniform(usize::MAX)),
        "over the limit of 4096",
    );
    check(
        with(Sizing::packed_budget(&[4, 13, 3], 12)),
        "sample 1 has 13 tokens, over the budget of 12",
    );
    check(
        with(Sizing::packed_budget(&[4], 12)),
        "1 lengths for 3 samples",
    );
    check(
        with(Sizing::padded_budget(&[4, -1, 3], 12)),
        "sample 1 has the length -1",
    );
}

#[test]
fn a_table_a_map_and_a_function_agree() -> Result<()> {
    let epoch = |sizing| {
        Ok::<_, dyn_sampler::Error>(
            builder(99, sizing)
                .pool(Pool::uniform(2).values([4, 8]))
                .build()?
                .epoch(0),
        )
    };
    let batches =
        |epoch: dyn_sampler::Epoch| epoch.iter().map(|step| step.batch(0)).collect::<Vec<_>>();
    let expected = batches(epoch(Sizing::by_feature([6, 3]))?);
    assert_eq!(
        batches(epoch(Sizing::by_feature_fn(|views| 24 / views))?),
        expected
    );
    assert_eq!(
        batches(
            builder(99, Sizing::by_feature_map([(8, 3), (4, 6)]))
                .build()?
                .epoch(0)
        ),
        expected
    );
    Ok(())
}

#[test]
fn another_samplers_cursor_is_refused_by_name() -> Result<()> {
    let check = |saved: SamplerBuilder, loading: SamplerBuilder, expected: &str| {
        let error = loading
            .build()
            .unwrap()
            .steps(&saved.build().unwrap().start())
            .unwrap_err();
        assert_eq!(
            (error.kind(), error.to_string()),
            (
                ErrorKind::Mismatch,
                format!("the cursor comes from a sampler with {expected}")
            )
        );
    };
    let (plain, budget) = (
        || builder(2, Sizing::fixed(2)),
        |lens: [u32; 2]| builder(2, Sizing::packed_budget(&lens, 9)),
    );
    check(
        Sampler::builder(Key::new(1), 2, Sizing::fixed(2)),
        plain(),
        "another key (seed)",
    );
    check(
        builder(3, Sizing::fixed(2)),
        plain(),
        "a dataset length of 3, not 2",
    );
    check(
        builder(2, Sizing::fixed(4)),
        plain(),
        "another sizing: batches of 4, not batches of 2",
    );
    check(
        builder(2, Sizing::by_feature([1, 2])),
        builder(2, Sizing::by_feature([2, 1])),
        "another sizing: another table of batch sizes",
    );
    check(
        budget([1, 2]),
        budget([2, 1]),
        "another sizing: other sample lengths",
    );
    check(
        plain().pool(Pool::uniform(2)).shuffle(false),
        plain(),
        "other feature pools; shuffle(false)",
    );
    Ok(())
}

#[test]
fn epochs_without_steps_end_the_iterator() -> Result<()> {
    let budget = Sizing::padded_budget(&[1, 1], 9);
    for (len, sizing) in [
        (0, Sizing::fixed(1)),
        (0, Sizing::by_feature([1])),
        (2, Sizing::fixed(2)),
        (2, Sizing::by_feature([2, 3])),
        (2, budget),
    ] {
        let sampler = builder(len, sizing)
            .shards(2)
            .tail(if len == 0 { Tail::Fill } else { Tail::Drop })
            .build()?;
        assert!(sampler.epoch(0).is_empty() && sampler.steps(&sampler.start())?.next().is_none());
    }
    // Here only some epochs have a step.
    let sampler = builder(2, Sizing::by_feature([2, 3, 4, 5]))
        .tail(Tail::Drop)
        .build()?;
    assert!(
        sampler
            .steps(&sampler.start())?
            .nth(99)
            .is_some_and(|step| step.epoch() > 200)
    );
    Ok(())
}

#[test]
fn the_limits_are_reachable() -> Result<()> {
    for (sizing, per_shard) in [
        (Sizing::fixed(3), false),
        (Sizing::by_feature(1..=4096), false),
        (Sizing::by_feature([1, 5]), true),
    ] {
        for shards in [1, 1 << 24] {
            let sampler = builder(1 << 63, sizing.clone())
                .shards(shards)
                .features_per_shard(per_shard)
                .tail(Tail::Fill)
                .build()?;
            let epoch = sampler.epoch(u64::MAX);
            let cursor =
                Cursor::from_bytes(&epoch.get(epoch.len() - 2).unwrap().resume_at().to_bytes())?;
            let last: Vec<_> = sampler.steps(&cursor)?.collect();
            assert!(
                last.len() == 1
                    && !last[0].batch(shards - 1)?.is_empty()
                    && cursor.samples_left() <= 4096 << 24
            );
            assert!(sampler.steps(&last[0].resume_at())?.next().is_none());
            assert_refused(last[0].batch(shards), "no shard");
        }
    }
    Ok(())
}

#[test]
fn a_samples_key_ignores_the_sharding() -> Result<()> {
    let (one, many) = (
        builder(9, Sizing::fixed(1)).build()?,
        builder(99, Sizing::fixed(4)).shards(7).build()?,
    );
    assert_eq!(one.sample_key(1, 2), many.sample_key(1, 2));
    assert!(
        [(2, 1), (1, 3), (0, 2)]
            .iter()
            .all(|&(epoch, sample)| one.sample_key(epoch, sample) != one.sample_key(1, 2))
    );
    assert_ne!(samples(many.epoch(0), 7), samples(many.epoch(1), 7));
    Ok(())
}

#[test]
fn a_cursor_is_small_and_iterators_travel() -> Result<()> {
    let sampler = builder(10_000_000, Sizing::by_feature([24, 16]))
        .shards(8)
        .build()?;
    let (mut steps, bounded): (Steps, BoundedSteps) =
        (sampler.steps(&sampler.start())?, sampler.epoch(0).iter());
    let moved = std::thread::spawn(move || {
        (
            steps.nth(30_000).unwrap().resume_at().to_bytes().len(),
            bounded.len(),
        )
    });
    let (bytes, len) = moved.join().unwrap();
    assert!(bytes <= 60 && len as u64 == sampler.epoch(0).len());
    Ok(())
}

#[cfg(feature = "candle")]
#[test]
fn a_batch_gives_its_index_tensor() -> Result<()> {
    let step = builder(3, Sizing::fixed(4))
        .shuffle(false)
        .tail(Tail::Fill)
        .build()?
        .epoch(0)
        .get(0)
        .unwrap();
    assert_eq!(
        step.batch(0)?
            .index_tensor(&dyn_sampler::candle_core::Device::Cpu)?
            .to_vec1::<i64>()?,
        [0, 1, 2, 0]
    );
    Ok(())
}

#[test]
fn sizes_and_keys_are_reported() -> Result<()> {
    let sampler = builder(2, Sizing::fixed(1)).shards(3).build()?;
    let (epoch, dropped) = (
        sampler.epoch(4),
        builder(2, Sizing::fixed(3))
            .tail(Tail::Drop)
            .build()?
            .epoch(0),
    );
    assert_eq!(
        (sampler.dataset_len(), epoch.is_empty(), dropped.is_empty()),
        (2, false, true)
    );
    let step = epoch.get(0).unwrap();
    assert_eq!(
        (step.batch(1)?.is_empty(), step.batch(2)?.is_empty()),
        (false, true)
    );
    assert_eq!(step.sample_key(1), sampler.sample_key(4, 1));
    Ok(())
}
