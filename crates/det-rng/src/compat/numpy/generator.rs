//! `numpy.random.Generator` over PCG64.

use std::fmt::Debug;
use std::ops::RangeBounds;

use super::bit_generator::{BitGenerator, GeneratorState};
use super::seed_sequence::SeedSequence;
use super::{choice, masked};
use crate::compat::real::{self, F32_BITS, F64_BITS};
use crate::compat::words::Words;
use crate::compat::{Int, shuffle};
use crate::error::ensure;
use crate::number::integer::{IntegerRange, up_to_u32, up_to_u64};
use crate::{Error, ErrorKind, Integer, Result};

/// `numpy.random.default_rng(seed)`.
///
/// ```
/// let mut rng = det_rng::compat::numpy::default_rng(42)?;
/// assert_eq!(rng.permutation::<u32>(5)?, [4, 2, 3, 1, 0]);
/// # Ok::<(), det_rng::Error>(())
/// ```
///
/// # Errors
/// If the seed is negative.
pub fn default_rng(seed: impl Into<Int>) -> Result<Generator> {
    Ok(Generator::new(SeedSequence::new([seed])?))
}

/// `numpy.random.Generator` over PCG64.
///
/// ```
/// use det_rng::compat::numpy::{Generator, default_rng};
///
/// let mut rng = default_rng(42)?;
/// let mut resumed = Generator::from_state(&rng.state())?;
/// assert_eq!(resumed.integers(0..1000)?, rng.integers(0..1000)?);
/// # Ok::<(), det_rng::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Generator {
    bits: BitGenerator,
    /// What children are spawned from. A state does not include it.
    seed: Option<SeedSequence>,
}

impl Generator {
    /// `default_rng(seed_sequence)`.
    pub fn new(seed: SeedSequence) -> Generator {
        Generator {
            bits: BitGenerator::new(&seed),
            seed: Some(seed),
        }
    }

    /// Continues from `rng.bit_generator.state`.
    ///
    /// # Errors
    /// If the state is not one that PCG64 can be in.
    pub fn from_state(state: &GeneratorState) -> Result<Generator> {
        Ok(Generator {
            bits: BitGenerator::from_state(state)?,
            seed: None,
        })
    }

    /// `rng.bit_generator.state`.
    pub fn state(&self) -> GeneratorState {
        self.bits.state()
    }

    /// `rng.spawn(count)`, which draws nothing.
    ///
    /// # Errors
    /// If this generator came from a state, which omits the seed sequence, or as
    /// [`SeedSequence::spawn`].
    pub fn spawn(&mut self, count: usize) -> Result<Vec<Generator>> {
        let Some(seed) = &mut self.seed else {
            let message = "a generator imported from a state has no seed to spawn from; \
                           spawn from its SeedSequence";
            return Err(Error::new(ErrorKind::InvalidInput, message));
        };
        let children = seed.spawn(count)?;
        Ok(children.into_iter().map(Generator::new).collect())
    }

    /// `rng.random()`.
    pub fn random(&mut self) -> f64 {
        let top_bits = self.bits.next_u64() >> (u64::BITS - F64_BITS);
        real::unit_f64(top_bits)
    }

    /// `rng.random(dtype=numpy.float32)`.
    pub fn random_f32(&mut self) -> f32 {
        let top_bits = self.bits.next_u32() >> (u32::BITS - F32_BITS);
        real::unit_f32(top_bits, F32_BITS)
    }

    /// `rng.uniform(low, high)`.
    ///
    /// # Errors
    /// If `high` is below `low`, or the width is not finite.
    pub fn uniform(&mut self, low: f64, high: f64) -> Result<f64> {
        // `RandomState` and CPython take a range that runs downwards, but numpy's `Generator`
        // refuses one.
        ensure!(
            low <= high,
            InvalidInput,
            "the range {low}..{high} does not run upwards"
        );
        real::uniform(low, high, || self.random())
    }

    /// `rng.integers(low, high)` for `low..high`; `low..=high` is `endpoint=True`. A range of one
    /// draws nothing.
    ///
    /// # Errors
    /// If the range is empty.
    pub fn integers(&mut self, range: impl RangeBounds<i64> + Debug) -> Result<i64> {
        let integers = IntegerRange::of(&range)?;
        // Unlike numpy's shuffle, this uses Lemire's method, as a `Stream` does. The top of a range
        // of `i64` fits a `u64`.
        let offset = match u32::try_from(integers.top) {
            // numpy draws nothing here, where `up_to_u32` would take a word.
            Ok(0) => 0,
            Ok(top) => up_to_u32(top, || self.bits.next_u32()).into(),
            Err(_) => up_to_u64(integers.top as u64, || self.bits.next_u64()).into(),
        };
        Ok(integers.at(offset))
    }

    /// `rng.choice(len(p), size, p=p)` for a float64 `p`. Without `p`, numpy draws as
    /// [`Generator::integers`] does.
    ///
    /// # Errors
    /// If a probability is negative or not finite, or their sum misses 1 by more than numpy allows
    /// (1.5e-8).
    pub fn choice_with_p(&mut self, p: &[f64], size: usize) -> Result<Vec<usize>> {
        choice::with_p(p, size, || self.random())
    }

    /// `rng.shuffle(items)`.
    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        masked::shuffle(&mut self.bits, items);
    }

    /// `rng.permutation(n)`, in the integer type of your choice. `u32` takes half the memory and is
    /// faster.
    ///
    /// # Errors
    /// If the values do not fit `T`, or memory.
    pub fn permutation<T: Integer>(&mut self, n: u64) -> Result<Vec<T>> {
        let mut values = shuffle::identity(n)?;
        self.shuffle(&mut values);
        Ok(values)
    }
}
