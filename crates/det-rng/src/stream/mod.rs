//! Draws one at a time.

use std::collections::HashMap;
use std::convert::Infallible;
use std::fmt::{self, Debug};
use std::ops::RangeBounds;

use rand_core::{Rng, TryRng};

use crate::chacha::{self, BATCH_WORDS, BLOCK_WORDS, Batch, Domain};
use crate::error::ensure;
use crate::fill::formula::check_normal;
use crate::frame::Format;
use crate::memory::reserve;
use crate::number::integer::{Span, up_to_u32, up_to_u64};
use crate::simd::Isa;
use crate::{Integer, Key, Real, Result, Weights, weights};

const FORMAT: Format = Format::new("stream", 1);
/// Most streams serve one sample or one step and end within this many words, so those come a block at a time.
const SHORT: u64 = 2 * BLOCK_WORDS as u64;

/// A key's sequence of draws. Its own methods give the same values on every platform and in every later release.
///
/// It is ChaCha8, and its whole state is the key and a position. It implements [`rand_core::Rng`], so `rand`'s
/// distributions work on it too, but what `rand` makes of the words may change with `rand`.
///
/// ```
/// use det_rng::{Key, Stream};
///
/// let mut stream = Key::new(42).stream();
/// let die = stream.integer(1..=6)?;
/// let saved = stream.to_bytes();
/// let noise: f32 = stream.standard_normal();
/// assert_eq!(Stream::from_bytes(&saved)?.standard_normal::<f32>(), noise);
/// # assert!((1..=6).contains(&die));
/// # Ok::<(), det_rng::Error>(())
/// ```
#[derive(Clone)]
pub struct Stream {
    key: Key,
    position: u64,
    /// `words` holds `ready` words from position `first` on, each at its place in its batch.
    first: u64,
    ready: u64,
    words: Batch,
}

impl Stream {
    #[inline]
    pub(crate) fn new(key: Key) -> Stream {
        Stream {
            key,
            position: 0,
            first: 0,
            ready: 0,
            words: [0; BATCH_WORDS],
        }
    }

    /// The key that the stream draws from.
    pub fn key(&self) -> Key {
        self.key
    }

    /// How many 32-bit words have been drawn. After 2^64 of them the stream starts over.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// Moves to any [position](Stream::position), in constant time.
    pub fn seek(&mut self, position: u64) {
        self.position = position;
    }

    /// An unbiased integer in `range`. The value depends on the range, not on its type.
    ///
    /// # Errors
    /// If the range is empty.
    #[inline]
    pub fn integer<T: Integer>(&mut self, range: impl RangeBounds<T> + Debug) -> Result<T> {
        let span = Span::of(&range)?;
        let offset = match u64::try_from(span.top) {
            Ok(top) => self.up_to(top).into(),
            Err(_) => loop {
                let bits = (u128::from(self.next_u64()) | u128::from(self.next_u64()) << 64)
                    >> span.top.leading_zeros();
                if bits <= span.top {
                    break bits;
                }
            },
        };
        Ok(span.at(offset))
    }

    /// An `f32` or `f64`, uniform in `[0, 1)`.
    #[inline]
    pub fn unit<T: Real>(&mut self) -> T {
        T::unit(&self.take(T::WORDS))
    }

    /// An `f32` or `f64`, normal with mean 0 and standard deviation 1.
    #[inline]
    pub fn standard_normal<T: Real>(&mut self) -> T {
        T::normal_pair(&self.take(T::WORDS), &self.take(T::WORDS))[0]
    }

    /// An `f32` or `f64`, uniform from `low` up to, but never reaching, `high`.
    ///
    /// # Errors
    /// If the range is empty, or its width is not finite.
    #[inline]
    pub fn uniform<T: Real>(&mut self, low: T, high: T) -> Result<T> {
        let (width, range) = (high - low, low.widen()..high.widen());
        ensure!(
            low < high,
            InvalidInput,
            "cannot draw from the empty range {range:?}"
        );
        ensure!(
            width.widen().is_finite(),
            InvalidInput,
            "the range {range:?} has no finite width"
        );
        // Rounding can reach `high`, in half of all draws at worst.
        loop {
            let value = low + width * self.unit();
            if value < high {
                return Ok(value);
            }
        }
    }

    /// An `f32` or `f64`, normal with this mean and standard deviation.
    ///
    /// # Errors
    /// If the deviation is negative, or a draw might not be finite.
    #[inline]
    pub fn normal<T: Real>(&mut self, mean: T, std: T) -> Result<T> {
        check_normal::<T>(mean.widen(), std.widen())?;
        Ok(mean + std * self.standard_normal())
    }

    /// `true` with the given probability.
    ///
    /// # Errors
    /// If the probability is outside `0..=1`.
    #[inline]
    pub fn bernoulli(&mut self, probability: f64) -> Result<bool> {
        check_probability(probability)?;
        Ok(self.unit::<f64>() < probability)
    }

    /// One of `items`, each as likely as the others.
    ///
    /// # Errors
    /// If there are none.
    pub fn choose<'a, T>(&mut self, items: &'a [T]) -> Result<&'a T> {
        ensure!(
            !items.is_empty(),
            InvalidInput,
            "cannot choose from an empty list"
        );
        Ok(&items[self.index(items.len())])
    }

    /// One of `items`, in proportion to its weight. To choose often, prepare [`Weights`] once: the choices are the
    /// same.
    ///
    /// # Errors
    /// If the counts differ, or [`Weights::new`] refuses the weights.
    pub fn choose_weighted<'a, T>(&mut self, items: &'a [T], weights: &[f64]) -> Result<&'a T> {
        weights::check_count(weights.len(), items.len())?;
        Ok(&items[self.weighted_index(&Weights::new(weights)?)])
    }

    /// The index of a weight, in proportion to it. A zero weight is never chosen.
    pub fn weighted_index(&mut self, weights: &Weights) -> usize {
        weights.draw(self)
    }

    /// Puts `items` in a uniformly random order.
    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for i in (1..items.len()).rev() {
            items.swap(i, self.index(i + 1));
        }
    }

    /// A copy of `items` in the order that [`Stream::shuffle`] would give.
    pub fn shuffled<T: Clone>(&mut self, items: &[T]) -> Vec<T> {
        let mut copy = items.to_vec();
        self.shuffle(&mut copy);
        copy
    }

    /// Removes a random item in constant time; the last item takes its place. `None` if there are no items.
    pub fn pop<T>(&mut self, items: &mut Vec<T>) -> Option<T> {
        (!items.is_empty()).then(|| items.swap_remove(self.index(items.len())))
    }

    /// `k` of the numbers `0..n` without replacement, in random order. Time and memory follow `k` alone.
    ///
    /// # Errors
    /// If `k` exceeds `n`, or the result does not fit in memory.
    pub fn distinct(&mut self, k: u64, n: u64) -> Result<Vec<u64>> {
        ensure!(
            k <= n,
            InvalidInput,
            "cannot draw {k} distinct values from {n}"
        );
        // The first k steps of a shuffle of 0..n. Slots from k on are stored only once they have been touched.
        let mut chosen = reserve(k)?;
        let mut beyond = HashMap::new();
        let fits = beyond.try_reserve(k.min(n - k) as usize).is_ok();
        ensure!(
            fits,
            TooLarge,
            "drawing {k} distinct values from {n} does not fit in memory"
        );
        chosen.extend(0..k);
        for i in 0..k {
            let j = i + self.up_to(n - 1 - i);
            if j < k {
                chosen.swap(i as usize, j as usize);
            } else {
                std::mem::swap(&mut chosen[i as usize], beyond.entry(j).or_insert(j));
            }
        }
        Ok(chosen)
    }

    /// The key and position in the [saved-state frame](crate::frame): at most 68 bytes.
    pub fn to_bytes(&self) -> Vec<u8> {
        FORMAT
            .write(&(self.key.raw(), self.position))
            .expect("integers always serialise")
    }

    /// Loads what [`Stream::to_bytes`] saved.
    ///
    /// # Errors
    /// If the bytes are not a whole saved stream.
    pub fn from_bytes(bytes: &[u8]) -> Result<Stream> {
        let (key, position) = FORMAT.read(bytes)?.body()?;
        Ok(Stream {
            position,
            ..Stream::new(Key::from_raw(key))
        })
    }

    /// An index below `len`, which is positive.
    #[inline]
    pub(crate) fn index(&mut self, len: usize) -> usize {
        self.up_to(len as u64 - 1) as usize
    }

    #[inline]
    fn up_to(&mut self, top: u64) -> u64 {
        match u32::try_from(top) {
            Ok(top) => up_to_u32(top, || self.next_u32()).into(),
            Err(_) => up_to_u64(top, || self.next_u64()),
        }
    }

    #[inline]
    fn take(&mut self, count: usize) -> [u32; 2] {
        std::array::from_fn(|i| if i < count { self.next_u32() } else { 0 })
    }

    #[cold]
    fn refill(&mut self) {
        self.ready = if self.position < SHORT {
            BLOCK_WORDS
        } else {
            BATCH_WORDS
        } as u64;
        self.first = self.position & !(self.ready - 1);
        let input = chacha::input(
            self.key.words(),
            self.first / BLOCK_WORDS as u64,
            0,
            Domain::Stream,
        );
        if self.position < SHORT {
            self.words[self.first as usize..][..BLOCK_WORDS]
                .copy_from_slice(&chacha::block(&input));
        } else {
            Isa::best().chacha(&input, &mut self.words, BATCH_WORDS);
        }
    }
}

#[inline]
pub(crate) fn check_probability(probability: f64) -> Result<()> {
    ensure!(
        (0.0..=1.0).contains(&probability),
        InvalidInput,
        "the probability {probability} is not between 0 and 1"
    );
    Ok(())
}

impl TryRng for Stream {
    type Error = Infallible;

    #[inline]
    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        if self.position.wrapping_sub(self.first) >= self.ready {
            self.refill();
        }
        let word = self.words[self.position as usize % BATCH_WORDS];
        self.position = self.position.wrapping_add(1);
        Ok(word)
    }

    #[inline]
    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        Ok(chacha::join(self.next_u32(), self.next_u32()))
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        for piece in bytes.chunks_mut(4) {
            piece.copy_from_slice(&self.next_u32().to_le_bytes()[..piece.len()]);
        }
        Ok(())
    }
}

impl serde::Serialize for Stream {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        crate::frame::serialize(&self.to_bytes(), serializer)
    }
}

impl<'de> serde::Deserialize<'de> for Stream {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Stream, D::Error> {
        let bytes = crate::frame::deserialize(deserializer)?;
        Stream::from_bytes(&bytes).map_err(serde::de::Error::custom)
    }
}

impl PartialEq for Stream {
    fn eq(&self, other: &Stream) -> bool {
        (self.key, self.position) == (other.key, other.position)
    }
}

impl Eq for Stream {}

impl Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stream")
            .field("key", &self.key)
            .field("position", &self.position)
            .finish()
    }
}
