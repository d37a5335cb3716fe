//! Faults that users of other samplers have reported.

use dyn_sampler::{Cursor, Key, Result, Sampler, SamplerBuilder, Sizing, Tail};

use crate::{batches, samples, sorted};

fn fixed(len: usize, size: usize) -> SamplerBuilder {
    Sampler::builder(Key::new(0), len, Sizing::fixed(size))
}

/// The cursor after training on `count` steps, through its bytes.
fn train(sampler: &Sampler, from: Cursor, count: usize) -> Result<Cursor> {
    Cursor::from_bytes(
        &sampler
            .steps(&from)?
            .nth(count - 1)
            .unwrap()
            .resume_at()
            .to_bytes(),
    )
}

#[test]
fn sizes_drawn_for_each_shard_keep_the_step_counts_equal() -> Result<()> {
    for seed in 0..200 {
        let epoch = Sampler::builder(Key::new(seed), 24, Sizing::by_feature([2, 6]))
            .shards(2)
            .features_per_shard(true)
            .build()?
            .epoch(0);
        assert!((0..2).all(|shard| {
            epoch
                .iter()
                .filter(|step| step.batch(shard).is_ok())
                .count() as u64
                == epoch.len()
        }));
        assert_eq!(sorted(samples(epoch, 2)), Vec::from_iter(0..24));
    }
    Ok(())
}

#[test]
fn evaluation_counts_each_sample_once() -> Result<()> {
    for (size, tail) in (1..5).flat_map(|size| [(size, Tail::Keep), (size, Tail::Fill)]) {
        let epoch = fixed(7, size)
            .shards(3)
            .shuffle(false)
            .tail(tail)
            .build()?
            .epoch(0);
        let real = [0, 1, 2].map(|shard| {
            epoch
                .iter()
                .map(|step| step.batch(shard).unwrap().real().len())
                .sum::<usize>()
        });
        let all = samples(epoch, 3);
        assert_eq!(
            (
                real,
                all.iter().filter(|&&sample| sample < 2).count(),
                all.len()
            ),
            ([3, 2, 2], 2, 7)
        );
    }
    Ok(())
}

#[test]
fn fetching_ahead_does_not_move_the_cursor() -> Result<()> {
    let sampler = fixed(20, 2).build()?;
    let fetched: Vec<_> = sampler.steps(&sampler.start())?.take(7).collect();
    assert_eq!(
        samples(sampler.rest_of_epoch(&fetched[2].resume_at())?, 1).len(),
        14
    );
    Ok(())
}

#[test]
fn a_second_resume_counts_from_the_start_of_the_epoch() -> Result<()> {
    let sampler = fixed(20, 2).build()?;
    let cursor = train(&sampler, train(&sampler, sampler.start(), 3)?, 2)?;
    assert_eq!(
        (
            cursor.step_index(),
            sampler.steps(&cursor)?.next().unwrap().index()
        ),
        (5, 5)
    );
    Ok(())
}

#[test]
fn saving_after_the_last_step_starts_the_next_epoch_whole() -> Result<()> {
    let sampler = fixed(6, 2).build()?;
    let bytes = train(&sampler, sampler.start(), 3)?.to_bytes();
    let rest = sampler.rest_of_epoch(&Cursor::from_bytes(&bytes)?)?;
    assert_eq!(
        (rest.number(), samples(rest, 1)),
        (1, samples(sampler.epoch(1), 1))
    );
    assert_eq!(Cursor::from_bytes(&bytes)?.to_bytes(), bytes);
    Ok(())
}

#[test]
fn more_shards_get_just_the_unseen_samples() -> Result<()> {
    let two = fixed(24, 2).shards(2).build()?;
    let rest = fixed(24, 2)
        .shards(3)
        .build()?
        .rest_of_epoch(&train(&two, two.start(), 3)?)?;
    assert_eq!(
        (rest.len(), samples(rest, 3)),
        (2, samples(two.epoch(0).iter().skip(3), 2))
    );
    Ok(())
}

#[test]
fn fewer_samples_than_shards_make_one_step() -> Result<()> {
    for (tail, repeats) in [(Tail::Keep, 0), (Tail::Fill, 1)] {
        let epoch = fixed(2, 1).shards(5).tail(tail).build()?.epoch(0);
        let counts: Vec<_> = epoch
            .iter()
            .flat_map(|step| batches(&step, 5))
            .map(|batch| (batch.real().len(), batch.repeats().len()))
            .collect();
        assert_eq!(
            counts,
            [(1, 0), (1, 0), (0, repeats), (0, repeats), (0, repeats)]
        );
    }
    Ok(())
}

#[test]
fn a_dropped_tail_changes_with_the_epoch() -> Result<()> {
    let sampler = fixed(107, 5).shards(2).tail(Tail::Drop).build()?;
    assert_ne!(
        sorted(samples(sampler.epoch(0), 2)),
        sorted(samples(sampler.epoch(1), 2))
    );
    Ok(())
}
