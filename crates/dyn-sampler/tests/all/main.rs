//! dyn-sampler through its public API. MapAnything's recorded outputs are replayed by the
//! workspace's tests.

mod corpora;
mod differential;
mod faults;
mod pinned;
mod properties;
mod settings;

use dyn_sampler::{Batch, Cursor, Step};

/// Each shard's batch at a step.
fn batches(step: &Step, shards: usize) -> Vec<Batch> {
    (0..shards)
        .map(|shard| step.batch(shard).unwrap())
        .collect()
}

/// The real samples of these steps, in order.
fn samples(steps: impl IntoIterator<Item = Step>, shards: usize) -> Vec<usize> {
    let mut samples = Vec::new();
    for step in steps {
        for batch in batches(&step, shards) {
            samples.extend(batch.real());
        }
    }
    samples
}

fn sorted(mut samples: Vec<usize>) -> Vec<usize> {
    samples.sort_unstable();
    samples
}

/// The cursor as a later process would get it: through its bytes.
fn reloaded(cursor: &Cursor) -> Cursor {
    Cursor::from_bytes(&cursor.to_bytes()).unwrap()
}
