//! The caller's own code inside a description.

use std::fmt;
use std::sync::Arc;

use det_rng::Key;

use super::Parameters;
use crate::error::{ensure, invalid};
use crate::{DType, Error, Result, Storage};

/// What the caller's closures return, so that `?` works on any error and a message converts with
/// `into`.
pub(super) type Answer<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// What a closure's error becomes. One of this crate's own, passed on by `?`, keeps its kind.
fn own_error(error: Box<dyn std::error::Error>) -> Error {
    match error.downcast::<Error>() {
        Ok(own) => *own,
        Err(foreign) => invalid(foreign.to_string()),
    }
}

type FormulaFn<T> = dyn Fn(&Parameters) -> Answer<T> + Send + Sync;

/// A named function of a case's parameters: a derived parameter, or a constraint.
#[derive(Clone)]
pub(crate) struct Formula<T> {
    pub(crate) name: String,
    closure: Arc<FormulaFn<T>>,
}

impl<T> Formula<T> {
    pub(super) fn new(name: &str, closure: Arc<FormulaFn<T>>) -> Formula<T> {
        Formula {
            name: name.into(),
            closure,
        }
    }

    pub(super) fn evaluate(&self, parameters: &Parameters) -> Result<T> {
        (self.closure)(parameters).map_err(own_error)
    }
}

impl<T> fmt::Debug for Formula<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Formula({:?}, ..)", self.name)
    }
}

type ConstructorFn = dyn Fn(&Request<'_>) -> Answer<Storage> + Send + Sync;

/// The closure given to [`TensorSpec::constructor`](crate::TensorSpec::constructor).
#[derive(Clone)]
pub(crate) struct Constructor {
    pub(super) closure: Arc<ConstructorFn>,
}

impl Constructor {
    /// Calls the closure, and checks that it made what was asked for.
    pub(crate) fn construct(&self, request: &Request<'_>) -> Result<Storage> {
        let made = (self.closure)(request).map_err(own_error)?;

        let Request { shape, dtype, .. } = *request;
        let wanted_len: usize = shape.iter().product();
        ensure!(
            made.len() == wanted_len && made.dtype() == dtype,
            InvalidInput,
            "its constructor made {} {:?} for the shape {shape:?} of {dtype:?}",
            made.len(),
            made.dtype()
        );
        Ok(made)
    }
}

impl fmt::Debug for Constructor {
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
