//! What a fill draws.

use crate::Result;
use crate::number::integer::IntegerRange;

/// A fill's parameters, as the user gave them.
///
/// Whether they are valid depends on the type that the fill is written as, so they are not checked
/// until then. The methods of `Key` that take them say what they mean.
#[derive(Debug, Clone)]
pub(crate) enum Distribution {
    Uniform {
        low: f64,
        high: f64,
    },
    Normal {
        mean: f64,
        std: f64,
    },
    Truncated {
        mean: f64,
        std: f64,
        low: f64,
        high: f64,
    },
    /// An empty range is held as its error, whose message quotes the range as it was written.
    Integers(Result<IntegerRange<i64>>),
    Bernoulli {
        probability: f64,
    },
    Dropout {
        probability: f64,
    },
}
