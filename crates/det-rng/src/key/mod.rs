//! Keys, from which everything is drawn.
//!
//! A new key is the first half of a ChaCha block under an old one. The key of a seed comes from
//! the zero key, with the seed as the counter, and [`label`] says how a child comes from its
//! parent. Seeds and labels are hashed like this, and never added, because with a sum seed 1 at
//! epoch 0 would repeat seed 0 at epoch 1.

mod label;

use std::fmt::{self, Debug};
use std::ops::RangeBounds;
use std::str::FromStr;

use rand::rngs::SysRng;
use rand_core::TryRng;

pub use label::Label;

use crate::chacha::{Domain, RawKey};
use crate::error::ensure;
use crate::fill::{Distribution, Fill};
use crate::number::integer::IntegerRange;
use crate::saved::SavedKey;
use crate::{Error, ErrorKind, Result, Stream, frame};

/// 256 bits that name a source of randomness. Everything drawn from a key is the same on every
/// platform and in every later release.
///
/// A key is never used up: asking twice gives the same values twice. Derive a [child](Key::child)
/// for each purpose. Keys are for reproducibility, not for secrets.
///
/// Draw values one at a time from its [stream](Key::stream), or in bulk from a [`Fill`] such as
/// [`Key::normal`]. A fill's parameters are checked when it is written, against the type that it
/// is written as.
///
/// ```
/// use det_rng::Key;
///
/// let key = Key::new(42).child("dropout").child(7);
///
/// // It displays as 64 hexadecimal digits, to paste from a log.
/// assert_eq!(key.to_string().parse::<Key>()?, key);
/// # Ok::<(), det_rng::Error>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(RawKey);

impl Key {
    /// The key of a seed. Neighbouring seeds give unrelated keys.
    pub fn new(seed: u64) -> Key {
        Key(RawKey::ZERO.derive(Domain::Seed, seed, 0))
    }

    /// A fresh key from the operating system. Log it, so that the run can be repeated.
    ///
    /// # Errors
    /// If the system has no entropy to give.
    pub fn from_os() -> Result<Key> {
        let mut bytes = [0; 32];
        if let Err(cause) = SysRng.try_fill_bytes(&mut bytes) {
            let message = format!("the system gave no entropy: {cause}");
            return Err(Error::new(ErrorKind::Entropy, message));
        }
        Ok(Key(RawKey::from_bytes(bytes)))
    }

    /// An independent key for a text label or a number.
    ///
    /// Paths never run together, and a number counts by its value, whatever its type:
    ///
    /// ```
    /// let key = det_rng::Key::new(42);
    /// assert_ne!(key.child("ab").child("c"), key.child("a").child("bc"));
    /// assert_ne!(key.child(1), key.child("1"));
    /// assert_eq!(key.child(1u8), key.child(1i64));
    /// ```
    #[must_use]
    pub fn child(&self, label: impl Label) -> Key {
        label.child_of(self)
    }

    /// This key's sequence of draws, from its start.
    #[inline]
    pub fn stream(&self) -> Stream {
        Stream::new(*self)
    }

    /// Reals uniform from `low` up to, but never reaching, `high`, in every precision.
    ///
    /// ```
    /// let mut jitter = [0f32; 100];
    /// det_rng::Key::new(42).uniform(-0.5, 0.5).write(&mut jitter)?;
    /// assert!(jitter.iter().all(|value| (-0.5..0.5).contains(value)));
    /// # Ok::<(), det_rng::Error>(())
    /// ```
    pub fn uniform(&self, low: f64, high: f64) -> Fill {
        Fill::new(self.0, Distribution::Uniform { low, high })
    }

    /// Normal reals. The tails reach 6.5 standard deviations, or 9.3 in `f64`.
    pub fn normal(&self, mean: f64, std: f64) -> Fill {
        Fill::new(self.0, Distribution::Normal { mean, std })
    }

    /// Normal reals, given that they lie in `low..=high`. As in torch's `trunc_normal_`, the bounds
    /// are values and not counts of standard deviations. Either may be infinite.
    ///
    /// ```
    /// // Within two standard deviations.
    /// let fill = det_rng::Key::new(42).truncated_normal(0.0, 0.02, -0.04, 0.04);
    /// let mut weights = [0f32; 100];
    /// fill.write(&mut weights)?;
    /// assert!(weights.iter().all(|weight| weight.abs() <= 0.04));
    /// # Ok::<(), det_rng::Error>(())
    /// ```
    pub fn truncated_normal(&self, mean: f64, std: f64, low: f64, high: f64) -> Fill {
        let distribution = Distribution::Truncated {
            mean,
            std,
            low,
            high,
        };
        Fill::new(self.0, distribution)
    }

    /// Unbiased integers in `range`: the same ones in every type that holds the range exactly.
    ///
    /// ```
    /// let dice = det_rng::Key::new(42).integers(1..=6);
    /// let mut small = [0u8; 10];
    /// let mut large = [0i64; 10];
    /// dice.write(&mut small)?;
    /// dice.write(&mut large)?;
    /// assert_eq!(small.map(i64::from), large);
    /// # Ok::<(), det_rng::Error>(())
    /// ```
    pub fn integers(&self, range: impl RangeBounds<i64> + Debug) -> Fill {
        // An empty range is kept as its error, and is reported when the fill is written.
        Fill::new(self.0, Distribution::Integers(IntegerRange::of(&range)))
    }

    /// 1 with the given probability, rounded to a multiple of 2^-32, and otherwise 0: the same in
    /// every type.
    pub fn bernoulli(&self, probability: f64) -> Fill {
        Fill::new(self.0, Distribution::Bernoulli { probability })
    }

    /// A dropout mask to multiply by: 0 with the given probability, and otherwise
    /// `1 / (1 - probability)`.
    ///
    /// ```
    /// let mut mask = [0f32; 100];
    /// det_rng::Key::new(42).dropout(0.2).write(&mut mask)?;
    /// assert!(mask.iter().all(|&factor| factor == 0.0 || factor == 1.25));
    /// # Ok::<(), det_rng::Error>(())
    /// ```
    pub fn dropout(&self, probability: f64) -> Fill {
        Fill::new(self.0, Distribution::Dropout { probability })
    }

    /// The key in the [saved-state frame](crate::frame).
    pub fn to_bytes(&self) -> Vec<u8> {
        let bytes = self.0.to_bytes();
        SavedKey { bytes }.write()
    }

    /// Loads what [`Key::to_bytes`] saved.
    ///
    /// # Errors
    /// If the bytes are not a whole saved key.
    pub fn from_bytes(bytes: &[u8]) -> Result<Key> {
        let saved = SavedKey::read(bytes)?;
        Ok(Key(RawKey::from_bytes(saved.bytes)))
    }

    pub(crate) fn from_raw(raw: RawKey) -> Key {
        Key(raw)
    }

    #[inline]
    pub(crate) fn raw(&self) -> &RawKey {
        &self.0
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&hex::encode(self.0.to_bytes()))
    }
}

impl Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Reads the `Display` or the `Debug` form, in either letter case, with any white space around it.
impl FromStr for Key {
    type Err = Error;

    fn from_str(text: &str) -> Result<Key> {
        let mut digits = text.trim();
        if let Some(rest) = digits.strip_prefix("Key(")
            && let Some(inside) = rest.strip_suffix(')')
        {
            digits = inside;
        }

        // Characters are counted, not bytes, so that the message agrees with what the user sees.
        let count = digits.chars().count();
        ensure!(
            count == 64,
            InvalidInput,
            "a key is 64 hexadecimal digits, but {text:?} has {count} characters"
        );

        let mut bytes = [0; 32];
        let decoded = hex::decode_to_slice(digits, &mut bytes);
        ensure!(
            decoded.is_ok(),
            InvalidInput,
            "the key {text:?} has a character that is not hexadecimal"
        );
        Ok(Key(RawKey::from_bytes(bytes)))
    }
}

impl serde::Serialize for Key {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        frame::serialize(&self.to_bytes(), serializer)
    }
}

impl<'de> serde::Deserialize<'de> for Key {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Key, D::Error> {
        let bytes = frame::deserialize(deserializer)?;
        Key::from_bytes(&bytes).map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_what_a_log_shows() {
        let key = Key::from_os().unwrap();
        assert_ne!(key, Key::from_os().unwrap());

        assert_eq!(key.to_string().parse(), Ok(key));
        assert_eq!(key.to_string().to_uppercase().parse(), Ok(key));
        assert_eq!(format!(" {key:?}\n").parse(), Ok(key));
        assert_eq!(Key::from_bytes(&key.to_bytes()), Ok(key));
    }

    #[test]
    fn says_why_text_is_no_key() {
        let error = "abc".parse::<Key>().unwrap_err();
        assert!(error.to_string().contains("has 3 characters"));

        for digit in ["g", "é", "+"] {
            let error = digit.repeat(64).parse::<Key>().unwrap_err();
            assert!(error.to_string().contains("not hexadecimal"));
        }
    }
}
