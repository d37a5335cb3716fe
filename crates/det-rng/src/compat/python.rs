//! CPython's `random.Random`.
//!
//! ```
//! use det_rng::compat::python::Random;
//!
//! assert_eq!(Random::new(42).random(), 0.6394267984578837);
//! ```

use std::fmt::Debug;
use std::ops::RangeBounds;

use super::mt19937::{LEN, Mt19937};
use super::shuffle::Words;
use super::{Int, numpy};
use crate::Result;
use crate::error::ensure;
use crate::memory::reserve;
use crate::number::integer::Span;

/// What `getstate()` returns: `(3, 624 words and the position, gauss_next)`.
pub type RandomTuple = (u32, Vec<u32>, Option<f64>);

/// `random.Random`, which is also what the `random` module's own functions use.
#[derive(Debug, Clone, PartialEq)]
pub struct Random {
    twister: Mt19937,
    gauss_next: Option<f64>,
}

impl Random {
    /// `Random(seed)`. As in Python, the sign is ignored.
    pub fn new(seed: impl Into<Int>) -> Random {
        Random {
            twister: Mt19937::from_words(seed.into().limbs()),
            gauss_next: None,
        }
    }

    /// Continues from `getstate()`.
    ///
    /// # Errors
    /// If the state is not of version 3, or not one that MT19937 can be in.
    pub fn from_state(state: &RandomTuple) -> Result<Random> {
        let (version, ref words, gauss_next) = *state;
        ensure!(
            version == 3,
            InvalidInput,
            "the state has version {version}, not 3"
        );
        ensure!(
            words.len() == LEN + 1,
            InvalidInput,
            "the state has {} numbers, not {}",
            words.len(),
            LEN + 1
        );
        Ok(Random {
            twister: Mt19937::from_state(&words[..LEN], words[LEN])?,
            gauss_next,
        })
    }

    /// `getstate()`.
    pub fn state(&self) -> RandomTuple {
        (
            3,
            [&self.twister.key()[..], &[self.twister.position()]].concat(),
            self.gauss_next,
        )
    }

    /// `random()`.
    pub fn random(&mut self) -> f64 {
        self.twister.next_f64()
    }

    /// `uniform(a, b)`.
    ///
    /// # Errors
    /// If the width is not finite.
    pub fn uniform(&mut self, a: f64, b: f64) -> Result<f64> {
        numpy::uniform(a, b, || self.random())
    }

    /// `getrandbits(k)`.
    ///
    /// # Errors
    /// If the result does not fit in memory.
    pub fn getrandbits(&mut self, k: u32) -> Result<Int> {
        let mut limbs = reserve(k.div_ceil(32).into())?;
        limbs.extend(self.limbs(k));
        Ok(Int::new(false, limbs))
    }

    /// `randrange(low, high)` for `low..high`, and `randint(low, high)` for `low..=high`. A range of one does draw.
    ///
    /// # Errors
    /// If the range is empty.
    pub fn randrange(&mut self, range: impl RangeBounds<i128> + Debug) -> Result<i128> {
        let span = Span::of(&range)?;
        Ok(span.at(self.up_to(span.top)))
    }

    /// `shuffle(items)`.
    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for i in (1..items.len()).rev() {
            items.swap(i, self.up_to(i as u128) as usize);
        }
    }

    fn limbs(&mut self, bits: u32) -> impl Iterator<Item = u32> {
        (0..bits)
            .step_by(32)
            .map(move |done| self.twister.next_u32() >> (32 - (bits - done).min(32)))
    }

    /// Python draws as many bits as the count has, not the top, so it rejects half the draws at a power of two.
    fn up_to(&mut self, top: u128) -> u128 {
        let bits = top
            .checked_add(1)
            .map_or(129, |count| 128 - count.leading_zeros());
        loop {
            let value = self
                .limbs(bits.min(128))
                .zip(0..)
                .fold(0, |low, (limb, i)| low | u128::from(limb) << (32 * i));
            let beyond = self.limbs(bits.saturating_sub(128)).sum::<u32>();
            if beyond == 0 && value <= top {
                return value;
            }
        }
    }
}
