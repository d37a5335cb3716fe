//! A parameter's values, numbered from the simplest.
//!
//! A recipe holds a parameter as a *pick*: the number of its value, from 0 to
//! [`Domain::last_pick`]. Lowering a pick moves towards a range's lower bound or a choice's first
//! entry, and cannot leave the distribution.
//!
//! | Distribution | Pick 0 | Pick 1 | Last pick |
//! |---|---|---|---|
//! | the integers `3..=9` | 3 | 4 | 6, for 9 |
//! | the reals `0.0..=1.0` | 0 | 2^-53 | 2^53, for 1 |
//! | `"a"`, `"b"` or `"c"`, where `"b"` has weight 0 | `"a"` | `"c"` | 1 |
//!
//! Weights, and the logarithm of a range of integers, decide only how often a pick is drawn. The
//! picks of a log-uniform range of reals are drawn evenly, and it is their values that are spread.

use det_rng::{Stream, Weights};

use super::portable::{exp2, log2};
use crate::describe::{Choice, Distribution};
use crate::error::{ensure, invalid};
use crate::{Result, Value};

/// Frozen: a range of reals is cut into this many intervals, and a pick names the end of one. An
/// `f64` holds every pick exactly.
const REAL_INTERVALS: u64 = 1 << 53;

/// A checked distribution. Both ends of a range are included.
#[derive(Debug)]
pub(super) enum Domain {
    Integers {
        low: i64,
        high: i64,
        logarithmic: bool,
    },
    Reals {
        low: f64,
        high: f64,
        logarithmic: bool,
    },
    Choices {
        values: Vec<Value>,
        weights: Weights,
    },
}

impl Domain {
    pub(super) fn new(distribution: &Distribution) -> Result<Domain> {
        match distribution {
            Distribution::Range {
                low,
                high,
                logarithmic,
            } => Domain::of_range(low, high, *logarithmic),
            Distribution::Choices(choices) => Domain::of_choices(choices),
        }
    }

    fn of_range(low: &Value, high: &Value, logarithmic: bool) -> Result<Domain> {
        // A finite width rules out NaN and infinite ends. It also rules out `f64::MIN..=f64::MAX`,
        // whose width `value` could not compute.
        let (real_low, real_high) = match (low.number(), high.number()) {
            (Some(low), Some(high)) if (high - low).is_finite() => (low, high),
            _ => {
                let message = format!("{low} to {high} is not a finite range of numbers");
                return Err(invalid(message));
            }
        };
        ensure!(
            !logarithmic || real_low > 0.0,
            InvalidInput,
            "a log-uniform range has to be positive, but starts at {low}"
        );

        // Two integers are compared as integers, since large neighbours round to one real.
        let domain = match (low, high) {
            (&Value::Int(low), &Value::Int(high)) => Domain::Integers {
                low,
                high,
                logarithmic,
            },
            _ => Domain::Reals {
                low: real_low,
                high: real_high,
                logarithmic,
            },
        };
        ensure!(
            !domain.is_empty(),
            InvalidInput,
            "the range from {low} to {high} is empty"
        );
        Ok(domain)
    }

    fn of_choices(choices: &[Choice]) -> Result<Domain> {
        // Checked as they were given, so that an error counts the weights as the caller does.
        let given_weights: Vec<f64> = choices.iter().map(|choice| choice.weight).collect();
        Weights::new(&given_weights)?;

        // A value that is never drawn gets no pick, or shrinking could reach it.
        let mut values = Vec::new();
        let mut weights = Vec::new();
        for choice in choices {
            if choice.weight > 0.0 {
                values.push(choice.value.clone());
                weights.push(choice.weight);
            }
        }
        let weights = Weights::new(&weights)?;
        Ok(Domain::Choices { values, weights })
    }

    fn is_empty(&self) -> bool {
        match self {
            Domain::Integers { low, high, .. } => low > high,
            Domain::Reals { low, high, .. } => low > high,
            Domain::Choices { values, .. } => values.is_empty(),
        }
    }

    pub(super) fn last_pick(&self) -> u64 {
        match self {
            Domain::Integers { low, high, .. } => high.abs_diff(*low),
            Domain::Reals { .. } => REAL_INTERVALS,
            // `Weights::new` has refused a list with nothing to draw, so there is a value.
            Domain::Choices { values, .. } => values.len() as u64 - 1,
        }
    }

    /// Draws a pick.
    pub(super) fn draw(&self, stream: &mut Stream) -> Result<u64> {
        match self {
            &Domain::Integers {
                low,
                high,
                logarithmic: true,
            } => {
                // Up to one past the top, so that the top has its share after rounding down.
                let real = between_logarithms(low as f64, high as f64 + 1.0, stream.unit());
                // The real is not negative, so the cast rounds it down. The logarithm and the power
                // round too, and may leave it just outside the range.
                let integer = (real as i64).clamp(low, high);
                Ok(integer.abs_diff(low))
            }
            Domain::Choices { weights, .. } => Ok(stream.weighted_index(weights) as u64),
            _ => Ok(stream.integer(0..=self.last_pick())?),
        }
    }

    /// The value of a pick.
    pub(super) fn value(&self, pick: u64) -> Value {
        match self {
            // The sum is at most `high`, so it never wraps. The pick alone may be over `i64::MAX`.
            Domain::Integers { low, .. } => Value::Int(low.wrapping_add_unsigned(pick)),
            &Domain::Reals {
                low,
                high,
                logarithmic,
            } => {
                let share = pick as f64 / REAL_INTERVALS as f64;
                // Pick 0 has to be `low` exactly, which a logarithm and a power might miss.
                let real = if logarithmic && pick > 0 {
                    between_logarithms(low, high, share)
                } else {
                    low + (high - low) * share
                };
                // Rounding may carry either formula just past an end.
                Value::Real(real.clamp(low, high))
            }
            Domain::Choices { values, .. } => values[pick as usize].clone(),
        }
    }

    /// Values that stand for all: each choice, or a range's ends.
    pub(super) fn extremes(&self) -> Vec<Value> {
        match self {
            Domain::Choices { values, .. } => values.clone(),
            _ => vec![self.value(0), self.value(self.last_pick())],
        }
    }
}

/// The number that lies `share` of the way from `low` to `high` on a logarithmic scale.
fn between_logarithms(low: f64, high: f64, share: f64) -> f64 {
    exp2(log2(low) + (log2(high) - log2(low)) * share)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Parameter;

    #[track_caller]
    fn assert_picks(parameter: Parameter, first_two: [impl Into<Value>; 2], last_pick: u64) {
        let domain = Domain::new(&parameter.distribution).unwrap();
        assert_eq!(
            [domain.value(0), domain.value(1)],
            first_two.map(Into::into)
        );
        assert_eq!(domain.last_pick(), last_pick);
    }

    #[test]
    fn the_worked_example() {
        assert_picks(Parameter::uniform("p", 3..=9), [3, 4], 6);

        let reals = Parameter::uniform("p", 0.0..=1.0);
        assert_picks(reals, [0.0, f64::EPSILON / 2.0], 1 << 53);

        let choices = Parameter::weighted("p", [("a", 1.0), ("b", 0.0), ("c", 1.0)]);
        assert_picks(choices, ["a", "c"], 1);
    }
}
