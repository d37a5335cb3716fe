//! Draws in bulk.

pub(crate) mod formula;
pub(crate) mod kernel;
mod truncated;

use std::fmt::Debug;
use std::ops::RangeBounds;

use crate::Element;
use kernel::Kernel;

use crate::error::ensure;
use crate::number::integer::Span;
use crate::{Key, Result};

/// An endless array of random values in which element `i` depends only on the key and `i`. The bits are the same on
/// every platform, device and number of threads, and in every later release.
///
/// Start one from a [`Key`], then write any part of it to a slice or, under `candle`, make a tensor. Large fills run
/// on rayon's current pool. The 16-bit floats are the `f32` values rounded; `f64` has draws of its own. Two fills from
/// one key use the same words, so give each its own [child](Key::child).
///
/// ```
/// let noise = det_rng::Key::new(42).child("noise").normal(0.0, 0.02);
/// let (mut whole, mut part) = (vec![0f32; 1000], vec![0f32; 10]);
/// noise.write(&mut whole)?;
/// noise.write_from(500, &mut part)?;
/// assert_eq!(part, whole[500..510]);
/// # Ok::<(), det_rng::Error>(())
/// ```
#[derive(Debug, Clone)]
#[must_use = "a fill draws nothing until it is written"]
pub struct Fill {
    key: Key,
    distribution: Distribution,
}

#[derive(Debug, Clone)]
enum Distribution {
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
    Integers(Result<Span<i64>>),
    Bernoulli {
        probability: f64,
    },
    Dropout {
        probability: f64,
    },
}

/// Bulk draws. The parameters are checked when the [`Fill`] is written, against the type that it is written as.
impl Key {
    /// Reals uniform from `low` up to, but never reaching, `high`, in every precision.
    pub fn uniform(&self, low: f64, high: f64) -> Fill {
        self.fill(Distribution::Uniform { low, high })
    }

    /// Normal reals. The tails reach 6.5 standard deviations, or 9.3 in `f64`.
    pub fn normal(&self, mean: f64, std: f64) -> Fill {
        self.fill(Distribution::Normal { mean, std })
    }

    /// Normal reals, given that they lie in `low..=high`. As in torch's `trunc_normal_`, the bounds are values and not
    /// counts of standard deviations. Either may be infinite.
    pub fn truncated_normal(&self, mean: f64, std: f64, low: f64, high: f64) -> Fill {
        self.fill(Distribution::Truncated {
            mean,
            std,
            low,
            high,
        })
    }

    /// Unbiased integers in `range`: the same ones in every type that holds the range exactly.
    pub fn integers(&self, range: impl RangeBounds<i64> + Debug) -> Fill {
        self.fill(Distribution::Integers(Span::of(&range)))
    }

    /// 1 with the given probability, rounded to a multiple of 2^-32, and otherwise 0: the same in every type.
    pub fn bernoulli(&self, probability: f64) -> Fill {
        self.fill(Distribution::Bernoulli { probability })
    }

    /// A dropout mask to multiply by: 0 with the given probability, and otherwise `1 / (1 - probability)`.
    pub fn dropout(&self, probability: f64) -> Fill {
        self.fill(Distribution::Dropout { probability })
    }

    fn fill(&self, distribution: Distribution) -> Fill {
        Fill {
            key: *self,
            distribution,
        }
    }
}

impl Fill {
    /// Writes the first `out.len()` elements.
    ///
    /// # Errors
    /// If the parameters describe no distribution, or one that `T` cannot hold. `out` is then untouched.
    pub fn write<T: Element>(&self, out: &mut [T]) -> Result<()> {
        self.write_from(0, out)
    }

    /// Writes the elements from index `start` on, without computing those before.
    ///
    /// # Errors
    /// As [`Fill::write`], or if `start + out.len()` overflows.
    pub fn write_from<T: Element>(&self, start: u64, out: &mut [T]) -> Result<()> {
        let len = out.len() as u64;
        ensure!(
            start.checked_add(len).is_some(),
            TooLarge,
            "{len} elements from index {start} pass the last index"
        );
        Kernel::new(self)?.write(start, out);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use half::{bf16, f16};

    use super::*;
    use crate::simd::Isa;

    fn check_every_instruction_set<T: Element + Into<f64>>() {
        let key = Key::new(3);
        let truncated = key.truncated_normal(0.0, 1.0, -1.0, 2.0);
        for fill in [
            key.uniform(-1.0, 3.0),
            key.normal(1.0, 2.0),
            truncated,
            key.integers(-9..99),
            key.dropout(0.1),
        ] {
            let results: Vec<Vec<u64>> = Isa::available()
                .map(|isa| {
                    let (mut kernel, mut out) =
                        (Kernel::<T>::new(&fill).unwrap(), vec![T::default(); 20_000]);
                    kernel.isa = isa;
                    kernel.write(77, &mut out);
                    out.into_iter()
                        .map(|value| value.into().to_bits())
                        .collect()
                })
                .collect();
            assert!(
                results.iter().all(|bits| *bits == results[0]),
                "{fill:?} as {}",
                T::NAME
            );
        }
    }

    #[test]
    fn every_instruction_set_gives_the_same_bits() {
        check_every_instruction_set::<f16>();
        check_every_instruction_set::<bf16>();
        check_every_instruction_set::<f32>();
        check_every_instruction_set::<f64>();
    }
}
