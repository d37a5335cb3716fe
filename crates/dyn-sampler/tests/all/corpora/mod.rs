//! Mixtures, files, windows, ramps and the token budgets that keep the order.

mod chains;
mod differential;
mod files;
mod mixtures;
mod pinned;
mod reference;
mod refusals;
mod reported;
mod tokens;
mod windows;

use dyn_sampler::{Key, Mixture, Sample, Sampler, SamplerBuilder, Sizing, Step};

use crate::batches;

const SEED: u64 = 42;

fn over(mixture: Mixture, sizing: Sizing) -> SamplerBuilder {
    Sampler::over_mixture(Key::new(SEED), mixture, sizing)
}

/// A mixture by weights, of sources that are named "0", "1" and so on.
fn weighted(lens: &[usize], weights: &[f64]) -> Mixture {
    let mut mixture = Mixture::by_weights();
    for (number, (&len, &weight)) in lens.iter().zip(weights).enumerate() {
        mixture = mixture.source(number.to_string(), len, weight);
    }
    mixture
}

/// The first `count` samples of a mixture's order.
fn order_of(mixture: Mixture, count: usize) -> Vec<Sample> {
    let sampler = over(mixture, Sizing::fixed(count)).build().unwrap();
    real_samples(&sampler.epoch(0).get(0).unwrap(), 1)
}

/// The samples of a step that no tail added, shard after shard.
fn real_samples(step: &Step, shards: usize) -> Vec<Sample> {
    let mut samples = Vec::new();
    for batch in batches(step, shards) {
        samples.extend(batch.samples().take(batch.real().len()));
    }
    samples
}

/// The indices of each batch in an epoch of a sampler with one shard.
fn epoch_batches(sampler: &Sampler, epoch: u64) -> impl Iterator<Item = Vec<usize>> {
    let steps = sampler.steps(&sampler.start_of(epoch)).unwrap();
    steps
        .take_while(move |step| step.epoch() == epoch)
        .map(|step| step.batch(0).unwrap().indices().to_vec())
}

/// The most files that are in use at once, where each is in use from the first of these moments
/// that reads it to the last.
fn most_in_use(moments: &[Vec<usize>], file_count: usize) -> usize {
    let mut most = 0;
    let mut last_read = vec![0; file_count];
    for (moment, files) in moments.iter().enumerate() {
        for &file in files {
            last_read[file] = moment;
        }
    }

    let mut in_use = std::collections::BTreeSet::new();
    for (moment, files) in moments.iter().enumerate() {
        in_use.extend(files);
        most = most.max(in_use.len());
        in_use.retain(|&file: &usize| last_read[file] > moment);
    }
    most
}
