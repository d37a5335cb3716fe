//! A model's gradients, summed over shards.

use std::collections::BTreeMap;
use std::sync::Arc;

use candle_core::backprop::GradStore;
use candle_core::{DType, Device, Tensor, Var, WithDType};

use super::dense;
use crate::communicator::hash;
use crate::error::ensure;
use crate::{Communicator, Element, Error, ErrorKind, Result};

/// Named gradients and the loss that they come from: one shard's as it adds up its micro-batches, or the whole step's.
#[derive(Debug, Clone)]
pub struct Gradients {
    variables: Arc<BTreeMap<String, Var>>,
    /// What sums are kept in: `F32`, or `F64` if any variable is.
    dtype: DType,
    sums: BTreeMap<String, Tensor>,
    loss: f64,
}

impl Communicator {
    /// Sums the gradients of `variables` over all of `shards` logical shards, as [`Communicator::sum_shards`] sums
    /// values: the same bits on any number of ranks.
    ///
    /// `compute` is called for each of this rank's shards, and calls [`Gradients::backward`] for each of its
    /// micro-batches. An empty shard, or a variable that a shard does not use, counts as zeros. 16-bit gradients are
    /// added as `F32` and rounded once. Alone, all stays on the variables' device; otherwise it goes through the host.
    ///
    /// ```
    /// use std::collections::BTreeMap;
    /// use replica_group::{Communicator, Error, candle_core::{Device, Var}};
    ///
    /// let weight = Var::new(3f32, &Device::Cpu)?;
    /// let variables = BTreeMap::from([("weight".to_string(), weight.clone())]);
    /// let sum = Communicator::alone().sum_gradients(&variables, 4, |shard, gradients| {
    ///     gradients.backward(&(weight.sqr()? * shard as f64)?)
    /// })?;
    /// assert_eq!((sum.loss(), sum.get("weight")?.to_scalar::<f32>()?), (54.0, 36.0));
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// On every rank, if `compute` fails on one, their variables differ in name, shape or dtype, or there are more
    /// ranks than shards.
    pub fn sum_gradients<E: From<Error>>(
        &self,
        variables: &BTreeMap<String, Var>,
        shards: usize,
        mut compute: impl FnMut(usize, &mut Gradients) -> Result<(), E>,
    ) -> Result<Gradients, E> {
        let any_double = variables
            .values()
            .any(|variable| variable.dtype() == DType::F64);
        let none = Gradients {
            variables: Arc::new(variables.clone()),
            dtype: if any_double { DType::F64 } else { DType::F32 },
            sums: BTreeMap::new(),
            loss: 0.0,
        };
        let flat = |shard| {
            let mut gradients = none.clone();
            compute(shard, &mut gradients)?;
            Ok::<_, E>(gradients.flatten()?)
        };
        let own = self.own_subtrees(shards, flat, |left, right| Ok((left + right)?));
        let sum = match own {
            Ok(mut own) if self.world_size() == 1 => own.swap_remove(0),
            own if any_double => self.sum_on_host::<f64, E>(shards, own, &none)?,
            own => self.sum_on_host::<f32, E>(shards, own, &none)?,
        };
        Ok(none.unflatten(&sum)?)
    }

    fn sum_on_host<T: Element + WithDType, E: From<Error>>(
        &self,
        shards: usize,
        own: Result<Vec<Tensor>, E>,
        like: &Gradients,
    ) -> Result<Tensor, E> {
        let own = own.and_then(|own| {
            Ok(own
                .into_iter()
                .map(|sum| Ok(sum.to_vec1::<T>()?))
                .collect::<Result<_>>()?)
        });
        let shapes: Vec<_> = like
            .variables
            .iter()
            .map(|(name, variable)| (name, variable.dims(), variable.dtype()))
            .collect();
        let what = format!(
            " for the variables {:016x}",
            hash(format!("{shapes:?}").as_bytes())
        );
        let sum = self.sum_subtrees(shards, own, &what)?;
        let len = sum.len();
        Ok(Tensor::from_vec(sum, len, like.device()).map_err(Error::from)?)
    }
}

impl Gradients {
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
        let variables = self.variables.clone();
        let mut found = variables
            .iter()
            .filter_map(|(name, variable)| Some((name, store.get(variable)?)));
        found.try_for_each(|(name, gradient)| self.add(name, gradient))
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
        let gradient = dense(&gradient.detach())?.to_dtype(self.dtype)?;
        let sum = self
            .sums
            .get(name)
            .map_or(Ok(gradient.clone()), |sum| sum + &gradient)?;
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
        Ok(self.sums.get(name).map_or_else(
            || variable.zeros_like(),
            |sum| sum.to_dtype(variable.dtype()),
        )?)
    }

    /// All the gradients in the form that `candle-nn`'s optimisers step with.
    ///
    /// # Errors
    /// If candle cannot make the tensors.
    pub fn to_grad_store(&self) -> Result<GradStore> {
        let mut store = GradStore::default();
        for (name, variable) in &*self.variables {
            store.insert(variable, self.get(name)?);
        }
        Ok(store)
    }

    fn variable(&self, name: &str) -> Result<&Var> {
        self.variables.get(name).ok_or_else(|| {
            Error::new(
                ErrorKind::InvalidInput,
                format!("there is no variable {name:?}"),
            )
        })
    }

    fn device(&self) -> &Device {
        self.variables
            .values()
            .next()
            .map_or(&Device::Cpu, |variable| variable.device())
    }

    /// The loss and then every gradient, in one vector.
    fn flatten(self) -> Result<Tensor> {
        let mut parts = vec![Tensor::new(&[self.loss], self.device())?.to_dtype(self.dtype)?];
        for (name, variable) in self
            .variables
            .iter()
            .filter(|(_, variable)| variable.elem_count() > 0)
        {
            parts.push(match self.sums.get(name.as_str()) {
                Some(sum) => sum.flatten_all()?.to_device(self.device())?,
                None => Tensor::zeros(variable.elem_count(), self.dtype, self.device())?,
            });
        }
        Ok(Tensor::cat(&parts, 0)?)
    }

    fn unflatten(mut self, flat: &Tensor) -> Result<Self> {
        self.loss = flat.get(0)?.to_dtype(DType::F64)?.to_scalar()?;
        let mut start = 1;
        for (name, variable) in self
            .variables
            .iter()
            .filter(|(_, variable)| variable.elem_count() > 0)
        {
            self.sums.insert(
                name.clone(),
                flat.narrow(0, start, variable.elem_count())?
                    .reshape(variable.shape())?
                    .to_device(variable.device())?,
            );
            start += variable.elem_count();
        }
        Ok(self)
    }
}
