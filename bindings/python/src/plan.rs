//! Micro-batches under a budget, and balanced parts.

use pyo3::prelude::*;
use seq_pack::{Balancer, Counting, Counts};

use crate::arrays::{self, Array, Given};
use crate::error::Result;

/// The attributes of Python's `Splitter`.
#[derive(FromPyObject)]
struct Options {
    budget: usize,
    padded: bool,
    align: usize,
    pad_to_multiple: usize,
    min_count: usize,
    count_divisor: usize,
    max_sequences: Option<usize>,
    group_size: usize,
    fillers: bool,
}

#[pyclass(frozen, module = "samestep._native")]
pub(crate) struct Splitter(seq_pack::Splitter);

#[pymethods]
impl Splitter {
    #[new]
    fn new(options: Options) -> Splitter {
        let counting = if options.padded {
            Counting::Padded
        } else {
            Counting::Packed
        };
        let splitter = seq_pack::Splitter::new(options.budget)
            .counting(counting)
            .align(options.align)
            .pad_to_multiple(options.pad_to_multiple)
            .min_count(options.min_count)
            .count_divisor(options.count_divisor)
            .max_sequences(options.max_sequences.unwrap_or(usize::MAX))
            .group_size(options.group_size)
            .fillers(options.fillers);
        Splitter(splitter)
    }

    fn plan(&self, py: Python<'_>, lengths: Given<'_>) -> Result<Plan> {
        let lengths = arrays::slice(&lengths)?;
        Ok(Plan(py.detach(|| self.0.plan(lengths))?))
    }

    fn plan_shards(&self, py: Python<'_>, shards: Vec<Given<'_>>) -> Result<Vec<Plan>> {
        let shards: Vec<&[i64]> = shards.iter().map(arrays::slice).collect::<PyResult<_>>()?;
        let plans = py.detach(|| self.0.plan_shards(&shards))?;
        Ok(plans.into_iter().map(Plan).collect())
    }

    /// The counts' bits as signed numbers, which torch can gather.
    fn counts(&self, py: Python<'_>, lengths: Given<'_>) -> Result<[i64; 4]> {
        let lengths = arrays::slice(&lengths)?;
        let counts: [u64; 4] = py.detach(|| self.0.counts(lengths)).into();
        Ok(counts.map(u64::cast_signed))
    }

    fn plan_gathered(&self, lengths: Given<'_>, gathered: Vec<[i64; 4]>) -> Result<Plan> {
        let py = lengths.py();
        let lengths = arrays::slice(&lengths)?;
        let mut counts = Vec::new();
        for numbers in gathered {
            counts.push(Counts::from(numbers.map(i64::cast_unsigned)));
        }
        Ok(Plan(py.detach(|| self.0.plan_gathered(lengths, &counts))?))
    }
}

/// Python has checked that there is a cost for each row, and that none is negative.
#[pyfunction]
pub(crate) fn balance(
    lengths: Given<'_>,
    parts: usize,
    equal_counts: bool,
    fillers: bool,
    costs: Given<'_>,
) -> Result<Plan> {
    let py = lengths.py();
    let lengths = arrays::slice(&lengths)?;
    let costs = arrays::slice(&costs)?;
    let balancer = Balancer::new(parts)
        .equal_counts(equal_counts)
        .fillers(fillers);
    let plan = py.detach(|| balancer.plan_by_cost(lengths, |row, _| costs[row] as u64))?;
    Ok(Plan(plan))
}

#[pyclass(frozen, module = "samestep._native")]
pub(crate) struct Plan(seq_pack::Plan);

#[pymethods]
impl Plan {
    fn count(&self) -> usize {
        self.0.len()
    }

    /// The rows of a part that exists.
    fn rows<'py>(&self, py: Python<'py>, part: usize) -> Result<Array<'py>> {
        arrays::copy(py, self.0.get(part).unwrap_or_default())
    }

    fn lengths<'py>(&self, py: Python<'py>) -> Result<Array<'py>> {
        arrays::copy(py, self.0.lens())
    }

    fn tokens<'py>(&self, py: Python<'py>) -> Result<Array<'py>> {
        arrays::array(py, self.0.tokens().map(|tokens| tokens as usize))
    }

    fn loads<'py>(&self, py: Python<'py>) -> Result<Array<'py>> {
        arrays::array(py, self.0.loads().map(|load| load as usize))
    }

    fn forward_order<'py>(&self, py: Python<'py>) -> Result<Array<'py>> {
        arrays::copy(py, self.0.forward_order())
    }

    fn backward_order<'py>(&self, py: Python<'py>) -> Result<Array<'py>> {
        arrays::copy(py, self.0.backward_order())
    }

    /// The lengths and the total of a part's layout.
    fn layout<'py>(&self, py: Python<'py>, part: usize) -> Result<(Array<'py>, usize)> {
        let layout = self.0.layout(part)?;
        Ok((arrays::copy(py, layout.lens())?, layout.total()))
    }
}
