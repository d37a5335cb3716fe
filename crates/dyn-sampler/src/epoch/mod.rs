//! One epoch, whole or from a cursor on, and its steps.
//!
//! [`draws`] holds the epoch's samples and sizes, which under a token budget come in [`chunks`]. A
//! [`plan`] works out, for one shard count, how many steps they make and where each begins. A
//! [`step`] turns that into batches, and [`steps`] has the iterators.

mod chunks;
mod draws;
mod plan;
mod step;
mod steps;

use std::sync::Arc;

pub(crate) use plan::Plan;
pub use step::Step;
pub use steps::{BoundedSteps, Steps};

use crate::sizes::BlockCache;

/// The steps of one epoch, or those left of it. Any of them is found in constant time, except
/// that [a token budget](crate::Sizing::packed_tokens) first cuts the chunks before it, once.
///
/// ```
/// use dyn_sampler::{Key, Sampler, Sizing};
///
/// let sampler = Sampler::builder(Key::new(42), 1000, Sizing::by_feature([8, 4])).build()?;
/// let epoch = sampler.epoch(3);
///
/// let mut samples = 0;
/// for step in &epoch {
///     samples += step.batch(0)?.len();
/// }
/// assert_eq!(samples, 1000);
///
/// // The last step, without the ones before it.
/// let last = epoch.get(epoch.len() - 1).expect("the epoch has steps");
/// assert_eq!(last.resume_at(), sampler.start_of(4));
/// # Ok::<(), dyn_sampler::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct Epoch(Arc<Plan>);

impl Epoch {
    pub(crate) fn new(plan: Plan) -> Epoch {
        Epoch(Arc::new(plan))
    }

    fn plan(&self) -> &Arc<Plan> {
        let Epoch(plan) = self;
        plan
    }

    /// Which epoch this is, from 0.
    pub fn number(&self) -> u64 {
        self.plan().epoch()
    }

    /// The exact number of steps, which is the same for every shard.
    pub fn len(&self) -> u64 {
        self.plan().steps()
    }

    /// Whether there are no steps.
    pub fn is_empty(&self) -> bool {
        !self.plan().has_step(0)
    }

    /// The step at `offset` among these, or `None` past the last.
    pub fn get(&self, offset: u64) -> Option<Step> {
        if !self.plan().has_step(offset) {
            return None;
        }
        Some(Step::new(self.plan(), offset, &mut BlockCache::default()))
    }

    /// The steps in order.
    pub fn iter(&self) -> BoundedSteps {
        BoundedSteps::new(Arc::clone(self.plan()), self.len())
    }
}

impl IntoIterator for Epoch {
    type Item = Step;
    type IntoIter = BoundedSteps;

    fn into_iter(self) -> BoundedSteps {
        self.iter()
    }
}

impl IntoIterator for &Epoch {
    type Item = Step;
    type IntoIter = BoundedSteps;

    fn into_iter(self) -> BoundedSteps {
        self.iter()
    }
}
