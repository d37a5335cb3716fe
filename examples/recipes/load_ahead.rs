//! Loads batches ahead on worker threads, keeps their order, and saves only what has been trained on.
//!
//! Worker `w` of `n` takes every `n`th step from step `w`, and has a bounded channel of its own. Reading the channels
//! in turn gives the steps in order, however long each load takes.

use std::sync::mpsc::sync_channel;
use std::thread;

use dyn_sampler::{Key, Result, Sampler, Sizing, Step};

const WORKERS: usize = 3;
const STEPS_AHEAD: usize = 2;
const MY_SHARD: usize = 1;

/// Stands in for reading and augmenting. The sample's key makes the result the same for any number of workers.
fn load(step: &Step) -> Result<Vec<f32>> {
    let augment =
        |&sample: &usize| sample as f32 + step.sample_key(sample).stream().standard_normal::<f32>();
    Ok(step
        .batch(MY_SHARD)?
        .indices()
        .iter()
        .map(augment)
        .collect())
}

fn main() -> Result<()> {
    let sampler = Sampler::builder(Key::new(42), 1000, Sizing::by_feature([24, 16, 12]))
        .shards(4)
        .build()?;
    let mut cursor = sampler.start();
    let steps = sampler.steps_until(&cursor, 2)?;

    thread::scope(|scope| {
        let start_worker = |worker| {
            let (sender, receiver) = sync_channel(STEPS_AHEAD);
            let mut mine = steps.clone().skip(worker).step_by(WORKERS);
            // Sending fails once the trainer has stopped, which ends the worker.
            scope.spawn(move || mine.try_for_each(|step| sender.send((load(&step), step)).ok()));
            receiver
        };
        let workers: Vec<_> = (0..WORKERS).map(start_worker).collect();
        for (inputs, step) in workers
            .iter()
            .cycle()
            .map_while(|worker| worker.recv().ok())
        {
            assert_eq!(
                (step.epoch(), step.index()),
                (cursor.epoch(), cursor.step_index()),
                "the order is kept"
            );
            println!(
                "epoch {} step {}: {} samples",
                step.epoch(),
                step.index(),
                inputs?.len()
            );
            cursor = step.resume_at();
        }
        Result::<()>::Ok(())
    })?;
    assert_eq!(cursor, sampler.start_of(2));
    Ok(())
}
