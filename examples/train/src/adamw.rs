//! AdamW whose state can be saved and restored. candle's own keeps its moments private, and a run
//! that resumed without them would take other steps than an unbroken one.
//!
//! For each weight it keeps two *moments*: running means of the gradient and of its square. A step
//! is
//!
//! ```text
//! weight = weight * (1 - rate * WEIGHT_DECAY) - rate * mean / (sqrt(mean_square) + EPSILON)
//! ```
//!
//! so a weight whose gradient is steady moves by the learning rate, however large that gradient
//! is. For example, a first step at rate 0.1 takes a weight of 1 with gradient 5 to
//! 0.999 - 0.1 * 5 / sqrt(25) = 0.899.

use std::collections::BTreeMap;

use candle_core::backprop::GradStore;
use candle_core::{Context, Result, Tensor, Var};

/// One of the two running means.
struct Moment {
    /// What follows a variable's name in the name of its moment.
    suffix: &'static str,
    /// The share of the old mean that a step keeps.
    beta: f64,
}

/// The mean of the gradient. Frozen: it is saved, and decides the weights.
const FIRST: Moment = Moment {
    suffix: "first",
    beta: 0.9,
};

/// The mean of the gradient's square. Frozen: it is saved, and decides the weights.
const SECOND: Moment = Moment {
    suffix: "second",
    beta: 0.98,
};

/// Keeps a weight with no gradient from dividing by zero. Frozen: it decides the weights.
const EPSILON: f64 = 1e-8;

/// How hard each weight is pulled towards zero. Frozen: it decides the weights.
const WEIGHT_DECAY: f64 = 0.01;

impl Moment {
    fn name_for(&self, variable: &str) -> String {
        format!("{variable}.{}", self.suffix)
    }
}

/// The optimiser. Its whole state is its moments and its count of steps.
pub(crate) struct AdamW {
    variables: BTreeMap<String, Var>,
    moments: BTreeMap<String, Var>,
    steps_done: u64,
}

impl AdamW {
    pub(crate) fn new(variables: BTreeMap<String, Var>) -> Result<AdamW> {
        let mut moments = BTreeMap::new();
        for (name, variable) in &variables {
            for moment in [FIRST, SECOND] {
                let zeros = Var::from_tensor(&variable.zeros_like()?)?;
                moments.insert(moment.name_for(name), zeros);
            }
        }
        Ok(AdamW {
            variables,
            moments,
            steps_done: 0,
        })
    }

    /// Updates every variable. One with no gradient is an error, since it would never be trained.
    pub(crate) fn step(&mut self, gradients: &GradStore, learning_rate: f64) -> Result<()> {
        self.steps_done += 1;

        for (name, variable) in &self.variables {
            let gradient = gradients
                .get(variable)
                .with_context(|| format!("{name} has no gradient"))?;
            let mean = self.update_moment(&FIRST, name, gradient)?;
            let mean_square = self.update_moment(&SECOND, name, &gradient.sqr()?)?;

            let scale = (mean_square.sqrt()? + EPSILON)?;
            let change = ((mean / scale)? * learning_rate)?;

            // The decay acts on the weight itself and not through the moments: the W of AdamW.
            let kept = 1.0 - learning_rate * WEIGHT_DECAY;
            let decayed = (variable.as_detached_tensor() * kept)?;
            variable.set(&(decayed - change)?)?;
        }
        Ok(())
    }

    /// Takes `value` into one running mean of a variable, and returns that mean without its bias.
    fn update_moment(&self, moment: &Moment, variable: &str, value: &Tensor) -> Result<Tensor> {
        let mean = &self.moments[&moment.name_for(variable)];
        let old_share = (mean.as_detached_tensor() * moment.beta)?;
        let new_share = (value * (1.0 - moment.beta))?;
        mean.set(&(old_share + new_share)?)?;

        // The mean starts at zero, and that zero still makes up beta^steps of it.
        let share_of_values = 1.0 - moment.beta.powf(self.steps_done as f64);
        mean.as_detached_tensor() / share_of_values
    }

    /// `NAME.first` and `NAME.second` for each variable. To restore them, [`Var::set`] each.
    pub(crate) fn moments(&self) -> &BTreeMap<String, Var> {
        &self.moments
    }

    pub(crate) fn steps_done(&self) -> u64 {
        self.steps_done
    }

    pub(crate) fn set_steps_done(&mut self, steps_done: u64) {
        self.steps_done = steps_done;
    }
}

#[cfg(test)]
mod tests {
    use candle_core::Device;
    use candle_nn::{Optimizer, ParamsAdamW};

    use super::*;

    fn optimiser_of(variable: &Var) -> Result<AdamW> {
        AdamW::new(BTreeMap::from([("x".into(), variable.clone())]))
    }

    #[test]
    fn the_worked_example_holds() -> Result<()> {
        let weight = Var::new(1f64, &Device::Cpu)?;
        let loss = (weight.as_tensor() * 5.0)?;
        optimiser_of(&weight)?.step(&loss.backward()?, 0.1)?;
        assert!((weight.to_scalar::<f64>()? - 0.899).abs() < 1e-9);
        Ok(())
    }

    #[test]
    fn matches_candles_own() -> Result<()> {
        let start = [1f64, -2.0, 0.5];
        let ours = Var::new(&start, &Device::Cpu)?;
        let theirs = Var::new(&start, &Device::Cpu)?;
        let parameters = ParamsAdamW {
            lr: 0.1,
            beta1: FIRST.beta,
            beta2: SECOND.beta,
            eps: EPSILON,
            weight_decay: WEIGHT_DECAY,
        };
        let mut optimiser = optimiser_of(&ours)?;
        let mut reference = candle_nn::AdamW::new(vec![theirs.clone()], parameters)?;

        for _ in 0..20 {
            optimiser.step(&ours.sin()?.sum_all()?.backward()?, 0.1)?;
            reference.backward_step(&theirs.sin()?.sum_all()?)?;
        }

        let difference = (ours.as_tensor() - theirs.as_tensor())?;
        assert!(difference.abs()?.sum_all()?.to_scalar::<f64>()? < 1e-12);
        Ok(())
    }
}
