//! What one shard gets at one step.

/// One shard's samples at one step. At the end of an epoch it may be short or empty, or end in repeats.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Batch {
    pub(crate) indices: Vec<usize>,
    pub(crate) real: usize,
    pub(crate) features: Vec<usize>,
}

impl Batch {
    /// The samples to load: the [real](Batch::real) ones, then any [repeats](Batch::repeats).
    pub fn indices(&self) -> &[usize] {
        &self.indices
    }

    /// The samples that come here for the only time in this epoch. Compute metrics on these alone.
    pub fn real(&self) -> &[usize] {
        &self.indices[..self.real]
    }

    /// The samples that [`Tail::Fill`](crate::Tail::Fill) added.
    pub fn repeats(&self) -> &[usize] {
        &self.indices[self.real..]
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
        Ok(candle_core::Tensor::from_iter(
            self.indices.iter().map(|&sample| sample as i64),
            device,
        )?)
    }
}
