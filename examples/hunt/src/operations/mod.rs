//! candle's operations, each with the family of inputs that it takes.
//!
//! In every entry `t` is one case: `t["x"]` is its tensor of that name, and `t.size("dim")` one of
//! its drawn numbers. `families.rs` says which names each family has.

mod layers;
mod methods;
mod wrapped;

use candle_core::Tensor;
use tensor_fuzz::{Check, Description, Fuzzer, Inputs, Key, Report};

use crate::families::CONSTANTS;

#[cfg(test)]
pub(crate) use {layers::EPSILON, methods::target};

/// Describes the inputs of an operation.
type Family = fn() -> Description;

/// Runs an operation on one case.
pub(crate) type Run = fn(&Inputs<'_>) -> candle_core::Result<Tensor>;

pub(crate) struct Operation {
    pub(crate) name: &'static str,
    pub(crate) family: Family,
    pub(crate) run: Run,
}

/// How a check of gradients uses an operation's inputs.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Usage {
    /// Only the operation uses them.
    Alone,
    /// They also reach the result past the operation, as over a residual connection.
    Reused,
}

impl Operation {
    /// Compares the results on awkward layouts with those on copies, and shrinks a failure.
    pub(crate) fn examine(&self, seed: u64, cases: u64) -> tensor_fuzz::Result<Report> {
        self.check(seed, cases)?.layouts(self.run)
    }

    /// Compares the gradients with finite differences, and shrinks a failure.
    pub(crate) fn examine_gradients(
        &self,
        usage: Usage,
        seed: u64,
        cases: u64,
    ) -> tensor_fuzz::Result<Report> {
        let check = self.check(seed, cases)?;
        match usage {
            Usage::Alone => check.gradients(self.run),
            Usage::Reused => check.gradients(|inputs| self.run_between_its_inputs(inputs)),
        }
    }

    pub(crate) fn check(&self, seed: u64, cases: u64) -> tensor_fuzz::Result<Check> {
        // Keyed by the name, so that adding an operation changes no other's cases.
        let key = Key::new(seed).child(self.name);
        let fuzzer = Fuzzer::new(key, (self.family)())?;

        let mut constants = fuzzer.case(0)?.names().to_vec();
        constants.retain(|name| CONSTANTS.contains(&name.as_str()));
        // An error for a layout is honest. It is wrong answers and panics that we are after.
        let check = fuzzer.check(cases).allow_refusals(true);
        Ok(check.constants(constants))
    }

    /// One vector of the real inputs, the result, and the real inputs again. So whichever way the
    /// backward pass goes round, each input gets a gradient both before the operation's and after.
    fn run_between_its_inputs(&self, inputs: &Inputs<'_>) -> candle_core::Result<Tensor> {
        let mut parts = real_inputs(inputs)?;
        // Every family has an `x`. The result of a comparison, say, is not of its dtype.
        let result = (self.run)(inputs)?.to_dtype(inputs["x"].dtype())?;
        parts.push(result.flatten_all()?);
        parts.extend(real_inputs(inputs)?);
        Tensor::cat(&parts, 0)
    }
}

/// A flat copy of each input that is not of integers.
fn real_inputs(inputs: &Inputs<'_>) -> candle_core::Result<Vec<Tensor>> {
    let mut copies = Vec::new();
    for input in inputs.tensors() {
        if input.dtype().is_float() {
            copies.push(input.force_contiguous()?.flatten_all()?);
        }
    }
    Ok(copies)
}

/// The operations so far.
struct List {
    operations: Vec<Operation>,
}

impl List {
    fn add(&mut self, name: &'static str, family: Family, run: Run) {
        self.operations.push(Operation { name, family, run });
    }
}

/// Every operation, in the order in which they are reported.
pub(crate) fn all() -> Vec<Operation> {
    let mut list = List {
        operations: Vec::new(),
    };
    methods::add_all(&mut list);
    wrapped::add_all(&mut list);
    layers::add_all(&mut list);
    list.operations
}
