//! What one shard gets at one step.

use std::hash::{Hash, Hasher};

use crate::picks::Picks;

/// One shard's samples at one step. At the end of an epoch it may be short or empty, or end in
/// repeats.
///
/// ```
/// use dyn_sampler::{Key, Sampler, Sizing, Tail};
///
/// let sampler = Sampler::builder(Key::new(42), 5, Sizing::fixed(3))
///     .shuffle(false)
///     .tail(Tail::Fill)
///     .build()?;
/// let last_step = sampler.epoch(0).get(1).expect("5 samples make two steps");
///
/// let batch = last_step.batch(0)?;
/// assert_eq!(batch.indices(), [3, 4, 0]);
/// assert_eq!(batch.real(), [3, 4]);
/// assert_eq!(batch.repeats(), [0]);
/// # Ok::<(), dyn_sampler::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct Batch {
    picks: Picks,
    /// How many of the samples, from the first, are not repeats.
    real_len: usize,
    features: Vec<usize>,
    /// The pass of all its samples, unless they are a mixture's.
    epoch: u64,
}

/// One sample of a batch, and where it comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Sample {
    /// Its index, as in [`Batch::indices`].
    pub index: usize,
    /// The [number](crate::Source::number) of its source, or 0 if there is no mixture.
    pub source: usize,
    /// Its index in that source.
    pub index_in_source: usize,
    /// How many times it has come before. Without a mixture, that is the epoch.
    pub pass: u64,
}

impl Batch {
    pub(crate) fn new(picks: Picks, real_len: usize, features: Vec<usize>, epoch: u64) -> Batch {
        Batch {
            picks,
            real_len,
            features,
            epoch,
        }
    }

    /// The samples to load: the [real](Batch::real) ones, then any [repeats](Batch::repeats).
    pub fn indices(&self) -> &[usize] {
        &self.picks.indices
    }

    /// The samples that the order gave, and no tail added. Compute metrics on these alone.
    pub fn real(&self) -> &[usize] {
        &self.picks.indices[..self.real_len]
    }

    /// The samples that [`Tail::Fill`](crate::Tail::Fill) added.
    pub fn repeats(&self) -> &[usize] {
        &self.picks.indices[self.real_len..]
    }

    /// For each of the [indices](Batch::indices), the [number](crate::Source::number) of its
    /// source. Without a mixture, that is 0.
    pub fn sources(&self) -> impl ExactSizeIterator<Item = usize> {
        self.samples().map(|sample| sample.source)
    }

    /// For each of the [indices](Batch::indices), all that it takes to load the sample.
    ///
    /// ```
    /// use dyn_sampler::{Key, Mixture, Sampler, Sizing};
    ///
    /// let texts = [vec!["a", "b", "c"], vec!["x", "y"]];
    /// let mixture = Mixture::by_weights().source("early", 3, 1.0).source("late", 2, 1.0);
    /// let sampler = Sampler::over_mixture(Key::new(42), mixture, Sizing::fixed(8)).build()?;
    ///
    /// let step = sampler.epoch(0).get(0).expect("the mixture is endless");
    /// for sample in step.batch(0)?.samples() {
    ///     let text = texts[sample.source][sample.index_in_source];
    ///     let augmentation_key = step.key_of(sample); // "x" comes twice here, with two keys
    /// }
    /// # Ok::<(), dyn_sampler::Error>(())
    /// ```
    pub fn samples(&self) -> impl ExactSizeIterator<Item = Sample> {
        (0..self.len()).map(|number| self.sample(number))
    }

    fn sample(&self, number: usize) -> Sample {
        let (source, index_in_source) = self.picks.source_of(number);
        let origin = self.picks.origins.get(number);
        Sample {
            index: self.picks.indices[number],
            source,
            index_in_source,
            pass: origin.map_or(self.epoch, |origin| origin.pass),
        }
    }

    /// The value drawn from each pool.
    pub fn features(&self) -> &[usize] {
        &self.features
    }

    /// The number of samples, repeats included.
    pub fn len(&self) -> usize {
        self.picks.indices.len()
    }

    /// Whether there are no samples.
    pub fn is_empty(&self) -> bool {
        self.picks.indices.is_empty()
    }

    /// The indices as an `I64` tensor, for `index_select`. An empty batch gives an empty one, with
    /// which candle cannot select on a GPU: skip such a batch there.
    ///
    /// # Errors
    /// If candle cannot make the tensor.
    #[cfg(feature = "candle")]
    pub fn index_tensor(&self, device: &candle_core::Device) -> crate::Result<candle_core::Tensor> {
        use candle_core::{DType, Tensor};

        if self.is_empty() {
            // A view of one element, so that a GPU is not asked to allocate or copy nothing.
            return Ok(Tensor::zeros(1, DType::I64, device)?.narrow(0, 0, 0)?);
        }
        // A dataset has at most 2^63 samples, so every index fits.
        let indices = self.picks.indices.iter().map(|&sample| sample as i64);
        Ok(Tensor::from_iter(indices, device)?)
    }
}

/// The epoch does not count, so an unshuffled dataset has equal batches in every epoch.
impl PartialEq for Batch {
    fn eq(&self, other: &Batch) -> bool {
        self.picks == other.picks
            && self.real_len == other.real_len
            && self.features == other.features
    }
}

impl Eq for Batch {}

impl Hash for Batch {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.picks.hash(state);
        self.real_len.hash(state);
        self.features.hash(state);
    }
}
