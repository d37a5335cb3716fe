//! Finding a description's mistakes before any case is drawn.

use std::collections::BTreeSet;

use crate::describe::parameter::Domain;
use crate::describe::spec::{MAX_RANK, Source};
use crate::error::{ensure, invalid};
use crate::generate::elements;
use crate::{Description, Result, Size, TensorSpec, Value};

/// For each drawn parameter, values that stand for all that it can take, through any aliases.
struct Reach<'a> {
    description: &'a Description,
    values: Vec<Option<Vec<Value>>>,
}

/// Returns the most axes of each tensor.
pub(crate) fn validate(description: &Description, domains: &[Domain]) -> Result<Vec<usize>> {
    let (names, mut seen) = (description.names(), BTreeSet::new());
    for name in names
        .iter()
        .chain(description.tensors.iter().map(|tensor| &tensor.name))
    {
        ensure!(
            seen.insert(name),
            InvalidInput,
            "the name {name:?} is declared twice"
        );
        ensure!(
            matches!(Size::from(name.as_str()), Size::Named(_)),
            InvalidInput,
            "the name {name:?} would be read as a number"
        );
    }
    let mut reach = Reach {
        description,
        values: vec![None; domains.len()],
    };
    // Each round settles the parameters whose aliases are all settled. What is left at the end lies on a cycle.
    while let Some(first_open) = reach.values.iter().position(Option::is_none) {
        let mut progress = false;
        for (index, (domain, name)) in domains
            .iter()
            .zip(names.iter())
            .enumerate()
            .skip(first_open)
        {
            if reach.values[index].is_none() {
                reach.values[index] = reach
                    .through_aliases(domain.extremes())
                    .map_err(|error| error.about("parameter", name))?;
                progress |= reach.values[index].is_some();
            }
        }
        ensure!(
            progress,
            InvalidInput,
            "the aliases from {:?} form a cycle",
            names[first_open]
        );
    }
    description
        .tensors
        .iter()
        .map(|tensor| {
            reach
                .check(tensor)
                .map_err(|error| error.about("tensor", &tensor.name))
        })
        .collect()
}

impl Reach<'_> {
    fn of(&self, name: &str) -> Result<&Option<Vec<Value>>> {
        let index = self
            .description
            .parameters
            .iter()
            .position(|parameter| parameter.name == name);
        index
            .map(|index| &self.values[index])
            .ok_or_else(|| invalid(format!("there is no drawn parameter {name:?}")))
    }

    /// `None` if an alias is not settled yet.
    fn through_aliases(&self, values: Vec<Value>) -> Result<Option<Vec<Value>>> {
        let (mut reached, mut seen) = (Vec::new(), BTreeSet::new());
        for value in values {
            let Value::Alias(target) = &value else {
                reached.push(value);
                continue;
            };
            let Some(more) = self.of(target)? else {
                return Ok(None);
            };
            // Without repeats, or aliases of aliases would grow exponentially.
            reached.extend(
                more.iter()
                    .filter(|value| seen.insert(value.to_string()))
                    .cloned(),
            );
        }
        Ok(Some(reached))
    }

    /// The greatest value of a size, which has to be an integer of at least `least`. A derived one is checked when
    /// drawn.
    fn most(&self, size: &Size, what: &str, least: i64) -> Result<Option<usize>> {
        let values = match size {
            Size::Fixed(size) => vec![Value::Int(i64::try_from(*size).unwrap_or(i64::MAX))],
            Size::Named(name)
                if self
                    .description
                    .derived
                    .iter()
                    .any(|(derived, _)| derived == name) =>
            {
                return Ok(None);
            }
            Size::Named(name) => self.of(name)?.clone().unwrap_or_default(),
        };
        let number = |value: &Value| match *value {
            Value::Int(value) if value >= least => Ok(usize::try_from(value).unwrap_or(usize::MAX)),
            _ => Err(invalid(format!(
                "its {what} {size} can be {value}, which is not an integer of at least {least}"
            ))),
        };
        Ok(values
            .iter()
            .map(number)
            .collect::<Result<Vec<_>>>()?
            .into_iter()
            .max())
    }

    fn check(&self, tensor: &TensorSpec) -> Result<usize> {
        for (sizes, what, least) in [(&tensor.sizes, "size", 0), (&tensor.steps, "step", 1)] {
            sizes
                .iter()
                .try_for_each(|size| self.most(size, what, least).map(drop))?;
        }
        let rank = tensor
            .rank
            .as_ref()
            .map_or(Ok(Some(tensor.sizes.len())), |rank| {
                self.most(rank, "rank", 0)
            })?
            .unwrap_or(MAX_RANK);
        ensure!(
            rank <= MAX_RANK,
            TooLarge,
            "it can have {rank} axes, over the limit of {MAX_RANK}"
        );
        for probability in tensor
            .chances
            .into_iter()
            .chain([tensor.probability_unpermuted, tensor.specials.0])
        {
            ensure!(
                (0.0..=1.0).contains(&probability),
                InvalidInput,
                "the probability {probability} is not between 0 and 1"
            );
        }
        ensure!(
            !tensor.elements.is_empty(),
            InvalidInput,
            "its range of elements {:?} is empty",
            tensor.elements
        );
        let bound = if let Source::Indices(bound) = &tensor.source {
            self.most(bound, "bound", 0)?
        } else {
            None
        };
        for dtype in self
            .through_aliases(vec![tensor.dtype.clone()])?
            .unwrap_or_default()
        {
            let Value::DType(dtype) = dtype else {
                return Err(invalid(format!(
                    "its dtype can be {dtype}, which is not a dtype"
                )));
            };
            elements::check(tensor, dtype, bound.unwrap_or(1))?;
        }
        Ok(rank)
    }
}
