//! Faults that users of other samplers have reported.

use dyn_sampler::{Batch, Cursor, Key, Result, Sampler, SamplerBuilder, Sizing, Tail};

use crate::{batches, reloaded, samples, sorted};

fn fixed(len: usize, size: usize) -> SamplerBuilder {
    Sampler::builder(Key::new(0), len, Sizing::fixed(size))
}

/// The cursor after training on `count` steps, through its bytes.
fn train(sampler: &Sampler, from: &Cursor, count: usize) -> Result<Cursor> {
    let last_step = sampler.steps(from)?.nth(count - 1).unwrap();
    Ok(reloaded(&last_step.resume_at()))
}

/// One shard's batches in the first epoch, from a sampler of its own, as on a rank.
fn batches_of_shard(builder: &SamplerBuilder, shard: usize) -> Result<Vec<Batch>> {
    let epoch = builder.clone().build()?.epoch(0);
    epoch.iter().map(|step| step.batch(shard)).collect()
}

/// Where each rank cuts its own share of the data, one that draws large sizes runs out first, and
/// the others then wait for it for ever. Here no shard may run short before the last step, and in
/// that one only if the tail is kept.
#[test]
fn sizes_drawn_for_each_shard_keep_the_step_counts_equal() -> Result<()> {
    const SIZES: [usize; 2] = [2, 6];
    let mut uneven_epochs = 0;

    for seed in 0..200 {
        for tail in [Tail::Keep, Tail::Drop, Tail::Fill] {
            let builder = Sampler::builder(Key::new(seed), 24, Sizing::by_feature(SIZES))
                .shards(2)
                .features_per_shard(true)
                .tail(tail);
            let steps = builder.clone().build()?.epoch(0).len() as usize;
            let full_steps = if tail == Tail::Keep { steps - 1 } else { steps };

            let mut shares = [Vec::new(), Vec::new()];
            for (shard, share) in shares.iter_mut().enumerate() {
                let batches = batches_of_shard(&builder, shard)?;
                assert_eq!(batches.len(), steps);
                for batch in &batches[..full_steps] {
                    let drawn_size = SIZES[batch.features()[0]];
                    assert_eq!(batch.len(), drawn_size, "seed {seed}, {tail:?}");
                }
                share.extend(batches.iter().flat_map(Batch::real).copied());
            }

            if tail != Tail::Drop {
                assert_eq!(sorted(shares.concat()), Vec::from_iter(0..24));
            }
            uneven_epochs += usize::from(shares[0].len() != shares[1].len());
        }
    }

    // The shards must really draw their own sizes, or there was nothing to keep equal.
    assert!(uneven_epochs > 300, "{uneven_epochs} of 600");
    Ok(())
}

#[test]
fn evaluation_counts_each_sample_once() -> Result<()> {
    for size in 1..5 {
        for tail in [Tail::Keep, Tail::Fill] {
            let builder = fixed(7, size).shards(3).shuffle(false).tail(tail);
            for (shard, expected) in [3, 2, 2].into_iter().enumerate() {
                let batches = batches_of_shard(&builder, shard)?;
                assert_eq!(batches.iter().flat_map(Batch::real).count(), expected);
            }

            // Filling repeats the first samples, which must not count again.
            let all = samples(builder.build()?.epoch(0), 3);
            assert_eq!(sorted(all), Vec::from_iter(0..7));
        }
    }
    Ok(())
}

#[test]
fn fetching_ahead_does_not_move_the_cursor() -> Result<()> {
    let sampler = fixed(20, 2).build()?;
    let fetched: Vec<_> = sampler.steps(&sampler.start())?.take(7).collect();

    let rest = sampler.rest_of_epoch(&fetched[2].resume_at())?;
    assert_eq!(samples(rest, 1).len(), 14);
    Ok(())
}

#[test]
fn a_second_resume_counts_from_the_start_of_the_epoch() -> Result<()> {
    let sampler = fixed(20, 2).build()?;
    let first = train(&sampler, &sampler.start(), 3)?;
    let second = train(&sampler, &first, 2)?;

    assert_eq!(second.step_index(), 5);
    assert_eq!(sampler.steps(&second)?.next().unwrap().index(), 5);
    Ok(())
}

#[test]
fn saving_after_the_last_step_starts_the_next_epoch_whole() -> Result<()> {
    let sampler = fixed(6, 2).build()?;
    let bytes = train(&sampler, &sampler.start(), 3)?.to_bytes();
    let cursor = Cursor::from_bytes(&bytes)?;
    assert_eq!(cursor.to_bytes(), bytes);

    let rest = sampler.rest_of_epoch(&cursor)?;
    assert_eq!(rest.number(), 1);
    assert_eq!(samples(rest, 1), samples(sampler.epoch(1), 1));
    Ok(())
}

#[test]
fn more_shards_get_just_the_unseen_samples() -> Result<()> {
    let on_two = fixed(24, 2).shards(2).build()?;
    let on_three = fixed(24, 2).shards(3).build()?;
    let cursor = train(&on_two, &on_two.start(), 3)?;
    let unseen = samples(on_two.epoch(0).iter().skip(3), 2);

    let rest = on_three.rest_of_epoch(&cursor)?;
    assert_eq!(rest.len(), 2);
    assert_eq!(samples(rest, 3), unseen);
    Ok(())
}

#[test]
fn fewer_samples_than_shards_make_one_step() -> Result<()> {
    for (tail, filling) in [(Tail::Keep, 0), (Tail::Fill, 1)] {
        let epoch = fixed(2, 1).shards(5).tail(tail).build()?.epoch(0);
        let all: Vec<Batch> = epoch.iter().flat_map(|step| batches(&step, 5)).collect();

        let real: Vec<usize> = all.iter().map(|batch| batch.real().len()).collect();
        let repeats: Vec<usize> = all.iter().map(|batch| batch.repeats().len()).collect();
        assert_eq!(real, [1, 1, 0, 0, 0]);
        assert_eq!(repeats, [0, 0, filling, filling, filling]);
    }
    Ok(())
}

#[test]
fn a_dropped_tail_changes_with_the_epoch() -> Result<()> {
    let sampler = fixed(107, 5).shards(2).tail(Tail::Drop).build()?;
    let first = sorted(samples(sampler.epoch(0), 2));
    let second = sorted(samples(sampler.epoch(1), 2));
    assert_ne!(first, second);
    Ok(())
}
