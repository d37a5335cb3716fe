//! Reading a tensor's shape, steps and dtype from a case's parameters.

use super::{MAX_RANK, Parameters, Size, TensorSpec, Value};
use crate::error::{ensure, invalid};
use crate::tensor::Axes;
use crate::{DType, Result};

/// What a case's parameters make of a [`TensorSpec`], before anything else is drawn.
pub(crate) struct Resolved {
    pub(crate) shape: Axes,
    pub(crate) steps: Axes,
    pub(crate) dtype: DType,
}

/// For each size and each step of a tensor, the index of the parameter that it names.
///
/// They save each case from searching the parameters by name, and change no result. The default has
/// none.
#[derive(Debug, Default)]
pub(crate) struct Shortcuts {
    sizes: Vec<Option<usize>>,
    steps: Vec<Option<usize>>,
}

impl Shortcuts {
    /// `names` are those of all the parameters, with none repeated.
    pub(crate) fn new(spec: &TensorSpec, names: &[String]) -> Shortcuts {
        Shortcuts {
            sizes: parameter_indices(&spec.sizes, names),
            steps: parameter_indices(&spec.steps, names),
        }
    }
}

fn parameter_indices(sizes: &[Size], names: &[String]) -> Vec<Option<usize>> {
    let indices = sizes.iter().map(|size| match size {
        Size::Fixed(_) => None,
        Size::Named(wanted) => names.iter().position(|name| name == wanted),
    });
    indices.collect()
}

/// Replaces each name in `spec` with its value, and checks what could not be known before that.
pub(crate) fn resolve(
    spec: &TensorSpec,
    shortcuts: &Shortcuts,
    parameters: &Parameters,
) -> Result<Resolved> {
    let rank = match &spec.rank {
        Some(rank) => rank.get(parameters)?,
        None => spec.sizes.len(),
    };
    ensure!(
        rank <= MAX_RANK,
        TooLarge,
        "it has {rank} axes, over the limit of {MAX_RANK}"
    );

    let shape = resolve_axes(&spec.sizes, &shortcuts.sizes, rank, parameters)?;
    let steps = resolve_axes(&spec.steps, &shortcuts.steps, rank, parameters)?;
    ensure!(
        !steps.contains(&0),
        InvalidInput,
        "its steps {steps:?} must be at least 1"
    );

    let dtype = match &spec.dtype {
        Value::Alias(name) => parameters.get(name)?,
        value => value,
    };
    let &Value::DType(dtype) = dtype else {
        return Err(invalid(format!("{dtype} is not a dtype")));
    };
    Ok(Resolved {
        shape,
        steps,
        dtype,
    })
}

/// The numbers that `sizes` stand for, cut to `rank` or filled up to it with 1s.
#[inline]
fn resolve_axes(
    sizes: &[Size],
    shortcuts: &[Option<usize>],
    rank: usize,
    parameters: &Parameters,
) -> Result<Axes> {
    let mut numbers = Axes::new();
    // A size beyond the rank is never looked up, so a mistake in it does not show here.
    for (axis, size) in sizes.iter().enumerate().take(rank) {
        if let Some(&Some(index)) = shortcuts.get(axis)
            && let Value::Int(integer) = parameters.values()[index]
            && let Ok(number) = usize::try_from(integer)
        {
            numbers.push(number);
        } else {
            // The long way also words the error for a value that is no size.
            numbers.push(size.get(parameters)?);
        }
    }
    numbers.resize(rank, 1);
    Ok(numbers)
}
