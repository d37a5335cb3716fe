//! The gradients of a model's own variables.
//!
//! A model holds its variables itself, so they are nudged in place. **Each is put back** before the
//! next has its turn, and all of them on the way out, by an error or a panic too.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::fmt;

use candle_core::backprop::GradStore;
use candle_core::{DType, Tensor, Var};
use det_rng::Key;

use super::case::has_gradient;
use super::climb;
use super::directions;
use super::objective::{self, Objective};
use super::prober::{Prober, Subject};
use super::probes::{self, Fault, Finding};
use crate::candle::compare::Output;
use crate::candle::settings::Settings;
use crate::check::Outcome;
use crate::error::ensure;
use crate::{Layout, Result, Verdict};

/// The caller's forward pass.
type Loss<'a> = dyn FnMut() -> candle_core::Result<Tensor> + 'a;

/// Checks a model's gradients against finite differences, and names each variable whose gradient is
/// wrong or missing.
///
/// ```
/// use tensor_fuzz::candle_core::{Device, Var};
/// use tensor_fuzz::{ModelCheck, Verdict};
///
/// let weight = Var::new(&[0.5f32, -1.0, 2.0], &Device::Cpu)?;
/// let bias = Var::new(&[0.1f32, 0.2, 0.3], &Device::Cpu)?;
/// let check = ModelCheck::new([("weight", &weight), ("bias", &bias)]);
///
/// check.gradients(|| weight.tanh()?.add(&bias)?.sqr()?.mean_all())?.assert_passed();
///
/// let report = check.gradients(|| weight.detach().tanh()?.add(&bias)?.sqr()?.mean_all())?;
/// assert_eq!(Vec::from_iter(report.names(Verdict::Disagreed)), ["weight"]);
/// # Ok::<(), tensor_fuzz::Error>(())
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct ModelCheck {
    variables: Vec<(String, Var)>,
    settings: Settings,
}

impl ModelCheck {
    /// A check of these variables, in any order. Leave out those that are frozen on purpose.
    ///
    /// For candle-nn's `VarMap`, pass `map.data().lock().unwrap().iter()`. Do so in a statement of
    /// its own, so that the lock is released before the model runs.
    pub fn new(
        variables: impl IntoIterator<Item = (impl AsRef<str>, impl Borrow<Var>)>,
    ) -> ModelCheck {
        let mut named = Vec::new();
        for (name, variable) in variables {
            named.push((name.as_ref().into(), variable.borrow().clone()));
        }
        ModelCheck {
            variables: named,
            settings: Settings::default(),
        }
    }

    /// As [`Check::tolerance`](crate::Check::tolerance).
    pub fn tolerance(mut self, tolerance: f64) -> ModelCheck {
        self.settings.tolerance = Some(tolerance);
        self
    }

    /// As [`Check::step`](crate::Check::step).
    pub fn step(mut self, step: f64) -> ModelCheck {
        self.settings.step = Some(step);
        self
    }

    /// Judges each variable as [`Check::gradients`](crate::Check::gradients) judges an input. The
    /// variables have their own values again afterwards, even if `loss` fails or panics.
    ///
    /// `loss` runs the whole forward pass, and has to give the same result for the same values:
    /// turn dropout off, or draw it from a key. If it gives more than one number, they are summed
    /// under random weights. The loss of each token makes a sharper test than their mean.
    ///
    /// It runs up to about 250 times for each variable, so use a small model and a small batch.
    /// `F32` shows a gradient that is off by several percent, and `F64` far less.
    ///
    /// The rounding of the loss can hide a variable's slopes, as in `F32` behind weights as small
    /// as 0.02. Unless you set a tolerance, the variable is then moved further, the way that its
    /// gradient points. That shows only gross faults, such as a wrong sign or a factor of 4. In 16
    /// bits, or if that too shows no slope, the variable is [skipped](ModelReport::names), which
    /// does not fail the check. Use `F64`, or larger weights.
    ///
    /// # Errors
    /// If there are no variables, or two of one name; if the tolerance or the step is refused; if
    /// `loss` or its backward pass fails on the variables' own values; or if the loss is empty, of
    /// integers, not finite, or not the same twice.
    pub fn gradients(
        &self,
        mut loss: impl FnMut() -> candle_core::Result<Tensor>,
    ) -> Result<ModelReport> {
        self.settings.validate()?;
        let originals = self.originals()?;

        let result = loss()?;
        let weights = weights_of(&result)?;
        let objective = Objective::new(&result, &weights)?;
        let gradients = objective::backward(&result, &weights)?;
        check_steady(&objective, &mut loss)?;

        let mut outcomes = BTreeMap::new();
        for (&name, original) in &originals {
            let outcome = self.judge(name, original, &gradients, &objective, &mut loss)?;
            original.restore()?;
            outcomes.insert(name.into(), outcome);
        }
        Ok(ModelReport { outcomes })
    }

    /// All are copied before the first run, since a forward pass may itself change some, as a batch
    /// norm does its running statistics.
    fn originals(&self) -> Result<BTreeMap<&str, Original<'_>>> {
        ensure!(
            !self.variables.is_empty(),
            InvalidInput,
            "a check of 0 variables could not fail"
        );
        let mut originals = BTreeMap::new();
        for (name, variable) in &self.variables {
            let values = variable.detach().copy()?;
            let earlier = originals.insert(name.as_str(), Original { variable, values });
            ensure!(
                earlier.is_none(),
                InvalidInput,
                "two variables have the name {name:?}"
            );
        }
        Ok(originals)
    }

    fn judge(
        &self,
        name: &str,
        original: &Original<'_>,
        gradients: &GradStore,
        objective: &Objective,
        loss: &mut Loss<'_>,
    ) -> Result<Outcome> {
        let variable = original.variable;
        let dtype = variable.dtype();
        let can_be_nudged = matches!(dtype, DType::F16 | DType::BF16 | DType::F32 | DType::F64);
        if !can_be_nudged || variable.elem_count() == 0 {
            let shape = variable.dims();
            let detail = format!("{name} is {dtype:?} {shape:?}, which cannot be nudged");
            return Ok(skipped(detail));
        }

        let subject = Subject {
            name,
            layout: &Layout::row_major(variable.dims()),
            dtype,
            stored: Output::of(&original.values)?.values,
            gradient: objective::gradient_of(variable, gradients)?,
        };
        let rerun = &mut |storage: Tensor| {
            let nudged = storage.reshape(variable.shape())?;
            variable.set(&nudged.to_device(variable.device())?)?;
            Ok(loss().ok())
        };
        let mut prober = Prober::new(&subject, objective, self.settings, rerun)?;
        // Keyed by the name, so that adding a variable changes no other's verdict.
        let key = Key::new(0).child(name);
        let mut finding = probes::judge(&mut prober, key)?;

        let is_missing = subject.gradient.is_none();
        // A tolerance that the caller set lets slight gradients be anything.
        if matches!(finding, Finding::Flat) && !is_missing && self.settings.tolerance.is_none() {
            finding = climb::judge(&mut prober)?;
        }
        Ok(match finding {
            Finding::Wrong(Fault { what, hint }) => Outcome::disagreed(what + &hint),
            _ if is_missing && directions::has_effect(&mut prober, key.child("effect"))? => {
                let detail =
                    format!("the gradient of {name} is missing, but the loss depends on it");
                Outcome::disagreed(detail)
            }
            _ if is_missing => skipped(format!(
                "{name} has no gradient, and the loss does not depend on it"
            )),
            Finding::Right => Outcome::AGREED,
            Finding::Flat => skipped(format!("the slopes of {name} are too slight to measure")),
            Finding::Unmeasured => skipped(format!(
                "every nudge of {name} meets a kink, an error or a loss that is not finite"
            )),
        })
    }
}

fn skipped(detail: String) -> Outcome {
    Outcome {
        verdict: Verdict::Skipped,
        detail,
    }
}

/// One number has the weight 1, so that the report gives the gradients that an optimiser gets.
fn weights_of(loss: &Tensor) -> Result<Tensor> {
    ensure!(
        has_gradient(loss),
        InvalidInput,
        "the loss is {:?} {:?}, which has no gradient",
        loss.dtype(),
        loss.dims()
    );
    if loss.elem_count() == 1 {
        return Ok(loss.ones_like()?);
    }
    objective::random_weights(loss)
}

/// Checks that only a nudge can change the loss. Noise would otherwise pass for slopes and kinks.
fn check_steady(objective: &Objective, loss: &mut Loss<'_>) -> Result<()> {
    let again = Output::of(&loss()?)?;
    for (first, second) in objective.unnudged.values.iter().zip(again.values) {
        ensure!(
            first.is_finite(),
            InvalidInput,
            "the loss is {first}, so it has no slopes"
        );
        ensure!(
            *first == second,
            InvalidInput,
            "the loss is {first} and then {second} on the same variables; turn off what is random \
             in it, such as dropout"
        );
    }
    Ok(())
}

/// A variable and the values that it came with, which it gets back when this is dropped.
struct Original<'a> {
    variable: &'a Var,
    values: Tensor,
}

impl Original<'_> {
    fn restore(&self) -> Result<()> {
        Ok(self.variable.set(&self.values)?)
    }
}

impl Drop for Original<'_> {
    fn drop(&mut self) {
        // A drop cannot report an error. Only a failing device gives one here, and the check has
        // then met it already.
        _ = self.restore();
    }
}

/// What a [`ModelCheck`] found. It displays a line for each variable that did not agree.
#[derive(Debug, Clone)]
#[must_use = "a check proves nothing until its report is read; call `assert_passed`"]
pub struct ModelReport {
    outcomes: BTreeMap<String, Outcome>,
}

impl ModelReport {
    /// The variables that earned this verdict, in the order of their names.
    ///
    /// A variable [disagreed](Verdict::Disagreed) if its gradient is wrong, or is missing although
    /// the loss depends on it. It is [skipped](Verdict::Skipped) if no slope of it could be told
    /// from 0, as when the loss does not use it. The others [agreed](Verdict::Agreed).
    pub fn names(&self, verdict: Verdict) -> impl Iterator<Item = &str> {
        let outcomes = self.outcomes.iter();
        let earned = outcomes.filter(move |(_, outcome)| outcome.verdict == verdict);
        earned.map(|(name, _)| name.as_str())
    }

    /// Whether some variable agreed and none disagreed. Others may have been skipped, since a right
    /// gradient can be 0. To be sure that each was judged, look at those [names](Self::names) too.
    pub fn passed(&self) -> bool {
        self.names(Verdict::Agreed).count() > 0 && self.names(Verdict::Disagreed).count() == 0
    }

    /// For tests.
    ///
    /// # Panics
    /// With the whole report, unless the check [passed](ModelReport::passed).
    #[track_caller]
    pub fn assert_passed(&self) {
        assert!(self.passed(), "{self}");
    }
}

impl fmt::Display for ModelReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "of {} variables", self.outcomes.len())?;
        for verdict in [Verdict::Disagreed, Verdict::Agreed, Verdict::Skipped] {
            let count = self.names(verdict).count();
            if count > 0 {
                write!(f, ", {count} {verdict}")?;
            }
        }
        for verdict in [Verdict::Disagreed, Verdict::Skipped] {
            for name in self.names(verdict) {
                write!(f, "\n{verdict}: {}", self.outcomes[name].detail)?;
            }
        }
        Ok(())
    }
}
