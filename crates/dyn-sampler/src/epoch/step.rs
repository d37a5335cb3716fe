//! One step, and the batch that it gives each shard.

use std::sync::Arc;

use det_rng::Key;

use super::plan::Plan;
use super::source::Source;
use crate::Result;
use crate::batch::Batch;
use crate::cursor::Cursor;
use crate::error::ensure;
use crate::order::{Deal, Order, Tail};
use crate::position::Position;
use crate::sizes::{Batches, BlockCache, Schedule};

/// One step of training: a batch for each shard. It computes a batch only when asked, and can be
/// sent to other threads.
///
/// ```
/// use dyn_sampler::{Key, Sampler, Sizing};
///
/// let sampler = Sampler::builder(Key::new(42), 1000, Sizing::fixed(8)).shards(4).build()?;
/// let step = sampler.epoch(0).get(0).expect("there are samples");
///
/// // This rank holds two of the four shards.
/// for shard in 2..4 {
///     let dropout_key = step.key().child(shard);
///     for &sample in step.batch(shard)?.indices() {
///         let augmentation_key = step.sample_key(sample);
///     }
/// }
/// assert_eq!(step.resume_at().samples_left(), 1000 - 4 * 8);
/// # Ok::<(), dyn_sampler::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct Step {
    plan: Arc<Plan>,
    /// Where the step begins.
    pub(super) position: Position,
    /// With drawn sizes, it holds the block of the step's first draw. The methods work on clones of
    /// it, so that they need only `&self`.
    cache: BlockCache,
}

impl Step {
    /// The step that lies `offset` steps after the plan's start. It has to exist.
    pub(super) fn new(plan: &Arc<Plan>, offset: u64, cache: &mut BlockCache) -> Step {
        let position = plan.position_at(offset, cache);
        Step {
            plan: Arc::clone(plan),
            position,
            cache: cache.clone(),
        }
    }

    /// The epoch, from 0.
    pub fn epoch(&self) -> u64 {
        self.position.epoch
    }

    /// The number of steps before this one in its epoch.
    pub fn index(&self) -> u64 {
        self.position.step
    }

    /// A key of this step's own. Take its child by the shard, never by the rank, for dropout.
    pub fn key(&self) -> Key {
        self.plan.keys.step(self.index())
    }

    /// [`Sampler::sample_key`](crate::Sampler::sample_key) in this step's epoch.
    pub fn sample_key(&self, sample: usize) -> Key {
        self.plan.keys.sample(sample)
    }

    /// The cursor to save once this step has been trained on. After an epoch's last step it is the
    /// next one's start.
    pub fn resume_at(&self) -> Cursor {
        let mut cache = self.cache.clone();
        Cursor {
            identity: self.plan.settings.identity,
            position: self.plan.position_after(self.position, &mut cache),
        }
    }

    /// A shard's batch.
    ///
    /// # Errors
    /// If there is no such shard, or the batch does not fit in memory.
    pub fn batch(&self, shard: usize) -> Result<Batch> {
        let shard = shard as u64;
        let shards = self.plan.settings.shards;
        ensure!(
            shard < shards,
            InvalidInput,
            "there is no shard {shard} among {shards}"
        );

        match &self.plan.source {
            Source::Fixed { order, size } => self.fixed_batch(shard, order, *size),
            Source::Drawn {
                order,
                schedule,
                feature,
            } => self.drawn_batch(shard, order, schedule, *feature),
            Source::Budget(batches) => self.budget_batch(shard, batches),
        }
    }

    fn fixed_batch(&self, shard: u64, order: &Order, size: u64) -> Result<Batch> {
        let settings = &self.plan.settings;
        let deal = Deal {
            start: self.position.seen,
            size,
            shards: settings.shards,
        };
        let hand = deal.hand(order, shard, settings.tail)?;
        let features = self.draw_features(shard)?;
        Ok(Batch::new(hand.indices, hand.real_len, features))
    }

    fn drawn_batch(
        &self,
        shard: u64,
        order: &Order,
        schedule: &Schedule,
        sizing_feature: usize,
    ) -> Result<Batch> {
        let settings = &self.plan.settings;

        // Either all the shards share the step's one draw, or each has the next draw to itself.
        let shards_per_draw = self.plan.shards_per_draw();
        let draw_number = self.position.draws + shard / shards_per_draw;
        let shard_in_deal = shard % shards_per_draw;
        let draw = schedule.draw(draw_number, &mut self.cache.clone());

        let deal = Deal {
            // With a draw for each shard, this lies after the earlier shards' batches, and in the
            // last step it may lie past the end of the order.
            start: self.plan.seen_at(draw.sum_before),
            size: draw.size,
            shards: shards_per_draw,
        };
        let hand = deal.hand(order, shard_in_deal, settings.tail)?;

        // The schedule decides this one feature. It is still drawn with the others and then
        // replaced, since to skip it would shift the stream for the features after it.
        let mut features = self.draw_features(shard)?;
        features[sizing_feature] = settings.features[sizing_feature].pool.value(draw.entry);
        Ok(Batch::new(hand.indices, hand.real_len, features))
    }

    fn budget_batch(&self, shard: u64, batches: &Batches) -> Result<Batch> {
        // Each batch is a draw, and the shards take consecutive ones.
        let number = self.position.draws + shard;
        let features = self.draw_features(shard)?;
        if number < batches.len() {
            let indices = batches.indices(number);
            let real_len = indices.len();
            return Ok(Batch::new(indices, real_len, features));
        }

        // The last step has fewer batches than shards. It is filled with whole batches from the
        // start of the epoch, since those are known to fit the budget.
        let repeats = match self.plan.settings.tail {
            // A step exists, so there is at least one batch to go round.
            Tail::Fill => batches.indices(number % batches.len()),
            Tail::Keep | Tail::Drop => Vec::new(),
        };
        Ok(Batch::new(repeats, 0, features))
    }

    /// A value from each pool, all from one stream.
    fn draw_features(&self, shard: u64) -> Result<Vec<usize>> {
        let settings = &self.plan.settings;
        // A sampler without pools should not pay for the key at every step.
        if settings.features.is_empty() {
            return Ok(Vec::new());
        }

        // The key goes by the step's index, not by its draws. Shards that share their features each
        // draw the same values from it.
        let mut key = self.plan.keys.features(self.index());
        if settings.features_per_shard {
            key = key.child(shard);
        }
        let mut stream = key.stream();

        let mut values = Vec::with_capacity(settings.features.len());
        for feature in &settings.features {
            values.push(feature.draw(&mut stream)?);
        }
        Ok(values)
    }
}
