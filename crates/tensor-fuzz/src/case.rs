//! One set of inputs.

use std::fmt;
use std::sync::Arc;

use crate::error::invalid;
use crate::{Parameters, Result, TensorData};

/// One set of parameters and tensors, as plain data. It displays as one line for the parameters and one for each
/// tensor.
#[derive(Clone, PartialEq)]
pub struct Case {
    pub(crate) parameters: Parameters,
    pub(crate) names: Arc<[String]>,
    pub(crate) tensors: Vec<TensorData>,
    /// `None` for a copy, or a case from `compat`.
    pub(crate) recipe: Option<Vec<u64>>,
    /// Of the description that the recipe belongs to.
    pub(crate) fingerprint: u32,
}

impl Case {
    /// The parameters.
    pub fn parameters(&self) -> &Parameters {
        &self.parameters
    }

    /// The tensors, in the order of their declaration.
    pub fn tensors(&self) -> &[TensorData] {
        &self.tensors
    }

    /// The tensors' names, in the same order.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// A tensor by its name.
    ///
    /// # Errors
    /// If there is none of that name.
    pub fn tensor(&self, name: &str) -> Result<&TensorData> {
        Ok(&self.tensors[self.position(name)?])
    }

    /// The same case with each tensor a fresh, contiguous copy. It has no token.
    ///
    /// # Errors
    /// If the copies do not fit in memory.
    pub fn to_contiguous(&self) -> Result<Case> {
        let tensors = self
            .tensors
            .iter()
            .map(TensorData::to_contiguous)
            .collect::<Result<_>>()?;
        Ok(Case {
            parameters: self.parameters.clone(),
            names: self.names.clone(),
            tensors,
            recipe: None,
            fingerprint: 0,
        })
    }

    pub(crate) fn position(&self, name: &str) -> Result<usize> {
        self.names
            .iter()
            .position(|other| other == name)
            .ok_or_else(|| {
                invalid(format!(
                    "there is no tensor {name:?} among {:?}",
                    self.names
                ))
            })
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "parameters: {}", self.parameters)?;
        self.names
            .iter()
            .zip(&self.tensors)
            .try_for_each(|(name, tensor)| write!(f, "\n{name}: {tensor}"))
    }
}

/// As `Display`, with the token, since this is what proptest shows.
impl fmt::Debug for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self}")?;
        self.token()
            .map_or(Ok(()), |token| write!(f, "\ntoken: {token}"))
    }
}
