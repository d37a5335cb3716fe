//! candle's operations, each with the family of inputs that it takes.
//!
//! In every entry `t` is one case: `t["x"]` is its tensor of that name, and `t.size("dim")` one of
//! its drawn numbers. `families.rs` says which names each family has.

mod layers;
mod methods;
mod wrapped;

use candle_core::Tensor;
use tensor_fuzz::{Description, Fuzzer, Inputs, Key, Report};

/// Describes the inputs of an operation.
type Family = fn() -> Description;

/// Runs an operation on one case.
type Run = fn(&Inputs<'_>) -> candle_core::Result<Tensor>;

pub(crate) struct Operation {
    pub(crate) name: &'static str,
    pub(crate) family: Family,
    pub(crate) run: Run,
}

impl Operation {
    /// Compares the results on awkward layouts with those on copies, and shrinks a failure.
    pub(crate) fn examine(&self, seed: u64, cases: u64) -> tensor_fuzz::Result<Report> {
        // Keyed by the name, so that adding an operation changes no other's cases.
        let key = Key::new(seed).child(self.name);
        Fuzzer::new(key, (self.family)())?
            .check(cases)
            // An error for a layout is honest. It is wrong answers and panics that we are after.
            .allow_refusals(true)
            .layouts(self.run)
    }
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
