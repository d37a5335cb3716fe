//! Keys and their children.

use std::{fmt, str::FromStr};

use rand_core::TryRng;

use crate::chacha::{self, Domain};
use crate::error::ensure;
use crate::frame::Format;
use crate::{Error, ErrorKind, Result, Stream};

const FORMAT: Format = Format::new("key", 1);

/// 256 bits that name a source of randomness. Everything drawn from a key is the same on every platform and in every
/// later release.
///
/// A key is never used up: asking twice gives the same values twice. Derive a [child](Key::child) for each purpose.
/// Keys are for reproducibility, not for secrets.
///
/// ```
/// use det_rng::Key;
///
/// let key = Key::new(42).child("dropout").child(7);
/// assert_eq!(key.to_string().parse::<Key>()?, key); // 64 hexadecimal digits, to paste from a log
/// # Ok::<(), det_rng::Error>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key([u32; 8]);

impl Key {
    /// The key of a seed. Neighbouring seeds give unrelated keys.
    pub fn new(seed: u64) -> Key {
        Key([0; 8]).derive(seed, 0, Domain::Seed)
    }

    /// A fresh key from the operating system. Log it, so that the run can be repeated.
    ///
    /// # Errors
    /// If the system has no entropy to give.
    pub fn from_os() -> Result<Key> {
        let mut bytes = [0; 32];
        rand::rngs::SysRng
            .try_fill_bytes(&mut bytes)
            .map_err(|cause| {
                Error::new(
                    ErrorKind::Entropy,
                    format!("the system gave no entropy: {cause}"),
                )
            })?;
        Ok(Key::from_raw(bytes))
    }

    /// An independent key for a text label or a number.
    ///
    /// Paths never run together: `"ab"` then `"c"` is not `"a"` then `"bc"`, and `1` is not `"1"`. A number counts by
    /// its value, so `1u8`, `1i64` and `1usize` give the same child.
    #[must_use]
    pub fn child(&self, label: impl Label) -> Key {
        label.child_of(self)
    }

    /// This key's sequence of draws, from its start.
    #[inline]
    pub fn stream(&self) -> Stream {
        Stream::new(*self)
    }

    /// The key in the [saved-state frame](crate::frame).
    pub fn to_bytes(&self) -> Vec<u8> {
        FORMAT
            .write(&self.raw())
            .expect("an array always serialises")
    }

    /// Loads what [`Key::to_bytes`] saved.
    ///
    /// # Errors
    /// If the bytes are not a whole saved key.
    pub fn from_bytes(bytes: &[u8]) -> Result<Key> {
        Ok(Key::from_raw(FORMAT.read(bytes)?.body()?))
    }

    pub(crate) fn words(&self) -> &[u32; 8] {
        &self.0
    }

    pub(crate) fn raw(&self) -> [u8; 32] {
        std::array::from_fn(|i| self.0[i / 4].to_le_bytes()[i % 4])
    }

    pub(crate) fn from_raw(bytes: [u8; 32]) -> Key {
        Key(std::array::from_fn(|i| {
            u32::from_le_bytes(bytes.as_chunks().0[i])
        }))
    }

    pub(crate) fn derive(&self, counter: u64, extra: u32, domain: Domain) -> Key {
        let block = chacha::block(&chacha::input(&self.0, counter, extra, domain));
        Key(std::array::from_fn(|i| block[i]))
    }
}

impl serde::Serialize for Key {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        crate::frame::serialize(&self.to_bytes(), serializer)
    }
}

impl<'de> serde::Deserialize<'de> for Key {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Key, D::Error> {
        let bytes = crate::frame::deserialize(deserializer)?;
        Key::from_bytes(&bytes).map_err(serde::de::Error::custom)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&hex::encode(self.raw()))
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Key({self})")
    }
}

/// Reads the `Display` or the `Debug` form, in either letter case, with any white space around it.
impl FromStr for Key {
    type Err = Error;

    fn from_str(text: &str) -> Result<Key> {
        let digits = text.trim();
        let digits = digits
            .strip_prefix("Key(")
            .and_then(|rest| rest.strip_suffix(')'))
            .unwrap_or(digits);
        let count = digits.chars().count();
        ensure!(
            count == 64,
            InvalidInput,
            "a key is 64 hexadecimal digits, but {text:?} has {count} characters"
        );
        hex::decode(digits)
            .ok()
            .and_then(|bytes| bytes.try_into().ok())
            .map(Key::from_raw)
            .ok_or_else(|| {
                Error::new(
                    ErrorKind::InvalidInput,
                    format!("the key {text:?} has a character that is not hexadecimal"),
                )
            })
    }
}

/// What can name a [child](Key::child): text, or an integer of up to 64 bits. Sealed.
pub trait Label: sealed::Label {}
impl<T: sealed::Label + ?Sized> Label for T {}

mod sealed {
    use super::{Domain, Key};

    pub trait Label {
        fn child_of(&self, parent: &Key) -> Key;
    }

    impl Label for str {
        /// The length goes first, so that padding the last piece with zeros is unambiguous.
        fn child_of(&self, parent: &Key) -> Key {
            self.as_bytes().chunks(12).fold(
                parent.derive(self.len() as u64, 0, Domain::LabelLength),
                |key, piece| {
                    let mut padded = [0; 16];
                    padded[..piece.len()].copy_from_slice(piece);
                    let bits = u128::from_le_bytes(padded);
                    key.derive(bits as u64, (bits >> 64) as u32, Domain::LabelText)
                },
            )
        }
    }

    impl Label for String {
        fn child_of(&self, parent: &Key) -> Key {
            self.as_str().child_of(parent)
        }
    }

    impl<T: Label + ?Sized> Label for &T {
        fn child_of(&self, parent: &Key) -> Key {
            (**self).child_of(parent)
        }
    }

    macro_rules! numbers {
        ($($type:ty)*) => {$(
            impl Label for $type {
                fn child_of(&self, parent: &Key) -> Key {
                    let value = *self as i128;
                    parent.derive(value as u64, 0, if value < 0 { Domain::NegativeNumber } else { Domain::Number })
                }
            }
        )*};
    }
    numbers!(u8 u16 u32 u64 usize i8 i16 i32 i64 isize);
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn children_never_collide_by_concatenation_or_type() {
        let key = Key::new(0);
        let keys = [
            key,
            key.child(""),
            key.child("").child(""),
            key.child("\0"),
            key.child(0),
            key.child(1),
            key.child("1"),
            key.child("\u{1}"),
            key.child(-1),
            key.child(u64::MAX),
            key.child("abc"),
            key.child("abc\0"),
            key.child("ab").child("c"),
            key.child("a").child("bc"),
            key.child("twelve bytes"),
            key.child("twelve bytes").child("!"),
            key.child("twelve bytes!"),
            key.child(1).child(2),
            key.child(2).child(1),
            Key::new(1),
            Key::new(1).child(0),
        ];
        assert_eq!(BTreeSet::from(keys).len(), keys.len());
        assert_eq!(key.child(7u8), key.child(7isize));
        assert_eq!(key.child(-7i8), key.child(-7i64));
        assert_eq!(key.child("a"), key.child(String::from("a")));
    }

    #[test]
    fn parses_what_a_log_shows() {
        let key = Key::from_os().unwrap();
        assert_ne!(key, Key::from_os().unwrap());
        for text in [
            format!("{key}"),
            format!(" {key:?}\n"),
            key.to_string().to_uppercase(),
        ] {
            assert_eq!(text.parse(), Ok(key));
        }
        assert_eq!(Key::from_bytes(&key.to_bytes()), Ok(key));
        assert!(
            "abc"
                .parse::<Key>()
                .unwrap_err()
                .to_string()
                .contains("has 3 characters")
        );
        for digit in ["g", "é", "+"] {
            assert!(
                digit
                    .repeat(64)
                    .parse::<Key>()
                    .unwrap_err()
                    .to_string()
                    .contains("not hexadecimal")
            );
        }
    }
}
