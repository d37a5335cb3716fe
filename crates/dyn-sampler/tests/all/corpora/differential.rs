//! The values of corpora on random settings, against the digests in `differential.txt`.
//!
//! The digests depend on each roll of the dice, so no input here may change.

use dyn_sampler::{Files, Key, Mixture, Sampler, Sizing, Tail, Windows};
use test_support::differential::{self, Dice, Digest};

use crate::batches;

fn check(name: &str, test: impl FnOnce(&mut Dice, &mut Digest)) {
    differential::check(include_str!("../differential.txt"), name, test);
}

/// A mixture with real weights or repeats and one change, and its number of samples.
fn random_mixture(dice: &mut Dice) -> (Mixture, usize) {
    let mut mixture = if dice.one_in(3) {
        Mixture::by_repeats()
    } else {
        Mixture::by_weights().epoch_len(dice.number(1..=3000))
    };
    let mut samples = 0;
    let mut later_weights = Vec::new();
    for source in 0..dice.size(1..=12) {
        let name = source.to_string();
        let amount = dice.real(0.0..3.0);
        later_weights.push((name.clone(), dice.real(0.0..1.0) * dice.pick(&[1.0, 1e-3])));

        let sizes: Vec<usize> = (0..dice.size(1..=60)).map(|_| dice.size(1..=9)).collect();
        let len = sizes.iter().sum();
        samples += len;
        mixture = if dice.one_in(3) {
            let files = Files::new(&sizes, dice.size(2..=70)).unwrap();
            mixture.source_in_files(name, files.shuffle_within(!dice.one_in(4)), amount)
        } else {
            mixture.source(name, len, amount)
        };
    }
    (
        mixture.then_at(dice.number(0..=999), later_weights),
        samples,
    )
}

fn random_sizing(dice: &mut Dice, samples: usize) -> Sizing {
    let longest = dice.pick(&[1, 12, 500, u32::MAX as usize]);
    let lens: Vec<usize> = (0..samples).map(|_| dice.size(0..=longest)).collect();
    let budget = dice.size(longest..=9 * longest);
    match dice.number(0..=5) {
        0 => Sizing::fixed(dice.size(1..=40)),
        1 => Sizing::ramp([(0, dice.size(1..=9)), (dice.number(1..=200), 20)]),
        2 => Sizing::packed_tokens(&lens, budget),
        3 => Sizing::padded_tokens(&lens, budget),
        4 => Sizing::packed_tokens(&lens, budget).max_samples(dice.size(1..=9)),
        _ => Sizing::padded_tokens(&lens, budget).max_samples(dice.size(1..=9)),
    }
}

#[test]
fn mixtures() {
    check("mixtures", |dice, digest| {
        for _ in 0..200 {
            let (mixture, samples) = random_mixture(dice);
            let sizing = random_sizing(dice, samples);
            let sampler = Sampler::over_mixture(Key::new(dice.word()), mixture, sizing)
                .shards(dice.size(1..=9))
                .tail(dice.pick(&[Tail::Keep, Tail::Drop, Tail::Fill]))
                .shuffle(!dice.one_in(5))
                .build()
                .unwrap();
            for step in sampler.epoch(dice.number(0..=3)) {
                for batch in batches(&step, sampler.shards()) {
                    digest.add(batch.real().len());
                    digest.add_all(batch.samples().map(|sample| (sample.index, sample.pass)));
                }
                digest.add(step.resume_at().to_bytes());
            }
        }
    });
}

#[test]
fn windows() {
    check("windows", |dice, digest| {
        for _ in 0..300 {
            let mut offsets = vec![dice.number(0..=9)];
            for document in 0..dice.magnitude(13) as usize {
                offsets.push(offsets[document] + dice.magnitude(12));
            }
            let window_len = 2 + dice.magnitude(16) as usize;
            let windows = Windows::new(Key::new(dice.word()), offsets, window_len).unwrap();
            let windows = windows.overlap(dice.one_in(2)).unwrap();

            digest.add(windows.len());
            for _ in 0..5 {
                let found = windows.get(dice.magnitude(64), dice.size(0..=windows.len()));
                for span in digest.accepted(found).unwrap_or_default() {
                    digest.add((span.document, (span.tokens.start, span.tokens.end)));
                }
            }
        }
    });
}
