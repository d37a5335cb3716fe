//! How far a finite difference can be trusted.
//!
//! A slope is measured on both sides of an element, and a gradient should match the *middle* of the
//! two. How far they are apart is the *bend*. Three things keep the middle from the true gradient,
//! and a check that ignored them would blame code that is right:
//!
//! - A kink between the two sides. A large bend shows it, and the element is passed over. With a
//!   small one, anything between the two sides is accepted.
//! - Rounding, which grows as the nudge shrinks. It sets a floor under the [`Allowance`].
//! - The curve of the function across the nudge. [`Slope::nudge_error`] measures that.
//!
//! Verdicts are not promised values, so every number in this file is free.

use candle_core::DType;

/// Free: a bend of more than this share of `1 + |middle|` is taken for a kink.
const MAX_BEND: f64 = 0.1;

/// Free: how many times the largest bend may be noise.
const NOISE_PER_BEND: f64 = 2.0;
/// Free: how many roundings of the largest number a rise may be off by.
const ROUNDINGS_PER_RISE: f64 = 8.0;

/// Free: the error of a central difference goes with the square of the nudge, so halving the nudge
/// takes away 3/4 of it. The whole is 4/3 of that change, and this leaves a margin.
const ERROR_PER_CHANGE: f64 = 3.0;

/// How finely an input of some dtype can be probed.
pub(super) struct Precision {
    /// How far an element of magnitude up to 1 is moved.
    pub(super) nudge: f64,
    /// The default share of a slope by which a gradient may be off.
    tolerance: f64,
    epsilon: f64,
}

impl Precision {
    /// Free: a coarser type needs a longer nudge to rise above its rounding.
    pub(super) fn of(dtype: DType) -> Precision {
        match dtype {
            DType::F64 => Precision {
                nudge: 1e-6,
                tolerance: 1e-5,
                epsilon: f64::EPSILON,
            },
            DType::F32 => Precision {
                nudge: 2e-3,
                tolerance: 2e-2,
                epsilon: f32::EPSILON.into(),
            },
            // The epsilon is that of `bf16`, the coarser of the 16-bit floats.
            _ => Precision {
                nudge: 6e-2,
                tolerance: 0.3,
                epsilon: 1.0 / 128.0,
            },
        }
    }
}

/// The finite differences on the two sides of one element.
#[derive(Clone, Copy)]
pub(super) struct Slope {
    pub(super) above: f64,
    pub(super) below: f64,
}

impl Slope {
    pub(super) fn middle(self) -> f64 {
        self.above.midpoint(self.below)
    }

    fn bend(self) -> f64 {
        (self.above - self.below).abs()
    }

    /// Whether the two sides are finite, and near enough for there to be one gradient.
    pub(super) fn is_smooth(self) -> bool {
        let middle = self.middle();
        middle.is_finite() && self.bend() <= MAX_BEND * (1.0 + middle.abs())
    }

    /// Whether both sides rise, or both fall.
    pub(super) fn is_one_way(self) -> bool {
        self.above * self.below > 0.0
    }

    /// How much of the middle may be due to the length of the nudge, given the `finer` slope of
    /// half that nudge. At a flat point, as x³ has at 0, this is all that there is to the middle.
    pub(super) fn nudge_error(self, finer: Slope) -> f64 {
        ERROR_PER_CHANGE * (finer.middle() - self.middle()).abs()
    }
}

/// How far a gradient may be from the middle of its slope.
pub(super) struct Allowance {
    absolute: f64,
    relative: f64,
}

impl Allowance {
    /// For a tolerance that the caller set.
    pub(super) fn fixed(tolerance: f64) -> Allowance {
        Allowance {
            absolute: tolerance,
            relative: tolerance,
        }
    }

    /// The default for an input with these `slopes`. `values` are the numbers that went into them:
    /// the result's elements, and the probed ones.
    ///
    /// The gradients of a mean over many elements are all below a fixed tolerance, which would pass
    /// them even with the wrong sign. So the absolute term shrinks with the steepest slope, until
    /// it meets the noise.
    pub(super) fn scaled(
        input: &Precision,
        result_dtype: Option<DType>,
        values: impl Iterator<Item = f64>,
        slopes: &[Slope],
    ) -> Allowance {
        // The coarser of the two dtypes decides: an `F64` input with an `F32` result has the
        // rounding of `F32` in every rise.
        let mut epsilon = input.epsilon;
        if let Some(dtype) = result_dtype {
            epsilon = epsilon.max(Precision::of(dtype).epsilon);
        }

        // The two sides show some of what rounding does, and the size of the numbers the rest.
        let largest_bend = largest_magnitude(slopes.iter().map(|slope| slope.bend()));
        let rise_error = ROUNDINGS_PER_RISE * epsilon * largest_magnitude(values);
        // A slope is a rise over a nudge, and so is its error.
        let noise = NOISE_PER_BEND * largest_bend + rise_error / input.nudge;

        let steepest = largest_magnitude(slopes.iter().map(|slope| slope.middle()));
        let scaled = input.tolerance * steepest + noise;
        Allowance {
            // Scaling only ever tightens the check. However steep or noisy the slopes, it is no
            // looser than the same tolerance set by hand.
            absolute: scaled.min(input.tolerance),
            relative: input.tolerance,
        }
    }

    /// By how much `gradient` is too far from `slope`: 0 or less if it is near enough, and NaN if
    /// it is NaN.
    pub(super) fn excess(&self, gradient: f64, slope: Slope) -> f64 {
        let middle = slope.middle();
        let allowed = self.absolute + self.relative * middle.abs() + slope.bend();
        (gradient - middle).abs() - allowed
    }
}

fn largest_magnitude(values: impl Iterator<Item = f64>) -> f64 {
    values.map(f64::abs).fold(0.0, f64::max)
}
