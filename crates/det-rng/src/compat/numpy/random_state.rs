//! `numpy.random.RandomState`, numpy's older generator, over MT19937.

use std::fmt::Debug;
use std::ops::RangeBounds;

use super::{choice, masked};
use crate::compat::mt19937::Mt19937;
use crate::compat::{real, shuffle};
use crate::error::ensure;
use crate::number::integer::IntegerRange;
use crate::{Integer, Result};

/// What a state calls the engine.
const NAME: &str = "MT19937";

/// What `get_state()` returns: `("MT19937", key, pos, has_gauss, cached_gaussian)`.
pub type RandomStateTuple = (String, Vec<u32>, u32, u8, f64);

/// `numpy.random.RandomState`, which is also what `numpy.random.seed` and its fellow functions use.
///
/// ```
/// use det_rng::compat::numpy::RandomState;
///
/// let mut rng = RandomState::new(42); // numpy.random.seed(42)
/// assert_eq!(rng.random(), 0.3745401188473625);
/// ```
#[derive(Debug, Clone, PartialEq)]
pub struct RandomState {
    twister: Mt19937,
    /// Whether numpy has a normal in hand. Nothing here draws normals, so this and the next field
    /// are only carried from an import to an export.
    has_gauss: bool,
    cached_gaussian: f64,
}

impl RandomState {
    /// `RandomState(seed)`.
    pub fn new(seed: u32) -> RandomState {
        RandomState::freshly_seeded(Mt19937::from_scalar(seed))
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
        Ok(RandomState::freshly_seeded(Mt19937::from_words(seed)))
    }

    /// Continues from `get_state()`.
    ///
    /// # Errors
    /// If the state is not one that MT19937 can be in.
    pub fn from_state(state: &RandomStateTuple) -> Result<RandomState> {
        let (name, words, position, has_gauss, cached_gaussian) = state;
        ensure!(
            name == NAME,
            InvalidInput,
            "the state is for {name:?}, not for {NAME:?}"
        );
        ensure!(
            *has_gauss <= 1,
            InvalidInput,
            "has_gauss is {has_gauss}, not 0 or 1"
        );

        Ok(RandomState {
            twister: Mt19937::from_state(words, *position)?,
            has_gauss: *has_gauss == 1,
            cached_gaussian: *cached_gaussian,
        })
    }

    /// `get_state()`.
    pub fn state(&self) -> RandomStateTuple {
        (
            NAME.into(),
            self.twister.words().to_vec(),
            self.twister.position(),
            self.has_gauss.into(),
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
        real::uniform(low, high, || self.random())
    }

    /// `randint(low, high)` for `low..high`, as int64. A range of one draws nothing.
    ///
    /// # Errors
    /// If the range is empty.
    pub fn randint(&mut self, range: impl RangeBounds<i64> + Debug) -> Result<i64> {
        let integers = IntegerRange::of(&range)?;
        // Unlike `Generator::integers`, this masks and rejects. The top of a range of `i64` fits a
        // `u64`.
        let offset = masked::up_to(&mut self.twister, integers.top as u64);
        Ok(integers.at(offset.into()))
    }

    /// `choice(len(p), size, p=p)` for a float64 `p`. Without `p`, numpy draws as
    /// [`RandomState::randint`] does.
    ///
    /// # Errors
    /// As [`Generator::choice_with_p`](super::Generator::choice_with_p).
    pub fn choice_with_p(&mut self, p: &[f64], size: usize) -> Result<Vec<usize>> {
        choice::with_p(p, size, || self.random())
    }

    /// `shuffle(items)`.
    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        masked::shuffle(&mut self.twister, items);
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

    fn freshly_seeded(twister: Mt19937) -> RandomState {
        RandomState {
            twister,
            has_gauss: false,
            cached_gaussian: 0.0,
        }
    }
}
