//! What one shard gets at one step.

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
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Batch {
    indices: Vec<usize>,
    /// How many of the indices, from the first, are not repeats.
    real_len: usize,
    features: Vec<usize>,
}

impl Batch {
    pub(crate) fn new(indices: Vec<usize>, real_len: usize, features: Vec<usize>) -> Batch {
        Batch {
            indices,
            real_len,
            features,
        }
    }

    /// The samples to load: the [real](Batch::real) ones, then any [repeats](Batch::repeats).
    pub fn indices(&self) -> &[usize] {
        &self.indices
    }

    /// The samples that come here for the only time in this epoch. Compute metrics on these alone.
    pub fn real(&self) -> &[usize] {
        &self.indices[..self.real_len]
    }

    /// The samples that [`Tail::Fill`](crate::Tail::Fill) added.
    pub fn repeats(&self) -> &[usize] {
        &self.indices[self.real_len..]
    }

    /// The value drawn from each pool.
    pub fn features(&self) -> &[usize] {
        &self.features
    }

    /// The number of samples, repeats included.
    pub fn len(&self) -> usize {
        self.indices.len()
    }

    /// Whether there are no samples.
    pub fn is_empty(&self) -> bool {
        self.indices.is_empty()
    }

    /// The indices as an `I64` tensor, for `index_select`.
    ///
    /// # Errors
    /// If candle cannot make the tensor.
    #[cfg(feature = "candle")]
    pub fn index_tensor(&self, device: &candle_core::Device) -> crate::Result<candle_core::Tensor> {
        // A dataset has at most 2^63 samples, so every index fits.
        let indices = self.indices.iter().map(|&sample| sample as i64);
        Ok(candle_core::Tensor::from_iter(indices, device)?)
    }
}
