//! torch's `FuzzedParameter`.

use std::hint::black_box;

use det_rng::compat::numpy::RandomState;

use crate::describe::{Choice, Distribution};
use crate::error::{ensure, invalid};
use crate::{Result, Value};

/// Frozen: the original refuses weights whose sum is further than this from 1.
const WEIGHT_TOLERANCE: f64 = 1e-5;

/// The choices as the original holds them: in a dictionary, where a repeated value keeps its first
/// form and its last weight.
pub(super) fn merge_equal(choices: &[Choice]) -> Vec<Choice> {
    let mut merged: Vec<Choice> = Vec::new();
    for choice in choices {
        let mut earlier_choices = merged.iter_mut();
        match earlier_choices.find(|earlier| is_same_entry(&choice.value, &earlier.value)) {
            Some(earlier) => earlier.weight = choice.weight,
            None => merged.push(choice.clone()),
        }
    }
    merged
}

/// Whether two values are one entry of a Python dictionary, as 1, 1.0 and `True` are.
fn is_same_entry(first: &Value, second: &Value) -> bool {
    match (first, second) {
        // Each alias is an object of its own, whatever it names.
        (Value::Alias(_), _) => false,
        // Large neighbours would round to one real.
        (Value::Int(first), Value::Int(second)) => first == second,
        _ => match (python_number(first), python_number(second)) {
            (Some(first), Some(second)) => first == second,
            _ => first == second,
        },
    }
}

/// In Python a flag is a number too.
fn python_number(value: &Value) -> Option<f64> {
    match value {
        Value::Bool(flag) => Some(f64::from(*flag)),
        other => other.number(),
    }
}

pub(super) fn check_weights(name: &str, choices: &[Choice]) -> Result<()> {
    let sum: f64 = choices.iter().map(|choice| choice.weight).sum();
    ensure!(
        (sum - 1.0).abs() <= WEIGHT_TOLERANCE,
        InvalidInput,
        "the weights of {name:?} sum to {sum}, not to 1"
    );
    Ok(())
}

/// One value, by the same calls to numpy as the original makes.
pub(super) fn draw(distribution: &Distribution, state: &mut RandomState) -> Result<Value> {
    match distribution {
        Distribution::Range {
            low,
            high,
            logarithmic: false,
        } => draw_uniform(low, high, state),
        Distribution::Range {
            low,
            high,
            logarithmic: true,
        } => draw_log_uniform(low, high, state),
        Distribution::Choices(choices) => {
            let weights: Vec<f64> = choices.iter().map(|choice| choice.weight).collect();
            // This takes a number from numpy even where there is one choice. numpy is also stricter
            // about the sum than `check_weights`, so weights can still be refused here.
            let index = state.choice_with_p(&weights, 1)?[0];
            Ok(choices[index].value.clone())
        }
    }
}

fn draw_uniform(low: &Value, high: &Value, state: &mut RandomState) -> Result<Value> {
    if let (&Value::Int(low), &Value::Int(high)) = (low, high) {
        return Ok(Value::Int(state.randint(low..=high)?));
    }
    let (real_low, real_high) = as_reals(low, high)?;
    Ok(Value::Real(state.uniform(real_low, real_high)?))
}

fn draw_log_uniform(low: &Value, high: &Value, state: &mut RandomState) -> Result<Value> {
    let (real_low, real_high) = as_reals(low, high)?;
    ensure!(
        real_low > 0.0 && real_high > 0.0,
        InvalidInput,
        "a log-uniform range has to be positive, not {low} to {high}"
    );

    let exponent = state.uniform(real_low.log2(), real_high.log2())?;
    // The base is hidden from the compiler, which would call `exp2` instead and might get another
    // last bit.
    let value = black_box(2f64).powf(exponent).trunc();
    // `i64::MAX` rounds up to 2^63, so any whole number below it converts exactly.
    ensure!(value < i64::MAX as f64, TooLarge, "{value} is over 64 bits");

    // A value outside the range becomes the bound as it was given, which may be a real.
    if value < real_low {
        Ok(low.clone())
    } else if value > real_high {
        Ok(high.clone())
    } else {
        Ok(Value::Int(value as i64))
    }
}

/// The lower and the upper bound.
fn as_reals(low: &Value, high: &Value) -> Result<(f64, f64)> {
    let bounds = low.number().zip(high.number());
    bounds.ok_or_else(|| invalid(format!("{low} to {high} is not a range of numbers")))
}
