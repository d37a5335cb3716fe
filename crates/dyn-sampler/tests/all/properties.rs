use std::collections::BTreeSet;

use det_rng::Permutation;
use dyn_sampler::{Cursor, Key, Pool, Sampler, SamplerBuilder, Sizing, Tail};
use proptest::prelude::*;
use test_support::seeded;

use crate::{batches, samples, sorted};

const BUDGET: usize = 40;

#[derive(Debug, Clone)]
struct Case {
    seed: u64,
    lens: Vec<u32>,
    sizes: Vec<usize>,
    /// Under a token budget, whether it is counted padded.
    budget: Option<bool>,
    per_shard: bool,
    shuffle: bool,
}

impl Case {
    fn builder(&self) -> SamplerBuilder {
        let sizing = match (self.budget, &self.sizes[..]) {
            (Some(true), _) => Sizing::padded_budget(&self.lens, BUDGET),
            (Some(false), _) => Sizing::packed_budget(&self.lens, BUDGET),
            (None, &[size]) => Sizing::fixed(size),
            (None, sizes) => Sizing::by_feature(sizes.to_vec()).of_feature(1),
        };
        let builder = Sampler::builder(Key::new(self.seed), self.lens.len(), sizing)
            .pool(Pool::uniform(1 << 40));
        builder
            .pool(Pool::weighted(
                (1..=self.sizes.len()).map(|weight| weight as f64),
            ))
            .features_per_shard(self.per_shard)
            .shuffle(self.shuffle)
    }
}

fn cases() -> impl Strategy<Value = Case> {
    let lens = prop_oneof![0..12usize, 0..700usize]
        .prop_flat_map(|len| prop::collection::vec(0..=BUDGET as u32, len));
    let budget = prop::sample::select(vec![None, None, None, Some(false), Some(true)]);
    (
        any::<(u64, bool, bool)>(),
        lens,
        prop::collection::vec(1..7usize, 1..4),
        budget,
    )
        .prop_map(|((seed, per_shard, shuffle), lens, sizes, budget)| Case {
            seed,
            lens,
            sizes,
            budget,
            per_shard,
            shuffle,
        })
}

fn tails() -> impl Strategy<Value = Tail> {
    prop::sample::select(vec![Tail::Keep, Tail::Drop, Tail::Fill])
}

proptest! {
    #![proptest_config(seeded())]

    /// The reference lays out the whole order, then walks down it one step at a time with the sizes that were drawn.
    #[test]
    fn an_epoch_walks_down_its_order(case in cases(), shards in 1..6usize, epoch in 0..3u64) {
        prop_assume!(case.budget.is_none());
        let len = case.lens.len();
        let permutation = Permutation::new(Key::new(case.seed).child("epoch").child(epoch).child("order"), len as u64)?;
        let order: Vec<usize> =
            if case.shuffle { permutation.iter().map(|sample| sample as usize).collect() } else { (0..len).collect() };
        let of = |tail| case.builder().shards(shards).tail(tail).build().unwrap().epoch(epoch);
        let (kept, dropped, filled) = (of(Tail::Keep), of(Tail::Drop), of(Tail::Fill));
        let (mut rest, mut full_steps) = (&order[..], 0);
        for (index, step) in (0..).zip(&kept) {
            prop_assert!(!rest.is_empty());
            let found = batches(&step, shards);
            let sizes: Vec<usize> = found.iter().map(|batch| case.sizes[batch.features()[1]]).collect();
            prop_assert_eq!(
                found.iter().map(|batch| batch.features()).collect::<BTreeSet<_>>().len(),
                if case.per_shard { shards } else { 1 }
            );
            let is_full = sizes.iter().sum::<usize>() <= rest.len();
            let mut again = order.iter().cycle();
            for (shard, (batch, &size)) in found.iter().zip(&sizes).enumerate() {
                let even = if case.per_shard && case.sizes.len() > 1 {
                    rest.len()
                } else {
                    rest.len().div_ceil(shards - shard)
                };
                prop_assert_eq!(batch.indices(), rest.split_off(..size.min(even)).unwrap());
                let padded = filled.get(index).unwrap().batch(shard)?;
                prop_assert!(
                    padded.real() == batch.indices()
                        && padded.repeats().iter().eq(again.by_ref().take(size - batch.len()))
                );
            }
            prop_assert_eq!(dropped.get(index).map(|step| batches(&step, shards)), is_full.then_some(found));
            full_steps += u64::from(is_full);
        }
        prop_assert_eq!((rest.len(), dropped.len(), filled.len()), (0, full_steps, kept.len()));
    }

    #[test]
    fn a_budget_is_kept_and_covers_every_sample(case in cases(), shards in 1..6usize, padded: bool, tail in tails()) {
        let case = Case { budget: Some(padded), ..case };
        let epoch = case.builder().shards(shards).tail(tail).build()?.epoch(1);
        for batch in epoch.iter().flat_map(|step| batches(&step, shards)) {
            let lens = || batch.indices().iter().map(|&sample| case.lens[sample] as usize);
            let load = if padded { batch.len() * lens().max().unwrap_or(0) } else { lens().sum() };
            prop_assert!(load <= BUDGET);
            prop_assert!(
                (tail == Tail::Keep || !batch.is_empty()) && (tail == Tail::Fill || batch.repeats().is_empty())
            );
        }
        let one_by_one = case.builder().build()?.epoch(1);
        prop_assert_eq!(sorted(samples(&one_by_one, 1)), Vec::from_iter(0..case.lens.len()));
        let kept = if tail == Tail::Drop { one_by_one.len() as usize / shards * shards } else { usize::MAX };
        prop_assert_eq!(samples(&epoch, shards), samples(one_by_one.iter().take(kept), 1));
    }

    #[test]
    fn resuming_at_every_step_gives_the_same_batches(case in cases(), shards in 1..6usize, tail in tails()) {
        let sampler = case.builder().shards(shards).tail(tail).build()?;
        let mut all = sampler.steps_until(&sampler.start(), 2)?;
        prop_assert_eq!(all.len() as u64, sampler.epoch(0).len() + sampler.epoch(1).len());
        prop_assert_eq!(
            all.clone().nth(70).map(|step| step.key()),
            all.clone().collect::<Vec<_>>().get(70).map(|step| step.key())
        );
        let mut cursor = sampler.start();
        while let Some(step) = all.next() {
            let resumed = sampler.steps(&Cursor::from_bytes(&cursor.to_bytes())?)?.next().unwrap();
            prop_assert_eq!(
                (batches(&resumed, shards), resumed.key(), resumed.resume_at()),
                (batches(&step, shards), step.key(), step.resume_at())
            );
            prop_assert_eq!(sampler.steps_until(&cursor, 2)?.len(), all.len() + 1);
            cursor = step.resume_at();
        }
    }

    #[test]
    fn changing_the_shard_count_repeats_and_loses_nothing(
        case in cases(),
        chain in prop::collection::vec((1..9usize, 1..9usize), 1..6),
        fill: bool,
    ) {
        let builder = case.builder().tail(if fill { Tail::Fill } else { Tail::Keep });
        let (mut cursor, mut seen, mut keys) = (builder.clone().build()?.start(), Vec::new(), BTreeSet::new());
        for &(shards, steps) in chain.iter().cycle().take(case.lens.len()) {
            if cursor.epoch() == 0 {
                prop_assert_eq!(cursor.samples_left() as usize, case.lens.len() - seen.len());
                for step in builder.clone().shards(shards).build()?.rest_of_epoch(&cursor)?.iter().take(steps) {
                    prop_assert!(keys.insert(step.key()));
                    cursor = Cursor::from_bytes(&step.resume_at().to_bytes())?;
                    seen.extend(samples([step], shards));
                }
            }
        }
        prop_assert_eq!(sorted(seen), Vec::from_iter(0..case.lens.len()));
    }
}

#[test]
fn features_match_their_weights_in_long_and_short_epochs() {
    let weights = [0.7, 0.0, 0.25, 0.05];
    for (len, epochs) in [(100_000, 1), (1, 20_000), (30, 3000)] {
        let pool = || Pool::weighted(weights);
        let sampler = Sampler::builder(Key::new(0), len, Sizing::by_feature([2, 3, 9, 20]))
            .pool(pool())
            .pool(pool())
            .build()
            .unwrap();
        let drawn: Vec<_> = sampler
            .steps_until(&sampler.start(), epochs)
            .unwrap()
            .map(|step| step.batch(0).unwrap())
            .collect();
        for (feature, (value, weight)) in [0, 1]
            .into_iter()
            .flat_map(|feature| (0..).zip(weights).map(move |entry| (feature, entry)))
        {
            let share = drawn
                .iter()
                .filter(|batch| batch.features()[feature] == value)
                .count() as f64
                / drawn.len() as f64;
            assert!(
                (share - weight).abs()
                    <= 4.0 * (weight * (1.0 - weight) / drawn.len() as f64).sqrt(),
                "{share} for {weight}"
            );
        }
    }
}

#[test]
fn a_budget_groups_similar_lengths_differently_in_each_epoch() {
    let lens: Vec<u32> = (0..20_000).map(|sample| 100 + sample % 900).collect();
    let sampler = Sampler::builder(
        Key::new(0),
        lens.len(),
        Sizing::padded_budget(&lens, 16_384),
    )
    .build()
    .unwrap();
    let [first, second] = [0, 1].map(|epoch| {
        sampler
            .epoch(epoch)
            .iter()
            .map(|step| sorted(samples([step], 1)))
            .collect::<Vec<_>>()
    });
    assert!(first.iter().all(|batch| !second.contains(batch)));
    let longest: Vec<u32> = first
        .iter()
        .map(|batch| batch.iter().map(|&sample| lens[sample]).max().unwrap())
        .collect();
    let padded: u32 = first
        .iter()
        .zip(&longest)
        .map(|(batch, longest)| batch.len() as u32 * longest)
        .sum();
    assert!(f64::from(lens.iter().sum::<u32>()) / f64::from(padded) > 0.985);
    let rises =
        longest.windows(2).filter(|pair| pair[0] < pair[1]).count() as f64 / longest.len() as f64;
    assert!((0.45..0.55).contains(&rises), "{rises}");
}
