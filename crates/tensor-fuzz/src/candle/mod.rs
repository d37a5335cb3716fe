//! Cases as candle tensors, and checks on functions of them.

mod checks;
mod compare;
mod gradients;
mod view;

use std::ops::Index;

use candle_core::{Device, Tensor};

use crate::{Case, Parameters, Result};

/// The options of a check that only tensors need.
#[derive(Debug, Clone, Default)]
pub(crate) struct Options {
    device: Option<Device>,
    tolerance: Option<f64>,
}

/// What the closure of a [`Check`](crate::Check) gets: a case's tensors, as `inputs[0]` or `inputs["x"]`, and its
/// parameters. Indexing panics for a tensor that does not exist, which the check reports.
#[derive(Debug, Clone)]
pub struct Inputs<'a> {
    case: &'a Case,
    tensors: Vec<Tensor>,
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
        &self.tensors[self
            .case
            .position(name)
            .unwrap_or_else(|error| panic!("{error}"))]
    }
}

impl Case {
    /// What a check's closure would get on `device`, to call it again on a replayed case.
    ///
    /// # Errors
    /// As [`TensorData::to_candle`](crate::TensorData::to_candle).
    pub fn inputs(&self, device: &Device) -> Result<Inputs<'_>> {
        Ok(Inputs {
            case: self,
            tensors: self
                .tensors
                .iter()
                .map(|tensor| tensor.to_candle(device))
                .collect::<Result<_>>()?,
        })
    }

    /// The tensors on `device`, each with exactly its layout, and with no copy on the CPU.
    ///
    /// # Errors
    /// As [`Case::inputs`].
    pub fn into_candle(self, device: &Device) -> Result<Vec<Tensor>> {
        let mut tensors = Vec::with_capacity(self.tensors.len());
        for tensor in self.tensors {
            tensors.push(tensor.into_candle(device)?);
        }
        Ok(tensors)
    }
}
