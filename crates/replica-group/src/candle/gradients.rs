//! A model's gradients, summed over shards.
//!
//! A shard adds up its micro-batches in the order in which they come. Its loss and its gradients
//! are then laid end to end in one vector, the variables in the order of their names:
//!
//! ```text
//! | loss | every element of "bias" | every element of "weight" |
//! ```
//!
//! Those vectors go through the [reproducible sum](crate::communicator::sum), so a step is one
//! collective however many variables there are. The result is cut up again.

use std::collections::BTreeMap;
use std::sync::Arc;

use candle_core::backprop::GradStore;
use candle_core::{DType, Device, Tensor, Var, WithDType};

use super::tensors::dense;
use crate::communicator::Member;
use crate::communicator::agreement::hash;
use crate::communicator::sum::{add_own_subtrees, sum_subtrees};
use crate::error::ensure;
use crate::{Element, Error, ErrorKind, Result};

/// Named gradients and the loss that they come from: one shard's as it adds up its micro-batches,
/// or the whole step's. [`Communicator::sum_gradients`](crate::Communicator::sum_gradients) makes
/// them, and has an example.
#[derive(Debug, Clone)]
pub struct Gradients {
    variables: Arc<BTreeMap<String, Var>>,
    /// What sums are kept in: `F32`, or `F64` if any variable is.
    dtype: DType,
    /// A variable that is missing here has a gradient of zeros.
    sums: BTreeMap<String, Tensor>,
    loss: f64,
}

impl Gradients {
    /// No loss and no gradients yet.
    fn zero(variables: &BTreeMap<String, Var>) -> Gradients {
        let any_double = variables
            .values()
            .any(|variable| variable.dtype() == DType::F64);
        Gradients {
            variables: Arc::new(variables.clone()),
            dtype: if any_double { DType::F64 } else { DType::F32 },
            sums: BTreeMap::new(),
            loss: 0.0,
        }
    }

    /// Adds a scalar loss, and its gradients.
    ///
    /// # Errors
    /// If the loss is not one number, or candle cannot differentiate it.
    pub fn backward(&mut self, loss: &Tensor) -> Result<()> {
        ensure!(
            loss.elem_count() == 1,
            InvalidInput,
            "the loss has the shape {:?}, but must be one number",
            loss.dims()
        );
        let store = loss.backward()?;
        self.loss += loss.to_dtype(DType::F64)?.reshape(())?.to_scalar::<f64>()?;

        // A second handle, so that the loop does not borrow `self` while `add` changes it.
        let variables = Arc::clone(&self.variables);
        for (name, variable) in variables.iter() {
            // A variable that this loss does not depend on has no gradient in the store.
            if let Some(gradient) = store.get(variable) {
                self.add(name, gradient)?;
            }
        }
        Ok(())
    }

    /// Adds a gradient that was computed some other way.
    ///
    /// # Errors
    /// If there is no variable of that name and shape.
    pub fn add(&mut self, name: &str, gradient: &Tensor) -> Result<()> {
        let variable = self.variable(name)?;
        ensure!(
            gradient.dims() == variable.dims(),
            Mismatch,
            "the gradient of {name:?} has the shape {:?}, not {:?}",
            gradient.dims(),
            variable.dims()
        );

        // Detached, so that the sum does not keep the micro-batch's graph alive.
        let gradient = dense(&gradient.detach())?.to_dtype(self.dtype)?;
        let sum = match self.sums.get(name) {
            Some(earlier) => (earlier + gradient)?,
            None => gradient,
        };
        self.sums.insert(name.into(), sum);
        Ok(())
    }

    /// The sum of the losses.
    pub fn loss(&self) -> f64 {
        self.loss
    }

    /// A variable's gradient, in its own shape and dtype.
    ///
    /// # Errors
    /// If there is no variable of that name.
    pub fn get(&self, name: &str) -> Result<Tensor> {
        let variable = self.variable(name)?;
        match self.sums.get(name) {
            Some(sum) => Ok(sum.to_dtype(variable.dtype())?),
            None => Ok(variable.zeros_like()?),
        }
    }

    /// All the gradients in the form that `candle-nn`'s optimisers step with.
    ///
    /// # Errors
    /// If candle cannot make the tensors.
    pub fn to_grad_store(&self) -> Result<GradStore> {
        let mut store = GradStore::default();
        for (name, variable) in self.variables.iter() {
            store.insert(variable, self.get(name)?);
        }
        Ok(store)
    }

    fn variable(&self, name: &str) -> Result<&Var> {
        self.variables.get(name).ok_or_else(|| {
            let message = format!("there is no variable {name:?}");
            Error::new(ErrorKind::InvalidInput, message)
        })
    }

    /// Where the flat vector is kept: with the first variable.
    fn device(&self) -> &Device {
        match self.variables.values().next() {
            Some(first) => first.device(),
            None => &Device::Cpu,
        }
    }

    /// A hash of the variables' names, shapes and dtypes, for the ranks of one job to compare.
    fn fingerprint(&self) -> u64 {
        let mut described = Vec::new();
        for (name, variable) in self.variables.iter() {
            described.push((name, variable.dims(), variable.dtype()));
        }
        hash(format!("{described:?}").as_bytes())
    }

    /// The loss and then every gradient, in one vector.
    fn flatten(self) -> Result<Tensor> {
        let device = self.device();
        // The loss travels with the gradients, so it is rounded to their dtype here.
        let mut vectors = vec![Tensor::new(&[self.loss], device)?.to_dtype(self.dtype)?];
        for (name, variable) in self.variables.iter() {
            let len = variable.elem_count();
            if len == 0 {
                continue;
            }
            // Zeros stand in for a missing gradient, so that all shards have the same layout.
            vectors.push(match self.sums.get(name) {
                Some(sum) => sum.flatten_all()?.to_device(device)?,
                None => Tensor::zeros(len, self.dtype, device)?,
            });
        }
        Ok(Tensor::cat(&vectors, 0)?)
    }

    /// The inverse of [`Gradients::flatten`], for the same variables.
    fn unflatten(mut self, flat: &Tensor) -> Result<Gradients> {
        self.loss = flat.get(0)?.to_dtype(DType::F64)?.to_scalar()?;

        // Element 0 is the loss.
        let mut start = 1;
        for (name, variable) in self.variables.iter() {
            let len = variable.elem_count();
            if len == 0 {
                continue;
            }
            let sum = flat.narrow(0, start, len)?.reshape(variable.shape())?;
            let sum = sum.to_device(variable.device())?;
            self.sums.insert(name.clone(), sum);
            start += len;
        }
        Ok(self)
    }
}

/// The sum over all the shards of what `compute` adds to each one's gradients.
pub(super) fn sum<E: From<Error>>(
    member: &Member,
    variables: &BTreeMap<String, Var>,
    shards: usize,
    compute: impl FnMut(usize, &mut Gradients) -> Result<(), E>,
) -> Result<Gradients, E> {
    let zero = Gradients::zero(variables);
    let flat_sum = if member.size == 1 {
        // There is nobody to send to, so nothing has to leave the device. A lone rank's one sum is
        // already the root's.
        add_own_shards(member, &zero, shards, compute)?.swap_remove(0)
    } else if zero.dtype == DType::F64 {
        sum_through_host::<f64, E>(member, &zero, shards, compute)?
    } else {
        sum_through_host::<f32, E>(member, &zero, shards, compute)?
    };
    Ok(zero.unflatten(&flat_sum)?)
}

/// The flat sums of this rank's whole subtrees, on the variables' device.
fn add_own_shards<E: From<Error>>(
    member: &Member,
    zero: &Gradients,
    shards: usize,
    mut compute: impl FnMut(usize, &mut Gradients) -> Result<(), E>,
) -> Result<Vec<Tensor>, E> {
    add_own_subtrees(
        member,
        shards,
        |shard| {
            let mut gradients = zero.clone();
            compute(shard, &mut gradients)?;
            Ok(gradients.flatten()?)
        },
        |left, right| Ok((left + right)?),
    )
}

/// The flat sum over the shards of all the ranks. `T` is the type of `zero.dtype`.
fn sum_through_host<T: Element + WithDType, E: From<Error>>(
    member: &Member,
    zero: &Gradients,
    shards: usize,
    compute: impl FnMut(usize, &mut Gradients) -> Result<(), E>,
) -> Result<Tensor, E> {
    // Equal lengths would not show that the ranks have the same variables.
    let detail = format!(" for the variables {:016x}", zero.fingerprint());
    let sum = sum_subtrees::<T, E>(member, shards, &detail, || {
        let on_device = add_own_shards(member, zero, shards, compute)?;
        Ok(to_host(on_device)?)
    })?;

    let len = sum.len();
    Ok(Tensor::from_vec(sum, len, zero.device()).map_err(Error::from)?)
}

/// Takes the tensors by value, so that each is freed as soon as it is copied.
fn to_host<T: WithDType>(tensors: Vec<Tensor>) -> Result<Vec<Vec<T>>> {
    let mut vectors = Vec::new();
    for tensor in tensors {
        vectors.push(tensor.to_vec1()?);
    }
    Ok(vectors)
}
