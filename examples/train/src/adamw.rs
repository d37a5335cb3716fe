//! AdamW whose moments can be saved and restored, which candle's own hides.

use std::collections::BTreeMap;

use candle_core::backprop::GradStore;
use candle_core::{Context, Result, Tensor, Var};

const BETAS: [f64; 2] = [0.9, 0.98];
const EPSILON: f64 = 1e-8;
const WEIGHT_DECAY: f64 = 0.01;

pub(crate) struct AdamW {
    variables: BTreeMap<String, Var>,
    /// `NAME.first` and `NAME.second` for each variable. With the count of steps, this is the whole state.
    pub(crate) moments: BTreeMap<String, Var>,
    pub(crate) steps: u64,
}

impl AdamW {
    pub(crate) fn new(variables: BTreeMap<String, Var>) -> Result<AdamW> {
        let mut moments = BTreeMap::new();
        for (name, variable) in &variables {
            for order in ["first", "second"] {
                moments.insert(
                    format!("{name}.{order}"),
                    Var::from_tensor(&variable.zeros_like()?)?,
                );
            }
        }
        Ok(AdamW {
            variables,
            moments,
            steps: 0,
        })
    }

    pub(crate) fn step(&mut self, gradients: &GradStore, learning_rate: f64) -> Result<()> {
        self.steps += 1;
        for (name, variable) in &self.variables {
            let gradient = gradients
                .get(variable)
                .with_context(|| format!("{name} has no gradient"))?;
            // Updates a running mean, and returns it without its bias towards zero.
            let update = |order: &str, beta: f64, value: Tensor| {
                let moment = &self.moments[&format!("{name}.{order}")];
                moment.set(&((moment.as_detached_tensor() * beta)? + (value * (1.0 - beta))?)?)?;
                moment.as_detached_tensor() / (1.0 - beta.powf(self.steps as f64))
            };
            let (first, second) = (
                update("first", BETAS[0], gradient.clone())?,
                update("second", BETAS[1], gradient.sqr()?)?,
            );
            let change = ((first / (second.sqrt()? + EPSILON)?)? * learning_rate)?;
            variable.set(
                &((variable.as_detached_tensor() * (1.0 - learning_rate * WEIGHT_DECAY))?
                    - change)?,
            )?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use candle_core::Device;
    use candle_nn::{Optimizer, ParamsAdamW};

    use super::*;

    #[test]
    fn matches_candles_own() -> Result<()> {
        let [ours, theirs] = [(); 2].map(|()| Var::new(&[1f64, -2.0, 0.5], &Device::Cpu).unwrap());
        let parameters = ParamsAdamW {
            lr: 0.1,
            beta1: BETAS[0],
            beta2: BETAS[1],
            eps: EPSILON,
            weight_decay: WEIGHT_DECAY,
        };
        let mut reference = candle_nn::AdamW::new(vec![theirs.clone()], parameters)?;
        let mut optimiser = AdamW::new([("x".into(), ours.clone())].into())?;
        for _ in 0..20 {
            optimiser.step(&ours.sin()?.sum_all()?.backward()?, 0.1)?;
            reference.backward_step(&theirs.sin()?.sum_all()?)?;
        }
        assert!(
            (ours.as_tensor() - theirs.as_tensor())?
                .abs()?
                .sum_all()?
                .to_scalar::<f64>()?
                < 1e-12
        );
        Ok(())
    }
}
