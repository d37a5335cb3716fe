//! dyn-sampler through its public API. MapAnything's recorded outputs are replayed by the workspace's tests.

mod differential;
mod faults;
mod pinned;
mod properties;
mod settings;

/// Each shard's batch at a step.
fn batches(step: &dyn_sampler::Step, shards: usize) -> Vec<dyn_sampler::Batch> {
    (0..shards)
        .map(|shard| step.batch(shard).unwrap())
        .collect()
}

/// The real samples of these steps, in order.
fn samples(steps: impl IntoIterator<Item = dyn_sampler::Step>, shards: usize) -> Vec<usize> {
    steps
        .into_iter()
        .flat_map(|step| batches(&step, shards))
        .flat_map(|batch| batch.real().to_vec())
        .collect()
}

fn sorted(mut samples: Vec<usize>) -> Vec<usize> {
    samples.sort_unstable();
    samples
}
