//! The log-probability of each target, from logits that already exist.
//!
//! With the logits `z` and the target `t`, it is `z[t] - ln(sum(exp(z)))`. The greatest logit is
//! subtracted first, which changes nothing but keeps every exponential from overflowing. Its
//! gradient is `[j == t] - p[j]` at `z[j]`, where `p` is the softmax. So the logits 1000 and 1000
//! give `-ln 2`, and the gradient `0.5, -0.5` if the first is the target.
//!
//! The logits of a place with no target are never read, and its gradient stays 0.

use pulp::{Simd, WithSimd};
use rayon::prelude::*;

use super::softmax::Normaliser;
use super::{Real, vectorised};

/// Free: how many partial sums a line of logits is added into. That fills several vectors of any
/// instruction set, and is the same for all. It decides the order of sums, and so last bits.
const LANES: usize = 64;

/// The token that each place has to predict, if any. Each is within the vocabulary.
pub(crate) type Targets = [Option<usize>];

/// Contiguous logits and their targets.
pub(crate) struct Logits<'a, T> {
    /// `[places, vocabulary]`
    pub(crate) values: &'a [T],
    pub(crate) vocabulary: usize,
    pub(crate) targets: &'a Targets,
}

impl<T: Real> Logits<'_, T> {
    /// The log-probabilities `[places]`, which are 0 where there is no target.
    pub(crate) fn forward(&self) -> (Vec<T>, Vec<Normaliser<T>>) {
        let places = self.values.par_chunks(self.vocabulary).zip(self.targets);
        let results = places.map(|(logits, &target)| match target {
            Some(target) => {
                let normaliser = vectorised(Normalise { logits });
                (normaliser.log_weight(logits[target]), normaliser)
            }
            None => (T::zero(), Normaliser::empty()),
        });
        results.unzip()
    }

    /// The logits' gradient, given that of the log-probabilities.
    pub(crate) fn backward(&self, normalisers: &[Normaliser<T>], gradients: &[T]) -> Vec<T> {
        // Pages of zeros that are never written take no memory.
        let mut result = vec![T::zero(); self.values.len()];
        let lines = result.par_chunks_mut(self.vocabulary).enumerate();
        lines.for_each(|(place, result)| {
            if let Some(target) = self.targets[place] {
                vectorised(Differentiate {
                    logits: &self.values[place * self.vocabulary..][..self.vocabulary],
                    target,
                    normaliser: normalisers[place],
                    gradient: gradients[place],
                    result,
                });
            }
        });
        result
    }
}

/// Finds the normaliser of one place.
struct Normalise<'a, T> {
    logits: &'a [T],
}

impl<T: Real> WithSimd for Normalise<'_, T> {
    type Output = Normaliser<T>;

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) -> Normaliser<T> {
        let mut normaliser = Normaliser::<T>::empty();

        let mut greatest_by_lane = [normaliser.greatest; LANES];
        for chunk in self.logits.chunks(LANES) {
            for (greatest, &logit) in greatest_by_lane.iter_mut().zip(chunk) {
                *greatest = greatest.max(logit);
            }
        }
        for greatest in greatest_by_lane {
            normaliser.greatest = normaliser.greatest.max(greatest);
        }

        let mut sums = [T::zero(); LANES];
        for chunk in self.logits.chunks(LANES) {
            for (sum, &logit) in sums.iter_mut().zip(chunk) {
                *sum += (logit - normaliser.greatest).exp_of_negative();
            }
        }
        for sum in sums {
            normaliser.sum += sum;
        }
        normaliser
    }
}

/// Writes the gradient of one place's logits.
struct Differentiate<'a, T> {
    logits: &'a [T],
    target: usize,
    normaliser: Normaliser<T>,
    /// Of the log-probability.
    gradient: T,
    result: &'a mut [T],
}

impl<T: Real> WithSimd for Differentiate<'_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) {
        let factor = -self.gradient / self.normaliser.sum;
        for (result, &logit) in self.result.iter_mut().zip(self.logits) {
            *result = (logit - self.normaliser.greatest).exp_of_negative() * factor;
        }
        self.result[self.target] += self.gradient;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_worked_example_does_not_overflow() {
        let logits = Logits {
            values: &[1000f32, 1000.0],
            vocabulary: 2,
            targets: &[Some(0)],
        };
        let (log_probs, normalisers) = logits.forward();
        assert_eq!(log_probs, [-2f32.ln()]);
        assert_eq!(logits.backward(&normalisers, &[1.0]), [0.5, -0.5]);
    }
}
