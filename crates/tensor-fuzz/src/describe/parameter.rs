//! Named values that are drawn for each case.

use std::ops::RangeInclusive;

use det_rng::{Stream, Weights};

use crate::error::{ensure, invalid};
use crate::generate::portable::{exp2, log2};
use crate::{Result, Value};

/// A real parameter takes one of this many evenly spaced places, or its upper bound.
const REAL_STEPS: u64 = 1 << 53;

/// A named value that is drawn for each case. Shrinking moves a range towards its lower bound, and a choice towards
/// its first entry.
#[derive(Debug, Clone, PartialEq)]
#[must_use]
pub struct Parameter {
    pub(crate) name: String,
    pub(crate) distribution: Distribution,
    pub(crate) strict: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Distribution {
    Range {
        low: Value,
        high: Value,
        logarithmic: bool,
    },
    Choice(Vec<(Value, f64)>),
}

impl Parameter {
    /// Uniform over `range`: an integer if both its ends are, or else a real number.
    pub fn uniform(name: &str, range: RangeInclusive<impl Into<Value>>) -> Parameter {
        let (low, high) = range.into_inner();
        Parameter::new(
            name,
            Distribution::Range {
                low: low.into(),
                high: high.into(),
                logarithmic: false,
            },
        )
    }

    /// As [`Parameter::uniform`], but each doubling is as likely as any other. The bounds are positive.
    pub fn log_uniform(name: &str, range: RangeInclusive<impl Into<Value>>) -> Parameter {
        let (low, high) = range.into_inner();
        Parameter::new(
            name,
            Distribution::Range {
                low: low.into(),
                high: high.into(),
                logarithmic: true,
            },
        )
    }

    /// One of these values, which may be [aliases](Value::alias), in proportion to its weight.
    pub fn weighted(
        name: &str,
        choices: impl IntoIterator<Item = (impl Into<Value>, f64)>,
    ) -> Parameter {
        Parameter::new(
            name,
            Distribution::Choice(
                choices
                    .into_iter()
                    .map(|(value, weight)| (value.into(), weight))
                    .collect(),
            ),
        )
    }

    /// One of these values, all as likely.
    pub fn choice(name: &str, choices: impl IntoIterator<Item = impl Into<Value>>) -> Parameter {
        let choices: Vec<Value> = choices.into_iter().map(Into::into).collect();
        let weight = 1.0 / choices.len() as f64;
        Parameter::weighted(name, choices.into_iter().map(|value| (value, weight)))
    }

    /// Keeps the first pick while the other parameters are drawn again, so that constraints do not skew it. A pick
    /// that still fails after 1,000 attempts is given up.
    pub fn strict(self, strict: bool) -> Parameter {
        Parameter { strict, ..self }
    }

    fn new(name: &str, distribution: Distribution) -> Parameter {
        Parameter {
            name: name.into(),
            distribution,
            strict: false,
        }
    }
}

/// A checked distribution. Its values are numbered by *picks* from 0, the simplest, to [`Domain::last`].
#[derive(Debug)]
pub(crate) enum Domain {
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
    Choices(Vec<Value>, Weights),
}

impl Domain {
    pub(crate) fn new(distribution: &Distribution) -> Result<Domain> {
        let (low, high, logarithmic) = match distribution {
            Distribution::Range {
                low,
                high,
                logarithmic,
            } => (low, high, *logarithmic),
            Distribution::Choice(choices) => {
                Weights::new(
                    &choices
                        .iter()
                        .map(|(_, weight)| *weight)
                        .collect::<Vec<_>>(),
                )?;
                let (values, weights): (_, Vec<f64>) = choices
                    .iter()
                    .filter(|(_, weight)| *weight > 0.0)
                    .cloned()
                    .unzip();
                return Ok(Domain::Choices(values, Weights::new(&weights)?));
            }
        };
        let numbers = low
            .number()
            .zip(high.number())
            .filter(|(low, high)| (high - low).is_finite());
        let (least, most) = numbers
            .ok_or_else(|| invalid(format!("{low} to {high} is not a finite range of numbers")))?;
        ensure!(
            least > 0.0 || !logarithmic,
            InvalidInput,
            "a log-uniform range has to be positive, but starts at {low}"
        );
        let (domain, rises) = match (low, high) {
            (&Value::Int(low), &Value::Int(high)) => (
                Domain::Integers {
                    low,
                    high,
                    logarithmic,
                },
                low <= high,
            ),
            _ => (
                Domain::Reals {
                    low: least,
                    high: most,
                    logarithmic,
                },
                least <= most,
            ),
        };
        ensure!(
            rises,
            InvalidInput,
            "the range from {low} to {high} is empty"
        );
        Ok(domain)
    }

    pub(crate) fn last(&self) -> u64 {
        match self {
            Domain::Integers { low, high, .. } => high.abs_diff(*low),
            Domain::Reals { .. } => REAL_STEPS,
            Domain::Choices(values, _) => values.len() as u64 - 1,
        }
    }

    pub(crate) fn draw(&self, stream: &mut Stream) -> Result<u64> {
        Ok(match *self {
            // Up to one past the top, so that the top has its share after rounding down.
            Domain::Integers {
                low,
                high,
                logarithmic: true,
            } => (between_logarithms(low as f64, high as f64 + 1.0, stream.unit()) as i64)
                .clamp(low, high)
                .abs_diff(low),
            Domain::Choices(_, ref weights) => stream.weighted_index(weights) as u64,
            _ => stream.integer(0..=self.last())?,
        })
    }

    pub(crate) fn value(&self, pick: u64) -> Value {
        match *self {
            Domain::Integers { low, .. } => Value::Int(low.wrapping_add_unsigned(pick)),
            Domain::Reals {
                low,
                high,
                logarithmic,
            } => {
                let share = pick as f64 / REAL_STEPS as f64;
                let value = if logarithmic && pick > 0 {
                    between_logarithms(low, high, share)
                } else {
                    low + (high - low) * share
                };
                Value::Real(value.clamp(low, high))
            }
            Domain::Choices(ref values, _) => values[pick as usize].clone(),
        }
    }

    /// Values that stand for all: each choice, or a range's ends.
    pub(crate) fn extremes(&self) -> Vec<Value> {
        match self {
            Domain::Choices(values, _) => values.clone(),
            _ => vec![self.value(0), self.value(self.last())],
        }
    }
}

fn between_logarithms(low: f64, high: f64, share: f64) -> f64 {
    exp2(log2(low) + (log2(high) - log2(low)) * share)
}
