//! A distribution checked against an element type.

use super::{Distribution, Element};
use crate::error::ensure;
use crate::number::integer::Span;
use crate::number::real::sealed::Real;
use crate::stream::check_probability;
use crate::{Error, ErrorKind, Result};

#[derive(Clone, Copy)]
pub(super) enum Rule<T: Element> {
    Uniform {
        low: T::Real,
        width: T::Real,
        limits: [T::Real; 2],
    },
    Normal {
        mean: T::Real,
        std: T::Real,
    },
    Truncated {
        mean: f64,
        std: f64,
        standard: [f64; 2],
        limits: [T::Real; 2],
    },
    Integers(Span<i64>),
    /// `below` where the word is below the threshold, else `above`.
    Mask {
        threshold: u64,
        below: T,
        above: T,
    },
}

/// The largest value of `T`, which has to be a floating-point type.
fn largest<T: Element>() -> Result<f64> {
    let message = || {
        format!(
            "this distribution needs a floating-point type, not {}",
            T::NAME
        )
    };
    T::LARGEST.ok_or_else(|| Error::new(ErrorKind::InvalidInput, message()))
}

/// The least and the greatest `T` in `low..=high`. Clamping to them undoes any rounding across a bound.
fn limits<T: Element>(low: f64, high: f64) -> Result<Option<[T::Real; 2]>> {
    let (low, high) = (low.max(-largest::<T>()?), high.min(largest::<T>()?));
    let limits = (low <= high).then(|| [T::round_up(low), -T::round_up(-high)]);
    Ok(limits
        .filter(|[least, greatest]| least <= greatest)
        .map(|limits| limits.map(Real::round_from)))
}

fn threshold(probability: f64) -> Result<u64> {
    check_probability(probability)?;
    Ok((probability * (1u64 << 32) as f64).round() as u64)
}

pub(crate) fn check_normal<T: Element>(mean: f64, std: f64) -> Result<()> {
    ensure!(
        std >= 0.0,
        InvalidInput,
        "the standard deviation {std} is not zero or positive"
    );
    // No draw lies ten standard deviations out.
    let fits = mean.abs() + 10.0 * std <= largest::<T>()?;
    ensure!(
        fits,
        InvalidInput,
        "a normal with mean {mean} and standard deviation {std} does not fit {}",
        T::NAME
    );
    Ok(())
}

impl<T: Element> Rule<T> {
    pub(super) fn new(distribution: &Distribution) -> Result<Self> {
        let (name, real) = (T::NAME, T::Real::round_from);
        let holds_none = |low, high| {
            Error::new(
                ErrorKind::InvalidInput,
                format!("no {name} lies in {low}..{high}"),
            )
        };
        Ok(match *distribution {
            Distribution::Uniform { low, high } => {
                ensure!(
                    low < high,
                    InvalidInput,
                    "cannot draw from the empty range {low}..{high}"
                );
                let width = real(high - low);
                let fits =
                    low.abs().max(high.abs()) <= largest::<T>()? && width.widen().is_finite();
                ensure!(
                    fits,
                    InvalidInput,
                    "the range {low}..{high} is too wide for {name}"
                );
                let limits =
                    limits::<T>(low, high.next_down())?.ok_or_else(|| holds_none(low, high))?;
                Rule::Uniform {
                    low: real(low),
                    width,
                    limits,
                }
            }
            Distribution::Normal { mean, std } => {
                check_normal::<T>(mean, std)?;
                Rule::Normal {
                    mean: real(mean),
                    std: real(std),
                }
            }
            Distribution::Truncated {
                mean,
                std,
                low,
                high,
            } => {
                check_normal::<T>(mean, std)?;
                ensure!(
                    std > 0.0,
                    InvalidInput,
                    "a truncated normal needs a positive standard deviation, not {std}"
                );
                ensure!(
                    low < high,
                    InvalidInput,
                    "cannot draw from the empty range {low}..{high}"
                );
                let standard = [(low - mean) / std, (high - mean) / std];
                let near = standard[0] < 1e100 && standard[1] > -1e100;
                ensure!(
                    near,
                    InvalidInput,
                    "{low}..{high} is over 1e100 standard deviations of {std} from {mean}"
                );
                let limits = limits::<T>(low, high)?.ok_or_else(|| holds_none(low, high))?;
                Rule::Truncated {
                    mean,
                    std,
                    standard,
                    limits,
                }
            }
            Distribution::Integers(ref span) => {
                let span = span.clone()?;
                let (first, last) = (span.first, span.at(span.top));
                let fits = T::INTEGERS.contains(&first) && T::INTEGERS.contains(&last);
                ensure!(
                    fits,
                    InvalidInput,
                    "{name} holds the integers {:?}, not {first}..={last}",
                    T::INTEGERS
                );
                Rule::Integers(span)
            }
            Distribution::Bernoulli { probability } => Rule::Mask {
                threshold: threshold(probability)?,
                below: T::from_integer(1),
                above: T::default(),
            },
            Distribution::Dropout { probability } => {
                let threshold = threshold(probability)?;
                let scale = if probability < 1.0 {
                    1.0 / (1.0 - probability)
                } else {
                    0.0
                };
                ensure!(
                    scale <= largest::<T>()?,
                    InvalidInput,
                    "dropout of {probability} scales by {scale}, beyond {name}"
                );
                Rule::Mask {
                    threshold,
                    below: T::default(),
                    above: T::from_real(real(scale)),
                }
            }
        })
    }
}
