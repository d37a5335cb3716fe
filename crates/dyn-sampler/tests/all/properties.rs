//! What holds for any settings, and the statistics of what is drawn.
//!
//! Each property is a plain function, which the `proptest!` block calls on random cases.

use std::collections::BTreeSet;

use det_rng::Permutation;
use dyn_sampler::{Batch, Epoch, Key, Pool, Result, Sampler, SamplerBuilder, Sizing, Tail};
use proptest::prelude::*;
use test_support::seeded;

use crate::{batches, reloaded, samples, sorted};

const BUDGET: usize = 40;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Counting {
    Packed,
    Padded,
}

/// A sampler's settings, save for the shard count and the tail.
#[derive(Debug, Clone)]
struct Case {
    seed: u64,
    lens: Vec<u32>,
    /// Without a token budget: one fixed size, or several that follow the second feature.
    sizes: Vec<usize>,
    budget: Option<Counting>,
    per_shard: bool,
    shuffle: bool,
}

impl Case {
    fn builder(&self) -> SamplerBuilder {
        let sizing = match (self.budget, &self.sizes[..]) {
            (Some(Counting::Packed), _) => Sizing::packed_budget(&self.lens, BUDGET),
            (Some(Counting::Padded), _) => Sizing::padded_budget(&self.lens, BUDGET),
            (None, &[size]) => Sizing::fixed(size),
            (None, sizes) => Sizing::by_feature(sizes).of_feature(1),
        };
        let weights = (1..=self.sizes.len()).map(|weight| weight as f64);

        // The first pool is so large that two draws from it never agree by chance.
        Sampler::builder(Key::new(self.seed), self.lens.len(), sizing)
            .pool(Pool::uniform(1 << 40))
            .pool(Pool::weighted(weights))
            .features_per_shard(self.per_shard)
            .shuffle(self.shuffle)
    }

    fn sampler(&self, shards: usize, tail: Tail) -> Sampler {
        self.builder().shards(shards).tail(tail).build().unwrap()
    }

    /// An epoch's whole order, worked out without the sampler.
    fn order(&self, epoch: u64) -> Vec<usize> {
        let len = self.lens.len();
        if !self.shuffle {
            return (0..len).collect();
        }
        let epoch_key = Key::new(self.seed).child("epoch").child(epoch);
        let permutation = Permutation::new(epoch_key.child("order"), len as u64).unwrap();
        permutation.iter().map(|sample| sample as usize).collect()
    }

    /// The size that was drawn for a batch, which it falls short of at the end of an epoch.
    fn drawn_size(&self, batch: &Batch) -> usize {
        self.sizes[batch.features()[1]]
    }

    /// What a batch counts for under the token budget.
    fn tokens(&self, batch: &Batch) -> usize {
        let indices = batch.indices().iter();
        let lens = indices.map(|&sample| self.lens[sample] as usize);
        match self.budget.unwrap() {
            Counting::Packed => lens.sum(),
            Counting::Padded => batch.len() * lens.max().unwrap_or(0),
        }
    }
}

fn cases() -> impl Strategy<Value = Case> {
    let lens = prop_oneof![0..12usize, 0..700usize]
        .prop_flat_map(|len| prop::collection::vec(0..=BUDGET as u32, len));
    let sizes = prop::collection::vec(1..7usize, 1..4);
    let budgets = vec![
        None,
        None,
        None,
        Some(Counting::Packed),
        Some(Counting::Padded),
    ];
    let budget = prop::sample::select(budgets);

    let fields = (any::<(u64, bool, bool)>(), lens, sizes, budget);
    fields.prop_map(|((seed, per_shard, shuffle), lens, sizes, budget)| Case {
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

    #[test]
    fn an_epoch_walks_down_its_order(case in cases(), shards in 1..6usize, epoch in 0..3u64) {
        prop_assume!(case.budget.is_none());
        check_against_order(&case, shards, epoch);
    }

    #[test]
    fn a_budget_is_kept_and_covers_every_sample(
        case in cases(),
        shards in 1..6usize,
        counting in prop::sample::select(vec![Counting::Packed, Counting::Padded]),
        tail in tails(),
    ) {
        check_budget(&Case { budget: Some(counting), ..case }, shards, tail);
    }

    #[test]
    fn resuming_at_every_step_gives_the_same_batches(
        case in cases(),
        shards in 1..6usize,
        tail in tails(),
    ) {
        check_resuming(&case.sampler(shards, tail))?;
    }

    #[test]
    fn changing_the_shard_count_repeats_and_loses_nothing(
        case in cases(),
        runs in prop::collection::vec((1..9usize, 1..9usize), 1..6),
        tail in prop::sample::select(vec![Tail::Keep, Tail::Fill]),
    ) {
        check_resharding(&case, &runs, tail)?;
    }
}

/// Lays out the whole order, then walks down it one step at a time with the sizes that were drawn.
fn check_against_order(case: &Case, shards: usize, epoch: u64) {
    let kept = case.sampler(shards, Tail::Keep).epoch(epoch);
    let dropped = case.sampler(shards, Tail::Drop).epoch(epoch);
    let filled = case.sampler(shards, Tail::Fill).epoch(epoch);
    let shards_share_a_size = !case.per_shard || case.sizes.len() == 1;

    let order = case.order(epoch);
    let mut unseen = order.as_slice();
    let mut full_steps = 0;
    for (index, step) in (0..).zip(&kept) {
        assert!(!unseen.is_empty());
        let found = batches(&step, shards);
        let features: BTreeSet<_> = found.iter().map(Batch::features).collect();
        assert_eq!(features.len(), if case.per_shard { shards } else { 1 });

        let wanted: usize = found.iter().map(|batch| case.drawn_size(batch)).sum();
        let unless_dropped = dropped.get(index).map(|step| batches(&step, shards));
        if wanted <= unseen.len() {
            assert_eq!(unless_dropped.as_ref(), Some(&found));
            full_steps += 1;
        } else {
            assert_eq!(unless_dropped, None);
        }

        let mut repeats = order.iter().cycle();
        for (shard, batch) in found.iter().enumerate() {
            let size = case.drawn_size(batch);
            let available = if shards_share_a_size {
                unseen.len().div_ceil(shards - shard)
            } else {
                unseen.len()
            };
            let expected = unseen.split_off(..size.min(available)).unwrap();
            assert_eq!(batch.indices(), expected);

            let topped_up = filled.get(index).unwrap().batch(shard).unwrap();
            let expected_repeats = repeats.by_ref().take(size - batch.len());
            assert_eq!(topped_up.real(), expected);
            assert!(topped_up.repeats().iter().eq(expected_repeats));
        }
    }

    assert!(unseen.is_empty());
    assert_eq!(dropped.len(), full_steps);
    assert_eq!(filled.len(), kept.len());
}

fn check_budget(case: &Case, shards: usize, tail: Tail) {
    let epoch = case.sampler(shards, tail).epoch(1);
    for batch in epoch.iter().flat_map(|step| batches(&step, shards)) {
        assert!(case.tokens(&batch) <= BUDGET);
        assert!(tail == Tail::Keep || !batch.is_empty());
        assert!(tail == Tail::Fill || batch.repeats().is_empty());
    }

    let on_one_shard = case.sampler(1, Tail::Keep).epoch(1);
    let every_sample = Vec::from_iter(0..case.lens.len());
    assert_eq!(sorted(samples(&on_one_shard, 1)), every_sample);

    // More shards get the same batches in the same order, less any that are dropped.
    let mut batch_count = on_one_shard.len() as usize;
    if tail == Tail::Drop {
        batch_count -= batch_count % shards;
    }
    let expected = samples(on_one_shard.iter().take(batch_count), 1);
    assert_eq!(samples(&epoch, shards), expected);
}

fn check_resuming(sampler: &Sampler) -> Result<()> {
    let shards = sampler.shards();
    let mut steps = sampler.steps_until(&sampler.start(), 2)?;
    let expected_len = sampler.epoch(0).len() + sampler.epoch(1).len();
    assert_eq!(steps.len() as u64, expected_len);

    let keys: Vec<Key> = steps.clone().map(|step| step.key()).collect();
    let key_after_skipping = steps.clone().nth(70).map(|step| step.key());
    assert_eq!(key_after_skipping, keys.get(70).copied());

    let mut cursor = sampler.start();
    while let Some(step) = steps.next() {
        let resumed = sampler.steps(&reloaded(&cursor))?.next().unwrap();
        assert_eq!(batches(&resumed, shards), batches(&step, shards));
        assert_eq!(resumed.key(), step.key());
        assert_eq!(resumed.resume_at(), step.resume_at());
        assert_eq!(sampler.steps_until(&cursor, 2)?.len(), steps.len() + 1);
        cursor = step.resume_at();
    }
    Ok(())
}

/// Goes through the first epoch in short runs, each of some shards for some steps.
fn check_resharding(case: &Case, runs: &[(usize, usize)], tail: Tail) -> Result<()> {
    let len = case.lens.len();
    let mut cursor = case.sampler(1, tail).start();
    let mut seen = Vec::new();
    let mut step_keys = BTreeSet::new();

    // Each run sees at least one sample, so this many are enough.
    for &(shards, steps) in runs.iter().cycle().take(len) {
        if cursor.epoch() > 0 {
            break;
        }
        assert_eq!(cursor.samples_left() as usize, len - seen.len());

        let rest = case.sampler(shards, tail).rest_of_epoch(&cursor)?;
        for step in rest.iter().take(steps) {
            assert!(step_keys.insert(step.key()));
            cursor = reloaded(&step.resume_at());
            seen.extend(samples([step], shards));
        }
    }

    assert_eq!(sorted(seen), Vec::from_iter(0..len));
    Ok(())
}

/// Checks that each value's share of the draws is within four standard deviations of its weight.
fn assert_follows_weights(draws: &[usize], weights: &[f64]) {
    let total = draws.len() as f64;
    for (value, &weight) in weights.iter().enumerate() {
        let share = draws.iter().filter(|&&draw| draw == value).count() as f64 / total;
        let deviation = (weight * (1.0 - weight) / total).sqrt();
        assert!(
            (share - weight).abs() <= 4.0 * deviation,
            "{share} for {weight}"
        );
    }
}

#[test]
fn features_match_their_weights_in_long_and_short_epochs() -> Result<()> {
    let weights = [0.7, 0.0, 0.25, 0.05];
    for (len, epochs) in [(100_000, 1), (1, 20_000), (30, 3000)] {
        let sampler = Sampler::builder(Key::new(0), len, Sizing::by_feature([2, 3, 9, 20]))
            .pool(Pool::weighted(weights))
            .pool(Pool::weighted(weights))
            .build()?;

        let mut scheduled = Vec::new();
        let mut independent = Vec::new();
        for step in sampler.steps_until(&sampler.start(), epochs)? {
            let batch = step.batch(0)?;
            scheduled.push(batch.features()[0]);
            independent.push(batch.features()[1]);
        }
        assert_follows_weights(&scheduled, &weights);
        assert_follows_weights(&independent, &weights);
    }
    Ok(())
}

/// The samples that share each batch of an epoch on one shard.
fn groups(epoch: &Epoch) -> Vec<Vec<usize>> {
    let steps = epoch.iter();
    steps.map(|step| sorted(samples([step], 1))).collect()
}

#[test]
fn a_budget_groups_similar_lengths_differently_in_each_epoch() -> Result<()> {
    let lens: Vec<u32> = (0..20_000).map(|sample| 100 + sample % 900).collect();
    let sizing = Sizing::padded_budget(&lens, 16_384);
    let sampler = Sampler::builder(Key::new(0), lens.len(), sizing).build()?;

    let first = groups(&sampler.epoch(0));
    let second = groups(&sampler.epoch(1));
    assert!(first.iter().all(|group| !second.contains(group)));

    let mut widths = Vec::new();
    let mut places = 0;
    for group in &first {
        let longest = group.iter().map(|&sample| lens[sample]).max().unwrap();
        widths.push(longest);
        places += group.len() as u32 * longest;
    }
    let tokens: u32 = lens.iter().sum();
    assert!(f64::from(tokens) / f64::from(places) > 0.985);

    // If the batches are shuffled, each is wider than the one before about half the time.
    let rises = widths.windows(2).filter(|pair| pair[0] < pair[1]).count();
    let share = rises as f64 / widths.len() as f64;
    assert!((0.45..0.55).contains(&share), "{share}");
    Ok(())
}
