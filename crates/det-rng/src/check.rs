//! Checks of the arguments that several kinds of draw take. A NaN fails each of them.

use crate::error::ensure;
use crate::{Element, Error, ErrorKind, Result};

/// No normal lies this many standard deviations from its mean: the tails end at about 9.3.
///
/// Free: it decides only which parameters are refused.
const NORMAL_REACH: f64 = 10.0;

/// Refuses a probability outside `0..=1`.
#[inline]
pub(crate) fn probability(probability: f64) -> Result<()> {
    ensure!(
        (0.0..=1.0).contains(&probability),
        InvalidInput,
        "the probability {probability} is not between 0 and 1"
    );
    Ok(())
}

/// Refuses an integer type where reals are to be drawn. Returns the largest finite value of any
/// other.
pub(crate) fn float_type<T: Element>() -> Result<f64> {
    T::LARGEST.ok_or_else(|| {
        let name = T::NAME;
        let message = format!("this distribution needs a floating-point type, not {name}");
        Error::new(ErrorKind::InvalidInput, message)
    })
}

/// Refuses a normal distribution unless `T` holds everything that it can draw.
pub(crate) fn normal<T: Element>(mean: f64, std: f64) -> Result<()> {
    ensure!(
        std >= 0.0,
        InvalidInput,
        "the standard deviation {std} is not zero or positive"
    );

    let largest = float_type::<T>()?;
    ensure!(
        mean.abs() + NORMAL_REACH * std <= largest,
        InvalidInput,
        "a normal with mean {mean} and standard deviation {std} does not fit {}",
        T::NAME
    );
    Ok(())
}

/// Refuses weights that describe no distribution.
pub(crate) fn weights(weights: impl ExactSizeIterator<Item = f64>) -> Result<()> {
    let count = weights.len();
    ensure!(count > 0, InvalidInput, "there are no weights to choose by");

    let mut any_positive = false;
    for (index, weight) in weights.enumerate() {
        ensure!(
            weight.is_finite(),
            InvalidInput,
            "weight {index} is {weight}, which is not finite"
        );
        ensure!(
            weight >= 0.0,
            InvalidInput,
            "weight {index} is {weight}, which is negative"
        );
        any_positive |= weight > 0.0;
    }
    ensure!(any_positive, InvalidInput, "all {count} weights are zero");
    Ok(())
}

/// Refuses a count of weights that is not the count of items.
pub(crate) fn one_weight_each(weights: usize, items: usize) -> Result<()> {
    ensure!(
        weights == items,
        InvalidInput,
        "there are {weights} weights for {items} items"
    );
    Ok(())
}

/// Refuses a choice among no items.
pub(crate) fn any_to_choose<T>(items: &[T]) -> Result<()> {
    ensure!(
        !items.is_empty(),
        InvalidInput,
        "cannot choose from an empty list"
    );
    Ok(())
}
