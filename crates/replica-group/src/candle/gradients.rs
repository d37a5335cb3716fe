//! A model's gradients, summed over shards.
//!
//! A shard adds up its micro-batches in the order in which they come. Its loss and its gradients
//! are then laid end to end in one vector, the variables in the order of their names. A variable
//! also has a *mark* there: 1 if the shard gave it a gradient, and 0 if zeros stand in for one.
//!
//! ```text
//!            loss    marks: a b c    gradients: a     b   c
//! shard 0      2            1 0 0               3 4   0   0
//! shard 1      5            1 1 0               1 1   0   0
//! sum          7            2 1 0               4 5   0   0
//! ```
//!
//! Those vectors go through the [reproducible sum](crate::communicator::sum), so a step is one
//! collective however many variables there are. The result is cut up again. Here "b" has a gradient
//! that is zero, while "c" is *missing*: its marks sum to 0. Every rank reads that from the same
//! vector, so all name the same variables, whichever shards they hold.

use std::collections::BTreeMap;
use std::sync::Arc;

use candle_core::backprop::GradStore;
use candle_core::{DType, Device, Tensor, Var, WithDType};

use super::tensors::dense;
use crate::communicator::Member;
use crate::communicator::agreement::{hash, prepare_and_begin};
use crate::communicator::sum::{add_own_subtrees, sum_subtrees};
use crate::error::ensure;
use crate::{Element, Error, ErrorKind, Result};

/// Named gradients and the loss that they come from: one shard's as it adds up its micro-batches,
/// or the whole step's. [`Communicator::sum_gradients`](crate::Communicator::sum_gradients) makes
/// them, and has an example.
///
/// candle's fused operations, such as `rms_norm`, `softmax_last_dim` and `rope`, silently pass no
/// gradient back. So before an optimiser steps, either [check](Gradients::check_none_missing) that
/// every variable has one, or [leave out](Gradients::to_grad_store_without_missing) those that have
/// none.
#[derive(Debug, Clone)]
pub struct Gradients {
    variables: Arc<BTreeMap<String, Var>>,
    /// What sums are kept in: `F32`, or `F64` if any variable is.
    dtype: DType,
    /// Only of the variables that were given a gradient.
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
    ///
    /// A shard adds its own as `f64`. Each shard's total is then rounded to `F32`, and the shards
    /// are added in that, unless some variable is `F64`. So a step's loss has about 7 digits.
    pub fn loss(&self) -> f64 {
        self.loss
    }

    /// A variable's gradient, in its own shape and dtype: zeros if it is
    /// [missing](Gradients::missing).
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

    /// A variable's gradient as it was added up, before [`Gradients::get`] rounds it to the
    /// variable's dtype: in `F32`, or in `F64` if any of the variables is. This is the one for an
    /// optimiser that keeps `F32` copies of 16-bit weights.
    ///
    /// ```
    /// use std::collections::BTreeMap;
    /// use replica_group::{Communicator, Error, candle_core::{DType, Device, Var}};
    ///
    /// let weight = Var::ones((), DType::BF16, &Device::Cpu)?;
    /// let variables = BTreeMap::from([("weight".to_string(), weight.clone())]);
    /// let sum = Communicator::alone().sum_gradients(&variables, 2, |shard, gradients| {
    ///     gradients.backward(&weight.affine([256.0, 1.0][shard], 0.0)?)
    /// })?;
    /// assert_eq!(sum.get_unrounded("weight")?.to_scalar::<f32>()?, 257.0);
    /// assert_eq!(sum.get("weight")?.to_dtype(DType::F32)?.to_scalar::<f32>()?, 256.0);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If there is no variable of that name.
    pub fn get_unrounded(&self, name: &str) -> Result<Tensor> {
        let variable = self.variable(name)?;
        match self.sums.get(name) {
            Some(sum) => Ok(sum.clone()),
            None => Ok(Tensor::zeros(
                variable.shape(),
                self.dtype,
                variable.device(),
            )?),
        }
    }

    /// The names, in order, of the variables that were given no gradient. For a step's sum, those
    /// are the ones that *no* shard gave any, and they are the same on every rank and on any number
    /// of ranks. A gradient of zeros is still a gradient.
    ///
    /// This cannot show a gradient that is only incomplete. If a residual connection leads around
    /// an operation that passes none back, the layers before it still get that connection's share.
    /// Only a comparison with finite differences finds that.
    ///
    /// ```
    /// use std::collections::BTreeMap;
    /// use replica_group::{Communicator, Error, candle_core::{Device, Var}};
    ///
    /// let first = Var::new(2f32, &Device::Cpu)?;
    /// let last = Var::new(3f32, &Device::Cpu)?;
    /// let variables = BTreeMap::from([("first".into(), first), ("last".into(), last)]);
    /// let sum = Communicator::alone().sum_gradients(&variables, 4, |_, gradients| {
    ///     // This cuts the graph, just as a fused operation does.
    ///     let hidden = variables["first"].sqr()?.detach();
    ///     gradients.backward(&variables["last"].mul(&hidden)?)
    /// })?;
    /// assert_eq!(sum.missing(), ["first"]);
    /// assert!(sum.check_none_missing().is_err());
    /// assert!(sum.to_grad_store_without_missing()?.get(&variables["first"]).is_none());
    /// # Ok::<(), Error>(())
    /// ```
    pub fn missing(&self) -> Vec<&str> {
        let names = self.variables.keys().map(String::as_str);
        names
            .filter(|&name| !self.sums.contains_key(name))
            .collect()
    }

    /// Checks that every variable was given a gradient, for a model that uses them all in every
    /// step. [`Communicator::sum_gradients`](crate::Communicator::sum_gradients) has an example.
    ///
    /// # Errors
    /// If any are [missing](Gradients::missing), with all their names. For a step's sum it fails on
    /// every rank or on none.
    pub fn check_none_missing(&self) -> Result<()> {
        let missing = self.missing();
        ensure!(
            missing.is_empty(),
            InvalidInput,
            "there is no gradient for {} of the {} variables: {missing:?}; either the loss does \
             not depend on them, or it does only through an operation that passes no gradient \
             back, such as candle's fused rms_norm, layer_norm, softmax_last_dim or rope",
            missing.len(),
            self.variables.len()
        );
        Ok(())
    }

    /// All the gradients in the form that `candle-nn`'s optimisers step with.
    ///
    /// A [missing](Gradients::missing) one is there as zeros, so weight decay and momentum still
    /// move its variable. [`Gradients::to_grad_store_without_missing`] leaves it out.
    ///
    /// # Errors
    /// If candle cannot make the tensors.
    pub fn to_grad_store(&self) -> Result<GradStore> {
        self.store_of(self.variables.keys())
    }

    /// As [`Gradients::to_grad_store`], but with no entry for a variable whose gradient is
    /// missing, as in the store of candle's own `backward`. `candle-nn`'s optimisers then leave
    /// that variable as it is, which suits a frozen layer or an expert that no token chose.
    /// [`Gradients::missing`] has an example.
    ///
    /// # Errors
    /// If candle cannot make the tensors.
    pub fn to_grad_store_without_missing(&self) -> Result<GradStore> {
        self.store_of(self.sums.keys())
    }

    /// As [`Gradients::to_grad_store_without_missing`], but with each gradient
    /// [unrounded](Gradients::get_unrounded), for an optimiser that keeps `F32` copies of 16-bit
    /// weights. It copies nothing.
    ///
    /// ```
    /// use std::collections::BTreeMap;
    /// use replica_group::{Communicator, Error, candle_core::{DType, Device, Var}};
    ///
    /// let weight = Var::ones((), DType::BF16, &Device::Cpu)?;
    /// let variables = BTreeMap::from([("weight".to_string(), weight.clone())]);
    /// let sum = Communicator::alone().sum_gradients(&variables, 2, |shard, gradients| {
    ///     gradients.backward(&weight.affine([256.0, 1.0][shard], 0.0)?)
    /// })?;
    /// let store = sum.to_unrounded_grad_store();
    /// assert_eq!(store.get(&weight).unwrap().to_scalar::<f32>()?, 257.0);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn to_unrounded_grad_store(&self) -> GradStore {
        let mut store = GradStore::default();
        for (name, sum) in &self.sums {
            store.insert(&self.variables[name], sum.clone());
        }
        store
    }

    fn store_of<'a>(&self, names: impl Iterator<Item = &'a String>) -> Result<GradStore> {
        let mut store = GradStore::default();
        for name in names {
            store.insert(self.variable(name)?, self.get(name)?);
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

    /// The loss, the marks and then every gradient, in one vector.
    fn flatten(self) -> Result<Tensor> {
        let mut header = vec![self.loss];
        for name in self.variables.keys() {
            let is_given = self.sums.contains_key(name);
            header.push(f64::from(is_given));
        }

        let device = self.device();
        // The loss travels with the gradients, so it is rounded to their dtype here.
        let mut vectors = vec![Tensor::new(header, device)?.to_dtype(self.dtype)?];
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
        let header_len = 1 + self.variables.len();
        // A view would take the whole vector along from a GPU to the host.
        let header = flat.narrow(0, 0, header_len)?.force_contiguous()?;
        let header = header.to_dtype(DType::F64)?.to_vec1::<f64>()?;
        self.loss = header[0];

        let mut start = header_len;
        for ((name, variable), &marks) in self.variables.iter().zip(&header[1..]) {
            let len = variable.elem_count();
            if marks > 0.0 {
                let sum = dense(&flat.narrow(0, start, len)?)?.reshape(variable.shape())?;
                let sum = sum.to_device(variable.device())?;
                self.sums.insert(name.clone(), sum);
            }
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
        // already the root's. It still begins a collective, which is where it learns that its job
        // has stopped.
        let mut sums = prepare_and_begin(
            member,
            || add_own_shards(member, &zero, shards, compute),
            |_| format!("a sum of gradients over {shards} shards"),
        )?;
        sums.swap_remove(0)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_worked_example_misses_one_variable() -> Result<()> {
        let mut variables = BTreeMap::new();
        for (name, len) in [("a", 2), ("b", 1), ("c", 1)] {
            variables.insert(name.into(), Var::zeros(len, DType::F32, &Device::Cpu)?);
        }
        let zero = Gradients::zero(&variables);

        let mut first = zero.clone();
        first.loss = 2.0;
        first.add("a", &Tensor::new(&[3f32, 4.], &Device::Cpu)?)?;
        let mut second = zero.clone();
        second.loss = 5.0;
        second.add("a", &Tensor::new(&[1f32, 1.], &Device::Cpu)?)?;
        second.add("b", &Tensor::new(&[0f32], &Device::Cpu)?)?;

        let flat = (first.flatten()? + second.flatten()?)?;
        assert_eq!(flat.to_vec1::<f32>()?, [7., 2., 1., 0., 4., 5., 0., 0.]);
        assert_eq!(zero.unflatten(&flat)?.missing(), ["c"]);
        Ok(())
    }
}
