//! The check of gradients against finite differences.

use std::collections::BTreeMap;

use candle_core::{DType, Tensor, Var};
use det_rng::Key;

use super::Inputs;
use super::checks::or_refused;
use super::compare::{Output, index_of};
use super::view::{upload, view};
use crate::check::Outcome;
use crate::{Check, Report, Result, TensorData, Verdict};

/// Each probed element costs two calls.
const MAX_PROBES: usize = 48;

/// A floating-point input as a view of a variable.
struct Variable {
    position: usize,
    data: TensorData,
    flat: Var,
}

impl Check {
    /// Gradients that match central finite differences, for up to 48 elements of each floating-point input. A missing
    /// gradient is a failure wherever the result depends on the input.
    ///
    /// They are the gradients of the result's sum under random weights from 0.5 to 1.5, so that errors cannot cancel.
    /// `F64` inputs make the sharpest test. The default tolerance is 1e-5 for them and 2e-2 for `F32`, and shrinks with
    /// small gradients, such as a mean's, as far as rounding lets it. An element at a kink, such as `relu` at 0, or
    /// where the result is not finite, is passed over. Overlapping views are copied first.
    ///
    /// # Errors
    /// As [`Check::layouts`].
    pub fn gradients(
        &self,
        mut operation: impl FnMut(&Inputs<'_>) -> candle_core::Result<Tensor>,
    ) -> Result<Report> {
        self.run_on_tensors(|case, mut inputs| {
            let mut variables = Vec::new();
            for (position, data) in case
                .tensors()
                .iter()
                .enumerate()
                .filter(|(_, data)| data.dtype().is_float() && data.layout().elem_count() > 0)
            {
                let keeps_gradients =
                    view(upload(data.storage().clone(), self.on())?, data.layout())?.1;
                let data = if keeps_gradients {
                    data.clone()
                } else {
                    data.to_contiguous()?
                };
                let flat = Var::from_tensor(&upload(data.storage().clone(), self.on())?)?;
                inputs.tensors[position] = view(flat.as_tensor().clone(), data.layout())?.0;
                variables.push(Variable {
                    position,
                    data,
                    flat,
                });
            }
            let result = or_refused!(operation(&inputs));
            let centre = Output::of(&result)?;
            if centre.values.is_empty() || !result.dtype().is_float() {
                return Ok((Verdict::Skipped, String::new()));
            }
            let weights = Key::new(0).uniform(0.5, 1.5).tensor(
                result.shape(),
                result.dtype(),
                result.device(),
            )?;
            let store = or_refused!(
                (&result * &weights).and_then(|weighted| weighted.sum_all()?.backward())
            );
            let weights = Output::of(&weights)?.values;
            let mut rise = |inputs: &Inputs<'_>| {
                let moved = operation(inputs)
                    .ok()
                    .and_then(|result| Output::of(&result).ok())
                    .filter(|moved| moved.shape == centre.shape);
                moved.map_or(f64::NAN, |moved| {
                    moved
                        .values
                        .iter()
                        .zip(&centre.values)
                        .zip(&weights)
                        .map(|((a, b), w)| (a - b) * w)
                        .sum()
                })
            };
            let mut outcome = (Verdict::Skipped, String::new());
            for variable in &variables {
                let gradient = store
                    .get(&variable.flat)
                    .map(Output::of)
                    .transpose()?
                    .map(|gradient| gradient.values);
                let probed = self.probe(variable, gradient, &centre, inputs.clone(), &mut rise)?;
                outcome = std::cmp::min_by_key(outcome, probed, |&(verdict, _)| verdict as usize);
            }
            Ok(outcome)
        })
    }

    fn probe(
        &self,
        variable: &Variable,
        gradient: Option<Vec<f64>>,
        centre: &Output,
        mut inputs: Inputs<'_>,
        rise: &mut impl FnMut(&Inputs<'_>) -> f64,
    ) -> Result<Outcome> {
        let Variable {
            position,
            data,
            flat,
        } = variable;
        let (step, tolerance) = match flat.dtype() {
            DType::F64 => (1e-6, 1e-5),
            DType::F32 => (2e-3, 2e-2),
            _ => (6e-2, 0.3),
        };
        let (stored, layout) = (data.storage().to_f64(), data.layout());
        let elements: BTreeMap<usize, usize> = layout
            .places()
            .zip(0..)
            .step_by(layout.elem_count().div_ceil(MAX_PROBES))
            .collect();
        let mut one_side = |place: usize, step: f64| {
            let mut moved = stored.clone();
            moved[place] += step * stored[place].abs().max(1.0);
            let moved = upload(moved.into(), &candle_core::Device::Cpu)?.to_dtype(flat.dtype())?;
            let distance =
                moved.get(place)?.to_dtype(DType::F64)?.to_scalar::<f64>()? - stored[place];
            inputs.tensors[*position] = view(moved.to_device(self.on())?, layout)?.0;
            Ok::<_, crate::Error>(rise(&inputs) / distance)
        };
        let mut slopes = Vec::new();
        for (place, element) in elements {
            let (up, down) = (one_side(place, step)?, one_side(place, -step)?);
            let (middle, bend) = (up.midpoint(down), (up - down).abs());
            if middle.is_finite() && bend <= 0.1 * (1.0 + middle.abs()) {
                slopes.push(Slope {
                    place,
                    element,
                    middle,
                    bend,
                    is_one_way: up * down > 0.0,
                });
            }
        }

        // What rounding may do to a slope: the two sides show some of it, and the size of the numbers the rest.
        let size = greatest(
            centre
                .values
                .iter()
                .copied()
                .chain(slopes.iter().map(|slope| stored[slope.place])),
        );
        let rounding = greatest(
            [Some(flat.dtype()), centre.dtype]
                .into_iter()
                .flatten()
                .map(epsilon),
        );
        let noise =
            2.0 * greatest(slopes.iter().map(|slope| slope.bend)) + 8.0 * rounding * size / step;
        let scaled = tolerance * greatest(slopes.iter().map(|slope| slope.middle)) + noise;
        let (relative, absolute) = self
            .options
            .tolerance
            .map_or((tolerance, scaled.min(tolerance)), |set| (set, set));
        for &Slope {
            place,
            element,
            middle,
            bend,
            is_one_way,
        } in &slopes
        {
            let found = gradient.as_ref().map(|gradient| gradient[place]);
            // At a small kink, anything between the two sides is right. With no gradient, any slope is too much.
            let excess =
                (found.unwrap_or(0.0) - middle).abs() - (absolute + relative * middle.abs() + bend);
            // At a flat point, as x³ has, the step's own error is all that there is. Half the step shows its size.
            let is_near = excess <= 0.0
                || excess
                    <= 3.0
                        * (one_side(place, step / 2.0)?.midpoint(one_side(place, -step / 2.0)?)
                            - middle)
                            .abs();
            if !is_near || (found.is_none() && is_one_way) {
                let (name, index) = (
                    &inputs.case.names()[*position],
                    index_of(element, layout.shape()),
                );
                let found = found.map_or("missing".into(), |found| found.to_string());
                let detail = format!(
                    "the gradient of {name}{index:?} is {found}, but finite differences give {middle}"
                );
                return Ok((
                    Verdict::Disagreed,
                    detail + ", for a randomly weighted sum of the result",
                ));
            }
        }
        Ok((
            if slopes.is_empty() {
                Verdict::Skipped
            } else {
                Verdict::Agreed
            },
            String::new(),
        ))
    }
}

/// The finite differences on the two sides of one element.
struct Slope {
    place: usize,
    element: usize,
    middle: f64,
    /// How far the sides are apart.
    bend: f64,
    is_one_way: bool,
}

/// The greatest magnitude.
fn greatest(values: impl Iterator<Item = f64>) -> f64 {
    values.map(f64::abs).fold(0.0, f64::max)
}

fn epsilon(dtype: DType) -> f64 {
    match dtype {
        DType::F64 => f64::EPSILON,
        DType::F32 => f32::EPSILON.into(),
        _ => 1.0 / 128.0,
    }
}
