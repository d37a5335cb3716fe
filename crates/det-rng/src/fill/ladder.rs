//! Uniform values in four operations, where the definition takes seven.
//!
//! The definition scales a whole number by the spacing, which is a power of two, and then by the
//! width. It adds the low end, and clamps the sum. A *ladder* multiplies the whole number by one
//! step, and does not clamp.
//!
//! The invariant is that the bits are the same, so a fill has a ladder only if two things hold:
//!
//! - The step, which is the width times the spacing, is exact. Then both ways round one and the
//!   same product. Only underflow can spoil that.
//! - The least and the greatest words give values that need no clamp. Rounding never reverses an
//!   order, so then no word between them does.
//!
//! For example, `0..1` and `-1..1` have a ladder in `f32`. `1..2` has none, since its greatest word
//! gives `2 - 2^-24`, which rounds to 2.

use super::formula::Uniform;
use crate::number::real::Real;

/// `low + step * multiple`.
#[derive(Clone, Copy)]
pub(super) struct Ladder<R> {
    low: R,
    step: R,
}

impl<R: Real> Ladder<R> {
    /// The ladder with the same values as `uniform`, if there is one.
    pub(super) fn of(uniform: Uniform<R>) -> Option<Ladder<R>> {
        let ladder = Ladder {
            low: uniform.low,
            step: uniform.width * R::SPACING,
        };
        // Scaling back up is exact, so it shows whether scaling down lost anything.
        if ladder.step.widen() / R::SPACING.widen() != uniform.width.widen() {
            return None;
        }
        for words in [[0; 2], [u32::MAX; 2]] {
            let end = ladder.value(&words);
            if uniform.limits.clamp(end) != end {
                return None;
            }
        }
        Some(ladder)
    }

    #[inline(always)]
    pub(super) fn value(self, words: &[u32]) -> R {
        self.low + self.step * R::multiple(words)
    }
}

#[cfg(test)]
mod tests {
    use half::{bf16, f16};

    use super::*;
    use crate::fill::Distribution;
    use crate::fill::formula::Formula;
    use crate::{Element, Key};

    fn uniform<T: Element>(low: f64, high: f64) -> Option<Uniform<T::Real>> {
        match Formula::<T>::new(&Distribution::Uniform { low, high }) {
            Ok(Formula::Uniform(uniform)) => Some(uniform),
            _ => None,
        }
    }

    fn has_ladder(low: f64, high: f64) -> bool {
        Ladder::of(uniform::<f32>(low, high).unwrap()).is_some()
    }

    #[test]
    fn worked_example() {
        assert!(has_ladder(0.0, 1.0));
        assert!(has_ladder(-1.0, 1.0));
        assert!(!has_ladder(1.0, 2.0));
    }

    /// Compares the ladder of `low..high` with the definition. Returns whether there is one.
    fn check<T: Element>(low: f64, high: f64) -> bool {
        let Some(uniform) = uniform::<T>(low, high) else {
            return false;
        };
        let Some(ladder) = Ladder::of(uniform) else {
            return false;
        };
        for word in [0, 0x1ff, 0x1234_5678, 1 << 31, 0xfedc_ba98, u32::MAX] {
            let value = uniform.low + uniform.width * T::Real::unit(&[word; 2]);
            assert_eq!(
                ladder.value(&[word; 2]).widen().to_bits(),
                uniform.limits.clamp(value).widen().to_bits(),
                "{low:e}..{high:e} in {}, from {word:#x}",
                T::NAME
            );
        }
        true
    }

    #[test]
    fn ladders_of_every_magnitude_equal_the_definition() {
        let mut stream = Key::new(5).stream();
        let mut ladders = 0;
        // Down to the least `f64`, so through each type's underflow.
        let mut scale = f64::MAX / 4.0;
        while scale > 0.0 {
            let high = scale * (1.0 + stream.unit::<f64>());
            for low in [0.0, -0.0, -scale, scale, -high] {
                ladders += usize::from(check::<f16>(low, high));
                ladders += usize::from(check::<bf16>(low, high));
                ladders += usize::from(check::<f32>(low, high));
                ladders += usize::from(check::<f64>(low, high));
            }
            scale /= 2.0;
        }
        assert!(ladders > 1000, "only {ladders} ranges had a ladder");
    }
}
