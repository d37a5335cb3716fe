//! What cases look like.

use std::ops::RangeInclusive;
use std::sync::Arc;

use crate::describe::closure::{Answer, Closure, own_error};
use crate::{Parameter, Parameters, Result, TensorSpec, Value};

type Rule<T> = (
    String,
    Closure<dyn Fn(&Parameters) -> Answer<T> + Send + Sync>,
);

/// The parameters, constraints and tensors of a family of cases. [`Fuzzer::new`](crate::Fuzzer::new) checks it.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Description {
    pub(crate) parameters: Vec<Parameter>,
    pub(crate) derived: Vec<Rule<i64>>,
    pub(crate) constraints: Vec<Rule<bool>>,
    pub(crate) tensors: Vec<TensorSpec>,
}

impl Description {
    /// Nothing yet.
    pub fn new() -> Description {
        Description::default()
    }

    /// Adds a parameter.
    pub fn parameter(mut self, parameter: Parameter) -> Description {
        self.parameters.push(parameter);
        self
    }

    /// Adds, for each name, a parameter that is uniform over `range`.
    pub fn sizes(
        self,
        names: impl IntoIterator<Item = impl AsRef<str>>,
        range: RangeInclusive<usize>,
    ) -> Description {
        names.into_iter().fold(self, |description, name| {
            description.parameter(Parameter::uniform(name.as_ref(), range.clone()))
        })
    }

    /// Adds an integer that is computed from the drawn parameters and the derived ones before it.
    pub fn derived(
        mut self,
        name: &str,
        compute: impl Fn(&Parameters) -> Answer<i64> + Send + Sync + 'static,
    ) -> Description {
        self.derived.push((name.into(), Closure(Arc::new(compute))));
        self
    }

    /// Rejects the parameters for which `holds` is false, when drawing and when shrinking. Constraints are tried in
    /// order, and the name is for the error when they cannot be met.
    pub fn constraint(
        mut self,
        name: &str,
        holds: impl Fn(&Parameters) -> Answer<bool> + Send + Sync + 'static,
    ) -> Description {
        self.constraints
            .push((name.into(), Closure(Arc::new(holds))));
        self
    }

    /// Adds a tensor.
    pub fn tensor(mut self, tensor: TensorSpec) -> Description {
        self.tensors.push(tensor);
        self
    }

    /// The drawn parameters' names, and then the derived ones'.
    pub(crate) fn names(&self) -> Arc<[String]> {
        self.parameters
            .iter()
            .map(|parameter| &parameter.name)
            .chain(self.derived.iter().map(|(name, _)| name))
            .cloned()
            .collect()
    }

    /// The parameters that `picks` stand for, or the constraint that rejects them.
    pub(crate) fn admit(
        &self,
        names: &Arc<[String]>,
        picks: Vec<Value>,
    ) -> Result<Result<Parameters, &str>> {
        let mut parameters = Parameters::resolve(names.clone(), picks)?;
        for (name, compute) in &self.derived {
            let value = compute.0(&parameters)
                .map_err(|error| own_error(error).about("parameter", name))?;
            parameters.values.push(value.into());
        }
        for (name, holds) in &self.constraints {
            if !holds.0(&parameters).map_err(|error| own_error(error).about("constraint", name))? {
                return Ok(Err(name));
            }
        }
        Ok(Ok(parameters))
    }
}
