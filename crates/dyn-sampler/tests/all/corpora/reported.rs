//! Faults that users of other loaders have reported.

use dyn_sampler::{Key, Mixture, Result, Sampler, Sizing, Tail};
use test_support::assert_refused;

use super::{SEED, epoch_batches, order_of, over, real_samples, weighted};
use crate::{reloaded, samples, sorted};

#[test]
fn an_empty_source_adds_nothing_wherever_it_stands() -> Result<()> {
    for lens in [
        [0, 3, 2],
        [0, 2, 3],
        [3, 0, 2],
        [2, 0, 3],
        [3, 2, 0],
        [2, 3, 0],
    ] {
        let mut mixture = Mixture::by_repeats();
        for len in lens {
            mixture = mixture.source(format!("of {len}"), len, 1.0);
        }
        let sampler = over(mixture, Sizing::fixed(2)).shards(2).build()?;
        for epoch in 0..3 {
            assert_eq!(sorted(samples(sampler.epoch(epoch), 2)), [0, 1, 2, 3, 4]);
        }

        let empty = lens.iter().position(|&len| len == 0).unwrap().to_string();
        let message = format!("the source {empty:?} has the weight 1, but no samples");
        let from_the_start = weighted(&lens, &[1.0; 3]);
        assert_refused(over(from_the_start, Sizing::fixed(2)).build(), &message);
        let later = weighted(&lens, &lens.map(|len| len as f64)).then_at(9, [(empty, 1.0)]);
        assert_refused(over(later, Sizing::fixed(2)).build(), &message);
    }
    Ok(())
}

#[test]
fn a_source_without_weight_never_comes_and_nothing_freezes() {
    for (weights, source) in [([3.0, 0.0], 0), ([0.0, 3.0], 1)] {
        let order = order_of(weighted(&[4, 4], &weights), 1000);
        assert_eq!(order.len(), 1000);
        assert!(order.iter().all(|sample| sample.index / 4 == source));
    }
}

#[test]
fn a_rare_source_gets_its_exact_share_of_every_sample() {
    let mut times = [0; 10];
    for sample in order_of(weighted(&[5, 5], &[1.0, 49.0]), 500) {
        times[sample.index] += 1;
    }
    assert_eq!(times, [2, 2, 2, 2, 2, 98, 98, 98, 98, 98]);
}

#[test]
fn fractional_repeats_give_the_same_counts_on_any_shards() -> Result<()> {
    let mixture = Mixture::by_repeats()
        .source("a", 10, 2.5)
        .source("b", 8, 0.5);
    for shards in [1, 3, 4] {
        for tail in [Tail::Keep, Tail::Fill] {
            let builder = over(mixture.clone(), Sizing::fixed(2));
            let sampler = builder.shards(shards).tail(tail).build()?;
            for epoch in 0..5 {
                let mut counts = [0, 0];
                for step in sampler.epoch(epoch) {
                    for sample in real_samples(&step, shards) {
                        counts[sample.source] += 1;
                    }
                }
                assert_eq!(counts, [25, 4]);
            }
        }
    }
    Ok(())
}

#[test]
fn tiny_samples_do_not_pass_the_cap() -> Result<()> {
    let lens = [vec![1; 900], vec![300; 10]].concat();
    for sizing in [
        Sizing::packed_tokens(&lens, 1000),
        Sizing::padded_tokens(&lens, 1000),
    ] {
        let sampler = Sampler::builder(Key::new(SEED), 910, sizing.max_samples(64)).build()?;
        let batches: Vec<_> = epoch_batches(&sampler, 0).collect();
        assert_eq!(batches.iter().map(Vec::len).max(), Some(64));
        assert_eq!(sorted(batches.concat()), Vec::from_iter(0..910));
    }
    Ok(())
}

#[test]
fn a_step_of_the_same_size_has_the_same_samples_on_other_shards() -> Result<()> {
    let before = Sampler::builder(Key::new(SEED), 96, Sizing::fixed(6))
        .shards(4)
        .build()?;
    let after = Sampler::builder(Key::new(SEED), 96, Sizing::fixed(4))
        .shards(6)
        .build()?;

    for stop in 0..4 {
        let saved = before.epoch(0).get(stop).unwrap().resume_at();
        assert_refused(after.steps(&saved), "`adopt` the cursor");
        let adopted = reloaded(&after.adopt(&saved)?);

        for (old, new) in before.steps(&saved)?.zip(after.steps(&adopted)?).take(10) {
            assert_eq!(old.key(), new.key());
            let expected = samples([old], 4);
            assert_eq!(expected.len(), 24);
            assert_eq!(samples([new], 6), expected);
        }
    }
    Ok(())
}

#[test]
fn millions_of_equal_lengths_do_not_keep_neighbours_together() -> Result<()> {
    const LEN: usize = 16_000_000;
    let lens = vec![128u8; LEN];
    for sizing in [
        Sizing::packed_tokens(&lens, 1024),
        Sizing::padded_tokens(&lens, 1024),
    ] {
        let sampler = Sampler::builder(Key::new(SEED), LEN, sizing).build()?;
        let mut from_one_half = 0;
        for batch in epoch_batches(&sampler, 0).take(100_000) {
            assert_eq!(batch.len(), 8);
            let in_first_half = batch.iter().filter(|&&sample| sample < LEN / 2).count();
            from_one_half += usize::from(in_first_half % 8 == 0);
        }
        // Two in 2^8 are 781, with a standard deviation of 28.
        assert!((670..890).contains(&from_one_half), "{from_one_half}");
    }
    Ok(())
}
