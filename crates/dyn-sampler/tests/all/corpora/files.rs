//! How many files are in use, and by which shards.

use std::collections::BTreeSet;

use dyn_sampler::{Files, Key, Mixture, Result, Sampler, Sizing};
use proptest::prelude::*;
use test_support::seeded;

use super::reference::{Store, stores};
use super::{SEED, epoch_batches, most_in_use, order_of, over};
use crate::sorted;

fn file_of(files: &Files, sample: usize) -> usize {
    let (file, _) = files.locate(sample).unwrap();
    file
}

/// Checks one sample after another, and under a token budget one batch after another.
fn check_limit(store: &Store, max_open: usize, seed: u64, shuffle: bool) -> Result<()> {
    let files = Files::new(&store.file_sizes, max_open)?.shuffle_within(store.shuffle_within);
    let lens: Vec<usize> = (0..store.len())
        .map(|sample| sample * sample % 11)
        .collect();
    let mut sizings = vec![Sizing::fixed(1)];
    if max_open > 1 {
        sizings.push(Sizing::packed_tokens(&lens, 30));
        sizings.push(Sizing::padded_tokens(&lens, 30));
    }

    for sizing in sizings {
        let builder = Sampler::over_files(Key::new(seed), files.clone(), sizing);
        let batches: Vec<_> = epoch_batches(&builder.shuffle(shuffle).build()?, 1).collect();
        assert_eq!(sorted(batches.concat()), Vec::from_iter(0..store.len()));

        let mut moments = Vec::new();
        for batch in batches {
            moments.push(batch.iter().map(|&it| file_of(&files, it)).collect());
        }
        assert!(most_in_use(&moments, store.file_sizes.len()) <= max_open);
    }
    Ok(())
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn every_sample_comes_once_with_few_files_in_use(
        store in stores(),
        max_open in prop_oneof![1..6usize, 1..100usize],
        seed: u64,
        shuffle in prop::bool::weighted(0.9),
    ) {
        check_limit(&store, max_open, seed, shuffle)?;
    }
}

/// 4,000 files, of 45 to 400 samples each.
fn uneven_sizes() -> Vec<u32> {
    let mut sizes = vec![0; 4000];
    Key::new(SEED).integers(45..=400).write(&mut sizes).unwrap();
    sizes
}

/// The files that each shard reads in an epoch, and the most that one step needs anew for a shard.
fn files_by_shard(sizes: &[u32], shards: usize) -> Result<(Vec<BTreeSet<usize>>, usize)> {
    let files = Files::new(sizes, 256)?;
    let sizing = Sizing::fixed(512 / shards);
    let builder = Sampler::over_files(Key::new(SEED), files, sizing);

    let mut read = vec![BTreeSet::new(); shards];
    let mut most_new = 0;
    for step in builder.shards(shards).build()?.epoch(0) {
        for (shard, files) in read.iter_mut().enumerate() {
            let before = files.len();
            files.extend(step.files(shard)?.iter().map(|id| id.file));
            if step.index() > 1 {
                most_new = most_new.max(files.len() - before);
            }
        }
    }
    Ok((read, most_new))
}

#[test]
fn the_shards_read_almost_separate_files() -> Result<()> {
    for (shards, most_reads) in [(4, 4030), (3, 4300), (5, 4400)] {
        let (read, _) = files_by_shard(&uneven_sizes(), shards)?;
        let reads: usize = read.iter().map(BTreeSet::len).sum();
        assert!((4000..most_reads).contains(&reads), "{reads} on {shards}");
    }
    Ok(())
}

#[test]
fn equal_files_do_not_all_end_at_once() -> Result<()> {
    // Each of the 4 shards has 64 heads, and at one speed they would all end a file in one step.
    let (_, most_new) = files_by_shard(&[200; 4096], 4)?;
    assert!(most_new <= 64 / 4, "{most_new}");
    Ok(())
}

#[test]
fn files_that_are_sorted_by_class_make_mixed_steps() -> Result<()> {
    const CLASSES: usize = 10;
    let files = Files::new(&[250; 4000], 256)?;
    let sampler = Sampler::over_files(Key::new(SEED), files, Sizing::fixed(512)).build()?;

    let mut squares = Vec::new();
    for batch in epoch_batches(&sampler, 0).filter(|batch| batch.len() == 512) {
        let mut counts = [0.0; CLASSES];
        for sample in batch {
            counts[sample * CLASSES / sampler.dataset_len()] += 1.0;
        }
        squares.extend(counts.map(|count: f64| (count - 51.2).powi(2)));
    }
    // A full shuffle would have the binomial variance. Two samples from each file double it.
    let variance = squares.iter().sum::<f64>() / squares.len() as f64;
    let ratio = variance / (512.0 * 0.1 * 0.9);
    assert!((1.0..3.0).contains(&ratio), "{ratio}");
    Ok(())
}

#[test]
fn each_source_of_a_mixture_keeps_its_own_limit() -> Result<()> {
    let files = [Files::new(&[7; 100], 5)?, Files::new(&[20; 70], 40)?];
    let mixture = Mixture::by_repeats()
        .source_in_files("few", files[0].clone(), 1.0)
        .source_in_files("many", files[1].clone(), 1.0);
    let lens: Vec<usize> = (0..2100).map(|sample| sample % 9).collect();

    for sizing in [Sizing::fixed(1), Sizing::padded_tokens(&lens, 24)] {
        let mut moments = [Vec::new(), Vec::new()];
        for step in over(mixture.clone(), sizing).build()?.epoch(0) {
            let mut read = [BTreeSet::new(), BTreeSet::new()];
            for sample in step.batch(0)?.samples() {
                read[sample.source].insert(file_of(&files[sample.source], sample.index_in_source));
            }
            let needed = step.files(0)?;
            for (source, read) in read.into_iter().enumerate() {
                let told = needed.iter().filter(|id| id.source == source);
                assert!(told.map(|id| &id.file).eq(&read));
                moments[source].push(Vec::from_iter(read));
            }
        }
        assert!(most_in_use(&moments[0], 100) <= 5);
        assert!(most_in_use(&moments[1], 70) <= 40);
    }
    Ok(())
}

#[test]
fn a_file_that_is_read_in_order_has_at_most_two_readers() -> Result<()> {
    let files = Files::new(&[50; 40], 6)?.shuffle_within(false);
    let mixture = Mixture::by_repeats().source_in_files("tar", files.clone(), 1.0);

    // A reader is entered at a sample whose neighbour before it has not been read.
    let mut is_read = [false; 2000];
    let mut entries_part_way = 0;
    for sample in order_of(mixture, 2000) {
        let (_, index_in_file) = files.locate(sample.index)?;
        entries_part_way += usize::from(index_in_file > 0 && !is_read[sample.index - 1]);
        is_read[sample.index] = true;
    }
    assert!(entries_part_way <= 6);
    assert!(!is_read.contains(&false));
    Ok(())
}
