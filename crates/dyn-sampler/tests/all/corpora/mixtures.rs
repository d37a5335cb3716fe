//! A mixture's shares, its passes, and the answers about its sources.

use std::collections::BTreeSet;

use dyn_sampler::{Key, Mixture, Result, Sampler, Sizing};
use proptest::prelude::*;
use test_support::seeded;

use super::reference::{Store, mixed_order, name, stores};
use super::{SEED, order_of, over, real_samples, weighted};

/// The furthest that any source is from its share, over the first `len` prefixes.
fn worst_deviation(weights: &[f64], len: usize) -> f64 {
    let total: f64 = weights.iter().sum();
    let mixture = weighted(&vec![100; weights.len()], weights);
    let mut counts = vec![0.0; weights.len()];
    let mut worst: f64 = 0.0;

    // A source is furthest behind just before one of its samples, and furthest ahead just after.
    for (position, sample) in order_of(mixture, len).iter().enumerate() {
        let share = weights[sample.source] / total;
        worst = worst.max(share * position as f64 - counts[sample.source]);
        counts[sample.source] += 1.0;
        worst = worst.max(counts[sample.source] - share * (position + 1) as f64);
    }
    for (weight, count) in weights.iter().zip(counts) {
        worst = worst.max(weight / total * len as f64 - count);
    }
    worst
}

fn check_answers(stores: &[Store], phases: &[(u64, Vec<u32>)]) -> Result<()> {
    const LEN: u64 = 400;
    let mut mixture = Mixture::by_weights();
    for (source, store) in stores.iter().enumerate() {
        mixture = store.add_to(mixture, &name(source), 1.0);
    }
    for (start, weights) in phases {
        let named = weights.iter().enumerate();
        mixture = mixture.then_at(*start, named.map(|(at, &it)| (name(at), it.into())));
    }
    let sampler = over(mixture, Sizing::fixed(1)).build()?;
    let order = mixed_order(Key::new(SEED), stores, phases, false, LEN);

    let mut counts = vec![0; stores.len()];
    for (position, &(number, index, pass)) in (0..).zip(&order) {
        for source in sampler.sources() {
            assert_eq!(source.count_before(position), counts[source.number()]);
        }
        let source = sampler.source(&name(number))?;
        assert_eq!(source.position_of(index, pass)?, Some(position));

        counts[number] += 1;
        let len = stores[number].len() as u64;
        assert_eq!(
            source.runs_out_at() == Some(position + 1),
            counts[number] == len
        );
        assert_eq!(
            source.passes_before(position + 1),
            counts[number] as f64 / len as f64
        );
    }
    Ok(())
}

fn stores_and_phases() -> impl Strategy<Value = (Vec<Store>, Vec<(u64, Vec<u32>)>)> {
    (1..6usize).prop_flat_map(|sources| {
        let weights = prop::collection::vec(0..6u32, sources)
            .prop_filter("no weight", |weights| weights.iter().any(|&it| it > 0));
        let phases = prop::collection::vec((0..300u64, weights), 1..8).prop_map(|mut phases| {
            phases.sort();
            phases[0].0 = 0;
            phases
        });
        (prop::collection::vec(stores(), sources), phases)
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn every_prefix_is_near_every_share(
        logarithms in prop::collection::vec(prop_oneof![Just(0.0), -8.0..0.0f64], 1..40),
    ) {
        let weights: Vec<f64> = logarithms.into_iter().map(f64::exp).collect();
        prop_assert!(worst_deviation(&weights, 3000) < 1.68);
    }

    #[test]
    fn the_answers_agree_with_the_whole_order((stores, phases) in stores_and_phases()) {
        check_answers(&stores, &phases)?;
    }
}

#[test]
fn the_deepest_and_the_widest_trees_keep_their_shares() {
    let mut fibonacci = vec![1.0, 1.0];
    for next in 2..80 {
        fibonacci.push(fibonacci[next - 1] + fibonacci[next - 2]);
    }
    let zipf: Vec<f64> = (1..=10_000).map(|rank| 1.0 / f64::from(rank)).collect();
    for weights in [fibonacci, zipf, vec![0.1; 10_000]] {
        assert!(worst_deviation(&weights, 200_000) < 1.68);
    }
}

#[test]
fn a_thousand_changes_do_not_add_up_their_errors() -> Result<()> {
    const SOURCES: usize = 7;
    const PHASE_LEN: u64 = 13;
    let mut mixture = weighted(&[100; SOURCES], &[1.0; SOURCES]);
    let mut ideal = vec![[0.0; SOURCES]];
    for phase in 0..1000 {
        let mut weights = [0.0; SOURCES];
        Key::new(phase).uniform(0.0, 1.0).write(&mut weights)?;
        let named = (0..SOURCES).map(|source| (source.to_string(), weights[source]));
        mixture = mixture.then_at(phase * PHASE_LEN, named);

        let scale = PHASE_LEN as f64 / weights.iter().sum::<f64>();
        let before = ideal[phase as usize];
        ideal.push(std::array::from_fn(|at| before[at] + scale * weights[at]));
    }

    for source in over(mixture, Sizing::fixed(1)).build()?.sources() {
        for (phase, ideal) in (0..).zip(&ideal) {
            let count = source.count_before(phase * PHASE_LEN) as f64;
            assert!((count - ideal[source.number()]).abs() < 3.0);
        }
    }
    Ok(())
}

#[test]
fn each_pass_has_every_sample_in_a_new_order_and_with_new_keys() -> Result<()> {
    // Every step holds two whole passes of each source.
    let sampler = over(weighted(&[20, 20], &[1.0, 1.0]), Sizing::fixed(80)).build()?;
    let mut orders = BTreeSet::new();
    let mut keys = BTreeSet::new();
    for step in sampler.epoch(0).iter().take(5) {
        let mut samples = real_samples(&step, 1);
        samples.sort_by_key(|sample| sample.source);
        for pass in samples.chunks(20) {
            let order: Vec<usize> = pass.iter().map(|sample| sample.index_in_source).collect();
            assert_eq!(crate::sorted(order.clone()), Vec::from_iter(0..20));
            orders.insert(order);
        }
        for sample in samples {
            assert_eq!(
                step.key_of(sample),
                sampler.sample_key(sample.pass, sample.index)
            );
            keys.insert(step.key_of(sample).to_string());
        }
    }
    assert_eq!([orders.len(), keys.len()], [20, 400]);
    Ok(())
}

#[test]
fn a_step_finds_the_pass_of_a_bare_index() -> Result<()> {
    let lens = vec![3; 50];
    for sizing in [Sizing::fixed(2), Sizing::padded_tokens(&lens, 6)] {
        let mixture = weighted(&[30, 20], &[1.0, 2.0]).epoch_len(70);
        let sampler = over(mixture, sizing).shards(3).build()?;
        for step in sampler.steps_until(&sampler.start(), 4)? {
            let samples = real_samples(&step, 3);
            for sample in &samples {
                let copies = samples.iter().filter(|other| other.index == sample.index);
                if copies.count() == 1 {
                    assert_eq!(step.sample_key(sample.index), step.key_of(*sample));
                }
            }
        }
    }
    Ok(())
}

#[test]
fn no_source_sticks_to_a_shard() -> Result<()> {
    const STEPS: usize = 2000;
    for shards in [2, 4, 8] {
        let mixture = weighted(&vec![50; shards], &vec![1.0; shards]);
        let sampler = over(mixture, Sizing::fixed(1)).shards(shards).build()?;
        let mut counts = vec![vec![0usize; shards]; shards];
        for step in sampler.epoch(0).iter().take(STEPS) {
            for (shard, sample) in real_samples(&step, shards).iter().enumerate() {
                counts[shard][sample.source] += 1;
            }
        }
        // That is over four standard deviations.
        for count in counts.concat() {
            assert!(count.abs_diff(STEPS / shards) < 100);
        }
    }
    Ok(())
}

#[test]
fn a_step_far_into_a_vast_mixture_is_where_the_answers_say() -> Result<()> {
    let mixture = weighted(&[1 << 61, 1 << 40, 3], &[0.7, 0.3, 1e-3]);
    let sampler = over(mixture, Sizing::fixed(100)).shards(8).build()?;
    let step = sampler.epoch(0).get(1 << 52).unwrap();

    let mut positions = Vec::new();
    for sample in real_samples(&step, 8) {
        let source = sampler.source(&sample.source.to_string())?;
        positions.extend(source.position_of(sample.index_in_source, sample.pass)?);
    }
    positions.sort_unstable();
    assert!(positions.into_iter().eq(800 << 52..(800 << 52) + 800));
    assert!(step.resume_at().to_bytes().len() <= 100);
    Ok(())
}

#[test]
fn a_source_that_loses_its_weight_never_runs_out() -> Result<()> {
    let mixture = weighted(&[100, 100], &[1.0, 1.0]).then_at(50, [("0", 1.0)]);
    let stopped = over(mixture, Sizing::fixed(1)).build()?.source("1")?;
    assert_eq!(stopped.count_before(u64::MAX), 25);
    assert_eq!(stopped.runs_out_at(), None);
    assert_eq!(stopped.position_of(0, 1)?, None);
    Ok(())
}

#[test]
fn a_lone_dataset_answers_as_one_source() -> Result<()> {
    let sampler = Sampler::builder(Key::new(SEED), 30, Sizing::fixed(30)).build()?;
    let source = sampler.source("")?;
    let batch = sampler.epoch(2).get(0).unwrap().batch(0)?;
    for (position, &sample) in (60..).zip(batch.indices()) {
        assert_eq!(source.position_of(sample, 2)?, Some(position));
    }
    assert_eq!(source.runs_out_at(), Some(30));
    assert_eq!(source.passes_before(75), 2.5);
    Ok(())
}

#[test]
fn a_cursor_moves_between_epochs_of_other_lengths() -> Result<()> {
    let mixture = weighted(&[30, 20], &[1.0, 2.0]);
    let order = order_of(mixture.clone(), 200);
    let first = over(mixture.clone().epoch_len(40), Sizing::fixed(5)).build()?;
    let cursor = first.epoch(2).get(2).unwrap().resume_at();

    for other in [
        mixture.clone().epoch_len(7),
        mixture.clone().epoch_len(96),
        mixture,
    ] {
        let sampler = over(other, Sizing::fixed(5)).build()?;
        assert!(sampler.steps(&cursor).is_err());
        let steps = sampler.steps(&crate::reloaded(&sampler.adopt(&cursor)?))?;
        let samples: Vec<_> = steps
            .flat_map(|step| real_samples(&step, 1))
            .take(105)
            .collect();
        assert_eq!(samples, order[95..]);
    }
    Ok(())
}

#[test]
fn threads_that_share_a_sampler_get_the_same_batches() -> Result<()> {
    let mixture = weighted(&[40; 300], &[1.0; 300]);
    let expected = order_of(mixture.clone(), 64 * 500);
    let epoch = over(mixture, Sizing::fixed(64)).build()?.epoch(0);
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                for (step, samples) in epoch.iter().zip(expected.chunks(64)) {
                    assert_eq!(real_samples(&step, 1), samples);
                }
            });
        }
    });
    Ok(())
}
