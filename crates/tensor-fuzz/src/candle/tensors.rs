//! A case's tensors in candle.

use std::ops::Index;

use candle_core::{Device, Tensor};

use super::view;
use crate::{Case, Parameters, Result, TensorData};

impl TensorData {
    /// A tensor on `device` with exactly this shape, strides, offset and storage.
    ///
    /// ```
    /// use tensor_fuzz::candle_core::Device;
    /// use tensor_fuzz::{Layout, TensorData};
    ///
    /// let windows = Layout::new(&[2, 3], &[1, 1], 0)?;
    /// let tensor = TensorData::new(vec![1u32, 2, 3, 4], windows)?.to_candle(&Device::Cpu)?;
    /// assert_eq!(tensor.stride(), [1, 1]);
    /// assert_eq!(tensor.to_vec2::<u32>()?, [[1, 2, 3], [2, 3, 4]]);
    /// # Ok::<(), tensor_fuzz::Error>(())
    /// ```
    ///
    /// # Errors
    /// If candle cannot make it, or cannot reach the layout. It reaches every fuzzed one.
    pub fn to_candle(&self, device: &Device) -> Result<Tensor> {
        view::of_data(self.clone(), device)
    }
}

impl Case {
    /// What a check's closure would get on `device`, to call it again on a replayed case.
    ///
    /// # Errors
    /// As [`TensorData::to_candle`].
    pub fn inputs(&self, device: &Device) -> Result<Inputs<'_>> {
        let tensors = self.tensors.iter().map(|data| data.to_candle(device));
        Ok(Inputs {
            case: self,
            tensors: tensors.collect::<Result<_>>()?,
        })
    }

    /// The tensors on `device`, each with exactly its layout, and with no copy on the CPU.
    ///
    /// # Errors
    /// As [`Case::inputs`].
    pub fn into_candle(self, device: &Device) -> Result<Vec<Tensor>> {
        let mut tensors = Vec::with_capacity(self.tensors.len());
        for data in self.tensors {
            tensors.push(view::of_data(data, device)?);
        }
        Ok(tensors)
    }
}

/// What the closure of a [`Check`](crate::Check) gets: a case's tensors, as `inputs[0]` or
/// `inputs["x"]`, and its parameters. Indexing panics for a tensor that does not exist, which the
/// check reports.
#[derive(Debug, Clone)]
pub struct Inputs<'a> {
    pub(super) case: &'a Case,
    pub(super) tensors: Vec<Tensor>,
}

impl<'a> Inputs<'a> {
    /// The tensors, in the order of their declaration.
    pub fn tensors(&self) -> &[Tensor] {
        &self.tensors
    }

    /// The parameters.
    pub fn parameters(&self) -> &'a Parameters {
        self.case.parameters()
    }

    /// Short for [`Parameters::size`].
    ///
    /// # Errors
    /// As that.
    pub fn size(&self, name: &str) -> Result<usize> {
        self.parameters().size(name)
    }
}

impl Index<usize> for Inputs<'_> {
    type Output = Tensor;

    fn index(&self, index: usize) -> &Tensor {
        &self.tensors[index]
    }
}

impl Index<&str> for Inputs<'_> {
    type Output = Tensor;

    fn index(&self, name: &str) -> &Tensor {
        match self.case.index_of(name) {
            Ok(index) => &self.tensors[index],
            Err(error) => panic!("{error}"),
        }
    }
}
