//! The check of gradients against finite differences.

use std::collections::BTreeMap;

use candle_core::{DType, Tensor, Var};
use det_rng::Key;

use super::Inputs;
use super::checks::or_refused;
use super::compare::{Output, index_of, is_close};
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
    /// `F64` inputs make the sharpest test; the default tolerance is 1e-5 for them and 2e-2 for `F32`. An element at a
    /// kink, such as `relu` at 0, or where the result is not finite, is skipped. Overlapping views are copied first.
    ///
    /// # Errors
    /// As [`Check::layouts`].
    pub fn gradients(&self, mut operation: impl FnMut(&Inputs<'_>) -> candle_core::Result<Tensor>) -> Result<Report> {
        self.run_on_tensors(|case, mut inputs| {
            let mut variables = Vec::new();
            for (position, data) in case
                .tensors()
                .iter()
                .enumerate()
                .filter(|(_, data)| data.dtype().is_float() && data.layout().elem_count() > 0)
            {
                let keeps_gradients = view(upload(data.storage().clone(), self.on())?, data.layout())?.1;
                let data = if keeps_gradients { data.clone() } else { data.to_contiguous()? };
                let flat = Var::from_tensor(&upload(data.storage().clone(), self.on())?)?;
                inputs.tensors[position] = view(flat.as_tensor().clone(), data.layout())?.0;
                variables.push(Variable { position, data, flat });
            }
            let result = or_refused!(operation(&inputs));
            let centre = Output::of(&result)?;
            if centre.values.is_empty() || !result.dtype().is_float() {
                return Ok((Verdict::Refused, "the result has no floating-point elements".into()));
            }
            // Random weights make one number of the result without letting errors cancel.
            let weights = Key::new(0).uniform(0.5, 1.5).tensor(result.shape(), result.dtype(), result.device())?;
            let store = or_refused!((&result * &weights).and_then(|weighted| weighted.sum_all()?.backward()));
            let weights = Output::of(&weights)?.values;
            let mut rise = |inputs: &Inputs<'_>| {
                let moved = operation(inputs)
                    .ok()
                    .and_then(|result| Output::of(&result).ok())
                    .filter(|moved| moved.shape == centre.shape);
                moved.map_or(f64::NAN, |moved| {
                    moved.values.iter().zip(&centre.values).zip(&weights).map(|((a, b), w)| (a - b) * w).sum()
                })
            };
            let mut outcome = (Verdict::Refused, "no element could be probed".to_owned());
            for variable in &variables {
                let gradient = store.get(&variable.flat).map(Output::of).transpose()?.map(|gradient| gradient.values);
                outcome = outcome.min(self.probe(variable, gradient, inputs.clone(), &mut rise)?);
            }
            Ok(outcome)
        })
    }

    fn probe(
        &self,
        variable: &Variable,
        gradient: Option<Vec<f64>>,
        mut inputs: Inputs<'_>,
        rise: &mut impl FnMut(&Inputs<'_>) -> f64,
    ) -> Result<Outcome> {
        let Variable { position, data, flat } = variable;
        let (step, tolerance) = match flat.dtype() {
            DType::F64 => (1e-6, 1e-5),
            DType::F32 => (2e-3, 2e-2),
            _ => (6e-2, 0.3),
        };
        let (tolerance, stored, layout) =
            (self.options.tolerance.unwrap_or(tolerance), data.storage().to_f64(), data.layout());
        let elements: BTreeMap<usize, usize> =
            layout.places().zip(0..).step_by(layout.elem_count().div_ceil(MAX_PROBES)).collect();
        let mut outcome = (Verdict::Refused, "no element could be probed".into());
        for (place, element) in elements {
            let mut slope = |direction: f64| {
                let mut moved = stored.clone();
                moved[place] += direction * step * stored[place].abs().max(1.0);
                let moved = upload(moved.into(), &candle_core::Device::Cpu)?.to_dtype(flat.dtype())?;
                let distance = moved.get(place)?.to_dtype(DType::F64)?.to_scalar::<f64>()? - stored[place];
                inputs.tensors[*position] = view(moved.to_device(self.on())?, layout)?.0;
                Ok::<_, crate::Error>(rise(&inputs) / distance)
            };
            let (up, down) = (slope(1.0)?, slope(-1.0)?);
            let (expected, bend) = (up.midpoint(down), (up - down).abs());
            if !expected.is_finite() || bend > 0.1 * (1.0 + expected.abs()) {
                continue;
            }
            // At a small kink, anything between the two sides is right.
            let found = gradient.as_ref().map(|gradient| gradient[place]);
            // With no gradient at all, any slope is too much.
            let is_lost = found.is_none() && up * down > 0.0;
            if is_lost || !is_close(found.unwrap_or(0.0), expected, tolerance + bend / (1.0 + expected.abs())) {
                let (name, index) = (&inputs.case.names()[*position], index_of(element, layout.shape()));
                let found = found.map_or("missing".into(), |found| found.to_string());
                return Ok((
                    Verdict::Disagreed,
                    format!("the gradient of {name}{index:?} is {found}, but finite differences give {expected}"),
                ));
            }
            outcome = (Verdict::Agreed, String::new());
        }
        Ok(outcome)
    }
}
