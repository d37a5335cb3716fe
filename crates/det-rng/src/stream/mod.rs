//! Draws one at a time.
//!
//! Word `p` of a stream is word `p % 16` of the key's ChaCha block number `p / 16`, in the domain
//! `Stream`. Each draw takes the next few words, and [`number`](crate::number) turns them into its
//! value. How many words a draw takes, and in which order, is frozen.

mod buffer;
mod distinct;

use std::convert::Infallible;
use std::fmt::{self, Debug};
use std::ops::RangeBounds;

use rand_core::{Rng, TryRng};

use self::buffer::Buffer;
use crate::chacha::{RawKey, join};
use crate::error::ensure;
use crate::number::integer::{IntegerRange, up_to_u32, up_to_u64, up_to_u128};
use crate::saved::SavedStream;
use crate::{Integer, Key, Real, Result, Weights, check, frame};

/// A key's sequence of draws. Its own methods give the same values on every platform and in every
/// later release.
///
/// It is ChaCha8, and its whole state is the key and a position. It implements
/// [`rand_core::Rng`], so `rand`'s distributions work on it too, but what `rand` makes of the words
/// may change with `rand`.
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
    /// The next word to be drawn.
    position: u64,
    buffer: Buffer,
}

impl Stream {
    #[inline]
    pub(crate) fn new(key: Key) -> Stream {
        Stream {
            key,
            position: 0,
            buffer: Buffer::empty(),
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
    ///
    /// ```
    /// let mut stream = det_rng::Key::new(42).stream();
    /// let before = stream.position();
    /// let first: f64 = stream.unit();
    /// stream.seek(before);
    /// assert_eq!(stream.unit::<f64>(), first);
    /// ```
    pub fn seek(&mut self, position: u64) {
        self.position = position;
    }

    /// An unbiased integer in `range`. The value depends on the range, not on its type.
    ///
    /// ```
    /// let key = det_rng::Key::new(42);
    /// let small = key.stream().integer(1..=6u8)?;
    /// let large = key.stream().integer(1..7i64)?;
    /// assert_eq!(i64::from(small), large);
    /// # Ok::<(), det_rng::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the range is empty.
    #[inline]
    pub fn integer<T: Integer>(&mut self, range: impl RangeBounds<T> + Debug) -> Result<T> {
        let integers = IntegerRange::of(&range)?;
        let offset = match u64::try_from(integers.top) {
            Ok(top) => self.up_to(top).into(),
            // Only a 128-bit type has a range this wide.
            Err(_) => up_to_u128(integers.top, || self.next_u64()),
        };
        Ok(integers.at(offset))
    }

    /// An `f32` or `f64`, uniform in `[0, 1)`.
    #[inline]
    pub fn unit<T: Real>(&mut self) -> T {
        T::unit(&self.words_for::<T>())
    }

    /// An `f32` or `f64`, normal with mean 0 and standard deviation 1.
    #[inline]
    pub fn standard_normal<T: Real>(&mut self) -> T {
        let radius_words = self.words_for::<T>();
        let angle_words = self.words_for::<T>();
        // Keeping the second normal for the next call would add to the state.
        let [first, _] = T::normal_pair(&radius_words, &angle_words);
        first
    }

    /// An `f32` or `f64`, uniform from `low` up to, but never reaching, `high`.
    ///
    /// # Errors
    /// If the range is empty, or its width is not finite.
    #[inline]
    pub fn uniform<T: Real>(&mut self, low: T, high: T) -> Result<T> {
        // In `f64`, only for the messages.
        let range = low.widen()..high.widen();
        ensure!(
            low < high,
            InvalidInput,
            "cannot draw from the empty range {range:?}"
        );
        // Both ends may be finite and the width not, as from `f32::MIN` to `f32::MAX`.
        let width = high - low;
        ensure!(
            width.widen().is_finite(),
            InvalidInput,
            "the range {range:?} has no finite width"
        );

        // Rounding can reach `high`, and then the value is drawn again. At worst, when the two ends
        // are neighbouring floats, that is half of all draws.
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
        check::normal::<T>(mean.widen(), std.widen())?;
        Ok(mean + std * self.standard_normal())
    }

    /// `true` with the given probability.
    ///
    /// # Errors
    /// If the probability is outside `0..=1`.
    #[inline]
    pub fn bernoulli(&mut self, probability: f64) -> Result<bool> {
        check::probability(probability)?;
        // A unit is at least 0 and below 1, so a probability of 0 is never met and one of 1 always
        // is.
        Ok(self.unit::<f64>() < probability)
    }

    /// One of `items`, each as likely as the others.
    ///
    /// # Errors
    /// If there are none.
    pub fn choose<'a, T>(&mut self, items: &'a [T]) -> Result<&'a T> {
        check::any_to_choose(items)?;
        Ok(&items[self.index_below(items.len())])
    }

    /// One of `items`, in proportion to its weight. To choose often, prepare [`Weights`] once: the
    /// choices are the same.
    ///
    /// ```
    /// let mut stream = det_rng::Key::new(42).stream();
    /// let source = stream.choose_weighted(&["web", "code", "unused"], &[7.0, 3.0, 0.0])?;
    /// assert_ne!(*source, "unused");
    /// # Ok::<(), det_rng::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the counts differ, or [`Weights::new`] refuses the weights.
    pub fn choose_weighted<'a, T>(&mut self, items: &'a [T], weights: &[f64]) -> Result<&'a T> {
        check::one_weight_each(weights.len(), items.len())?;
        let weights = Weights::new(weights)?;
        Ok(&items[self.weighted_index(&weights)])
    }

    /// The index of a weight, in proportion to it. A zero weight is never chosen.
    pub fn weighted_index(&mut self, weights: &Weights) -> usize {
        // Frozen: the column is drawn before the height, and the height is an `f64`.
        let column = self.index_below(weights.column_count());
        let height = self.unit();
        weights.owner(column, height)
    }

    /// Puts `items` in a uniformly random order.
    ///
    /// ```
    /// let key = det_rng::Key::new(42);
    /// let mut items = [1, 2, 3, 4, 5];
    /// key.stream().shuffle(&mut items);
    /// assert_eq!(key.stream().shuffled(&[1, 2, 3, 4, 5]), items);
    /// ```
    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        // Fisher and Yates: from the end, settle each entry by a swap with any that is unsettled.
        for last in (1..items.len()).rev() {
            items.swap(last, self.index_below(last + 1));
        }
    }

    /// A copy of `items` in the order that [`Stream::shuffle`] would give.
    pub fn shuffled<T: Clone>(&mut self, items: &[T]) -> Vec<T> {
        let mut copy = items.to_vec();
        self.shuffle(&mut copy);
        copy
    }

    /// Removes a random item in constant time; the last item fills the gap. `None` if there are no
    /// items.
    pub fn pop<T>(&mut self, items: &mut Vec<T>) -> Option<T> {
        // Nothing is drawn, so the position stays where it is.
        if items.is_empty() {
            return None;
        }
        let index = self.index_below(items.len());
        Some(items.swap_remove(index))
    }

    /// `k` of the numbers `0..n` without replacement, in random order. Time and memory follow `k`
    /// alone.
    ///
    /// ```
    /// let held_out = det_rng::Key::new(42).stream().distinct(100, 1_000_000_000_000)?;
    /// assert_eq!(std::collections::BTreeSet::from_iter(held_out).len(), 100);
    /// # Ok::<(), det_rng::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `k` exceeds `n`, or the result does not fit in memory.
    pub fn distinct(&mut self, k: u64, n: u64) -> Result<Vec<u64>> {
        distinct::draw(k, n, |top| self.up_to(top))
    }

    /// The key and position in the [saved-state frame](crate::frame): at most 68 bytes.
    pub fn to_bytes(&self) -> Vec<u8> {
        let saved = SavedStream {
            key: self.key.raw().to_bytes(),
            position: self.position,
        };
        saved.write()
    }

    /// Loads what [`Stream::to_bytes`] saved.
    ///
    /// # Errors
    /// If the bytes are not a whole saved stream.
    pub fn from_bytes(bytes: &[u8]) -> Result<Stream> {
        let saved = SavedStream::read(bytes)?;
        let key = Key::from_raw(RawKey::from_bytes(saved.key));
        let mut stream = Stream::new(key);
        stream.seek(saved.position);
        Ok(stream)
    }

    /// An index below `len`, which is positive.
    #[inline]
    fn index_below(&mut self, len: usize) -> usize {
        self.up_to(len as u64 - 1) as usize
    }

    /// A number in `0..=top`. The size of `top`, and not its type, decides whether an attempt takes
    /// one word or two, so 32-bit and 64-bit machines agree.
    #[inline]
    fn up_to(&mut self, top: u64) -> u64 {
        match u32::try_from(top) {
            Ok(top) => up_to_u32(top, || self.next_u32()).into(),
            Err(_) => up_to_u64(top, || self.next_u64()),
        }
    }

    /// The next words for one `T`: two for an `f64`, or one and a zero for an `f32`.
    #[inline]
    fn words_for<T: Real>(&mut self) -> [u32; 2] {
        let first = self.next_u32();
        let second = if T::WORDS == 2 { self.next_u32() } else { 0 };
        [first, second]
    }

    /// Out of line, so that what each draw inlines stays small.
    #[cold]
    #[inline(never)]
    fn refill(&mut self) {
        self.buffer.refill(self.key.raw(), self.position);
    }
}

impl TryRng for Stream {
    type Error = Infallible;

    #[inline]
    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        if !self.buffer.holds(self.position) {
            self.refill();
        }
        let word = self.buffer.word(self.position);
        self.position = self.position.wrapping_add(1);
        Ok(word)
    }

    #[inline]
    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        let low = self.next_u32();
        let high = self.next_u32();
        Ok(join(low, high))
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        // The position counts whole words, so what is left of the last one is dropped.
        for chunk in bytes.chunks_mut(size_of::<u32>()) {
            let word = self.next_u32().to_le_bytes();
            chunk.copy_from_slice(&word[..chunk.len()]);
        }
        Ok(())
    }
}

impl serde::Serialize for Stream {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        frame::serialize(&self.to_bytes(), serializer)
    }
}

impl<'de> serde::Deserialize<'de> for Stream {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Stream, D::Error> {
        let bytes = frame::deserialize(deserializer)?;
        Stream::from_bytes(&bytes).map_err(serde::de::Error::custom)
    }
}

// This and `Debug` are not derived, because the buffer is only a cache.
impl PartialEq for Stream {
    fn eq(&self, other: &Stream) -> bool {
        self.key == other.key && self.position == other.position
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
