//! The check of gradients against finite differences.
//!
//! The result is reduced to one number, its *objective*: the sum of its elements under random
//! weights. One backward pass gives the objective's gradient for every input. Some elements of each
//! input are then *probed*: nudged up and down, with the operation run again each time, to measure
//! the slope that the gradient should match. [`differences`](super::differences) says how near is
//! near enough.
//!
//! A plain sum would not do. That of a softmax is constant, so a backward pass that gave only zeros
//! would match it.
//!
//! **The variable is the storage, not the view.** The operation gets a view of it with the fuzzed
//! layout, so its backward pass meets that layout too. A nudge changes one place of the storage. In
//! a broadcast view that moves several elements at once, and the place's gradient sums the same
//! ones.
//!
//! # Example
//!
//! The operation is x² on the one `F64` element 3, whose weight is w. The nudge is 3e-6.
//!
//! | | Value |
//! |---|---|
//! | slope above | (6 + 3e-6) w |
//! | slope below | (6 − 3e-6) w |
//! | their middle | 6 w |
//! | error allowed | under 1e-4 w |
//!
//! So a backward pass that gives 6 w agrees, and one that gives 6.03 w does not.

use std::collections::BTreeMap;

use candle_core::backprop::GradStore;
use candle_core::{DType, Device, Tensor, Var};
use det_rng::Key;

use super::compare::{Output, index_of};
use super::differences::{Allowance, Precision, Slope};
use super::halt::Halt;
use super::tensors::Inputs;
use super::view::{self, upload};
use crate::check::Outcome;
use crate::{Layout, Result, TensorData};

/// Free: the most elements of one input that are probed. Each costs two calls of the operation.
const MAX_PROBES: usize = 48;

/// Free: the least weight. It is far from 0, so every element of the result counts.
const MIN_WEIGHT: f64 = 0.5;
/// Free: the top of the weights' range.
const MAX_WEIGHT: f64 = 1.5;

/// The code under test.
type Operation<'a> = dyn FnMut(&Inputs<'_>) -> candle_core::Result<Tensor> + 'a;

/// Judges the gradients of `operation` on one case.
pub(super) fn judge(
    operation: &mut Operation<'_>,
    mut inputs: Inputs<'_>,
    device: &Device,
    tolerance: Option<f64>,
) -> Result<Outcome, Halt> {
    let variables = make_variables(&mut inputs, device)?;

    let result = operation(&inputs).map_err(Halt::Refusal)?;
    let unnudged = Output::of(&result)?;
    // An empty result, or one of integers, has no gradient to check.
    if unnudged.values.is_empty() || !result.dtype().is_float() {
        return Ok(Outcome::SKIPPED);
    }

    // The backward pass is under test too, so its error is a refusal.
    let weights = random_weights(&result)?;
    let gradients = backward(&result, &weights).map_err(Halt::Refusal)?;

    let mut objective = Objective {
        operation,
        unnudged,
        // Read back from the tensor, so these are the rounded weights that the backward pass used.
        weights: Output::of(&weights)?.values,
    };
    let mut outcome = Outcome::SKIPPED;
    for variable in &variables {
        // A gradient is missing where the result does not use the variable, which is right, or
        // where something such as a `detach` cuts it off. The probes tell the two apart.
        let gradient = match gradients.get(&variable.storage) {
            Some(gradient) => Some(Output::of(gradient)?.values),
            None => None,
        };
        let mut prober = Prober::new(&mut objective, variable, inputs.clone(), device);
        let probed = prober.judge(gradient.as_deref(), tolerance)?;
        // The lower precedence says more. So one input that disagrees decides the case, and it is
        // skipped only if every input is.
        if probed.verdict.precedence() < outcome.verdict.precedence() {
            outcome = probed;
        }
    }
    Ok(outcome)
}

/// A floating-point input, as a view of a storage that candle tracks.
struct Variable {
    /// Which of the case's tensors it is.
    input: usize,
    data: TensorData,
    storage: Var,
}

/// Replaces each input that can have a gradient with a view of a variable.
fn make_variables(inputs: &mut Inputs<'_>, device: &Device) -> Result<Vec<Variable>> {
    let mut variables = Vec::new();
    for (input, data) in inputs.case.tensors().iter().enumerate() {
        if !data.dtype().is_float() || data.layout().elem_count() == 0 {
            continue;
        }

        // Where candle's gradient through the view itself is wrong, the operation would get the
        // blame. It is given a copy instead.
        let trial = view::of_flat(&upload(data.storage().clone(), device)?, data.layout())?;
        let data = if trial.is_differentiable {
            data.clone()
        } else {
            data.to_contiguous()?
        };

        let storage = Var::from_tensor(&upload(data.storage().clone(), device)?)?;
        inputs.tensors[input] = view::of_flat(&storage, data.layout())?.tensor;
        variables.push(Variable {
            input,
            data,
            storage,
        });
    }
    Ok(variables)
}

/// The key is fixed, so that a replayed case is judged as it was the first time.
fn random_weights(result: &Tensor) -> Result<Tensor> {
    let fill = Key::new(0).uniform(MIN_WEIGHT, MAX_WEIGHT);
    Ok(fill.tensor(result.shape(), result.dtype(), result.device())?)
}

fn backward(result: &Tensor, weights: &Tensor) -> candle_core::Result<GradStore> {
    (result * weights)?.sum_all()?.backward()
}

/// The weighted sum of the operation's result.
struct Objective<'a> {
    operation: &'a mut Operation<'a>,
    /// The result on the case's own inputs.
    unnudged: Output,
    weights: Vec<f64>,
}

impl Objective<'_> {
    /// How much higher the objective is on `nudged` inputs. It is NaN if the operation fails on
    /// them or gives another shape, so that the element is passed over.
    fn rise(&mut self, nudged: &Inputs<'_>) -> f64 {
        let Ok(result) = (self.operation)(nudged) else {
            return f64::NAN;
        };
        let output = match Output::of(&result) {
            Ok(output) if output.shape == self.unnudged.shape => output,
            _ => return f64::NAN,
        };

        // Subtracting before summing keeps a small change from drowning in the rounding of a large
        // sum: the elements that did not move give exactly 0.
        let pairs = output.values.iter().zip(&self.unnudged.values);
        let changes = pairs.map(|(after, before)| after - before);
        let weighted = changes.zip(&self.weights);
        weighted.map(|(change, weight)| change * weight).sum()
    }
}

/// An element whose slope could be measured.
struct Probe {
    place: usize,
    /// Its number in row-major order.
    element: usize,
    slope: Slope,
}

/// Measures the objective's slopes along the places of one variable.
struct Prober<'a, 'operation> {
    objective: &'a mut Objective<'operation>,
    variable: &'a Variable,
    /// The variable's storage, before any nudge.
    stored: Vec<f64>,
    /// The case's inputs, of which the variable's is replaced for each nudge.
    inputs: Inputs<'a>,
    device: &'a Device,
}

impl<'a, 'operation> Prober<'a, 'operation> {
    fn new(
        objective: &'a mut Objective<'operation>,
        variable: &'a Variable,
        inputs: Inputs<'a>,
        device: &'a Device,
    ) -> Self {
        Prober {
            objective,
            variable,
            stored: variable.data.storage().to_f64(),
            inputs,
            device,
        }
    }

    /// Judges the variable's gradient, which has a value for each place, or is missing.
    fn judge(&mut self, gradient: Option<&[f64]>, tolerance: Option<f64>) -> Result<Outcome> {
        let precision = Precision::of(self.variable.storage.dtype());

        let mut probes = Vec::new();
        for (place, element) in places_to_probe(self.variable.data.layout()) {
            let slope = self.slope(place, precision.nudge)?;
            // This drops a kink, and also a nudge that made the operation fail or give NaN.
            if slope.is_smooth() {
                probes.push(Probe {
                    place,
                    element,
                    slope,
                });
            }
        }
        if probes.is_empty() {
            return Ok(Outcome::SKIPPED);
        }

        // All the slopes are measured before any is judged, since the default allowance depends on
        // the steepest.
        let allowance = match tolerance {
            Some(tolerance) => Allowance::fixed(tolerance),
            None => self.scaled_allowance(&probes, &precision),
        };
        for probe in &probes {
            let found = gradient.map(|gradient| gradient[probe.place]);
            if !self.agrees(probe, found, &allowance, precision.nudge)? {
                return Ok(self.disagreement(probe, found));
            }
        }
        Ok(Outcome::AGREED)
    }

    /// The default allowance, which follows the size of the slopes and of the numbers behind them.
    fn scaled_allowance(&self, probes: &[Probe], precision: &Precision) -> Allowance {
        let result = &self.objective.unnudged;
        let probed_values = probes.iter().map(|probe| self.stored[probe.place]);
        let values = result.values.iter().copied().chain(probed_values);
        let slopes: Vec<Slope> = probes.iter().map(|probe| probe.slope).collect();
        Allowance::scaled(precision, result.dtype, values, &slopes)
    }

    /// Whether the gradient that was `found` at a probe matches its slope.
    fn agrees(
        &mut self,
        probe: &Probe,
        found: Option<f64>,
        allowance: &Allowance,
        nudge: f64,
    ) -> Result<bool> {
        // A missing gradient is 0 to whatever trains the model.
        let excess = allowance.excess(found.unwrap_or(0.0), probe.slope);
        // A gradient of NaN gives an excess of NaN, which fails both comparisons.
        let mut is_near = excess <= 0.0;
        if !is_near {
            // Only here is it worth two more calls to learn the error of the nudge itself.
            let finer = self.slope(probe.place, nudge / 2.0)?;
            is_near = excess <= probe.slope.nudge_error(finer);
        }

        // However slight a slope is, it shows that there has to be a gradient.
        let is_lost = found.is_none() && probe.slope.is_one_way();
        Ok(is_near && !is_lost)
    }

    fn slope(&mut self, place: usize, nudge: f64) -> Result<Slope> {
        Ok(Slope {
            above: self.one_side(place, nudge)?,
            below: self.one_side(place, -nudge)?,
        })
    }

    /// The slope between the case's own inputs and those with one place nudged.
    fn one_side(&mut self, place: usize, nudge: f64) -> Result<f64> {
        // The nudge grows with a large value, or rounding would swallow it.
        let before = self.stored[place];
        let mut nudged = self.stored.clone();
        nudged[place] += nudge * before.abs().max(1.0);

        // The dtype rounds the nudge, so the distance is read back from the tensor.
        let dtype = self.variable.storage.dtype();
        let nudged = upload(nudged.into(), &Device::Cpu)?.to_dtype(dtype)?;
        let after: f64 = nudged.get(place)?.to_dtype(DType::F64)?.to_scalar()?;

        let view = view::of_flat(&nudged.to_device(self.device)?, self.variable.data.layout())?;
        self.inputs.tensors[self.variable.input] = view.tensor;
        // For a nudge downwards the distance is negative, so both sides give a slope of the same
        // sign on a straight line.
        Ok(self.objective.rise(&self.inputs) / (after - before))
    }

    fn disagreement(&self, probe: &Probe, found: Option<f64>) -> Outcome {
        let name = &self.inputs.case.names()[self.variable.input];
        let index = index_of(probe.element, self.variable.data.layout().shape());
        let found = match found {
            Some(gradient) => gradient.to_string(),
            None => "missing".into(),
        };
        let expected = probe.slope.middle();
        Outcome::disagreed(format!(
            "the gradient of {name}{index:?} is {found}, but finite differences give {expected}, \
             for a randomly weighted sum of the result"
        ))
    }
}

/// The places of up to [`MAX_PROBES`] evenly spread elements, each with the number of the element.
/// A place that several of them share is listed once.
fn places_to_probe(layout: &Layout) -> BTreeMap<usize, usize> {
    // At least 1, as `step_by` needs, since an empty input is never a variable.
    let interval = layout.elem_count().div_ceil(MAX_PROBES);
    let mut elements_by_place = BTreeMap::new();
    for (element, place) in layout.places().enumerate().step_by(interval) {
        elements_by_place.insert(place, element);
    }
    elements_by_place
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Description, Fuzzer, TensorSpec, Verdict};

    /// The verdict on x² at 3, with a backward pass that gives `6 + error`.
    fn verdict(error: f64) -> Result<Verdict> {
        let x = TensorSpec::new("x", [1])
            .dtype(DType::F64)
            .constructor(|_| Ok(vec![3.0].into()));
        let check = Fuzzer::new(Key::new(0), Description::new().tensor(x))?.check(1);
        let report = check.gradients(|inputs| {
            let x = &inputs["x"];
            let zero_with_slope_one = x.sub(&x.detach())?;
            x.sqr()? + zero_with_slope_one * error
        })?;
        Ok(report.verdict())
    }

    #[test]
    fn the_worked_example() -> Result<()> {
        assert_eq!(verdict(0.0)?, Verdict::Agreed);
        assert_eq!(verdict(1e-4)?, Verdict::Disagreed);
        assert_eq!(verdict(0.03)?, Verdict::Disagreed);
        Ok(())
    }
}
