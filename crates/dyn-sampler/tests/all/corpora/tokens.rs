//! The token budgets that keep the order: how they cut, and how fair and full their batches are.

use std::collections::BTreeSet;

use dyn_sampler::{Key, Result, Sampler, Sizing, Tail};
use proptest::prelude::*;
use test_support::seeded;

use super::{SEED, epoch_batches, order_of, over, real_samples, weighted};
use crate::{reloaded, sorted};

const CHUNK_LEN: usize = 1 << 16;

fn sampler(lens: &[usize], sizing: Sizing) -> Sampler {
    let builder = Sampler::builder(Key::new(SEED), lens.len(), sizing);
    builder.build().unwrap()
}

fn random_lens(count: usize, range: std::ops::RangeInclusive<i64>) -> Vec<usize> {
    let mut lens = vec![0u32; count];
    Key::new(SEED).integers(range).write(&mut lens).unwrap();
    lens.into_iter().map(|len| len as usize).collect()
}

/// Packed batches of samples in their own order, by looking through all that wait.
fn slowly_packed(lens: &[usize], budget: usize, max_samples: usize) -> Vec<Vec<usize>> {
    let counted: Vec<usize> = lens.iter().map(|&len| len.max(1)).collect();
    let mut left = Vec::from_iter(0..lens.len());
    let mut batches = Vec::new();
    while !left.is_empty() {
        let mut batch = Vec::new();
        let mut room = budget;
        while batch.len() < max_samples && left.first().is_some_and(|&it| counted[it] <= room) {
            room -= counted[left[0]];
            batch.push(left.remove(0));
        }
        while batch.len() < max_samples {
            // Of equal lengths `max_by_key` takes the last that it meets, which is the oldest.
            let waiting = (0..left.len().min(1024)).rev();
            let fitting = waiting.filter(|&at| counted[left[at]] <= room);
            let Some(longest) = fitting.max_by_key(|&at| counted[left[at]]) else {
                break;
            };
            room -= counted[left[longest]];
            batch.push(left.remove(longest));
        }
        batches.push(batch);
    }
    batches
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, ..seeded() })]

    #[test]
    fn packed_batches_are_those_of_the_slow_way(
        lens in prop::collection::vec(prop_oneof![0..6usize, 0..500usize], 0..6000),
        budget in 500..3000usize,
        max_samples in prop_oneof![1..9usize, Just(5000)],
    ) {
        let sizing = Sizing::packed_tokens(&lens, budget).max_samples(max_samples);
        let sampler = Sampler::builder(Key::new(0), lens.len(), sizing).shuffle(false).build()?;
        let batches: Vec<_> = epoch_batches(&sampler, 0).collect();
        prop_assert_eq!(batches, slowly_packed(&lens, budget, max_samples));
    }
}

#[test]
fn a_run_resumes_through_chunks_with_other_shards_and_weights() -> Result<()> {
    let lens = random_lens(130_000, 1..=200);
    for sizing in [
        Sizing::packed_tokens(&lens, 20_000),
        Sizing::padded_tokens(&lens, 20_000),
    ] {
        let mut mixture = weighted(&[100_000, 30_000], &[3.0, 1.0]);
        let mut cursor = over(mixture.clone(), sizing.clone()).build()?.start();
        let mut trained = Vec::new();
        for shards in [3, 8, 5] {
            let builder = over(mixture.clone(), sizing.clone());
            let sampler = builder.shards(shards).build()?;
            for step in sampler.steps(&cursor)?.take(50) {
                trained.extend(real_samples(&step, shards));
                cursor = reloaded(&step.resume_at());
            }
            mixture = mixture.then_at(cursor.settled(), [("0", 1.0), ("1", shards as f64)]);
        }

        let end = cursor.settled() as usize;
        assert_eq!(end, 3 * CHUNK_LEN);
        for step in over(mixture.clone(), sizing).build()?.steps(&cursor)? {
            trained.extend(real_samples(&step, 1));
            if trained.len() >= end {
                break;
            }
        }
        let mut order = order_of(mixture, end);
        order.sort_by_key(|sample| (sample.index, sample.pass));
        trained.sort_by_key(|sample| (sample.index, sample.pass));
        assert!(trained == order);
    }
    Ok(())
}

#[test]
fn any_step_of_several_chunks_is_found_again() -> Result<()> {
    let lens = random_lens(3 * CHUNK_LEN + 77, 0..=90);
    let builder = Sampler::builder(
        Key::new(SEED),
        lens.len(),
        Sizing::padded_tokens(&lens, 9000),
    );
    let sampler = builder.shards(7).tail(Tail::Fill).build()?;
    let in_order: Vec<_> = sampler
        .epoch(1)
        .iter()
        .map(|it| crate::batches(&it, 7))
        .collect();

    let epoch = sampler.epoch(1);
    for (offset, batches) in in_order.iter().enumerate().rev().step_by(11) {
        assert_eq!(
            &crate::batches(&epoch.get(offset as u64).unwrap(), 7),
            batches
        );
    }
    let real = in_order.iter().flatten().flat_map(|batch| batch.real());
    assert!(
        sorted(real.copied().collect())
            .into_iter()
            .eq(0..lens.len())
    );
    Ok(())
}

#[test]
fn batches_change_between_epochs_of_200_samples() {
    let lens = random_lens(200, 20..=500);
    let sampler = sampler(&lens, Sizing::packed_tokens(&lens, 2048));
    let first: BTreeSet<_> = epoch_batches(&sampler, 0).map(sorted).collect();
    assert!(epoch_batches(&sampler, 1).all(|batch| !first.contains(&sorted(batch))));
}

#[test]
fn packed_batches_are_full_and_hold_both_of_two_tasks() {
    // The short task is stored first.
    let lens = [
        random_lens(20_000, 40..=120),
        random_lens(20_000, 400..=1200),
    ]
    .concat();
    let batches: Vec<_> = epoch_batches(&sampler(&lens, Sizing::packed_tokens(&lens, 16_384)), 0)
        .map(sorted)
        .collect();

    let mixed = batches
        .iter()
        .filter(|it| it[0] < 20_000 && it[it.len() - 1] >= 20_000);
    assert!(mixed.count() as f64 > 0.99 * batches.len() as f64);
    let fill = lens.iter().sum::<usize>() as f64 / (16_384 * batches.len()) as f64;
    assert!(fill > 0.995, "{fill}");
}

#[test]
fn a_small_mixture_does_not_make_padded_batches_of_copies() -> Result<()> {
    let lens = random_lens(600, 20..=500);
    let mixture = weighted(&[400, 200], &[2.0, 1.0]);
    let sampler = over(mixture, Sizing::padded_tokens(&lens, 4096)).build()?;

    let mut samples = 0;
    let mut different = 0;
    for batch in epoch_batches(&sampler, 0).take(2000) {
        samples += batch.len();
        different += BTreeSet::from_iter(batch).len();
    }
    assert!(
        different as f64 > 0.93 * samples as f64,
        "{different} of {samples}"
    );
    Ok(())
}
