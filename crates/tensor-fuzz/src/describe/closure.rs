//! The caller's own code inside a description.

use std::fmt;
use std::sync::Arc;

use det_rng::Key;

use crate::error::invalid;
use crate::{DType, Error, Parameters};

/// What the caller's closures return, so that `?` works on any error and a message converts with `into`.
pub(crate) type Answer<T> = Result<T, Box<dyn std::error::Error>>;

/// This crate's own error keeps its kind.
pub(crate) fn own_error(error: Box<dyn std::error::Error>) -> Error {
    error
        .downcast()
        .map_or_else(|other| invalid(other.to_string()), |own| *own)
}

/// A closure that a description holds.
pub(crate) struct Closure<F: ?Sized>(pub(crate) Arc<F>);

impl<F: ?Sized> Clone for Closure<F> {
    fn clone(&self) -> Self {
        Closure(self.0.clone())
    }
}

impl<F: ?Sized> fmt::Debug for Closure<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}

/// What a [constructor](crate::TensorSpec::constructor) is asked to make.
#[derive(Debug, Clone)]
pub struct Request<'a> {
    pub(crate) shape: &'a [usize],
    pub(crate) dtype: DType,
    pub(crate) parameters: &'a Parameters,
    pub(crate) key: Key,
}

impl Request<'_> {
    /// The tensor's shape.
    pub fn shape(&self) -> &[usize] {
        self.shape
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The case's parameters.
    pub fn parameters(&self) -> &Parameters {
        self.parameters
    }

    /// A key to draw the elements from.
    pub fn key(&self) -> Key {
        self.key
    }
}
