//! `numpy.random.RandomState`.

use std::fmt::Debug;
use std::ops::RangeBounds;

use crate::compat::mt19937::Mt19937;
use crate::compat::shuffle::{self, Words};
use crate::error::ensure;
use crate::number::integer::Span;
use crate::{Integer, Result};

/// What `get_state()` returns: `("MT19937", key, pos, has_gauss, cached_gaussian)`.
pub type RandomStateTuple = (String, Vec<u32>, u32, u8, f64);

/// `numpy.random.RandomState`, which is also what `numpy.random.seed` and its fellow functions use.
#[derive(Debug, Clone, PartialEq)]
pub struct RandomState {
    twister: Mt19937,
    has_gauss: u8,
    cached_gaussian: f64,
}

impl RandomState {
    /// `RandomState(seed)`.
    pub fn new(seed: u32) -> RandomState {
        RandomState {
            twister: Mt19937::from_scalar(seed),
            has_gauss: 0,
            cached_gaussian: 0.0,
        }
    }

    /// `RandomState([word, ...])`. A list of one word is not the same as that word alone.
    ///
    /// # Errors
    /// If the list is empty.
    pub fn from_words(seed: &[u32]) -> Result<RandomState> {
        ensure!(
            !seed.is_empty(),
            InvalidInput,
            "the list of seed words is empty"
        );
        Ok(RandomState {
            twister: Mt19937::from_words(seed),
            has_gauss: 0,
            cached_gaussian: 0.0,
        })
    }

    /// Continues from `get_state()`.
    ///
    /// # Errors
    /// If the state is not one that MT19937 can be in.
    pub fn from_state(state: &RandomStateTuple) -> Result<RandomState> {
        let (ref name, ref key, position, has_gauss, cached_gaussian) = *state;
        ensure!(
            name == "MT19937",
            InvalidInput,
            "the state is for {name:?}, not for \"MT19937\""
        );
        ensure!(
            has_gauss <= 1,
            InvalidInput,
            "has_gauss is {has_gauss}, not 0 or 1"
        );
        Ok(RandomState {
            twister: Mt19937::from_state(key, position)?,
            has_gauss,
            cached_gaussian,
        })
    }

    /// `get_state()`.
    pub fn state(&self) -> RandomStateTuple {
        (
            "MT19937".into(),
            self.twister.key().to_vec(),
            self.twister.position(),
            self.has_gauss,
            self.cached_gaussian,
        )
    }

    /// `random()`, `random_sample()` and `rand()`.
    pub fn random(&mut self) -> f64 {
        self.twister.next_f64()
    }

    /// `uniform(low, high)`.
    ///
    /// # Errors
    /// If the width is not finite.
    pub fn uniform(&mut self, low: f64, high: f64) -> Result<f64> {
        super::uniform(low, high, || self.random())
    }

    /// `randint(low, high)` for `low..high`, as int64. A range of one draws nothing.
    ///
    /// # Errors
    /// If the range is empty.
    pub fn randint(&mut self, range: impl RangeBounds<i64> + Debug) -> Result<i64> {
        let span = Span::of(&range)?;
        Ok(span.at(self.twister.masked(span.top as u64).into()))
    }

    /// `choice(len(p), size, p=p)` for a float64 `p`. Without `p`, numpy draws as [`RandomState::randint`] does.
    ///
    /// # Errors
    /// As [`Generator::choice_with_p`](super::Generator::choice_with_p).
    pub fn choice_with_p(&mut self, p: &[f64], size: usize) -> Result<Vec<usize>> {
        super::choice(p, size, || self.random())
    }

    /// `shuffle(items)`.
    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        shuffle::downward(&mut self.twister, items);
    }

    /// `permutation(n)`, in the integer type of your choice.
    ///
    /// # Errors
    /// If the values do not fit `T`, or memory.
    pub fn permutation<T: Integer>(&mut self, n: u64) -> Result<Vec<T>> {
        let mut values = shuffle::identity(n)?;
        self.shuffle(&mut values);
        Ok(values)
    }
}
