//! Loads batches ahead on worker threads, keeps their order, and saves only what has been trained
//! on.
//!
//! Each worker takes every third step, and has a bounded channel of its own:
//!
//! ```text
//! worker 0   steps 0, 3, 6, ...
//! worker 1   steps 1, 4, 7, ...
//! worker 2   steps 2, 5, 8, ...
//! ```
//!
//! Reading the channels in turn gives the steps in order, however long each load takes. The workers
//! have no state to save: after a restart they load again whatever was waiting in the channels.
//!
//! Run it with `cargo run --example load_ahead`.

use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread;

use dyn_sampler::{Cursor, Key, Result, Sampler, Sizing, Step};

const SAMPLES: usize = 1000;
const BATCH_SIZES: [usize; 3] = [24, 16, 12];
const EPOCHS: u64 = 2;
const SHARDS: usize = 4;
/// The shard that this process trains on. Other ranks would have the others.
const MY_SHARD: usize = 1;

const WORKERS: usize = 3;
/// The most steps that wait in each worker's channel, which bounds the memory.
const STEPS_AHEAD: usize = 2;

/// What a worker hands to the trainer.
struct Loaded {
    step: Step,
    /// A failure travels too, so that it is reported at the step that it belongs to.
    inputs: Result<Vec<f32>>,
}

fn main() -> Result<()> {
    let sampler = Sampler::builder(Key::new(42), SAMPLES, Sizing::by_feature(BATCH_SIZES))
        .shards(SHARDS)
        .build()?;
    // A resumed run would start from its saved cursor.
    let start = sampler.start();
    let steps = sampler.steps_until(&start, EPOCHS)?;

    let end = thread::scope(|scope| {
        let mut receivers = Vec::new();
        for worker in 0..WORKERS {
            let (sender, receiver) = sync_channel(STEPS_AHEAD);
            let own_steps = steps.clone().skip(worker).step_by(WORKERS);
            scope.spawn(move || work(own_steps, sender));
            receivers.push(receiver);
        }
        train(start, receivers)
    })?;

    assert_eq!(end, sampler.start_of(EPOCHS));
    Ok(())
}

/// A worker: loads each of its steps, and waits whenever its channel is full.
fn work(steps: impl Iterator<Item = Step>, sender: SyncSender<Loaded>) {
    for step in steps {
        let inputs = load(&step);
        // Sending fails once the trainer has stopped and dropped the receiver.
        if sender.send(Loaded { step, inputs }).is_err() {
            return;
        }
    }
}

/// Stands in for reading and augmenting a batch.
fn load(step: &Step) -> Result<Vec<f32>> {
    let mut inputs = Vec::new();
    for &sample in step.batch(MY_SHARD)?.indices() {
        // The sample's own key makes the result the same for any number of workers.
        let noise: f32 = step.sample_key(sample).stream().standard_normal();
        inputs.push(sample as f32 + noise);
    }
    Ok(inputs)
}

/// Takes the steps in order, and returns the cursor after the last one.
///
/// It owns the receivers, so that returning early on an error also ends the workers.
fn train(mut cursor: Cursor, receivers: Vec<Receiver<Loaded>>) -> Result<Cursor> {
    for receiver in receivers.iter().cycle() {
        // If the worker whose turn it is has no more steps, then no other has.
        let Ok(Loaded { step, inputs }) = receiver.recv() else {
            break;
        };
        assert_eq!(step.epoch(), cursor.epoch(), "the order is kept");
        assert_eq!(step.index(), cursor.step_index(), "the order is kept");

        println!(
            "epoch {} step {}: {} samples",
            step.epoch(),
            step.index(),
            inputs?.len()
        );

        // This is the cursor to save. The workers are further on, and one of theirs would skip the
        // steps that are loaded but not yet trained on.
        cursor = step.resume_at();
    }
    Ok(cursor)
}
