//! One step, and how its samples are dealt to the shards.

use std::ops::Range;
use std::sync::Arc;

use det_rng::Key;

use crate::cursor::Position;
use crate::epoch::{Plan, Source};
use crate::error::ensure;
use crate::memory::reserve;
use crate::sizes::schedule::Block;
use crate::sizes::sizing::Sizes;
use crate::{Batch, Cursor, Result, Tail};

/// One step of training: a batch for each shard. It computes a batch only when asked, and can be sent to other threads.
#[derive(Debug, Clone)]
pub struct Step {
    pub(crate) plan: Arc<Plan>,
    pub(crate) position: Position,
    pub(crate) block: Option<Arc<Block>>,
}

impl Step {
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
        self.plan.key.child("step").child(self.index())
    }

    /// [`Sampler::sample_key`](crate::Sampler::sample_key) in this step's epoch.
    pub fn sample_key(&self, sample: usize) -> Key {
        self.plan.sampler.sample_key(self.epoch(), sample)
    }

    /// The cursor to save once this step has been trained on. After an epoch's last step it is the next one's start.
    pub fn resume_at(&self) -> Cursor {
        Cursor {
            identity: self.plan.sampler.0.identity,
            position: self.plan.after(self.position, &mut self.block.clone()),
        }
    }

    /// A shard's batch.
    ///
    /// # Errors
    /// If there is no such shard, or the batch does not fit in memory.
    pub fn batch(&self, shard: usize) -> Result<Batch> {
        let (settings, shard) = (&self.plan.sampler.0, shard as u64);
        ensure!(
            shard < settings.shards,
            InvalidInput,
            "there is no shard {shard} among {}",
            settings.shards
        );
        let (mut entry, Position { draws, seen, .. }) = (0, self.position);
        let (indices, real) = match &self.plan.source {
            Source::Fixed(size) => self.dealt(seen, *size, shard, settings.shards)?,
            Source::Drawn(schedule) => {
                let sharing = self.plan.shards_per_draw();
                let draw = schedule.get(draws + shard / sharing, &mut self.block.clone());
                entry = draw.entry;
                self.dealt(
                    self.plan.seen_before(draw.before),
                    draw.size,
                    shard % sharing,
                    sharing,
                )?
            }
            Source::Cut(batches) => {
                let is_real = draws + shard < batches.len();
                let samples = if is_real || settings.tail == Tail::Fill {
                    batches.get((draws + shard) % batches.len())
                } else {
                    &[]
                };
                (
                    samples.iter().map(|&sample| sample as usize).collect(),
                    if is_real { samples.len() } else { 0 },
                )
            }
        };
        let mut features = Vec::new();
        if !settings.features.is_empty() {
            let key = self.plan.key.child("features").child(self.index());
            let mut stream = if settings.identity.features_per_shard {
                key.child(shard)
            } else {
                key
            }
            .stream();
            features = settings
                .features
                .iter()
                .map(|feature| feature.draw(&mut stream))
                .collect::<Result<_>>()?;
        }
        if let Sizes::ByFeature { feature, .. } = settings.sizes {
            features[feature] = settings.features[feature].pool.value(entry);
        }
        Ok(Batch {
            indices,
            real,
            features,
        })
    }

    /// The batch of shard `place` among `sharing` that take `size` each from position `start` on, and how much of it is
    /// real. At the end of the epoch they share what is left evenly.
    fn dealt(
        &self,
        start: u64,
        size: u64,
        place: u64,
        sharing: u64,
    ) -> Result<(Vec<usize>, usize)> {
        let settings = &self.plan.sampler.0;
        let len = settings.identity.len;
        let available = len.saturating_sub(start).min(size * sharing);
        let real_before =
            |place: u64| place * (available / sharing) + place.min(available % sharing);
        let real = real_before(place + 1) - real_before(place);
        let wanted = if settings.tail == Tail::Fill {
            size
        } else {
            real
        };

        let mut indices = reserve(wanted)?;
        let first = (start + real_before(place)).min(len);
        self.extend(&mut indices, first..first + real)?;
        // The order starts over, and the repeats carry on from shard to shard.
        let mut next = start.saturating_sub(len) + place * size - real_before(place);
        while (indices.len() as u64) < wanted {
            let from = next % len;
            next = len.min(from + (wanted - indices.len() as u64));
            self.extend(&mut indices, from..next)?;
        }
        Ok((indices, real as usize))
    }

    fn extend(&self, indices: &mut Vec<usize>, positions: Range<u64>) -> Result<()> {
        match &self.plan.order {
            Some(order) => order
                .range(positions)?
                .for_each(|sample| indices.push(sample as usize)),
            None => indices.extend(positions.map(|sample| sample as usize)),
        }
        Ok(())
    }
}
