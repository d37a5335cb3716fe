//! Confirms each fault that `docs/candle-faults.md` lists, and each way around it.

mod gradients;
mod results;
mod ways_around;

use crate::operations::{self, Operation};

fn operation_named(name: &str) -> Operation {
    let mut operations = operations::all().into_iter();
    let found = operations.find(|operation| operation.name == name);
    found.unwrap_or_else(|| panic!("no operation is called {name}"))
}
