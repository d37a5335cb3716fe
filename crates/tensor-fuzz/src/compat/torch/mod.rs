//! `torch.utils.benchmark.Fuzzer`: its parameters, layouts, values and counters for a seed, exactly.
//!
//! It takes the same [`Description`] as the native fuzzer, and keeps the original's quirks. A log-uniform parameter is
//! always truncated to an integer, and uses the platform's `log2` and `powf`. Equal choices merge as dictionary keys
//! do. A repeated name is allowed, and the last wins. Mistakes show only when they are drawn. The storage outside a
//! view holds more draws and no poison, and there is no byte limit unless one is set. A draw depends on all those
//! before it.
//!
//! ```
//! use tensor_fuzz::{DType, Description, compat::torch::Fuzzer};
//!
//! let mut fuzzer = Fuzzer::new(0, Description::unary(DType::F32))?;
//! let draws = fuzzer.take_layouts(10)?;
//! assert!(draws.iter().all(|(_, layouts)| layouts[0].elem_count() >= 4096));
//! assert_eq!(fuzzer.total_generated() - fuzzer.rejections(), 10);
//! # Ok::<(), tensor_fuzz::Error>(())
//! ```

use det_rng::Key;
use det_rng::compat::numpy::RandomState;
use det_rng::compat::torch::{Generator, Rules};

use crate::describe::parameter::Distribution;
use crate::describe::spec::{Resolved, Source};
use crate::error::{ensure, invalid};
use crate::generate::elements::scatter;
use crate::memory::{check_room, reserve};
use crate::tensor::layout::{allocated, strides_in_order};
use crate::tensor::storage::with_values;
use crate::{
    Case, DType, Description, Element, Error, ErrorKind, Layout, Parameters, Result, Storage,
    TensorData, TensorSpec, Value,
};

const ATTEMPTS: u32 = 1000;

/// `BinaryOpFuzzer`, which gives `y` the steps of `x`. The other presets are [`Description`]'s own.
pub fn binary(dtype: DType) -> Description {
    crate::describe::presets::binary_with(dtype, "x_step_")
}

/// `torch.utils.benchmark.Fuzzer`.
#[derive(Debug, Clone)]
pub struct Fuzzer {
    seed: u32,
    rules: Rules,
    description: Description,
    rejections: u64,
    total_generated: u64,
}

/// A tensor's view, and the allocation that it is a view of.
struct Drawn {
    view: Layout,
    allocation: Layout,
    dtype: DType,
}

impl Fuzzer {
    /// A fuzzer for a seed. For the original's `seed=None`, draw one from [`Key::from_os`].
    ///
    /// # Errors
    /// If a tensor has a parameter's name or an option that the original lacks, or weights miss 1 by over 1e-5.
    pub fn new(seed: u32, mut description: Description) -> Result<Fuzzer> {
        for tensor in &description.tensors {
            let name = &tensor.name;
            ensure!(
                !description.names().contains(name),
                InvalidInput,
                "{name:?} names both a parameter and a tensor"
            );
            let is_plain = tensor.chances == [0.0; 5]
                && tensor.specials.1.is_empty()
                && matches!(tensor.source, Source::Default | Source::Custom(_));
            ensure!(
                is_plain,
                InvalidInput,
                "the tensor {name:?} asks for layouts or values that torch's fuzzer does not have"
            );
        }
        for parameter in &mut description.parameters {
            if let Distribution::Choice(choices) = &mut parameter.distribution {
                *choices = merged(choices);
                let (name, sum) = (
                    &parameter.name,
                    choices.iter().map(|(_, weight)| weight).sum::<f64>(),
                );
                ensure!(
                    (sum - 1.0).abs() <= 1e-5,
                    InvalidInput,
                    "the weights of {name:?} sum to {sum}, not to 1"
                );
            }
        }
        Ok(Fuzzer {
            seed,
            rules: Rules::V2_13,
            description,
            rejections: 0,
            total_generated: 0,
        })
    }

    /// Follows another release of torch than 2.13 to 2.16, which matters for 16-bit floats.
    #[must_use]
    pub fn rules(self, rules: Rules) -> Fuzzer {
        Fuzzer { rules, ..self }
    }

    /// `list(fuzzer.take(n))`. Each call starts from the seed again, but the counters carry on. A custom constructor
    /// gets the shape of the allocation, which is the sizes times the steps.
    ///
    /// # Errors
    /// If a mistake in the description is drawn, 1,000 attempts in a row are rejected, or memory runs out.
    pub fn take(&mut self, n: usize) -> Result<Vec<Case>> {
        let (specs, mut cases) = (self.description.tensors.clone(), Vec::new());
        self.draw(n, |parameters, drawn, generator| {
            let tensor = |(spec, drawn): (&TensorSpec, Drawn)| {
                fill(spec, drawn, &parameters, generator)
                    .map_err(|error| error.about("tensor", &spec.name))
            };
            let tensors = specs.iter().zip(drawn).map(tensor).collect::<Result<_>>()?;
            cases.push(Case {
                parameters,
                names: specs.iter().map(|spec| spec.name.clone()).collect(),
                tensors,
                recipe: None,
                fingerprint: 0,
            });
            Ok(())
        })?;
        Ok(cases)
    }

    /// The parameters and layouts of [`Fuzzer::take`], without allocating a tensor.
    ///
    /// # Errors
    /// As that.
    pub fn take_layouts(&mut self, n: usize) -> Result<Vec<(Parameters, Vec<Layout>)>> {
        let mut draws = Vec::new();
        self.draw(n, |parameters, drawn, _| {
            draws.push((
                parameters,
                drawn.into_iter().map(|drawn| drawn.view).collect(),
            ));
            Ok(())
        })?;
        Ok(draws)
    }

    /// The attempts that were rejected.
    pub fn rejections(&self) -> u64 {
        self.rejections
    }

    /// All attempts.
    pub fn total_generated(&self) -> u64 {
        self.total_generated
    }

    /// The first over the second; 0 before any attempt.
    pub fn rejection_rate(&self) -> f64 {
        self.rejections as f64 / self.total_generated.max(1) as f64
    }

    fn draw(
        &mut self,
        n: usize,
        mut emit: impl FnMut(Parameters, Vec<Drawn>, &mut Generator) -> Result<()>,
    ) -> Result<()> {
        // All but the tensors' elements, which are checked one by one.
        check_room(
            n as u64,
            512 + 64 * self.description.names().len() + 512 * self.description.tensors.len(),
        )?;
        let mut state = RandomState::new(self.seed);
        let mut generator = Generator::new(state.randint(0..=i64::MAX)? as u64, self.rules);
        for _ in 0..n {
            let (parameters, resolved) = self.parameters(&mut state)?;
            let drawn = self
                .description
                .tensors
                .iter()
                .zip(resolved)
                .map(|(spec, resolved)| lay_out(spec, resolved, &mut state));
            emit(parameters, drawn.collect::<Result<_>>()?, &mut generator)?;
        }
        Ok(())
    }

    fn parameters(&mut self, state: &mut RandomState) -> Result<(Parameters, Vec<Resolved>)> {
        let (description, names) = (&self.description, self.description.names());
        let mut picks = vec![Value::Int(0); description.parameters.len()];
        'attempts: for attempt in 0..ATTEMPTS {
            for (pick, parameter) in picks
                .iter_mut()
                .zip(&description.parameters)
                .filter(|(_, parameter)| attempt == 0 || !parameter.strict)
            {
                *pick = sample(&parameter.distribution, state)
                    .map_err(|error| error.about("parameter", &parameter.name))?;
            }
            let admitted = description.admit(&names, picks.clone())?;
            (self.total_generated, self.rejections) =
                (self.total_generated + 1, self.rejections + 1);
            let Ok(parameters) = admitted else { continue };
            let mut all = Vec::new();
            for spec in &description.tensors {
                let resolved = spec
                    .resolve(&parameters)
                    .map_err(|error| error.about("tensor", &spec.name))?;
                if spec
                    .broken_limit(
                        &resolved.shape,
                        allocated(&resolved.shape, &resolved.steps, 0),
                        resolved.dtype,
                        u64::MAX,
                    )
                    .is_some()
                {
                    continue 'attempts;
                }
                all.push(resolved);
            }
            self.rejections -= 1;
            return Ok((parameters, all));
        }
        Err(Error::new(
            ErrorKind::Unsatisfiable,
            format!("{ATTEMPTS} attempts in a row were rejected"),
        ))
    }
}

/// As in a dictionary, 1, 1.0 and `true` are one key, which keeps its first form and its last weight.
fn merged(choices: &[(Value, f64)]) -> Vec<(Value, f64)> {
    let number = |value: &Value| {
        if let Value::Bool(flag) = value {
            Some(u8::from(*flag).into())
        } else {
            value.number()
        }
    };
    let same = |a: &Value, b: &Value| match (a, b) {
        (Value::Alias(_), _) => false,
        (Value::Int(a), Value::Int(b)) => a == b,
        _ => a == b || number(a).is_some_and(|a| Some(a) == number(b)),
    };
    let mut merged: Vec<(Value, f64)> = Vec::new();
    for (value, weight) in choices {
        match merged.iter_mut().find(|(other, _)| same(value, other)) {
            Some(earlier) => earlier.1 = *weight,
            None => merged.push((value.clone(), *weight)),
        }
    }
    merged
}

fn sample(distribution: &Distribution, state: &mut RandomState) -> Result<Value> {
    let (low, high, logarithmic) = match distribution {
        Distribution::Range {
            low: Value::Int(low),
            high: Value::Int(high),
            logarithmic: false,
        } => {
            return Ok(state.randint(*low..=*high)?.into());
        }
        Distribution::Range {
            low,
            high,
            logarithmic,
        } => (low, high, *logarithmic),
        Distribution::Choice(choices) => {
            let weights: Vec<f64> = choices.iter().map(|(_, weight)| *weight).collect();
            return Ok(choices[state.choice_with_p(&weights, 1)?[0]].0.clone());
        }
    };
    let (least, most) = low
        .number()
        .zip(high.number())
        .ok_or_else(|| invalid(format!("{low} to {high} is not a range of numbers")))?;
    if !logarithmic {
        return Ok(state.uniform(least, most)?.into());
    }
    ensure!(
        least > 0.0 && most > 0.0,
        InvalidInput,
        "a log-uniform range has to be positive, not {low} to {high}"
    );
    // The base is hidden from the compiler, which would call `exp2` instead and might get another last bit.
    let value = std::hint::black_box(2f64)
        .powf(state.uniform(least.log2(), most.log2())?)
        .trunc();
    ensure!(value < i64::MAX as f64, TooLarge, "{value} is over 64 bits");
    Ok(if value < least {
        low.clone()
    } else if value > most {
        high.clone()
    } else {
        Value::Int(value as i64)
    })
}

fn lay_out(
    spec: &TensorSpec,
    Resolved {
        shape,
        steps,
        dtype,
    }: Resolved,
    state: &mut RandomState,
) -> Result<Drawn> {
    ensure!(
        allocated(&shape, &steps, 1) <= isize::MAX as u128,
        TooLarge,
        "the shape {shape:?} is too large to count"
    );
    let extents: Vec<usize> = shape
        .iter()
        .zip(&steps)
        .map(|(size, step)| size * step)
        .collect();
    let mut allocation = Layout::row_major(&extents);
    if state.random() > spec.probability_unpermuted && shape.len() >= 2 {
        while allocation.order.is_sorted() {
            allocation.order = state.permutation(shape.len() as u64)?.into();
        }
        // torch does not copy a permuted view that is contiguous already.
        if !extents.contains(&0)
            && !allocation
                .order
                .iter()
                .filter(|&&axis| extents[axis] > 1)
                .is_sorted()
        {
            allocation.strides = strides_in_order(&allocation.order, |axis| extents[axis]);
        }
    }
    let strides = allocation
        .strides
        .iter()
        .zip(&steps)
        .map(|(stride, step)| stride.saturating_mul(*step))
        .collect();
    Ok(Drawn {
        view: Layout {
            shape,
            strides,
            offset: 0,
            order: allocation.order.clone(),
            steps,
        },
        allocation,
        dtype,
    })
}

fn fill(
    spec: &TensorSpec,
    Drawn {
        view,
        allocation,
        dtype,
    }: Drawn,
    parameters: &Parameters,
    generator: &mut Generator,
) -> Result<TensorData> {
    fn random<T: Element>(
        _: Vec<T>,
        dtype: DType,
        len: usize,
        generator: &mut Generator,
    ) -> Result<Storage> {
        let mut values = reserve(len as u64)?;
        for _ in 0..len {
            values.push(T::narrow(match dtype {
                DType::F16 => generator.rand_f16().into(),
                DType::BF16 => generator.rand_bf16().into(),
                DType::F32 => generator.rand_f32().into(),
                DType::F64 => generator.rand_f64(),
                _ => generator.randint(1..127)? as f64,
            }));
        }
        Ok(values.into())
    }
    let len = allocation.elem_count();
    let values = match spec.construct(
        allocation.shape(),
        dtype,
        parameters,
        Key::new(generator.initial_seed()),
    )? {
        Some(values) => values,
        None => with_values!(Storage::empty(dtype), none => random(none, dtype, len, generator)?),
    };
    Ok(TensorData {
        layout: view,
        storage: with_values!(values, values => scatter(&values, &allocation, len, 0.0)?.into()),
    })
}
